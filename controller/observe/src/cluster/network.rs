//! Reads a cluster's own objects about its pod network. Most clusters have few of their kinds.

use k8s_openapi::api::core::v1::ConfigMap;
use kube_core::{ApiResource, GroupVersionKind};
use serde_json::Value;
use std::collections::BTreeSet;
use winpool_model::hosted::NetworkObjects;
use winpool_runtime::error::{ApiError, ApiResult, is_kind_missing};
use winpool_runtime::{Key, Reader, Scope};

const CALICO: &str = "crd.projectcalico.org";

fn kind(group: &str, name: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", name))
}

/// The one object of this kind is called `cluster`.
pub fn operator_kind() -> ApiResource {
    kind("operator.openshift.io", "Network")
}

pub async fn config_entry(reader: &Reader, key: &Key, entry: &str) -> ApiResult<Option<String>> {
    Ok(reader.get::<ConfigMap>(key).await?.and_then(|found| found.data?.remove(entry)))
}

/// It remembers the kinds whose CRDs were found absent, so that each costs one request and not two.
#[derive(Default)]
pub struct NetworkReader {
    absent_kinds: BTreeSet<String>,
}

impl NetworkReader {
    pub async fn read(&mut self, reader: &Reader) -> ApiResult<NetworkObjects> {
        let operator = self.spec(reader, &operator_kind(), "cluster").await?;
        if operator["defaultNetwork"]["type"] == "OVNKubernetes" {
            let overlay = &operator["defaultNetwork"]["ovnKubernetesConfig"]["hybridOverlayConfig"];
            let overlay = serde_json::from_value::<Option<_>>(overlay.clone()).map_err(ApiError::SerdeError)?;
            return Ok(NetworkObjects { overlay: overlay.unwrap_or_default(), operator, ..Default::default() });
        }
        let (pool, installation) = (kind(CALICO, "IPPool"), kind("operator.tigera.io", "Installation"));
        let pools = self.unless_absent(reader, &pool, reader.list_dynamic(&pool, &Scope::default()).await).await?;
        let endpoint = Key::new("tigera-operator", "kubernetes-services-endpoint");
        Ok(NetworkObjects {
            calico_pools: pools.iter().map(|pool| pool.data["spec"].clone()).collect(),
            calico_ipam: self.spec(reader, &kind(CALICO, "IPAMConfig"), "default").await?,
            calico_installation: self.spec(reader, &installation, "default").await?,
            calico_overlay: self.spec(reader, &installation, "overlay").await?,
            has_calico_endpoint: config_entry(reader, &endpoint, "KUBERNETES_SERVICE_HOST").await?.is_some(),
            flannel: config_entry(reader, &Key::new("kube-flannel", "kube-flannel-cfg"), "net-conf.json").await?,
            ..Default::default()
        })
    }

    async fn spec(&mut self, reader: &Reader, kind: &ApiResource, name: &str) -> ApiResult<Value> {
        let found = self.unless_absent(reader, kind, reader.get_dynamic(kind, &Key::global(name)).await).await?;
        Ok(found.map(|object| object.data["spec"].clone()).unwrap_or_default())
    }

    /// An empty answer for a kind that the cluster does not have. One that it has but does not serve is an error.
    async fn unless_absent<T: Default>(
        &mut self,
        reader: &Reader,
        kind: &ApiResource,
        answer: ApiResult<T>,
    ) -> ApiResult<T> {
        match answer {
            Ok(found) => {
                self.absent_kinds.remove(&kind.kind);
                Ok(found)
            }
            Err(error) if is_kind_missing(&error) && self.absent_kinds.contains(&kind.kind) => Ok(T::default()),
            Err(error) if reader.lacks_kind(kind, &error).await? => {
                self.absent_kinds.insert(kind.kind.clone());
                Ok(T::default())
            }
            Err(error) => Err(error),
        }
    }
}
