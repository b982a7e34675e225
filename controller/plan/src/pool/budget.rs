//! The one budget that upgrades, patches, reboots and repairs share, within a pool and across a cluster's pools.

use super::{Member, PoolInput};
use kube::ResourceExt;
use winpool_api::management::Rollout;
use winpool_api::state::Intent;

/// Numbers of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    /// Not serving, for whatever cause.
    pub out: usize,
    /// Being worked on.
    pub changing: usize,
    /// Of those, being repaired.
    pub repairing: usize,
}

impl Usage {
    pub fn all_of(budget: usize) -> Self {
        Self { out: budget, changing: budget, repairing: budget }
    }

    pub fn less(self, used: Self) -> Self {
        Self {
            out: self.out.saturating_sub(used.out),
            changing: self.changing.saturating_sub(used.changing),
            repairing: self.repairing.saturating_sub(used.repairing),
        }
    }

    /// A node that is out already costs no capacity, but it still needs a turn of its own.
    pub(super) fn take(&mut self, member: &Member) -> bool {
        let cost = Self { out: member.is_serving().into(), changing: 1, repairing: 0 };
        let has_room = self.out >= cost.out && self.changing >= cost.changing;
        *self = self.less(if has_room { cost } else { Self::default() });
        has_room
    }

    /// A dead node costs no more capacity, and a drain may well be waiting for it, so only other repairs hold it up.
    pub(super) fn take_for_repair(&mut self) -> bool {
        self.repairing.checked_sub(1).map(|left| self.repairing = left).is_some()
    }
}

/// What a pool takes of its cluster's budget, with the `intents` that it has yet to carry out.
pub fn usage(input: &PoolInput, intents: &[Intent]) -> Usage {
    let is_due = |member: &Member| {
        let is_for_it = |intent: &Intent| matches!(intent, Intent::Disrupt { name, .. } | Intent::Delete { name } if *name == member.machine.name_any());
        intents.iter().any(is_for_it)
    };
    let joined = || input.members.iter().filter(|member| member.has_joined());
    Usage {
        out: joined().filter(|member| !member.is_serving() || is_due(member)).count(),
        changing: joined().filter(|member| member.is_changing() || is_due(member)).count(),
        repairing: joined().filter(|member| member.is_being_repaired()).count()
            + intents.iter().filter(|intent| matches!(intent, Intent::Disrupt { repair: Some(_), .. })).count(),
    }
}

pub fn left_of_cluster(input: &PoolInput) -> Usage {
    input.cluster.remaining_budget.unwrap_or(Usage::all_of(usize::MAX)).less(usage(input, &[]))
}

/// For work on a node where it is.
pub fn left(input: &PoolInput) -> Usage {
    let budget = match input.pool.spec.rollout() {
        Rollout::InPlace { max_unavailable } | Rollout::Replace { max_unavailable, .. } => max_unavailable.max(1),
        Rollout::OnDelete => 1,
    };
    // A machine that cannot join must not hold up the others for ever.
    let is_joining = |member: &&Member| {
        !member.has_joined() && member.machine.spec.instance_id.is_some() && !member.needs_attention()
    };
    let own = Usage::all_of(budget).less(Usage {
        out: usage(input, &[]).out + input.staying().filter(is_joining).count(),
        changing: input.staying().filter(|member| member.has_joined() && member.is_changing()).count(),
        repairing: usage(input, &[]).repairing,
    });
    let shared = left_of_cluster(input);
    Usage {
        out: own.out.min(shared.out),
        changing: own.changing.min(shared.changing),
        repairing: own.repairing.min(shared.repairing),
    }
}
