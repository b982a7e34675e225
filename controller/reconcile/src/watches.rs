//! Keeps the stores filled, and wakes whatever a change bears on.

use crate::clusters::hosted_cluster_resource;
use crate::context::{Context, Writers};
use crate::error::cause;
use crate::index::Group;
use crate::objects::{Key, Object};
use crate::queue::reference;
use crate::tolerant;
use futures::{Stream, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::watcher::{Config, Event};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use std::sync::Arc;
use winpool_api::host::AVAILABLE;
use winpool_api::{WindowsCluster, WindowsHost, WindowsMachine, WindowsNodePool, WindowsRelease};
use winpool_model::{Reason, StatusMessage};
use winpool_provider::Inventory;

/// Small, since a page is held whole, with its managed fields.
const PAGE: u32 = 100;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Hosts(pub Store<WindowsHost>);

impl Inventory for Hosts {
    fn host(&self, namespace: &str, name: &str) -> Option<Arc<WindowsHost>> {
        self.0.get(&reference(&Key { namespace: namespace.into(), name: name.into() }))
    }

    fn hosts(&self, namespace: &str) -> Vec<Arc<WindowsHost>> {
        self.0.state().into_iter().filter(|host| host.metadata.namespace.as_deref() == Some(namespace)).collect()
    }
}

/// For every kind that is kept in a store.
pub fn watch<K: Object>(client: Client, config: Config) -> impl Stream<Item = watcher::Result<Event<K>>> + Send {
    tolerant::watch(client, config.page_size(PAGE)).modify(|object: &mut K| {
        object.meta_mut().annotations.iter_mut().for_each(|annotations| drop(annotations.remove(LAST_APPLIED)));
    })
}

pub async fn run(context: Arc<Context>, writers: Writers) {
    let (stores, queues) = (&context.stores, &context.queues);
    let wake_pools_beside = |key: Key| queues.pools.wake_where(&stores.pools, |pool| key.shares_namespace(pool));
    let on_pool = |pool: &WindowsNodePool| queues.pools.wake(&Key::of(pool));
    let on_machine = |machine: &WindowsMachine| {
        if context.metrics.is_leading() {
            context.metrics.durations.follow(machine);
        }
        queues.machines.wake(&Key::of(machine));
        queues.pools.wake(&Key::beside(machine, &machine.spec.pool_name));
        machine.spec.instance_id.iter().for_each(|id| queues.hosts.wake(&Key::beside(machine, id)));
    };
    let on_host = |host: &WindowsHost| {
        let key = Key::of(host);
        queues.hosts.wake(&key);
        let wake = |id| queues.machines.wake_all(&stores.machines_by.of(&Group::Instance(key.namespace.clone(), id)));
        wake(Some(key.name.clone()));
        if host.claimed_by().is_none() && host.conditions().iter().any(is_promising) {
            wake(None);
        }
    };
    let on_settings = |settings: &WindowsCluster| {
        let key = Key::of(settings);
        queues.machines.wake_all(&stores.machines_by.of(&Group::Cluster(key.clone())));
        context.clusters.look_again(&key);
        wake_pools_beside(key);
    };
    tokio::join!(
        follow(&context, writers.pools, Writer::apply_watcher_event, on_pool),
        follow(&context, writers.machines, |writer, event| stores.machines_by.apply(writer, event), on_machine),
        follow(&context, writers.hosts, Writer::apply_watcher_event, on_host),
        follow(&context, writers.releases, Writer::apply_watcher_event, |release: &WindowsRelease| wake_pools_beside(
            Key::of(release)
        )),
        follow(&context, writers.settings, Writer::apply_watcher_event, on_settings),
        follow_hosted_clusters(&context),
    );
}

/// A machine without a host also looks for one by itself, every few seconds.
fn is_promising(condition: &Condition) -> bool {
    let is_off = StatusMessage::of(condition).is_some_and(|note| note.reason == Reason::PoweredOff);
    condition.type_ == AVAILABLE && (condition.status == "True" || is_off)
}

async fn follow<K: Object>(
    context: &Context,
    mut writer: Writer<K>,
    apply: impl Fn(&mut Writer<K>, &Event<K>),
    on_change: impl Fn(&K),
) {
    let store = writer.as_reader();
    let mut events = watch::<K>(context.client.clone(), Config::default()).default_backoff().boxed();
    while let Some(event) = events.next().await {
        event.iter().for_each(|event| apply(&mut writer, event));
        match event {
            Ok(Event::Apply(object) | Event::Delete(object)) => on_change(&object),
            Ok(Event::InitDone) => store.state().iter().for_each(|object| on_change(object)),
            Ok(Event::Init | Event::InitApply(_)) => {}
            Err(error) => {
                let hint = "if it lasts, check that the CRDs and the RBAC in manifests/ are applied";
                tracing::warn!(kind = %K::kind(&()), error = cause(&error), "a watch failed; {hint}");
            }
        }
    }
}

/// Only hastens each cluster's own polling, so HostedClusters without a pool cost next to nothing.
async fn follow_hosted_clusters(context: &Context) {
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(context.client.clone(), &hosted_cluster_resource());
    let mut changes = watcher(api, Config::default().page_size(PAGE)).default_backoff().touched_objects().boxed();
    while let Some(change) = changes.next().await {
        match change {
            Ok(hosted) => context.clusters.look_again(&Key::of(&hosted)),
            Err(error) => tracing::debug!(
                kind = "HostedCluster",
                error = cause(&error),
                "a watch failed; is HyperShift installed?"
            ),
        }
    }
}
