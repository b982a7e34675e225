//! The task that takes a cluster's snapshots, so that no reconcile waits for one.

use super::published::SharedCluster;
use crate::services::{Services, enqueue_all};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use winpool_observe::Group;
use winpool_observe::cluster::{ClusterEvent, ClusterTracker, Listener};
use winpool_runtime::Key;

/// Secrets are polled, since watching them would take the right to list every Secret.
const POLL: Duration = Duration::from_secs(10);
const POLL_WHILE_FAILING: Duration = Duration::from_secs(3);
/// A watch that fails at once must not make the task spin.
const SHORTEST_POLL: Duration = Duration::from_millis(500);

pub async fn run(services: Arc<Services>, key: Key, shared: Arc<SharedCluster>) {
    let mut tracker = ClusterTracker::new(services.observer.clone(), key.clone(), listener(&services, &key, &shared));
    loop {
        let snapshot = Box::pin(tracker.observe()).await;
        let is_healthy = snapshot.client.is_ok() && snapshot.stale.is_none();
        let earlier = shared.snapshot.lock().replace(snapshot.clone());
        if earlier.is_none_or(|earlier| !earlier.is_like(&snapshot)) {
            if let Some(why) = &snapshot.stale {
                tracing::warn!(key.namespace, key.name, "some facts of the cluster are from an earlier reading: {why}");
            }
            enqueue_users(&services, &key);
        }
        let poll = services.observer.random.jitter(if is_healthy { POLL } else { POLL_WHILE_FAILING });
        let _ = tokio::join!(sleep(SHORTEST_POLL), timeout(poll, shared.refresh.notified()));
    }
}

pub fn enqueue_users(services: &Services, cluster: &Key) {
    let (cache, queues) = (services.cache(), &services.queues);
    queues.clusters.enqueue(cluster);
    queues.csrs.enqueue(cluster);
    enqueue_all(&queues.pools, &cache.pools_of(cluster));
    enqueue_all(&queues.machines, &cache.machines.of(&Group::Cluster(cluster.clone())));
    for host in cache.hosts_with_leftovers_of(cluster) {
        queues.hosts.enqueue(&Key::of(&*host));
    }
}

fn listener(services: &Arc<Services>, cluster: &Key, shared: &Arc<SharedCluster>) -> Listener {
    // The snapshots hold the listener, so it must not hold them in turn.
    let (services, cluster, shared) = (services.clone(), cluster.clone(), Arc::downgrade(shared));
    Arc::new(move |event| {
        let (cache, queues) = (services.cache(), &services.queues);
        match event {
            ClusterEvent::Node(name) => {
                for machine in cache.machines.of(&Group::Node { cluster: cluster.clone(), name }) {
                    queues.machines.enqueue(&Key::of(&*machine));
                    queues.pools.enqueue(&cluster.sibling(&machine.spec.pool_name));
                }
            }
            ClusterEvent::PendingPods => {
                let mut pools = cache.pools_of(&cluster);
                pools.retain(|pool| pool.spec.auto_scaling.is_some());
                enqueue_all(&queues.pools, &pools);
            }
            ClusterEvent::Disconnected => {
                if let Some(shared) = shared.upgrade() {
                    shared.refresh.notify_one();
                }
            }
        }
    })
}
