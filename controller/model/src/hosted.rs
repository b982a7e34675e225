//! The fields that winpool reads of HyperShift's and OpenShift's objects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use winpool_api::cluster::External;
use winpool_api::settings::ContentSource;
use winpool_api::text::PauseText;

/// `hypershift.openshift.io/v1beta1`, or an external cluster in its shape.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct HostedCluster {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
    #[serde(skip)]
    pub external: Option<External>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    #[serde(rename = "infraID")]
    pub infra_id: String,
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    pub networking: Networking,
    pub paused_until: Option<PauseText>,
    /// Each provider reads its own part.
    pub platform: Value,
    pub configuration: Configuration,
    pub additional_trust_bundle: Named,
    pub pull_secret: Named,
    pub image_content_sources: Vec<ContentSource>,
}

/// Go writes an unset reference with an empty name, or with none.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub proxy: Proxy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Proxy {
    pub http_proxy: String,
    pub https_proxy: String,
    pub no_proxy: String,
    #[serde(rename = "trustedCA")]
    pub trusted_ca: Named,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ApiServer {
    pub advertise_address: Option<String>,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Networking {
    pub network_type: Option<String>,
    pub cluster_network: Vec<NetworkEntry>,
    pub service_network: Vec<NetworkEntry>,
    pub machine_network: Vec<NetworkEntry>,
    pub api_server: ApiServer,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NetworkEntry {
    pub cidr: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Status {
    pub version: VersionStatus,
    pub platform: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VersionStatus {
    pub desired: VersionEntry,
    /// Newest first.
    pub history: Vec<VersionEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct VersionEntry {
    pub state: String,
    pub version: String,
}

/// `hybridOverlayConfig` in the hosted cluster's `networks.operator.openshift.io/cluster`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct HybridOverlayConfig {
    pub hybrid_cluster_network: Vec<NetworkEntry>,
    #[serde(rename = "hybridOverlayVXLANPort")]
    pub vxlan_port: Option<u16>,
}

/// What a cluster's API shows of its pod network. What does not exist there is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkObjects {
    pub overlay: HybridOverlayConfig,
    /// The spec of OpenShift's network operator.
    pub operator: Value,
    /// The specs of Calico's IPPools, its IPAMConfig, and the Tigera operator's Installations `default` and `overlay`.
    pub calico_pools: Vec<Value>,
    pub calico_ipam: Value,
    pub calico_installation: Value,
    pub calico_overlay: Value,
    pub has_calico_endpoint: bool,
    /// Flannel's net-conf.json.
    pub flannel: Option<String>,
}

impl HostedCluster {
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

pub fn control_plane_namespace(namespace: &str, name: &str) -> String {
    format!("{namespace}-{}", name.replace('.', "-"))
}
