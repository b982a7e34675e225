//! `platform.metal3`.

use super::selector::selector_rules;
use crate::text::{ObjectName, UrlText, checked_text};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

checked_text!(
    Checksum,
    128,
    "[0-9A-Fa-f]{64}|[0-9A-Fa-f]{128}",
    "must be the image's SHA-256 or SHA-512 checksum alone: 64 or 128 hexadecimal digits"
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Metal3 {
    /// The BareMetalHosts that the pool may claim, and whose disks it overwrites; {} selects all. A change
    /// does not end a claim.
    #[schemars(transform = selector_rules)]
    pub host_selector: LabelSelector,
    /// Where the BareMetalHosts are. Default: the pool's namespace. A host in another needs the label
    /// winpool.io/allowed-namespace, with the pool's namespace as its value.
    pub host_namespace: Option<ObjectName>,
    /// A generalised Windows Server disk with cloudbase-init.
    pub image: Image,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Image {
    /// The URL that the hosts download the image from.
    pub url: UrlText,
    /// The image's SHA-256 or SHA-512 checksum.
    pub checksum: Checksum,
    /// The image's disk format. Default: the one that Ironic detects.
    pub format: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Raw,
    Qcow2,
    Vdi,
    Vmdk,
}
