//! What the reconcilers share. Nothing here is lost with the process that cannot be observed again.

use crate::clusters::{Clusters, HostedApi};
use crate::host::{Holds, PowerReading};
use crate::index::Index;
use crate::link::Link;
use crate::objects::Key;
use crate::passwords::Passwords;
use crate::places::Calls;
use crate::pool::{Notice, Published, Verifications};
use crate::queue::{Queue, reference};
use crate::{Cache, Metrics, Settings};
use kube::Client;
use kube::runtime::events::{Recorder, Reporter};
use kube::runtime::reflector::{Store, store, store::Writer};
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use winpool_api::cluster::Monitoring;
use winpool_api::launch::Template;
use winpool_api::platform::PlatformKind;
use winpool_api::{WindowsCluster, WindowsHost, WindowsMachine, WindowsNodePool, WindowsRelease};
use winpool_model::{Reason, StatusMessage};
use winpool_plan::autoscale::Survey;
use winpool_provider::Provider;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Controller,
    /// A command that reads and decides as the controller does, and goes on as if each write had been made.
    Onlooker,
}

pub struct Context {
    pub role: Role,
    pub client: Client,
    pub providers: HashMap<PlatformKind, Arc<dyn Provider>>,
    pub cache: Cache,
    pub hosted_api: HostedApi,
    pub metrics: Metrics,
    pub reporter: Reporter,
    pub recorder: Recorder,
    pub stores: Stores,
    pub queues: Queues,
    pub calls: Calls,
    pub clusters: Clusters,
    pub published: Mutex<HashMap<Key, Arc<Published>>>,
    pub verifications: Mutex<HashMap<Key, Verifications>>,
    pub notices: Mutex<HashMap<Key, Notice>>,
    pub surveys: Mutex<HashMap<Key, Arc<Survey>>>,
    /// For pools that follow new images: the last round of patching, and what it found.
    pub newest_templates: Mutex<HashMap<Key, (String, Template)>>,
    pub machine_links: Mutex<HashMap<Key, Arc<Link>>>,
    pub host_links: Mutex<HashMap<Key, Arc<Link>>>,
    /// For hosts whose new Secret is being proven.
    pub proving_links: Mutex<HashMap<Key, Arc<Link>>>,
    pub power_readings: Mutex<HashMap<Key, PowerReading>>,
    pub passwords: Passwords,
    /// By address and port: the folders of calls that were cut, for the next call to remove.
    pub left_folders: Mutex<HashMap<(String, u16), Vec<String>>>,
    /// Hosts share Secrets, so one lets go of a Secret only while no other takes hold of it.
    pub secret_holds: tokio::sync::Mutex<Holds>,
}

pub struct Stores {
    pub pools: Store<WindowsNodePool>,
    pub machines: Store<WindowsMachine>,
    pub machines_by: Index,
    pub hosts: Store<WindowsHost>,
    pub releases: Store<WindowsRelease>,
    pub settings: Store<WindowsCluster>,
}

pub struct Writers {
    pub pools: Writer<WindowsNodePool>,
    pub machines: Writer<WindowsMachine>,
    pub hosts: Writer<WindowsHost>,
    pub releases: Writer<WindowsRelease>,
    pub settings: Writer<WindowsCluster>,
}

#[derive(Default)]
pub struct Queues {
    pub pools: Queue<WindowsNodePool>,
    pub machines: Queue<WindowsMachine>,
    pub hosts: Queue<WindowsHost>,
}

impl Stores {
    pub async fn filled(&self) {
        // These fail only once the writers are dropped, at shutdown.
        let _ = tokio::join!(
            self.pools.wait_until_ready(),
            self.machines.wait_until_ready(),
            self.hosts.wait_until_ready(),
            self.releases.wait_until_ready(),
            self.settings.wait_until_ready(),
        );
    }
}

impl Context {
    pub fn new(given: Settings, role: Role) -> (Arc<Self>, Writers) {
        let (pools, machines, hosts, releases, settings) = (store(), store(), store(), store(), store());
        let reporter = Reporter { controller: "winpool".into(), instance: Some(given.identity) };
        let context = Self {
            role,
            recorder: Recorder::new(given.client.clone(), reporter.clone()),
            reporter,
            client: given.client,
            providers: given.providers,
            cache: given.cache,
            hosted_api: given.hosted_api,
            metrics: given.metrics,
            stores: Stores {
                pools: pools.0,
                machines: machines.0,
                machines_by: Index::default(),
                hosts: hosts.0,
                releases: releases.0,
                settings: settings.0,
            },
            queues: Queues::default(),
            calls: Calls::default(),
            left_folders: Mutex::default(),
            clusters: Clusters::default(),
            published: Mutex::default(),
            verifications: Mutex::default(),
            notices: Mutex::default(),
            surveys: Mutex::default(),
            newest_templates: Mutex::default(),
            machine_links: Mutex::default(),
            host_links: Mutex::default(),
            proving_links: Mutex::default(),
            power_readings: Mutex::default(),
            passwords: Passwords::default(),
            secret_holds: tokio::sync::Mutex::default(),
        };
        let writers = Writers {
            pools: pools.1,
            machines: machines.1,
            hosts: hosts.1,
            releases: releases.1,
            settings: settings.1,
        };
        (Arc::new(context), writers)
    }

    pub fn provider(&self, platform: PlatformKind) -> Result<&Arc<dyn Provider>, StatusMessage> {
        let missing = || format!("This build of winpool lacks the platform {platform}. Use one that has it.");
        self.providers.get(&platform).ok_or_else(|| Reason::InvalidPlatformConfig.message(missing()))
    }

    pub fn pools_of(&self, cluster: &Key) -> Vec<Arc<WindowsNodePool>> {
        self.stores.pools.state().into_iter().filter(|pool| cluster.is(&**pool, &pool.spec.cluster_name.0)).collect()
    }

    pub fn monitoring_settings(&self, cluster: &Key) -> Monitoring {
        self.stores
            .settings
            .get(&reference(cluster))
            .and_then(|found| found.spec.monitoring.clone())
            .unwrap_or_default()
    }

    /// Drops what belongs to objects that are gone, which also ends its tasks.
    pub fn sweep(&self) {
        let stores = &self.stores;
        self.published.lock().retain(|key, _| stores.pools.get(&reference(key)).is_some());
        self.verifications.lock().retain(|key, _| stores.pools.get(&reference(key)).is_some());
        self.notices.lock().retain(|key, _| stores.pools.get(&reference(key)).is_some());
        self.surveys.lock().retain(|key, _| stores.pools.get(&reference(key)).is_some());
        self.newest_templates.lock().retain(|key, _| stores.pools.get(&reference(key)).is_some());
        self.machine_links.lock().retain(|key, _| stores.machines.get(&reference(key)).is_some());
        self.metrics.durations.forget_the_gone(stores);
        self.host_links.lock().retain(|key, _| stores.hosts.get(&reference(key)).is_some());
        self.power_readings.lock().retain(|key, _| stores.hosts.get(&reference(key)).is_some());
        self.proving_links.lock().retain(|key, _| stores.hosts.get(&reference(key)).is_some());
        self.queues.machines.sweep();
        self.queues.hosts.sweep();
        self.queues.pools.sweep();
        self.calls.uploads.forget_the_idle();
        self.clusters.retain(|| {
            let mut used = HashSet::new();
            used.extend(stores.pools.state().iter().map(|pool| Key::beside(&**pool, &pool.spec.cluster_name.0)));
            used.extend(
                stores.machines.state().iter().map(|machine| Key::beside(&**machine, &machine.spec.cluster_name)),
            );
            used.extend(
                stores
                    .hosts
                    .state()
                    .iter()
                    .filter_map(|host| Some(Key::beside(&**host, &host.leftovers()?.cluster_name))),
            );
            used
        });
    }

    /// Ends all work on hosts and clusters, before the Lease is given up.
    pub fn stop(&self) {
        self.verifications.lock().clear();
        self.machine_links.lock().clear();
        self.host_links.lock().clear();
        self.proving_links.lock().clear();
        self.clusters.retain(HashSet::new);
    }
}
