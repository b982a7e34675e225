//! Provides machines by claiming `WindowsHost`s.

mod choice;
mod picture;

pub use choice::{choose_for, free_hosts};
pub use picture::Picture;

use async_trait::async_trait;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use tokio::sync::Mutex;
use winpool_api::host::{Leftovers, Wake};
use winpool_api::machine::HOST_PROVIDER;
use winpool_api::pool::PoolSpec;
use winpool_api::{WindowsHost, WindowsMachine, keys};
use winpool_model::facts::SelectedHost;
use winpool_model::facts::{Instance, PowerChange, PowerSwitch};
use winpool_model::{Reason, StatusMessage};
use winpool_provider::{Error, Inventory, Provider, ProvisionRequest};

const PAGE: u32 = 200;

pub struct BareMetal {
    client: Client,
    inventory: OnceLock<Arc<dyn Inventory>>,
    /// By namespace. Claims are safe without the lock, but machines that start together would all go for the same host.
    pictures: Mutex<HashMap<String, Picture>>,
}

fn namespace(machine: &WindowsMachine) -> String {
    machine.namespace().unwrap_or_default()
}

impl BareMetal {
    pub fn new(client: Client) -> Self {
        Self { client, inventory: OnceLock::new(), pictures: Mutex::default() }
    }

    fn hosts(&self, namespace: &str) -> Api<WindowsHost> {
        Api::namespaced(self.client.clone(), namespace)
    }

    async fn list(&self, namespace: &str) -> Result<Vec<Arc<WindowsHost>>, Error> {
        let (mut hosts, mut page) = (vec![], ListParams::default().limit(PAGE));
        loop {
            let listed = self.hosts(namespace).list(&page).await.map_err(Error::unknown)?;
            hosts.extend(listed.items.into_iter().map(|mut host| {
                host.metadata.managed_fields = None;
                Arc::new(host)
            }));
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(hosts);
            }
        }
    }

    /// `None` while the watch could hide a claim. The picture catches up first, so the hosts are no older than it is.
    fn watched(&self, picture: &mut Picture, namespace: &str) -> Option<Vec<Arc<WindowsHost>>> {
        let inventory = self.inventory.get().filter(|_| picture.is_trusted())?;
        picture.catch_up(|name| inventory.host(namespace, name));
        Some(inventory.hosts(namespace))
    }

    async fn list_and_compare(&self, picture: &mut Picture, namespace: &str) -> Result<Vec<Arc<WindowsHost>>, Error> {
        let listed = self.list(namespace).await?;
        self.inventory.get().into_iter().for_each(|inventory| picture.compare(&listed, &inventory.hosts(namespace)));
        Ok(listed)
    }

    /// As the API server has them. The watch only says which to ask for.
    async fn held_by(&self, machine: &WindowsMachine) -> Result<Vec<Arc<WindowsHost>>, Error> {
        let (namespace, mut pictures) = (namespace(machine), self.pictures.lock().await);
        let picture = pictures.entry(namespace.clone()).or_default();
        let mut hosts = match self.watched(picture, &namespace) {
            Some(watched) => {
                let mut suspects = picture.suspects(&watched, &machine.name_any());
                drop(pictures);
                suspects.extend(machine.spec.instance_id.clone().filter(|id| !suspects.contains(id)));
                self.get_all(&namespace, &suspects).await?
            }
            None => self.list_and_compare(picture, &namespace).await?,
        };
        hosts.retain(|host| is_held_by(host, machine));
        Ok(hosts)
    }

    async fn get_all(&self, namespace: &str, names: &[String]) -> Result<Vec<Arc<WindowsHost>>, Error> {
        let mut hosts = vec![];
        for name in names {
            hosts.extend(self.hosts(namespace).get_opt(name).await.map_err(Error::unknown)?.map(Arc::new));
        }
        Ok(hosts)
    }

    async fn claim(&self, machine: &WindowsMachine, host: &WindowsHost) -> Result<String, Error> {
        let claim = json!({
            "annotations": {keys::CLAIMED_BY: machine.name_any(), keys::WAKE: null},
            "finalizers": keys::with_finalizer(host.finalizers(), true),
        });
        self.write(machine, host, claim).await.map(|()| host.name_any())
    }

    async fn wake_one(
        &self,
        machine: &WindowsMachine,
        pool: &PoolSpec,
        listed: &[Arc<WindowsHost>],
    ) -> Result<Option<StatusMessage>, Error> {
        let sleeper = choice::sleeper(listed, pool, machine);
        let Some(host) = sleeper.filter(|_| choice::choose_for(listed, pool, machine).is_err()) else {
            return Ok(None);
        };
        let wake = Wake { by: machine.name_any(), at: jiff::Timestamp::now() };
        self.write(machine, host, json!({"annotations": {keys::WAKE: json!(wake).to_string()}})).await?;
        Ok(Some(Reason::PoweringOn.message(format!("Powering on WindowsHost {}.", host.name_any()))))
    }

    async fn write(&self, machine: &WindowsMachine, host: &WindowsHost, mut metadata: Value) -> Result<(), Error> {
        metadata["resourceVersion"] = json!(host.resource_version());
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.hosts(&namespace(machine))
            .patch(&host.name_any(), &PatchParams::default(), &patch)
            .await
            .map_err(Error::unknown)?;
        Ok(())
    }
}

fn is_held_by(host: &WindowsHost, machine: &WindowsMachine) -> bool {
    host.claimed_by() == Some(&machine.name_any())
}

fn instance(host: &WindowsHost, machine: &WindowsMachine) -> Option<Instance> {
    let deleted = |_| Reason::Cleaning.message(format!("{} is being deleted.", host.name_any()));
    is_held_by(host, machine).then(|| Instance {
        provider_id: format!("{HOST_PROVIDER}{}", machine.owner()),
        login: winpool_model::host::login(host),
        is_in_maintenance: host.spec.maintenance == Some(true),
        switch: if host.spec.bmc.is_some() { PowerSwitch::CycleOnly } else { PowerSwitch::None },
        node_name: host.spec.node_name.clone().map(|name| name.0),
        node_ip: host.spec.node_ip.clone().map(|address| address.0),
        end: host.metadata.deletion_timestamp.as_ref().map(deleted),
        ..Default::default()
    })
}

#[async_trait]
impl Provider for BareMetal {
    async fn create(&self, machine: &WindowsMachine, pool: &PoolSpec) -> Result<String, Error> {
        let (namespace, name, mut pictures) = (namespace(machine), machine.name_any(), self.pictures.lock().await);
        let picture = pictures.entry(namespace.clone()).or_default();
        let own = |hosts: &[Arc<WindowsHost>]| Some(hosts.iter().find(|host| is_held_by(host, machine))?.name_any());
        let listed = if picture.is_trusted() { vec![] } else { self.list_and_compare(picture, &namespace).await? };
        let Some(watched) = self.watched(picture, &namespace) else {
            return match (own(&listed), choice::choose_for(&listed, pool, machine)) {
                (Some(held), _) => Ok(held),
                (None, Ok(host)) => self.claim(machine, host).await,
                (None, Err(why)) => Err(self.wake_one(machine, pool, &listed).await?.unwrap_or(why).into()),
            };
        };
        if let Some(held) = own(&self.get_all(&namespace, &picture.suspects(&watched, &name)).await?) {
            return Ok(held);
        }
        picture.forget(&name);
        let hosts = picture.open(watched);
        match choice::choose_for(&hosts, pool, machine) {
            Ok(host) => {
                picture.note(host, name);
                drop(pictures);
                self.claim(machine, host).await
            }
            Err(why) if choice::sleeper(&hosts, pool, machine).is_none() => Err(why.into()),
            // Only the API server can say that the machine has not just woken another.
            Err(why) => Err(self.wake_one(machine, pool, &self.list(&namespace).await?).await?.unwrap_or(why).into()),
        }
    }

    async fn get(&self, machine: &WindowsMachine, id: &str) -> Result<Option<Instance>, Error> {
        let host = self.hosts(&namespace(machine)).get_opt(id).await.map_err(Error::unknown)?;
        Ok(host.and_then(|host| instance(&host, machine)))
    }

    fn follow(&self, hosts: Arc<dyn Inventory>) {
        self.inventory.get_or_init(|| hosts);
    }

    fn recall(&self, machine: &WindowsMachine, id: &str) -> Option<Instance> {
        instance(&*self.inventory.get()?.host(&namespace(machine), id)?, machine)
    }

    /// The host's own reconciler talks to its BMC.
    async fn power(&self, machine: &WindowsMachine, _: PowerChange) -> Result<(), Error> {
        for host in &self.held_by(machine).await? {
            self.write(machine, host, json!({"annotations": {keys::CYCLE_WANTED: jiff::Timestamp::now()}})).await?;
        }
        Ok(())
    }

    async fn selected_hosts(&self, provisioning: &ProvisionRequest<'_>) -> Result<Option<Vec<SelectedHost>>, Error> {
        let mut hosts = match self.inventory.get() {
            Some(inventory) => inventory.hosts(provisioning.namespace),
            None => self.list(provisioning.namespace).await?,
        };
        picture::sort(&mut hosts);
        Ok(Some(choice::selected(&hosts, provisioning.pool)?))
    }

    async fn delete(&self, machine: &WindowsMachine, leftovers: Option<&Leftovers>) -> Result<(), Error> {
        let leftovers = leftovers.map(|leftovers| json!(leftovers).to_string());
        for host in &self.held_by(machine).await? {
            let release = json!({"annotations": {keys::CLAIMED_BY: null, keys::NEEDS_CLEANING: leftovers}});
            self.write(machine, host, release).await?;
        }
        self.pictures.lock().await.entry(namespace(machine)).or_default().forget(&machine.name_any());
        Ok(())
    }
}
