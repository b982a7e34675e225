//! The one budget that upgrades, patches, reboots and repairs share, within a pool and across a cluster's pools.

use super::input::PoolInput;
use super::replica::Replica;
use super::usage::Usage;
use kube::ResourceExt;
use winpool_api::state::Intent;
use winpool_model::pool::{PoolSpecExt, Rollout};

/// What a pool takes of its cluster's budget, with the `intents` that it has yet to carry out.
pub fn usage(input: &PoolInput, intents: &[Intent]) -> Usage {
    let is_due = |replica: &Replica| {
        let is_for_it = |intent: &Intent| matches!(intent, Intent::Disrupt { name, .. } | Intent::Delete { name } if *name == replica.machine.name_any());
        intents.iter().any(is_for_it)
    };
    let joined = || input.replicas.iter().filter(|replica| replica.has_joined());
    Usage {
        unavailable: joined().filter(|replica| !replica.is_serving() || is_due(replica)).count(),
        changing: joined().filter(|replica| replica.is_changing() || is_due(replica)).count(),
        repairing: joined().filter(|replica| replica.is_being_repaired()).count()
            + intents.iter().filter(|intent| matches!(intent, Intent::Disrupt { repair: Some(_), .. })).count(),
    }
}

pub fn left_of_cluster(input: &PoolInput) -> Usage {
    input.cluster.remaining_budget.unwrap_or(Usage::all_of(usize::MAX)).less(usage(input, &[]))
}

/// What is left of the pool's and the cluster's budgets for work on a node in place. Such work cannot surge, so a
/// `maxUnavailable` of 0 counts as 1.
pub fn left(input: &PoolInput) -> Usage {
    let budget = match input.pool.spec.rollout() {
        Rollout::InPlace { max_unavailable } | Rollout::Replace { max_unavailable, .. } => max_unavailable.max(1),
        Rollout::OnDelete => 1,
    };
    // A machine that cannot join must not hold up the others for ever.
    let is_joining = |replica: &&Replica| {
        !replica.has_joined() && replica.machine.spec.instance_id.is_some() && !replica.needs_attention()
    };
    let own = Usage::all_of(budget).less(Usage {
        unavailable: usage(input, &[]).unavailable + input.staying().filter(is_joining).count(),
        changing: input.staying().filter(|replica| replica.has_joined() && replica.is_changing()).count(),
        repairing: usage(input, &[]).repairing,
    });
    let shared = left_of_cluster(input);
    Usage {
        unavailable: own.unavailable.min(shared.unavailable),
        changing: own.changing.min(shared.changing),
        repairing: own.repairing.min(shared.repairing),
    }
}
