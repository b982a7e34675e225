//! Starting in-place upgrades, patches and reboots within the disruption budget, and stopping at the first failure.

use super::budget;
use super::input::PoolInput;
use super::replica::Replica;
use kube::ResourceExt;
use winpool_api::machine::{Build, Change, Operation};
use winpool_api::state::{Halt, Intent, OperationHalt};
use winpool_model::operation::OperationDescriptor;
use winpool_model::pool::PoolSpecExt;

/// The failed upgrade that stops the rollout. The halt outlives the machine that failed, and ends only when the pool
/// wants another revision or asks for a retry.
pub fn halt(input: &PoolInput, build: &Build) -> Option<Halt> {
    let revision = &build.revision;
    let retry = input.pool.retry();
    let failed_upgrade = |replica: &Replica| {
        let failure = replica
            .machine
            .spec
            .failure
            .as_ref()
            .filter(|failure| failure.is_of(revision, retry) && failure.operation.is_none())?;
        let machine = replica.machine.name_any();
        let message = failure.message.clone();
        let halt = Halt { revision: revision.clone(), retry: retry.map(String::from), machine, message };
        input.is_outdated(replica).then_some(halt)
    };
    let earlier = input.state.halt.clone().filter(|halt| halt.revision == *revision && halt.retry.as_deref() == retry);
    earlier
        .or_else(|| input.replicas.iter().find_map(failed_upgrade))
        .filter(|_| input.pool.spec.rollout().is_in_place())
}

/// The failed patch or reboot that stops the others. The halt outlives the machine's repair or replacement. A host that
/// never came back shows only as a repair among `intents`.
pub fn operation_halt(input: &PoolInput, intents: &[Intent]) -> Option<OperationHalt> {
    let retry = input.pool.retry();
    let halts = |operation: Option<Operation>| {
        operation.is_some_and(|operation| OperationDescriptor::of(operation).halts_on_failure)
    };
    let of = |replica: &Replica| {
        let spec = &replica.machine.spec;
        let machine = replica.machine.name_any();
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
    earlier.or_else(|| input.replicas.iter().filter_map(of).min_by(|a, b| a.machine.cmp(&b.machine)))
}

/// The patch or the reboot that a node is due for. It gets one only once it is up to date.
pub fn operation(input: &PoolInput, replica: &Replica) -> Option<Change> {
    let spec = &replica.machine.spec;
    let status = replica.machine.status.as_ref();
    let running = spec.running.as_ref().filter(|_| input.is_current(replica))?;
    if input.pool.spec.patching().updates.is_some() && status.and_then(|status| status.pending_updates) > Some(0) {
        return Some(Change::operation(running, Operation::Patch, None));
    }
    let asked = input.pool.wanted_reboot().filter(|asked| spec.rebooted_for.as_ref() != Some(asked))?;
    Some(Change::operation(running, Operation::Reboot, Some(asked)))
}

/// The upgrades, patches and reboots that the budget allows now. Nodes that are unavailable already go first.
pub fn disruptions(input: &PoolInput, build: &Build, is_halted: bool) -> Vec<Intent> {
    let may_upgrade = input.pool.spec.rollout().is_in_place() && !is_halted;
    let may_operate = operation_halt(input, &[]).is_none();
    let work = |replica: &Replica| {
        let has_staged =
            replica.machine.status.as_ref().and_then(|status| status.staged_revision.as_ref()) == Some(&build.revision);
        let upgrade = (may_upgrade && input.is_outdated(replica) && has_staged).then(|| Change::to(build));
        upgrade.or_else(|| {
            operation(input, replica).filter(|_| may_operate && replica.is_serving() && !replica.needs_attention())
        })
    };
    let idle = input.staying().filter(|replica| !replica.is_changing() && input.cluster.outside_windows.is_none());
    let mut due: Vec<_> = idle.filter_map(|replica| Some((replica, work(replica)?))).collect();
    due.sort_by_cached_key(|(replica, _)| (replica.is_serving(), replica.machine.name_any()));
    let mut left = budget::left(input);
    due.into_iter()
        .filter(|(replica, _)| left.take(replica.is_serving()))
        .map(|(replica, change)| replica.disrupt(Some(change), None))
        .collect()
}
