//! A client of one hosted API, with watches that end at their first error, so that a cache is never silently stale.

use super::{HostedApi, PendingPods, approver};
use crate::context::{Context, Role};
use crate::error::cause;
use crate::index::Group;
use crate::objects::Key;
use crate::pool::MonitoringKept;
use crate::watches;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Node;
use kube::runtime::reflector::{Store, store};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{WatchStreamExt, reflector};
use kube::{Client, ResourceExt};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use winpool_model::hosted::control_plane_namespace;
use winpool_model::{Reason, StatusMessage};

pub struct Connection {
    pub client: Client,
    pub nodes: Store<Node>,
    pub pending: Arc<PendingPods>,
    pub opened: jiff::Timestamp,
    pub url: String,
    pub monitoring: Arc<tokio::sync::Mutex<Option<MonitoringKept>>>,
    pub offered: Arc<Mutex<HashSet<String>>>,
    address: Address,
    infra_id: String,
    watches: AbortOnDropHandle<()>,
}

#[derive(Clone, PartialEq)]
pub struct Address {
    pub kubeconfig: Vec<u8>,
    pub way: HostedApi,
    pub secret: String,
    /// For a kubeconfig that cannot be used.
    pub remedy: &'static str,
}

impl Address {
    pub fn invalid(&self, fault: &str) -> StatusMessage {
        Reason::InvalidSecret.message(format!("The kubeconfig in the Secret {} {fault}. {}.", self.secret, self.remedy))
    }
}

pub fn unreachable(url: &str, error: &(dyn std::error::Error + 'static)) -> StatusMessage {
    Reason::HostedApiUnreachable.message(format!(
        "The hosted API at {url} cannot be used: {}. Check the HostedCluster's conditions and the controller's \
         --hosted-api, or an external cluster's kubeconfig.",
        cause(error)
    ))
}

impl Connection {
    pub async fn open(
        context: &Arc<Context>,
        key: &Key,
        infra_id: &str,
        address: Address,
        ended: Arc<Notify>,
    ) -> Result<Self, StatusMessage> {
        let invalid = |fault| address.invalid(fault);
        let namespace = control_plane_namespace(&key.namespace, &key.name);
        let config = address.way.config(&address.kubeconfig, &namespace).await.map_err(invalid)?;
        let url = config.cluster_url.to_string();
        let client = Client::try_from(config).map_err(|_| invalid("lacks a usable certificate or key"))?;

        let (nodes, writer) = store();
        let events = watches::watch::<Node>(client.clone(), watcher::Config::default()).modify(slim);
        let mut events = reflector(writer, events).boxed();
        while !matches!(
            events.try_next().await.map_err(|error| unreachable(&url, &error))?,
            None | Some(Event::InitDone)
        ) {}

        let approving = approver::run(context.clone(), client.clone(), key.clone(), infra_id.into());
        let (context, key) = (context.clone(), key.clone());
        let watches = tokio::spawn(async move {
            let waking = events.touched_objects().map_ok(|node| wake_owner(&context, &key, &node)).try_collect::<()>();
            let approves = context.role == Role::Controller;
            let error = tokio::select! { end = waking => end.err(), end = approving, if approves => end.err() };
            tracing::info!(
                key.namespace,
                key.name,
                error = error.map(|error| cause(&error)),
                "a watch of the hosted API ended"
            );
            ended.notify_one();
        });
        Ok(Self {
            client,
            nodes,
            address,
            infra_id: infra_id.into(),
            url,
            pending: Arc::default(),
            opened: jiff::Timestamp::now(),
            monitoring: Arc::default(),
            offered: Arc::default(),
            watches: AbortOnDropHandle::new(watches),
        })
    }

    pub fn is_alive(&self) -> bool {
        !self.watches.is_finished()
    }

    pub fn is_for(&self, address: &Address, infra_id: &str) -> bool {
        self.address == *address && self.infra_id == infra_id
    }
}

fn slim(node: &mut Node) {
    node.status.iter_mut().for_each(|status| status.images = None);
}

fn wake_owner(context: &Context, cluster: &Key, node: &Node) {
    for machine in context.stores.machines_by.of(&Group::Node(cluster.clone(), node.name_any())) {
        context.queues.machines.wake(&Key::of(&*machine));
        context.queues.pools.wake(&Key::beside(&*machine, &machine.spec.pool_name));
    }
}
