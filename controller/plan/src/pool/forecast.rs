//! Where a pool's decisions lead in the end, for each of its machines.

use super::input::PoolInput;
use super::replica::Replica;
use super::{ready, rollout, scale, spares};
use kube::ResourceExt;
use std::collections::{BTreeMap, BTreeSet};
use winpool_api::keys;
use winpool_api::state::Intent;
use winpool_model::pool::{PoolSpecExt, Rollout};
use winpool_model::{Reason, StatusMessage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlannedAction {
    Stays,
    /// A spare that joins.
    Promoted,
    Removed,
    Upgraded,
    Replaced,
    /// The strategy is OnDelete.
    ReplacedOnceDeleted,
    /// It would have to be replaced, and the pool is in place.
    Refused,
}

#[derive(Debug, PartialEq)]
pub struct Forecast {
    /// By the machine's name.
    pub actions: BTreeMap<String, PlannedAction>,
    pub new_nodes: usize,
    pub new_spares: usize,
    pub rollout: Rollout,
    /// Why the pool would not begin now.
    pub hold: Option<StatusMessage>,
}

pub fn of(input: &PoolInput) -> Forecast {
    let spec = &input.pool.spec;
    let removed = removed(input);
    let rollout = spec.rollout();
    let action = |replica: &Replica| match rollout {
        _ if removed.contains(&replica.machine.name_any()) => PlannedAction::Removed,
        _ if input.needs_replacing(replica) && !replica.has_joined() && replica.machine.spec.launch.is_some() => {
            PlannedAction::Replaced
        }
        Rollout::InPlace { .. } if input.needs_replacing(replica) => PlannedAction::Refused,
        _ if !input.is_outdated(replica) && !input.needs_replacing(replica) => PlannedAction::Stays,
        Rollout::InPlace { .. } => PlannedAction::Upgraded,
        Rollout::Replace { .. } => PlannedAction::Replaced,
        Rollout::OnDelete => PlannedAction::ReplacedOnceDeleted,
    };
    let mut actions: BTreeMap<_, _> =
        input.staying().map(|replica| (replica.machine.name_any(), action(replica))).collect();
    let is_disruptive =
        actions.values().any(|action| matches!(action, PlannedAction::Upgraded | PlannedAction::Replaced));

    let missing = spec.wanted().saturating_sub(actions.len());
    let usable = spares::usable(input);
    let promoted = missing.min(usable.len());
    let kept = spec.wanted_spares().min(usable.len() - promoted);
    let present = input.spares.iter().filter(|spare| !spare.machine.is_deleting());
    actions.extend(present.map(|spare| (spare.machine.name_any(), PlannedAction::Removed)));
    for (rank, spare) in usable.iter().take(promoted + kept).enumerate() {
        actions.insert(
            spare.machine.name_any(),
            if rank < promoted { PlannedAction::Promoted } else { PlannedAction::Stays },
        );
    }
    let hold = hold(input, is_disruptive);
    Forecast { actions, new_nodes: missing - promoted, new_spares: spec.wanted_spares() - kept, rollout, hold }
}

/// The machines that no upgrade could make fit.
pub fn unfit(input: &PoolInput) -> BTreeSet<String> {
    input.staying().filter(|replica| input.needs_replacing(replica)).map(|replica| replica.machine.name_any()).collect()
}

fn hold(input: &PoolInput, is_disruptive: bool) -> Option<StatusMessage> {
    let halted = input.build().and_then(|build| rollout::halt(input, build)).map(|halt| {
        Reason::RolloutFailed.message(format!(
            "This rollout failed on {}, and stays stopped until the pool's annotation {} has a new value.",
            halt.machine,
            keys::RETRY
        ))
    });
    let of_disruption = halted.or(input.cluster.outside_windows.clone()).filter(|_| is_disruptive);
    input.is_paused.then(|| ready::paused(input)).or(of_disruption)
}

/// The machines that scaling down would remove. A pool deletes only so many at once, so this goes through the rounds.
fn removed(input: &PoolInput) -> BTreeSet<String> {
    let mut removed = BTreeSet::new();
    loop {
        let is_left =
            |replica: &Replica| !replica.machine.is_deleting() && !removed.contains(&replica.machine.name_any());
        let left: Vec<_> = input.replicas.iter().copied().filter(is_left).collect();
        let round = scale::shrink(&PoolInput { replicas: &left, ..*input }, input.pool.spec.wanted());
        if round.is_empty() {
            return removed;
        }
        let name = |intent| if let Intent::Delete { name } = intent { Some(name) } else { None };
        removed.extend(round.into_iter().filter_map(name));
    }
}
