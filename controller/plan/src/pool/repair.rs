//! Repairing a node that stays not Ready, by rising steps.

use super::{Member, PoolInput, budget, scale};
use crate::{machine, node};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use winpool_api::machine::{Change, Operation, Repair, RepairStep};
use winpool_api::state::Intent;
use winpool_model::{Reason, StatusMessage, condition};

/// True while repairs may go on. Their timers start from its last transition.
pub const ALLOWED: &str = "RepairsAllowed";
/// A node that fails this long after its last repair starts from the first step again.
const MEMORY: SignedDuration = SignedDuration::from_mins(30);
/// What a host gets to end a trial that has run out.
const GOING_BACK: SignedDuration = SignedDuration::from_mins(5);

fn is_dead(member: &Member) -> bool {
    let is_in_maintenance = condition::find(member.machine.conditions(), machine::IN_MAINTENANCE).is_some();
    member.has_joined() && !is_in_maintenance && !member.node.is_some_and(node::is_ready)
}

fn is_unreachable(member: &Member) -> bool {
    condition::find(member.machine.conditions(), "Reachable").is_some_and(|found| found.status == "False")
}

/// Why no node is repaired now. When many fail together, the cause is not theirs.
pub fn circuit_breaker(input: &PoolInput) -> Option<StatusMessage> {
    if !input.are_nodes_known {
        return Some(Reason::WaitingForCluster.message("The Nodes cannot be read."));
    }
    let is_failing =
        |member: &&Member| is_dead(member) && (!member.is_changing() || member.machine.spec.repair.is_some());
    let own =
        (input.staying().filter(is_failing).count(), input.staying().filter(|member| member.has_joined()).count());
    let (dead, all) =
        [own, input.cluster.cluster_health].into_iter().find(|(dead, all)| *dead > 1 && dead * 5 > all * 2)?;
    Some(Reason::TooManyUnhealthy.message(format!(
        "{dead} of {all} nodes are not Ready, so none is repaired. Find their common cause, or delete their machines."
    )))
}

fn dead_since(member: &Member) -> Option<Timestamp> {
    let of_machine = || Some(condition::find(member.machine.conditions(), "Ready")?.last_transition_time.0);
    member
        .node
        .and_then(node::readiness)
        .and_then(|ready| Some(ready.last_transition_time.as_ref()?.0))
        .or_else(of_machine)
}

fn step(input: &PoolInput, member: &Member, after: SignedDuration, calm_since: Timestamp) -> Option<Intent> {
    let (spec, since) = (&member.machine.spec, dead_since(member)?);
    let last = spec.repair.as_ref().filter(|last| since.duration_since(last.at.0) < MEMORY);
    let patience = match last.map(|last| last.step) {
        // Until then, a host that is alive ends its trial by itself.
        _ if member.is_changing() => {
            after
                + GOING_BACK
                + input.pool.spec.change_limit(true, spec.change.as_ref().and_then(|change| change.operation))
        }
        Some(RepairStep::NoPowerCycle) => SignedDuration::ZERO,
        Some(RepairStep::PowerCycle) => after * 2,
        _ => after,
    };
    let counted = last.map_or(since, |last| last.at.0.max(since)).max(calm_since);
    if input.now.duration_since(counted) < patience {
        return None;
    }
    let disrupt = |step, operation: Option<Operation>| {
        let repair = Repair { step, at: Time(input.now), is_pending: operation.is_none() };
        Some(
            member.disrupt(
                spec.running
                    .as_ref()
                    .zip(operation)
                    .map(|(running, operation)| Change::operation(running, operation, None)),
                Some(repair),
            ),
        )
    };
    let can_ask_it = !is_unreachable(member) && !member.is_changing();
    match last.map(|last| last.step) {
        None if can_ask_it => disrupt(RepairStep::Apply, Some(Operation::RepairByApplying)),
        Some(RepairStep::Apply) if can_ask_it => disrupt(RepairStep::Reboot, Some(Operation::RepairByRebooting)),
        None | Some(RepairStep::Apply | RepairStep::Reboot) => disrupt(RepairStep::PowerCycle, None),
        // Not while nothing could take its place.
        Some(RepairStep::PowerCycle | RepairStep::NoPowerCycle) => {
            scale::delete([member].into_iter()).pop().filter(|_| input.target.is_ok())
        }
    }
}

pub fn next(input: &PoolInput) -> Vec<Intent> {
    let allowed = condition::find(input.pool.conditions(), ALLOWED)
        .filter(|found| found.status == "True" && circuit_breaker(input).is_none());
    let Some((after, allowed)) = input.pool.spec.repair_after().zip(allowed) else { return vec![] };
    let calm_since = allowed.last_transition_time.0.max(input.cluster.connected);
    let mut dead: Vec<_> = input.staying().filter(|member| is_dead(member)).collect();
    dead.sort_by_cached_key(|member| member.machine.name_any());
    let mut left = budget::left(input);
    let due = |member: &Member| {
        step(input, member, after, calm_since).filter(|_| member.is_being_repaired() || left.take_for_repair())
    };
    dead.into_iter().filter_map(due).collect()
}
