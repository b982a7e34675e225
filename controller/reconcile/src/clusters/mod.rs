//! One task for each hosted cluster in use. It keeps a picture of the cluster, so no reconcile waits for one.

mod approver;
mod connection;
mod control_plane;
mod external;
mod glance;
mod pending;
mod reach;
mod runtime_classes;
mod survey;

pub use control_plane::hosted_cluster_resource;
pub use glance::glance;
pub use survey::{if_any, network_operator};
pub use winpool_net::kubeconfig::{self, HostedApi};

use crate::context::Context;
use crate::index::Group;
use crate::objects::Key;
use crate::pool::MonitoringKept;
use crate::queue::{reference, within};
use connection::Connection;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client};
use parking_lot::Mutex;
use pending::PendingPods;
use reach::reach;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use winpool_api::version::Version;
use winpool_model::facts::NodeAccess;
use winpool_model::hosted::{HostedCluster, NetworkObjects};
use winpool_model::registries::Registries;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::advice::Advice;

/// Secrets are polled, since watching them would take the right to list every Secret.
const POLL: Duration = Duration::from_secs(10);
const POLL_WHILE_DOWN: Duration = Duration::from_secs(3);
const LOOK_LIMIT: Duration = Duration::from_secs(30);

/// A cluster as it was last seen.
pub struct Sight {
    /// `Ok(None)` only if the API server says that there is none.
    pub hosted: Result<Option<HostedCluster>, StatusMessage>,
    pub guest: Result<Guest, StatusMessage>,
    /// Also once it has gone, if it was seen before. One that was never seen may be on its way back from a backup.
    pub is_being_deleted: bool,
}

/// A hosted API that answers.
#[derive(Clone)]
pub struct Guest {
    pub client: Client,
    nodes: Store<Node>,
    pub pending: Arc<PendingPods>,
    /// Since when it has answered without a break.
    pub connected: jiff::Timestamp,
    pub access: Result<NodeAccess, StatusMessage>,
    pub registries: Result<Registries, StatusMessage>,
    pub network: NetworkObjects,
    pub advice: Advice,
    pub monitoring: Arc<tokio::sync::Mutex<Option<MonitoringKept>>>,
    /// The names of the RuntimeClasses that have been offered over this connection.
    offered: Arc<Mutex<HashSet<String>>>,
    /// Set for an external cluster alone.
    pub version: Option<Version>,
}

impl Guest {
    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }

    /// How many of its Nodes are not Ready, and how many there are.
    pub fn health(&self) -> (usize, usize) {
        let nodes = self.nodes.state();
        (nodes.iter().filter(|found| !winpool_plan::node::is_ready(found)).count(), nodes.len())
    }

    pub fn cached_nodes(&self) -> Vec<Arc<Node>> {
        self.nodes.state()
    }

    pub fn cached_node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.get(&ObjectRef::new(name))
    }
}

impl Sight {
    /// The hosted API of the cluster with this `infraID`, or `None` if that cluster is gone for good.
    pub fn guest_of(&self, infra_id: &str) -> Option<Result<&Guest, &StatusMessage>> {
        match &self.hosted {
            Ok(hosted)
                if hosted.as_ref().is_none_or(|hosted| hosted.is_deleting() || hosted.spec.infra_id != infra_id) =>
            {
                None
            }
            _ => Some(self.guest.as_ref()),
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        let facts = |sight: &Self| {
            sight
                .guest
                .clone()
                .map(|guest| (guest.access, guest.registries, guest.network, guest.advice, guest.version))
        };
        self.hosted == other.hosted && facts(self) == facts(other)
    }
}

#[derive(Default)]
pub struct Clusters(Mutex<HashMap<Key, Entry>>);

struct Entry {
    sight: Option<Arc<Sight>>,
    look_again: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Clusters {
    pub fn look_again(&self, key: &Key) {
        self.0.lock().get(key).iter().for_each(|entry| entry.look_again.notify_one());
    }

    /// `used` runs under the lock, so a cluster that is first asked for meanwhile is not dropped.
    pub fn retain(&self, used: impl FnOnce() -> HashSet<Key>) {
        let mut entries = self.0.lock();
        let used = used();
        entries.retain(|key, _| used.contains(key));
    }
}

impl Context {
    /// `None` until the first look, after which all that belongs to the cluster is woken.
    pub fn sight(self: &Arc<Self>, key: Key) -> Option<Arc<Sight>> {
        let start = |key: &Key| {
            let look_again = Arc::new(Notify::new());
            let task = tokio::spawn(follow(self.clone(), key.clone(), look_again.clone()));
            Entry { sight: None, look_again, _task: AbortOnDropHandle::new(task) }
        };
        self.clusters.0.lock().entry(key).or_insert_with_key(start).sight.clone()
    }

    fn wake_cluster(&self, key: &Key) {
        let (stores, queues) = (&self.stores, &self.queues);
        queues.pools.wake_where(&stores.pools, |pool| key.is(pool, &pool.spec.cluster_name.0));
        queues.machines.wake_all(&stores.machines_by.of(&Group::Cluster(key.clone())));
        queues.hosts.wake_where(&stores.hosts, |host| key.shares_namespace(host) && host.needs_cleaning());
    }
}

async fn follow(context: Arc<Context>, key: Key, look_again: Arc<Notify>) {
    let (mut connection, mut has_existed) = (None, false);
    loop {
        let silent =
            |what: &str| Reason::HostedApiUnreachable.message(format!("{what} gave no answer in {LOOK_LIMIT:?}."));
        let hosted = timeout(LOOK_LIMIT, describe(&context, &key)).await;
        let hosted = hosted.unwrap_or_else(|_| Err(silent("The management cluster")));
        let was_connected = connection.as_ref().is_some_and(Connection::is_alive);
        let guest = timeout(LOOK_LIMIT, reach(&context, &key, &hosted, &mut connection, &look_again)).await;
        let guest = guest.unwrap_or_else(|_| Err(silent("The hosted API")));
        let pause = if guest.is_ok() { POLL / 2 + within(POLL / 2) } else { POLL_WHILE_DOWN };
        connection.take_if(|_| guest.is_err());

        // Deleting an external cluster's WindowsCluster does not end that cluster.
        has_existed |= matches!(&hosted, Ok(Some(found)) if found.external.is_none());
        let is_being_deleted =
            hosted.as_ref().is_ok_and(|found| found.as_ref().map_or(has_existed, HostedCluster::is_deleting));
        let sight = Arc::new(Sight { hosted, guest, is_being_deleted });
        let earlier = context.clusters.0.lock().get_mut(&key).and_then(|entry| entry.sight.replace(sight.clone()));
        if earlier.is_none_or(|earlier| !earlier.is_like(&sight)) || (!was_connected && sight.guest.is_ok()) {
            context.wake_cluster(&key);
        }
        // A watch that fails at once must not make this spin.
        tokio::join!(tokio::time::sleep(Duration::from_millis(500)), timeout(pause, look_again.notified())).1.ok();
    }
}

async fn describe(context: &Context, key: &Key) -> Result<Option<HostedCluster>, StatusMessage> {
    let external =
        context.stores.settings.get(&reference(key)).and_then(|settings| winpool_plan::cluster::of_external(&settings));
    match (control_plane::hosted_cluster(&context.client, key).await?, external) {
        (Some(_), Some(_)) => Err(Reason::InvalidCluster.message(format!(
            "Both a HostedCluster and an external WindowsCluster are named {}. Give the external one another name.",
            key.name
        ))),
        (hosted, external) => Ok(hosted.or(external)),
    }
}
