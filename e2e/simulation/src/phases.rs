//! The course of a run: a storm of edits and faults, a calm in which every pool must reach its spec, and a long rest.

use crate::agenda::Event;
use crate::oracle::{self, Promise};
use crate::scenario::{Action, Odds};
use crate::tally::Seen;
use crate::time::{HOUR, MINUTE, Millis, SECOND};
use crate::world::{Phase, World, trace};
use crate::{faults, user};
use std::ops::ControlFlow;

/// From the calm on. The longest pause that winpool takes is two hours.
const PATIENCE: Millis = 6 * HOUR;
/// The controller's own timers must have run for as long as its longest backoff too.
const PATIENCE_OF_TIMERS: Millis = 11 * MINUTE;
const MAX_REQUESTS: u64 = 100_000;

/// These are times on the controller's timers. The first outlasts a backoff, and the others every periodic reconcile.
const QUIET_BEFORE_REACHED: Millis = 35 * SECOND;
const FOR_STATUSES: Millis = 65 * SECOND;
const REST: Millis = 125 * SECOND;

pub fn begin(world: &mut World) {
    let delay = if world.scenario.awaits_nodes { 2 * MINUTE } else { world.random.i64(0..10 * SECOND) };
    world.after(delay, Event::Aim);
}

/// Most faults matter only amid the controller's work, so an action waits for some of its writes.
pub fn aim(world: &mut World) {
    world.writes_until_strike = Some(world.random.u32(..12));
    world.after(5 * SECOND, Event::Strike);
}

pub fn strike(world: &mut World) {
    world.writes_until_strike = None;
    if world.user.is_restoring() {
        return world.after(SECOND, Event::Aim);
    }
    if world.scenario.storm.is_empty() {
        trace!(world, "the faults stop");
        world.phase = Phase::Calm { since: world.now };
        // Outages, stalls and ailments that have begun run their course.
        world.scenario.odds = Odds::default();
        return user::settle_on_a_spec(world);
    }
    match world.scenario.storm.remove(0) {
        Action::User(edit) => user::edit(world, edit),
        Action::Fault(fault) => faults::strike(world, fault),
    }
    let longest = world.pick(&[SECOND, 20 * SECOND, 20 * SECOND, 3 * MINUTE, 3 * MINUTE, 15 * MINUTE]);
    let pause = world.random.i64(0..longest);
    world.after(pause, Event::Aim);
}

#[derive(Default)]
pub struct Progress {
    /// The uptime at which the phase began.
    since: Millis,
}

impl Progress {
    /// Breaks once the run is over.
    pub fn advance(&mut self, world: &mut World) -> ControlFlow<()> {
        let (quiet, lasted) = (world.uptime - world.quiet_since, world.uptime - self.since);
        let mut is_late = world.tally.of(Seen::Request) > MAX_REQUESTS;
        match world.phase {
            Phase::Storm => self.since = world.uptime,
            Phase::Calm { since } => {
                let is_idle =
                    quiet >= QUIET_BEFORE_REACHED && world.agenda.events().all(|event| *event == Event::Attend);
                if is_idle && oracle::shortfall(world).is_none() {
                    trace!(world, "every pool is at its spec");
                    world.agenda.cancel(&Event::Attend);
                    (world.phase, self.since) = (Phase::Reached, world.uptime);
                } else {
                    is_late |= world.now > since + PATIENCE && lasted > PATIENCE_OF_TIMERS;
                }
            }
            Phase::Reached if lasted >= FOR_STATUSES => (world.phase, self.since) = (Phase::Resting, world.uptime),
            Phase::Resting if lasted >= REST => return ControlFlow::Break(()),
            Phase::Reached | Phase::Resting => {}
        }
        if is_late {
            let why = oracle::shortfall(world).unwrap_or("it never comes to rest".into());
            oracle::breach(world, Promise::ReachesItsSpec, why);
        }
        skip_time(world, quiet);
        ControlFlow::Continue(())
    }
}

/// Polling costs most of a run. So the longer nothing changes, the further the time of day runs ahead of the controller's
/// timers, which to the controller is like being slow. No event of the world is skipped.
fn skip_time(world: &mut World, quiet: Millis) {
    let wanted = match world.phase {
        Phase::Resting => 12 * MINUTE,
        _ if quiet < 8 * SECOND => 0,
        _ if quiet < QUIET_BEFORE_REACHED + 5 * SECOND => 2 * quiet,
        _ => 5 * MINUTE,
    };
    world.skipped += world.agenda.next_due().map_or(wanted, |due| wanted.min(due - world.now).max(0));
    world.set_uptime(world.uptime);
}
