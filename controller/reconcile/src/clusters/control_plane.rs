//! Reading what HyperShift writes in the management cluster.

use super::connection::Address;
use super::{HostedApi, kubeconfig};
use crate::error::request_failed;
use crate::objects::Key;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use winpool_model::facts::NodeAccess;
use winpool_model::hosted::{HostedCluster, control_plane_namespace};
use winpool_model::{Reason, StatusMessage};

const BACK_POINTER: &str = "hypershift.openshift.io/cluster";

fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("hypershift.openshift.io", "v1beta1", kind))
}

pub fn hosted_cluster_resource() -> ApiResource {
    resource("HostedCluster")
}

async fn get(client: &Client, namespace: &str, kind: &str, name: &str) -> Result<Option<DynamicObject>, StatusMessage> {
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource(kind));
    // A management cluster of external clusters alone need not have HyperShift.
    super::survey::if_any(api.get(name).await).map_err(|error| request_failed(&error))
}

pub async fn hosted_cluster(client: &Client, key: &Key) -> Result<Option<HostedCluster>, StatusMessage> {
    let Some(object) = get(client, &key.namespace, "HostedCluster", &key.name).await? else { return Ok(None) };
    let hosted: HostedCluster = serde_json::from_value(object.data).map_err(|error| {
        Reason::InvalidCluster.message(format!("The HostedCluster {} cannot be read: {error}.", key.name))
    })?;
    // The rest of the metadata changes with every write, and would wake every machine.
    let ObjectMeta { name, deletion_timestamp, mut annotations, .. } = object.metadata;
    annotations.iter_mut().for_each(|all| all.retain(|key, _| key.starts_with("hypershift.openshift.io/")));
    Ok(Some(HostedCluster {
        metadata: ObjectMeta { name, deletion_timestamp, annotations, ..Default::default() },
        ..hosted
    }))
}

pub struct ControlPlane {
    client: Client,
    namespace: String,
}

impl ControlPlane {
    /// `a-b/c` and `a/b-c` map to one namespace, so its Secrets count only if it points back at this cluster.
    pub async fn find(client: &Client, key: &Key) -> Result<Self, StatusMessage> {
        let namespace = control_plane_namespace(&key.namespace, &key.name);
        let found = get(client, &namespace, "HostedControlPlane", &key.name).await?.ok_or_else(|| {
            Reason::WaitingForCluster
                .message(format!("Waiting for HyperShift to create the HostedControlPlane {namespace}/{}.", key.name))
        })?;
        if found.annotations().get(BACK_POINTER) != Some(&format!("{}/{}", key.namespace, key.name)) {
            return Err(Reason::InvalidCluster.message(format!(
                "The control plane in {namespace} belongs to another HostedCluster. Give this one another name or namespace."
            )));
        }
        Ok(Self { client: client.clone(), namespace })
    }

    fn missing(&self, kind: &str, name: &str, entry: &str) -> StatusMessage {
        Reason::SecretNotFound.message(format!(
            "The {kind} {}/{name} with the entry {entry} does not exist. HyperShift writes it: check the HostedCluster's \
             conditions.",
            self.namespace
        ))
    }

    pub async fn address(&self, name: &str, way: HostedApi) -> Result<Address, StatusMessage> {
        let api = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        let secret = api.get_opt(name).await.map_err(|error| request_failed(&error))?;
        let bytes = secret.and_then(|secret| secret.data?.remove("kubeconfig"));
        let kubeconfig = bytes.ok_or_else(|| self.missing("Secret", name, "kubeconfig"))?.0;
        Ok(Address { kubeconfig, way, secret: name.into(), remedy: "Delete it, so that HyperShift writes it anew" })
    }

    /// The shared credential in `bootstrap-kubeconfig` is never used: only its address and CA.
    pub async fn node_access(&self) -> Result<NodeAccess, StatusMessage> {
        let (secret, config_map, entry) = ("bootstrap-kubeconfig", "kubelet-client-ca", "ca.crt");
        let address = self.address(secret, HostedApi::External).await?;
        let (api_url, api_ca) = kubeconfig::endpoint(&address.kubeconfig).map_err(|fault| address.invalid(fault))?;
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let found = api.get_opt(config_map).await.map_err(|error| request_failed(&error))?;
        let kubelet_client_ca = found.and_then(|found| found.data?.remove(entry)).filter(|pem| !pem.is_empty());
        Ok(NodeAccess {
            api_url,
            api_ca,
            kubelet_client_ca: kubelet_client_ca.ok_or_else(|| self.missing("ConfigMap", config_map, entry))?,
        })
    }
}
