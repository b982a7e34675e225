//! Runs the shipped controller as the processes that the world says are alive.

use crate::edges::{self, Shared};
use crate::world::ProcessId;
use std::collections::BTreeMap;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use winpool_reconcile::{Manager, Metrics};

#[derive(Default)]
pub struct Controller {
    standbys: BTreeMap<ProcessId, Manager>,
    leaders: BTreeMap<ProcessId, AbortOnDropHandle<()>>,
}

impl Controller {
    /// A process that has died is dropped, with its tasks and its caches.
    pub fn follow(&mut self, shared: &Shared) {
        let processes = shared.lock().processes.clone();
        self.leaders.retain(|id, _| processes.is_alive(*id));
        self.standbys.retain(|id, _| processes.is_alive(*id));
        let start = |id| Manager::start(edges::connect(shared, id), "simulation", Metrics::new().unwrap());
        if let Some(id) = processes.leader.filter(|id| !self.leaders.contains_key(id)) {
            let manager = self.standbys.remove(&id).unwrap_or_else(|| start(id));
            self.leaders.insert(id, AbortOnDropHandle::new(tokio::spawn(manager.lead(CancellationToken::new()))));
        }
        if let Some(id) = processes.standby {
            self.standbys.entry(id).or_insert_with(|| start(id));
        }
    }
}
