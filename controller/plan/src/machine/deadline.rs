//! Ending a join whose host has died.
//!
//! A host that lives keeps the `joinTimeout` itself. It renews that with each restart, and may wait for Windows'
//! servicing besides, so the controller times only the silence since the host last answered.

use super::input::MachineInput;
use crate::cluster_view::Cluster;
use crate::node;
use jiff::SignedDuration;
use winpool_api::pool::PoolSpec;
use winpool_model::pool::PoolSpecExt;
use winpool_model::{Reason, StatusMessage, condition};

/// The errors that are the fault of the host. Others, such as a missing Secret or a jump host that is down, say nothing
/// about it.
const HOST_FAILURES: [Reason; 4] =
    [Reason::HostUnreachable, Reason::AuthenticationFailed, Reason::HostKeyChanged, Reason::HostCommandFailed];

/// Whether the host has given no report for `limit`. The machine's condition carries that over a restart of the
/// controller, which must still have tried for itself.
pub fn is_silent_for(input: &MachineInput, limit: SignedDuration) -> bool {
    let reachable = condition::find(input.machine.conditions(), "Reachable");
    let was_silent = reachable.is_some_and(|condition| {
        condition.status == "False" && input.has_passed(limit, condition.last_transition_time.0)
    });
    input.last_call.is_silent(input.now) && (was_silent || input.has_failed_for(limit))
}

/// Why an existing host that has not joined is given up. A VM is left to its pool, which replaces it with backoff.
pub fn missed(input: &MachineInput, pool: &PoolSpec) -> Option<StatusMessage> {
    let spec = input.spec();
    let limit = pool.join_timeout();
    let is_joining = spec.running.is_none() && spec.launch.is_none() && !input.is_paused;
    // After a restore, or a commit whose answer was lost, a node may have joined though its machine does not say so.
    let may_have_joined = !matches!(input.cluster, Cluster::Up { .. })
        || input.unadopted_node.is_some()
        || input.node().is_some_and(|node| node::is_ready(node) || !node::awaits_last_check(node));
    if !is_joining || may_have_joined {
        return None;
    }
    // A host whose record was rebuilt is not called until it has a key again, so its silence cannot be timed.
    let has_no_key = input.instance.is_some_and(|instance| instance.login.host_key.is_none());
    let created = input.machine.metadata.creation_timestamp.as_ref();
    if has_no_key && created.is_some_and(|created| input.has_passed(limit, created.0)) {
        return Some(Reason::JoinFailed.message(format!(
            "The joinTimeout of {limit:#} has passed and the host has no pinned key, so another is taken."
        )));
    }
    let error = input.last_call.error().filter(|error| HOST_FAILURES.contains(&error.reason))?;
    is_silent_for(input, limit).then(|| {
        Reason::JoinFailed.message(format!(
            "The host has not answered for the joinTimeout of {limit:#}, so another is taken. It is cleaned once it \
             answers again. {error}"
        ))
    })
}
