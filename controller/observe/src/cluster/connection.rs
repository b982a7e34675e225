//! A client of one hosted API. Its watch of Nodes ends at its first error, so that the cache is never silently stale.

use crate::observer::Observer;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;
use std::sync::Arc;
use tokio_util::task::AbortOnDropHandle;
use winpool_model::hosted::control_plane_namespace;
use winpool_model::{Reason, StatusMessage};
use winpool_net::kubeconfig::HostedApi;
use winpool_runtime::error::cause;
use winpool_runtime::{Key, Reader, Store, WatchEvent};

/// What a cluster's watches tell of.
pub enum ClusterEvent {
    /// The Node of this name has been added, changed or removed.
    Node(String),
    /// The scheduler has refused a pod, or such pods have been listed.
    PendingPods,
    /// The connection has ended, so a new snapshot is due.
    Disconnected,
}

pub type Listener = Arc<dyn Fn(ClusterEvent) + Send + Sync>;

pub struct Connection {
    pub reader: Reader,
    pub id: u64,
    pub nodes: Arc<Store<Node>>,
    pub url: String,
    pub address: Address,
    watch: AbortOnDropHandle<()>,
}

#[derive(Clone, PartialEq)]
pub struct Address {
    pub kubeconfig: Vec<u8>,
    pub way: HostedApi,
    pub secret: String,
    /// What to do about a kubeconfig that cannot be used.
    pub remedy: &'static str,
}

impl Address {
    pub fn invalid(&self, fault: &str) -> StatusMessage {
        Reason::InvalidSecret.message(format!("The kubeconfig in the Secret {} {fault}. {}.", self.secret, self.remedy))
    }
}

pub fn unreachable(url: &str, error: impl std::error::Error + Send + Sync + 'static) -> StatusMessage {
    let message = format!(
        "The hosted API at {url} cannot be used: {}. Check the HostedCluster's conditions and the controller's \
         --hosted-api, or an external cluster's kubeconfig.",
        cause(&error)
    );
    Reason::HostedApiUnreachable.message(message).caused_by(error)
}

impl Connection {
    /// Returns once the Nodes have been listed.
    pub async fn open(
        observer: &Observer,
        key: &Key,
        address: Address,
        listener: Listener,
    ) -> Result<Self, StatusMessage> {
        let namespace = control_plane_namespace(&key.namespace, &key.name);
        let config =
            address.way.config(&address.kubeconfig, &namespace).await.map_err(|fault| address.invalid(fault))?;
        let url = config.cluster_url.to_string();
        let reader = observer.connector.connect(config);
        let reader = reader.map_err(|_| address.invalid("lacks a usable certificate or key"))?;

        let nodes = Arc::new(Store::default());
        let mut events = reader.watch::<Node>(None).map_ok(|event| event.modify(drop_images));
        while !nodes.is_filled() {
            let Some(event) = events.next().await else { break };
            nodes.apply(event.map_err(|error| unreachable(&url, error))?);
        }
        let (store, key) = (nodes.clone(), key.clone());
        let watch = tokio::spawn(async move {
            let following = events.try_for_each(|event: WatchEvent<Node>| {
                store.apply(event).iter().for_each(|node| listener(ClusterEvent::Node(node.name_any())));
                std::future::ready(Ok(()))
            });
            let error = following.await.err().map(|error| cause(&error));
            tracing::info!(namespace = key.namespace, name = key.name, error, "the watch of a cluster's Nodes ended");
            listener(ClusterEvent::Disconnected);
        });
        Ok(Self { reader, id: observer.random.u64(), nodes, url, address, watch: AbortOnDropHandle::new(watch) })
    }

    pub fn is_alive(&self) -> bool {
        !self.watch.is_finished()
    }
}

/// A Node's list of images is most of its size.
fn drop_images(node: &mut Node) {
    if let Some(status) = &mut node.status {
        status.images = None;
    }
}
