//! Reading a cluster's own objects about its network and its DaemonSets. Most clusters have few of them.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use serde_json::Value;
use winpool_model::hosted::NetworkObjects;

const CALICO: &str = "crd.projectcalico.org";

fn api(client: &Client, group: &str, kind: &str) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
}

/// The one object of this kind is called `cluster`.
pub fn network_operator(client: &Client) -> Api<DynamicObject> {
    api(client, "operator.openshift.io", "Network")
}

/// By the code, since the answer for a kind that does not exist has no reason.
pub fn if_any<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

async fn spec(api: Api<DynamicObject>, name: &str) -> kube::Result<Value> {
    Ok(if_any(api.get(name).await)?.map(|object| object.data["spec"].clone()).unwrap_or_default())
}

pub async fn config_entry(client: &Client, namespace: &str, name: &str, key: &str) -> kube::Result<Option<String>> {
    Ok(Api::<ConfigMap>::namespaced(client.clone(), namespace)
        .get_opt(name)
        .await?
        .and_then(|found| found.data?.remove(key)))
}

pub async fn network(client: &Client) -> kube::Result<NetworkObjects> {
    let operator = spec(network_operator(client), "cluster").await?;
    if operator["defaultNetwork"]["type"] == "OVNKubernetes" {
        let overlay = &operator["defaultNetwork"]["ovnKubernetesConfig"]["hybridOverlayConfig"];
        let overlay = serde_json::from_value::<Option<_>>(overlay.clone()).map_err(kube::Error::SerdeError)?;
        return Ok(NetworkObjects { overlay: overlay.unwrap_or_default(), operator, ..Default::default() });
    }
    let pools = if_any(api(client, CALICO, "IPPool").list(&ListParams::default()).await)?;
    let endpoint = config_entry(client, "tigera-operator", "kubernetes-services-endpoint", "KUBERNETES_SERVICE_HOST");
    let installation = |name| spec(api(client, "operator.tigera.io", "Installation"), name);
    Ok(NetworkObjects {
        calico_pools: pools.into_iter().flatten().map(|pool| pool.data["spec"].clone()).collect(),
        calico_ipam: spec(api(client, CALICO, "IPAMConfig"), "default").await?,
        calico_installation: installation("default").await?,
        calico_overlay: installation("overlay").await?,
        has_calico_endpoint: endpoint.await?.is_some(),
        flannel: config_entry(client, "kube-flannel", "kube-flannel-cfg", "net-conf.json").await?,
        ..Default::default()
    })
}

pub async fn system_daemon_sets(client: &Client) -> kube::Result<Vec<DaemonSet>> {
    Ok(Api::namespaced(client.clone(), "kube-system").list(&ListParams::default()).await?.items)
}
