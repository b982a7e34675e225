//! Granting turns to upgrade in place, to patch and to reboot, and stopping at the first failure.

use super::{Member, PoolInput, budget};
use kube::ResourceExt;
use winpool_api::machine::{Build, Change, Operation};
use winpool_api::state::{Halt, Intent, OperationHalt};

/// It outlives the machine that failed, and ends only when the pool wants something else or asks for a retry.
pub fn halt(input: &PoolInput, build: &Build) -> Option<Halt> {
    let (revision, retry) = (&build.revision, input.pool.retry());
    let failed_upgrade = |member: &Member| {
        let failure = member
            .machine
            .spec
            .failure
            .as_ref()
            .filter(|failure| failure.is_of(revision, retry) && failure.operation.is_none())?;
        let (machine, message) = (member.machine.name_any(), failure.message.clone());
        let halt = Halt { revision: revision.clone(), retry: retry.map(String::from), machine, message };
        input.is_outdated(member).then_some(halt)
    };
    let earlier = input.state.halt.clone().filter(|halt| halt.revision == *revision && halt.retry.as_deref() == retry);
    earlier
        .or_else(|| input.members.iter().find_map(failed_upgrade))
        .filter(|_| input.pool.spec.rollout().is_in_place())
}

/// It outlives the machine's repair or replacement. A host that never came back shows only as a repair among `intents`.
pub fn operation_halt(input: &PoolInput, intents: &[Intent]) -> Option<OperationHalt> {
    let retry = input.pool.retry();
    let halts = |operation: Option<Operation>| matches!(operation, Some(Operation::Patch | Operation::Reboot));
    let of = |member: &Member| {
        let (spec, machine) = (&member.machine.spec, member.machine.name_any());
        let is_its_repair =
            |intent: &Intent| matches!(intent, Intent::Disrupt { name, repair: Some(_), .. } if *name == machine);
        let is_lost =
            halts(spec.change.as_ref().and_then(|change| change.operation)) && intents.iter().any(is_its_repair);
        let failure =
            spec.failure.as_ref().filter(|failure| failure.retry.as_deref() == retry && halts(failure.operation));
        let message = failure.map(|failure| failure.message.as_str());
        let message = message.or(is_lost.then_some("The host did not come back."))?.into();
        Some(OperationHalt { retry: retry.map(String::from), machine, message })
    };
    let earlier = input.state.operation_halt.clone().filter(|halt| halt.retry.as_deref() == retry);
    earlier.or_else(|| input.members.iter().filter_map(of).min_by(|a, b| a.machine.cmp(&b.machine)))
}

/// A node is patched or rebooted only once it is up to date.
pub fn operation(input: &PoolInput, member: &Member) -> Option<Change> {
    let (spec, status) = (&member.machine.spec, member.machine.status.as_ref());
    let running = spec.running.as_ref().filter(|_| input.is_current(member))?;
    if input.pool.spec.patching().updates.is_some() && status.and_then(|status| status.pending_updates) > Some(0) {
        return Some(Change::operation(running, Operation::Patch, None));
    }
    let asked = input.pool.wanted_reboot().filter(|asked| spec.rebooted_for.as_ref() != Some(asked))?;
    Some(Change::operation(running, Operation::Reboot, Some(asked)))
}

/// Nodes that are out already go first.
pub fn disruptions(input: &PoolInput, build: &Build, is_halted: bool) -> Vec<Intent> {
    let (may_upgrade, may_operate) =
        (input.pool.spec.rollout().is_in_place() && !is_halted, operation_halt(input, &[]).is_none());
    let work = |member: &Member| {
        let has_staged =
            member.machine.status.as_ref().and_then(|status| status.staged_revision.as_ref()) == Some(&build.revision);
        let upgrade = (may_upgrade && input.is_outdated(member) && has_staged).then(|| Change::to(build));
        upgrade.or_else(|| {
            operation(input, member).filter(|_| may_operate && member.is_serving() && !member.needs_attention())
        })
    };
    let idle = input.staying().filter(|member| !member.is_changing() && input.cluster.closed.is_none());
    let mut due: Vec<_> = idle.filter_map(|member| Some((member, work(member)?))).collect();
    due.sort_by_cached_key(|(member, _)| (member.is_serving(), member.machine.name_any()));
    let mut left = budget::left(input);
    due.into_iter()
        .filter(|(member, _)| left.take(member))
        .map(|(member, change)| member.disrupt(Some(change), None))
        .collect()
}
