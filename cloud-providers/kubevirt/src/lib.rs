//! Provides machines as KubeVirt's VirtualMachines.

mod infrastructure;
mod manifest;
mod status;

use async_trait::async_trait;
use infrastructure::Infrastructure;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Client, ResourceExt};
use manifest::{Order, Parameters};
use serde_json::{Value, json};
use winpool_api::WindowsMachine;
use winpool_api::automation::amount;
use winpool_api::launch::{Launch, OWNER_TAG, Site, Template};
use winpool_api::platform::Tag;
use winpool_api::pool::PoolSpec;
use winpool_api::state::Leftovers;
use winpool_cloud::objects::{self, Kind, TargetNamespace, failed, if_any, launch_of};
use winpool_model::facts::{Instance, Size, Tagged};
use winpool_model::launch::LaunchExt;
use winpool_model::{Reason, StatusMessage};
use winpool_provider::{Error, Provider, ProviderReader, ProvisionRequest};

const VM: Kind = ("kubevirt.io", "v1", "VirtualMachine");
const INSTANCE: Kind = ("kubevirt.io", "v1", "VirtualMachineInstance");
const VOLUME: Kind = ("cdi.kubevirt.io", "v1beta1", "DataVolume");

pub struct KubeVirt(Infrastructure);

fn provider_id(name: &str) -> String {
    format!("kubevirt://{name}")
}

/// Null if there is none.
async fn read(target: &TargetNamespace, kind: Kind, name: &str) -> Result<Value, Error> {
    Ok(if_any(target.api(kind).get(name).await)?.map(|found| found.data).unwrap_or_default())
}

/// Its addresses, and why it does not run.
async fn observe(target: &TargetNamespace, vm: &DynamicObject) -> Result<(Vec<String>, Option<StatusMessage>), Error> {
    let name = vm.name_any();
    let instance = read(target, INSTANCE, &name).await?;
    let addresses = status::addresses(&instance);
    if instance["status"]["phase"] == "Running" {
        return Ok((addresses, None));
    }
    let volume = read(target, VOLUME, &manifest::volume_name(&name)).await?;
    Ok((addresses, Some(status::obstacle(&format!("{}/{name}", target.namespace), &vm.data, &volume))))
}

/// In the foreground, so that the VirtualMachine goes last, after its instance and its disk.
async fn remove(target: &TargetNamespace, name: &str, mark: &str) -> Result<bool, Error> {
    let found = if_any(target.api(VM).get(name).await)?.filter(|vm| target.is_own(vm, mark));
    target.delete_boot_secret(mark).await?;
    if let Some(vm) = found.as_ref().filter(|vm| vm.metadata.deletion_timestamp.is_none()) {
        let this_one =
            DeleteParams::foreground().preconditions(Preconditions { uid: vm.uid(), resource_version: None });
        if_any(target.api(VM).delete(name, &this_one).await)?;
    }
    Ok(found.is_none())
}

async fn launch(target: &TargetNamespace, machine: &WindowsMachine) -> Result<DynamicObject, Error> {
    let (launch, name, spec) = (launch_of(machine)?, machine.name_any(), &machine.spec);
    let parameters: Parameters = launch.parameters()?;
    target.keep_boot_secret(machine, parameters.boot_entries(&name, launch.first_boot()?)).await?;
    let vm = parameters.virtual_machine(&Order {
        name: &name,
        pool: &spec.pool_name,
        infra_id: &spec.infra_id,
        labels: objects::labels(machine, launch),
        boot_secret: objects::boot_secret_name(&machine.mark()),
    });
    // Applied, since creating would silently drop a field that this KubeVirt does not know.
    target
        .api(VM)
        .patch(&name, &PatchParams::apply("winpool").validation_strict(), &Patch::Apply(vm))
        .await
        .map_err(failed)
}

impl KubeVirt {
    pub fn new(client: Client) -> Self {
        Self(Infrastructure::new(client))
    }

    async fn target(&self, machine: &WindowsMachine) -> Result<TargetNamespace, Error> {
        self.0.target(&machine.namespace().unwrap_or_default(), &launch_of(machine)?.site).await
    }
}

#[async_trait]
impl ProviderReader for KubeVirt {
    async fn get(&self, machine: &WindowsMachine, id: &str) -> Result<Option<Instance>, Error> {
        let target = self.target(machine).await?;
        let Some(vm) = if_any(target.api(VM).get(id).await)?.filter(|vm| target.is_own(vm, &machine.mark())) else {
            return Ok(None);
        };
        let (aliases, obstacle) = observe(&target, &vm).await?;
        let recorded = machine.spec.node.as_ref().and_then(|node| status::dialable(&node.aliases));
        // They may come from the guest agent alone, and then go with it.
        let is_told = status::dialable(&aliases).is_some();
        let has_moved = is_told && recorded.is_some_and(|recorded| !aliases.contains(recorded));
        let silent =
            || Reason::Booting.message("It has told no address, which takes the virtio drivers and the guest agent.");
        let obstacle = obstacle.or((!is_told && recorded.is_none()).then(silent));
        let end = if vm.metadata.deletion_timestamp.is_some() {
            Some("is being deleted")
        } else {
            has_moved.then_some("has another address than its Node")
        };
        let address = recorded.or(status::dialable(&aliases)).cloned().unwrap_or_default();
        let known = machine.spec.node.as_ref().map_or(&[][..], |node| &node.aliases);
        Ok(Some(Instance {
            end: end
                .map(|why| Reason::HostLost.message(format!("The VirtualMachine {id} {why}, and will be replaced."))),
            aliases: if is_told { status::believed(known, &aliases) } else { vec![] },
            obstacle,
            ..objects::instance(machine, launch_of(machine)?, provider_id(id), address)
        }))
    }

    async fn size(&self, provisioning: &ProvisionRequest<'_>) -> Result<Option<Size>, Error> {
        let compute = provisioning
            .pool
            .platform
            .kubevirt
            .as_ref()
            .and_then(|settings| settings.compute.clone())
            .unwrap_or_default();
        let (cores, memory) = compute.cores_and_memory();
        Ok(Some(Size { processors: cores.into(), memory_bytes: amount(memory).unsigned_abs() / 1000, windows: None }))
    }

    fn site(&self, provisioning: &ProvisionRequest) -> Result<Option<(Site, Vec<Tag>)>, StatusMessage> {
        Ok(Some((infrastructure::site(provisioning)?, vec![])))
    }

    async fn resolve(&self, provisioning: &ProvisionRequest<'_>, site: &Site) -> Result<Template, Error> {
        self.0.target(provisioning.namespace, site).await?.check_installed(VM, "KubeVirt").await?;
        let unset = || Error::from(Reason::InvalidPlatformConfig.message("Give platform.kubevirt."));
        let parameters = Parameters {
            settings: provisioning.pool.platform.kubevirt.clone().ok_or_else(unset)?,
            image_namespace: if site.credentials_secret.is_empty() { provisioning.namespace } else { &site.namespace }
                .into(),
        };
        let (image, failure_domains) = (parameters.source().to_string(), vec![site.namespace.clone()]);
        Ok(Template { image, failure_domains, parameters: json!(parameters).to_string(), ..Default::default() })
    }

    async fn list(&self, namespace: &str, site: &Site) -> Result<Vec<Tagged>, Error> {
        let vms = self.0.target(namespace, site).await?.list(VM, OWNER_TAG).await?;
        Ok(vms.iter().map(|vm| objects::tagged(vm, provider_id(&vm.name_any()))).collect())
    }
}

#[async_trait]
impl Provider for KubeVirt {
    /// It succeeds only once the VM runs, so that copying its disk does not count against the join's time.
    async fn create(&self, machine: &WindowsMachine, pool: &PoolSpec) -> Result<String, Error> {
        let (target, name) = (self.target(machine).await?, machine.name_any());
        infrastructure::check_site(&launch_of(machine)?.site, &target.tenant, pool)?;
        let vm = match if_any(target.api(VM).get(&name).await)? {
            Some(vm) if target.is_own(&vm, &machine.mark()) => vm,
            Some(_) => {
                let taken =
                    format!("Another VirtualMachine is called {}/{name}. Delete this machine.", target.namespace);
                return Err(Error::from(Reason::NameTaken.message(taken)));
            }
            None => launch(&target, machine).await?,
        };
        if vm.metadata.deletion_timestamp.is_some() {
            return Err(Error::from(Reason::Provisioning.message("Waiting for an earlier VirtualMachine to go.")));
        }
        observe(&target, &vm).await?.1.map_or(Ok(name), |obstacle| Err(Error::from(obstacle)))
    }

    async fn delete(&self, machine: &WindowsMachine, _: Option<&Leftovers>) -> Result<(), Error> {
        let was_requested = machine.spec.launch.as_ref().is_some_and(Launch::was_requested);
        if !was_requested || remove(&self.target(machine).await?, &machine.name_any(), &machine.mark()).await? {
            return Ok(());
        }
        Err(Error::from(Reason::Cleaning.message("Deleting the VirtualMachine and its disk.")))
    }

    fn takes_host_key(&self) -> bool {
        true
    }

    async fn host_key(&self, machine: &WindowsMachine) -> Result<String, Error> {
        self.target(machine).await?.host_key(machine).await
    }

    async fn discard(&self, namespace: &str, site: &Site, vm: &Tagged) -> Result<(), Error> {
        remove(&self.0.target(namespace, site).await?, &vm.id, &vm.mark).await.map(drop)
    }
}
