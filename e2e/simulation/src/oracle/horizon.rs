//! How old the controller's knowledge may be. It is blamed only for what it could have known.

use crate::api::Kind;
use crate::time::{Millis, SECOND};
use crate::world::World;

/// A reconcile takes no longer than this, unless one of its requests is slow.
const RECONCILE: Millis = SECOND;

/// The kinds that a pool decides from.
const KINDS: [Kind; 5] = [Kind::Pool, Kind::PoolRecord, Kind::Machine, Kind::Cluster, Kind::Node];

/// A reconcile that began with old knowledge may still be under way.
#[derive(Clone, Default)]
pub struct Lag {
    since: Millis,
    /// An uptime.
    until: Millis,
}

fn extend(world: &mut World, since: Millis, duration: Millis) {
    let lag = &mut world.oracle.lag;
    lag.since = if world.uptime < lag.until { lag.since.min(since) } else { since };
    lag.until = lag.until.max(world.uptime + duration + RECONCILE);
}

/// A watch has just told of a change that was made at `since`.
pub fn on_late_news(world: &mut World, kind: Kind, since: Millis) {
    if KINDS.contains(&kind) && world.now - since > RECONCILE / 4 {
        extend(world, since, 0);
        world.quiet_since = world.quiet_since.max(world.uptime);
    }
}

pub fn on_slow_request(world: &mut World, latency: Millis) {
    extend(world, world.now, latency);
}

/// What happened up to this time, the controller could know.
pub fn horizon(world: &World) -> Millis {
    let watches = KINDS.iter().filter_map(|kind| world.behind_since(world.processes.leader?, *kind));
    let lag = (world.uptime < world.oracle.lag.until).then_some(world.oracle.lag.since);
    watches.chain(lag).fold(world.now, Millis::min) - RECONCILE
}
