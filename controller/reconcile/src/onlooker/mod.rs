//! The controller's readers and decisions, for commands that change nothing.

mod forecast;
mod hosts;
mod review;

pub use forecast::{Footprint, Outlook};
pub use review::{Network, Review};

use crate::Settings;
use crate::clusters::{Sight, glance};
use crate::context::{Context, Role};
use crate::objects::{Key, Object};
use kube::runtime::reflector::store::Writer;
use kube::runtime::watcher::Event;
use kube::{Client, ResourceExt};
use std::collections::HashMap;
use std::sync::Arc;
use winpool_api::{WindowsCluster, WindowsHost, WindowsMachine, WindowsNodePool, WindowsRelease};
use winpool_model::StatusMessage;

/// One namespace, as it is or as it would be.
#[derive(Clone, Default)]
pub struct Objects {
    pub namespace: String,
    pub pools: Vec<WindowsNodePool>,
    pub machines: Vec<WindowsMachine>,
    pub hosts: Vec<WindowsHost>,
    pub releases: Vec<WindowsRelease>,
    pub settings: Vec<WindowsCluster>,
}

pub struct Onlooker {
    context: Arc<Context>,
    namespace: String,
    sights: tokio::sync::Mutex<HashMap<String, Arc<Sight>>>,
}

fn fill<K: Object>(mut writer: Writer<K>, objects: &[K]) {
    objects.iter().for_each(|object| writer.apply_watcher_event(&Event::Apply(object.clone())));
}

impl Onlooker {
    pub fn new(settings: Settings, objects: &Objects) -> Self {
        let (context, mut writers) = Context::new(settings, Role::Onlooker);
        fill(writers.pools, &objects.pools);
        for machine in &objects.machines {
            context.stores.machines_by.apply(&mut writers.machines, &Event::Apply(machine.clone()));
        }
        fill(writers.hosts, &objects.hosts);
        fill(writers.releases, &objects.releases);
        fill(writers.settings, &objects.settings);
        Self { context, namespace: objects.namespace.clone(), sights: Default::default() }
    }

    /// An administrator's client of the hosted cluster.
    pub async fn hosted_client(&self, cluster: &str) -> Result<Client, StatusMessage> {
        self.sight(cluster).await.guest.as_ref().map(|guest| guest.client.clone()).map_err(StatusMessage::clone)
    }

    pub async fn cluster_domain(&self, cluster: &str) -> String {
        let sight = self.sight(cluster).await;
        winpool_plan::cluster::domain(sight.hosted.iter().flatten().next().and_then(|hosted| hosted.external.as_ref()))
    }

    fn key(&self, name: &str) -> Key {
        Key { namespace: self.namespace.clone(), name: name.into() }
    }

    async fn sight(&self, cluster: &str) -> Arc<Sight> {
        let mut sights = self.sights.lock().await;
        if let Some(seen) = sights.get(cluster) {
            return seen.clone();
        }
        let seen = Arc::new(glance(&self.context, &self.key(cluster)).await);
        sights.entry(cluster.into()).or_insert(seen).clone()
    }

    fn machines_of(&self, pool: &WindowsNodePool) -> Vec<Arc<WindowsMachine>> {
        let mut machines = self.context.stores.machines.state();
        machines.retain(|machine| machine.spec.pool_name == pool.name_any());
        machines.sort_by_key(|machine| machine.name_any());
        machines
    }
}
