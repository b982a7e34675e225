//! The pods that have no node, watched only while one of the cluster's pools autoscales.

use super::connection::{ClusterEvent, Listener};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio_util::task::AbortOnDropHandle;
use winpool_plan::placement::is_unschedulable;
use winpool_runtime::{Random, Reader, Store, WatchEvent};

pub struct PendingPods {
    reader: Reader,
    listener: Listener,
    watch: Mutex<Option<Watch>>,
}

struct Watch {
    pods: Arc<Store<Pod>>,
    _task: AbortOnDropHandle<()>,
}

impl PendingPods {
    pub(super) fn new(reader: Reader, listener: Listener) -> Self {
        Self { reader, listener, watch: Mutex::default() }
    }

    /// Those that the scheduler has refused. `None` until the first listing, which the listener is told of.
    pub fn unschedulable(&self, random: &Random) -> Option<Vec<Arc<Pod>>> {
        let mut watch = self.watch.lock();
        let pods = &watch.get_or_insert_with(|| self.start(random)).pods;
        pods.is_filled().then(|| pods.all().into_iter().filter(|pod| is_unschedulable(pod)).collect())
    }

    pub fn stop(&self) {
        self.watch.lock().take();
    }

    fn start(&self, random: &Random) -> Watch {
        let mut events = self.reader.watch_with_backoff::<Pod>(Some("spec.nodeName=,status.phase=Pending"), random);
        let (pods, listener) = (Arc::new(Store::default()), self.listener.clone());
        let store = pods.clone();
        let task = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let Ok(event) = event else { continue };
                let is_news = match &event {
                    WatchEvent::InitDone => true,
                    WatchEvent::Apply(pod) => is_unschedulable(pod),
                    _ => false,
                };
                store.apply(event);
                if is_news {
                    listener(ClusterEvent::PendingPods);
                }
            }
        });
        Watch { pods, _task: AbortOnDropHandle::new(task) }
    }
}
