//! What the cluster controller offers the other controllers.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Notify;
use winpool_observe::cluster::{ClusterSnapshot, ClusterStatus};
use winpool_plan::cluster::coordinator::PoolReport;
use winpool_runtime::{Key, RegistryReader};

/// One cluster that is in use.
#[derive(Default)]
pub struct SharedCluster {
    /// `None` until the first, after which all that belongs to the cluster is enqueued.
    pub(super) snapshot: Mutex<Option<Arc<ClusterSnapshot>>>,
    pub(super) status: Mutex<ClusterStatus>,
    /// By the pool's name. Its lock is what makes the pools decide one at a time.
    pub(super) reports: Mutex<BTreeMap<String, PoolReport>>,
    pub(super) refresh: Notify,
}

impl SharedCluster {
    pub fn snapshot(&self) -> Option<Arc<ClusterSnapshot>> {
        self.snapshot.lock().clone()
    }

    pub fn status(&self) -> ClusterStatus {
        self.status.lock().clone()
    }
}

#[derive(Clone)]
pub struct Clusters(pub(super) RegistryReader<SharedCluster>);

impl Clusters {
    pub fn get(&self, key: &Key) -> Option<Arc<SharedCluster>> {
        self.0.get(key)
    }

    pub fn snapshot(&self, key: &Key) -> Option<Arc<ClusterSnapshot>> {
        self.get(key)?.snapshot()
    }

    /// Has the next snapshot taken early.
    pub fn refresh(&self, key: &Key) {
        if let Some(cluster) = self.get(key) {
            cluster.refresh.notify_one();
        }
    }
}
