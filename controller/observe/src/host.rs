//! The machines and the Node that bear on a host's next step.

use crate::cluster::ClusterSnapshot;
use crate::index::Group;
use crate::observer::Observer;
use k8s_openapi::api::core::v1::Node;
use std::sync::Arc;
use winpool_api::WindowsMachine;
use winpool_model::StatusMessage;
use winpool_model::host::Host;
use winpool_plan::machine::Cluster;
use winpool_runtime::Key;
use winpool_runtime::error::ApiResult;

/// The machines that have recorded the host with this key as their instance.
pub fn dependents(observer: &Observer, host: &Key) -> Vec<Arc<WindowsMachine>> {
    let mut machines = observer.cache.machines.of(&Group::Instance(host.clone()));
    machines.retain(|machine| machine.spec.launch.is_none());
    machines
}

/// The machine that the host's claim names. That there is none is taken only from the API server.
pub async fn claimant(observer: &Observer, host: &Host) -> ApiResult<Option<Arc<WindowsMachine>>> {
    let Some(name) = host.claimed_by().filter(|name| !name.is_empty()) else { return Ok(None) };
    let key = Key::beside(&**host, name);
    match observer.cache.machines.get(&key) {
        Some(machine) => Ok(Some(machine)),
        None => Ok(observer.reader.get(&key).await?.map(Arc::new)),
    }
}

/// What a cluster has under one Node's name.
pub enum NodeLookup {
    ClusterGone,
    Unknown(StatusMessage),
    Found(Option<Arc<Node>>),
}

impl NodeLookup {
    pub async fn live(snapshot: &ClusterSnapshot, infra_id: &str, name: &str) -> ApiResult<Self> {
        Ok(match snapshot.client_of(infra_id) {
            None => Self::ClusterGone,
            Some(Err(why)) => Self::Unknown(why.clone()),
            Some(Ok(client)) => Self::Found(client.node(name).await?.map(Arc::new)),
        })
    }

    pub fn cached(snapshot: &ClusterSnapshot, machine: &WindowsMachine) -> Self {
        match snapshot.client_of(&machine.spec.infra_id) {
            None => Self::ClusterGone,
            Some(Err(why)) => Self::Unknown(why.clone()),
            Some(Ok(client)) => Self::Found(machine.spec.node.as_ref().and_then(|node| client.cached_node(&node.name))),
        }
    }

    pub fn as_input(&self) -> Cluster<'_> {
        match self {
            Self::ClusterGone => Cluster::Gone,
            Self::Unknown(why) => Cluster::Unknown(why),
            Self::Found(node) => Cluster::Up { node_with_same_name: node.as_deref(), pods: None },
        }
    }
}
