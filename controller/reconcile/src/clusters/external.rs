//! Reaching a cluster that is not HyperShift's.

use super::connection::{Address, unreachable};
use super::{HostedApi, kubeconfig, survey};
use crate::context::{Context, Role};
use crate::error::request_failed;
use crate::objects::Key;
use crate::sources::Sources;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use winpool_api::cluster::External;
use winpool_api::version::Version;
use winpool_api::{WindowsCluster, keys};
use winpool_model::facts::NodeAccess;
use winpool_model::{Reason, StatusMessage};

pub async fn address(context: &Context, key: &Key, external: &External) -> Result<Address, StatusMessage> {
    let name = &external.kubeconfig_secret.name.0;
    let secret = Sources { context, namespace: &key.namespace }.secret(name).await?;
    let remedy = "Give the output of kubectl config view --minify --flatten, with a certificate or a token";
    Ok(Address {
        kubeconfig: secret.file("kubeconfig")?.into(),
        way: HostedApi::External,
        secret: name.clone(),
        remedy,
    })
}

/// Binds the `WindowsCluster` to the first cluster that its kubeconfig leads to, and refuses any other.
pub async fn check_identity(
    context: &Context,
    key: &Key,
    client: &Client,
    bound_to: &str,
) -> Result<(), StatusMessage> {
    let system =
        Api::<Namespace>::all(client.clone()).get("kube-system").await.map_err(|error| request_failed(&error))?;
    let id = system.uid().unwrap_or_default();
    if bound_to.is_empty() && context.role == Role::Controller {
        let binding = Patch::Merge(json!({"metadata": {"annotations": {keys::CLUSTER_ID: id}}}));
        let api = context.api::<WindowsCluster>(&key.namespace);
        api.patch(&key.name, &PatchParams::default(), &binding).await.map_err(|error| request_failed(&error))?;
        Err(Reason::WaitingForCluster.message("Recording which cluster the kubeconfig leads to."))
    } else if bound_to.is_empty() || bound_to == id {
        Ok(())
    } else {
        Err(Reason::ClusterReplaced.message(format!(
            "The kubeconfig now leads to another cluster. Restore the old one, or remove the WindowsCluster's annotation {}, \
             and then delete and recreate its pools.",
            keys::CLUSTER_ID
        )))
    }
}

pub async fn version(client: &Client, url: &str) -> Result<Version, StatusMessage> {
    let told = client.apiserver_version().await.map_err(|error| unreachable(url, &error))?.git_version;
    Version::parse(&told)
        .ok_or_else(|| Reason::InvalidCluster.message(format!("The cluster's version, {told}, is not Kubernetes'.")))
}

/// kubeadm and most others sign the API server's kubelet client with the CA of all clients.
pub async fn node_access(client: &Client, address: &Address, external: &External) -> Result<NodeAccess, StatusMessage> {
    let (server, api_ca) = kubeconfig::endpoint(&address.kubeconfig).map_err(|fault| address.invalid(fault))?;
    let clients =
        survey::config_entry(client, "kube-system", "extension-apiserver-authentication", "client-ca-file").await;
    Ok(NodeAccess {
        api_url: external.node_endpoint.as_ref().map_or(server, |given| given.0.trim_end_matches('/').into()),
        kubelet_client_ca: clients.map_err(|error| request_failed(&error))?.unwrap_or_else(|| api_ca.clone()),
        api_ca,
    })
}
