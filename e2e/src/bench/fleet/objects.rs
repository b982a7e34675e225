//! The objects that the benchmark gives the management cluster.

use super::hosts::Host;
use crate::bench::releases::OLD;
use crate::lab::NAMESPACE;
use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

const SECRET: &str = "host-ssh";
/// The label by which a pool selects its hosts.
const POOL_LABEL: &str = "pool";

fn winpool_object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    json!({"apiVersion": "winpool.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub fn secret(key: &str) -> Value {
    let metadata = json!({"name": SECRET, "namespace": NAMESPACE});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"ssh-privatekey": key}})
}

pub fn host(host: &Host, pool: &str) -> Value {
    let spec = json!({"address": host.ssh.ip(), "port": host.ssh.port(), "credentialsSecret": {"name": SECRET}});
    let mut object = winpool_object("WindowsHost", &host.name, spec);
    object["metadata"]["labels"] = json!({POOL_LABEL: pool});
    object
}

pub fn pool(name: &str, cluster: &str, replicas: usize) -> Value {
    let spec = json!({
        "clusterName": cluster,
        "replicas": replicas,
        "version": OLD.version,
        "management": {"upgradeType": "InPlace", "inPlace": {"maxUnavailable": "50%"}},
        "platform": {"type": "BareMetal", "bareMetal": {"hostSelector": {"matchLabels": {POOL_LABEL: name}}}},
    });
    winpool_object("WindowsNodePool", name, spec)
}

/// Creates an object with its status, if it has one. Clusters share some objects, so one that exists is left as it is.
pub async fn create(client: &Client, object: Value) -> Result<()> {
    let mut object: DynamicObject = serde_json::from_value(object)?;
    let status = object.data.as_object_mut().and_then(|fields| fields.remove("status"));
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().context("no kind")?)?);
    let api = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    match api.create(&PostParams::default(), &object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => return Ok(()),
        created => created?,
    };
    if let Some((status, name)) = status.zip(object.metadata.name) {
        api.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
    }
    Ok(())
}
