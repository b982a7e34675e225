//! The last steps of a deleted pool, once it has no machines.

use super::input::PoolInput;
use super::restore;
use winpool_api::state::PoolState;
use winpool_model::facts::Tagged;
use winpool_model::{Reason, StatusMessage};

#[derive(Debug, PartialEq)]
pub enum Finalization {
    Wait(StatusMessage),
    /// VMs of the pool's that no machine has recorded and that carry no pods, as after a restore.
    DiscardVms(Vec<Tagged>),
    /// Release what the pool holds, delete its record, and remove its finalizer.
    Release,
}

pub struct Remains<'a> {
    /// The VMs that may be discarded, or why they cannot be listed. They are looked for only after a restore.
    pub vms: Result<&'a [Tagged], &'a StatusMessage>,
    /// The cluster is absent, being deleted or another.
    pub is_cluster_gone: bool,
    /// The pool is its cluster's last, and the monitoring objects have yet to be removed.
    pub has_monitoring: bool,
}

/// `None` for a pool that stays, or still has machines to create or delete. `state` is the one just decided.
pub fn finalization(input: &PoolInput, state: &PoolState, remains: &Remains) -> Option<Finalization> {
    let is_empty = input.with_spares().next().is_none() && state.intents.is_empty();
    if input.pool.metadata.deletion_timestamp.is_none() || !is_empty {
        return None;
    }
    let wait = |why: &str| Some(Finalization::Wait(Reason::Cleaning.message(why)));
    if restore::without_machine(input).next().is_some() {
        return input.target.err().cloned().map(Finalization::Wait).or_else(|| wait("Taking back the pool's Nodes."));
    }
    if state.restored_at.is_some() {
        let has_searched = input.cluster.are_unadopted_known && restore::has_settled(input.pool, input.now);
        if !remains.is_cluster_gone && !has_searched {
            let why = input.target.err().cloned().map(Finalization::Wait);
            return why.or_else(|| wait("The pool was restored. Looking for nodes that the backup did not have."));
        }
        match remains.vms {
            Err(why) => return Some(Finalization::Wait(why.about("The restored pool's VMs cannot be listed"))),
            Ok([]) => {}
            Ok(vms) => return Some(Finalization::DiscardVms(vms.to_vec())),
        }
    }
    if remains.has_monitoring {
        return wait("Removing the cluster's monitoring objects.");
    }
    Some(Finalization::Release)
}
