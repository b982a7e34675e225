//! Where a pool's decisions lead in the end, for each of its machines.

use super::{Member, PoolInput, rollout, scale, spares, status};
use kube::ResourceExt;
use std::collections::{BTreeMap, BTreeSet};
use winpool_api::keys;
use winpool_api::management::Rollout;
use winpool_api::state::Intent;
use winpool_model::{Reason, StatusMessage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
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
    /// By machine.
    pub fates: BTreeMap<String, Fate>,
    pub new_nodes: usize,
    pub new_spares: usize,
    pub rollout: Rollout,
    /// Why it would not begin now.
    pub hold: Option<StatusMessage>,
}

pub fn of(input: &PoolInput) -> Forecast {
    let (spec, removed) = (&input.pool.spec, removed(input));
    let rollout = spec.rollout();
    let fate = |member: &Member| match rollout {
        _ if removed.contains(&member.machine.name_any()) => Fate::Removed,
        _ if input.needs_replacing(member) && !member.has_joined() && member.machine.spec.launch.is_some() => {
            Fate::Replaced
        }
        Rollout::InPlace { .. } if input.needs_replacing(member) => Fate::Refused,
        _ if !input.is_outdated(member) && !input.needs_replacing(member) => Fate::Stays,
        Rollout::InPlace { .. } => Fate::Upgraded,
        Rollout::Replace { .. } => Fate::Replaced,
        Rollout::OnDelete => Fate::ReplacedOnceDeleted,
    };
    let mut fates: BTreeMap<_, _> = input.staying().map(|member| (member.machine.name_any(), fate(member))).collect();
    let is_disruptive = fates.values().any(|fate| matches!(fate, Fate::Upgraded | Fate::Replaced));

    let (missing, usable) = (spec.wanted().saturating_sub(fates.len()), spares::usable(input));
    let promoted = missing.min(usable.len());
    let kept = spec.wanted_spares().min(usable.len() - promoted);
    let present = input.spares.iter().filter(|spare| !spare.machine.is_deleting());
    fates.extend(present.map(|spare| (spare.machine.name_any(), Fate::Removed)));
    for (rank, spare) in usable.iter().take(promoted + kept).enumerate() {
        fates.insert(spare.machine.name_any(), if rank < promoted { Fate::Promoted } else { Fate::Stays });
    }
    let hold = hold(input, is_disruptive);
    Forecast { fates, new_nodes: missing - promoted, new_spares: spec.wanted_spares() - kept, rollout, hold }
}

/// The machines that no upgrade could make fit.
pub fn unfit(input: &PoolInput) -> BTreeSet<String> {
    input.staying().filter(|member| input.needs_replacing(member)).map(|member| member.machine.name_any()).collect()
}

fn hold(input: &PoolInput, is_disruptive: bool) -> Option<StatusMessage> {
    let halted = input.build().and_then(|build| rollout::halt(input, build)).map(|halt| {
        Reason::RolloutFailed.message(format!(
            "This rollout failed on {}, and stays stopped until the pool's annotation {} has a new value.",
            halt.machine,
            keys::RETRY
        ))
    });
    let of_disruption = halted.or(input.cluster.closed.clone()).filter(|_| is_disruptive);
    input.is_paused.then(|| status::paused(input)).or(of_disruption)
}

/// A pool deletes only so many at once.
fn removed(input: &PoolInput) -> BTreeSet<String> {
    let mut removed = BTreeSet::new();
    loop {
        let is_left = |member: &Member| !member.machine.is_deleting() && !removed.contains(&member.machine.name_any());
        let left: Vec<_> = input.members.iter().copied().filter(is_left).collect();
        let round = scale::shrink(&PoolInput { members: &left, ..*input }, input.pool.spec.wanted());
        if round.is_empty() {
            return removed;
        }
        let name = |intent| if let Intent::Delete { name } = intent { Some(name) } else { None };
        removed.extend(round.into_iter().filter_map(name));
    }
}
