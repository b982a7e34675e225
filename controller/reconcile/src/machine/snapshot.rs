//! Gathers all that a machine's next step is decided from.

use crate::clusters::{Guest, Sight};
use crate::context::Context;
use crate::error::{Error, request_failed};
use crate::index::Group;
use crate::link::{Link, Seen};
use crate::objects::Key;
use crate::pool::Published;
use crate::queue::reference;
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::ListParams;
use std::sync::Arc;
use winpool_api::WindowsMachine;
use winpool_model::StatusMessage;
use winpool_model::facts::Instance;
use winpool_plan::machine::{Cluster, MachineInput, node_name};
use winpool_provider::Provider;

pub struct Snapshot {
    pub machine: Arc<WindowsMachine>,
    pub provider: Arc<dyn Provider>,
    pub pool: Option<Arc<Published>>,
    pub instance: Option<Instance>,
    pub link: Arc<Link>,
    pub seen: Seen,
    pub node_with_same_name: Option<Arc<Node>>,
    lookup_failure: Option<StatusMessage>,
    sight: Arc<Sight>,
    /// Why the hosted API could not be read just now, though it was up at the last look.
    outage: Option<StatusMessage>,
    pods: Option<Vec<Pod>>,
    renewal: Option<MicroTime>,
    siblings: Vec<Arc<WindowsMachine>>,
}

impl Snapshot {
    /// `None` until the machine's pool and cluster have been looked at, which wakes it.
    pub async fn take(
        context: &Arc<Context>,
        machine: Arc<WindowsMachine>,
        is_live: bool,
    ) -> Result<Option<Self>, Error> {
        let (key, spec) = (Key::of(&*machine), &machine.spec);
        let Some(sight) = context.sight(Key::beside(&*machine, &spec.cluster_name)) else { return Ok(None) };
        let pool_key = Key::beside(&*machine, &spec.pool_name);
        let pool = match (context.stores.pools.get(&reference(&pool_key)), context.published.lock().get(&pool_key)) {
            (Some(_), None) => return Ok(None),
            (stored, published) => stored.and(published.cloned()),
        };

        let provider = context.provider(spec.platform).map_err(winpool_provider::Error::Retryable)?.clone();
        let get = |id| context.metrics.provider_call(spec.platform, "get", provider.get(&machine, id));
        let found = match spec.instance_id.as_deref().filter(|_| !is_live).and_then(|id| provider.recall(&machine, id))
        {
            Some(recalled) => Ok(Some(recalled)),
            None => OptionFuture::from(spec.instance_id.as_deref().map(get)).await.unwrap_or(Ok(None)),
        };
        let (mut instance, lookup_failure) = match found {
            Ok(instance) => (instance, None),
            Err(error) => (None, Some(Error::from(error).note())),
        };
        if let Some(vm) = instance.as_mut().filter(|_| spec.launch.is_some()) {
            let settings = context.stores.settings.get(&reference(&Key::beside(&*machine, &spec.cluster_name)));
            vm.login.jump = settings.and_then(|settings| winpool_model::host::jump(&settings)).map(Box::new);
        }
        // What was known of a host before its maintenance or its sleep says nothing of it after.
        let state = instance.as_ref().map(|instance| (&instance.login, instance.is_in_maintenance));
        let premise = format!("{} {:?} {state:?} {:?}", spec.nonce, spec.instance_id, spec.power_state);
        // A lookup that fails must not end a transfer.
        let kept = context.machine_links.lock().get(&key).filter(|_| lookup_failure.is_some()).cloned();
        let link = kept.unwrap_or_else(|| Link::of(&context.machine_links, key.clone(), premise));
        let seen = link.seen();

        // Names matter only until the machine has joined.
        let of_cluster = Group::Infra(Key::beside(&*machine, &spec.infra_id));
        let mut siblings = if spec.running.is_none() { context.stores.machines_by.of(&of_cluster) } else { vec![] };
        siblings.retain(|other| other.spec.nonce != spec.nonce);

        let name = node_name(&machine, instance.as_ref(), seen.last_call.report());
        let mut snapshot = Self {
            machine,
            provider,
            pool,
            instance,
            lookup_failure,
            link,
            seen,
            node_with_same_name: None,
            sight,
            outage: None,
            pods: None,
            renewal: None,
            siblings,
        };
        match (snapshot.guest().cloned(), name) {
            (Some(guest), Some(name)) if is_live => {
                snapshot.outage = snapshot.read_node(&guest, &name).await.err().map(|error| request_failed(&error))
            }
            (Some(guest), Some(name)) => snapshot.node_with_same_name = guest.cached_node(&name),
            _ => {}
        }
        Ok(Some(snapshot))
    }

    async fn read_node(&mut self, guest: &Guest, name: &str) -> kube::Result<()> {
        // First, so that the Node's status is no older than the renewal.
        if self.needs_lease() {
            let lease = Api::<Lease>::namespaced(guest.client.clone(), "kube-node-lease").get_opt(name).await?;
            self.renewal = lease.and_then(|lease| lease.spec?.renew_time);
        }
        self.node_with_same_name = guest.nodes().get_opt(name).await?.map(Arc::new);
        if self.needs_pods() {
            let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
            self.pods = Some(Api::<Pod>::all(guest.client.clone()).list(&on_node).await?.items);
        }
        Ok(())
    }

    fn needs_lease(&self) -> bool {
        self.machine.spec.change.as_ref().is_some_and(|change| change.switch.is_some())
    }

    fn needs_pods(&self) -> bool {
        self.machine.spec.drain.as_ref().is_some_and(|drain| drain.ended.is_none())
    }

    /// Whether the step may turn on something that no watch shows.
    pub fn needs_live_reads(&self) -> bool {
        self.guest().is_some() && (self.needs_lease() || self.needs_pods())
    }

    pub fn guest(&self) -> Option<&Guest> {
        self.sight.guest_of(&self.machine.spec.infra_id)?.ok()
    }

    pub fn decide<T>(&self, decide: impl FnOnce(&MachineInput) -> T) -> T {
        let cluster = match (self.sight.guest_of(&self.machine.spec.infra_id), &self.outage) {
            (None, _) => Cluster::Gone,
            (Some(Err(why)), _) | (_, Some(why)) => Cluster::Unknown(why),
            (Some(Ok(_)), None) => {
                Cluster::Up { node_with_same_name: self.node_with_same_name.as_deref(), pods: self.pods.as_deref() }
            }
        };
        decide(&MachineInput {
            machine: &self.machine,
            pool: self.pool.as_ref().map(|pool| &pool.spec),
            is_paused: self.pool.as_ref().is_some_and(|pool| pool.is_paused),
            target: self.pool.as_ref().and_then(|pool| Some(&pool.blueprint.as_ref()?.build)),
            host_requirements: self.pool.as_ref().and_then(|pool| Some(&pool.live_config.as_ref()?.host_requirements)),
            cluster,
            retry: self.pool.as_ref().and_then(|pool| pool.retry.as_deref()),
            unadopted: self.pool.as_ref().and_then(|pool| pool.strays.iter().find(|stray| stray.is(&self.machine))),
            renewal: self.renewal.as_ref(),
            siblings: &self.siblings.iter().map(|sibling| &**sibling).collect::<Vec<_>>(),
            instance: self.instance.as_ref(),
            lookup_failure: self.lookup_failure.as_ref(),
            wanted: self.pool.as_ref().and_then(|pool| pool.launch.as_ref()),
            shown_host_key: self.seen.host_key.as_deref(),
            host: &self.seen.last_call,
            now: Timestamp::now(),
        })
    }
}
