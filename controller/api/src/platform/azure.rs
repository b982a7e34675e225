//! `platform.azure`.

use super::tag::{Tag, tag_rules};
use crate::text::{LocalReference, checked_text};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

checked_text!(Word, 128, "[A-Za-z0-9][-A-Za-z0-9_.]*", "must be a name of letters, digits, '-', '_' and '.'");
checked_text!(Zone, 1, "[1-9]", "must be a zone's number, in quotes, such as 1");
checked_text!(
    ResourceId,
    512,
    r"(?i)/(subscriptions|communityGalleries|sharedGalleries)(/[^/?#%\s]+){3,}",
    "must be a resource's whole ID, such as /subscriptions/ID/resourceGroups/GROUP/providers/..."
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.availabilityZone) || !has(self.availabilityZones)", "message": "give availabilityZone or availabilityZones, not both"},
]))]
pub struct Azure {
    /// An x86-64 size, such as Standard_D4s_v5.
    pub vm_size: Word,
    /// Your own image. Default: Microsoft's current Server Core image of windowsVersion.
    pub image: Option<Image>,
    /// The system disk.
    pub os_disk: Option<OsDisk>,
    /// Whether the VM's host encrypts its disks. Enabled needs the subscription's feature EncryptionAtHost. Default
    /// Disabled.
    pub encryption_at_host: Option<Switch>,
    /// The resource ID of the VMs' subnet. Default: the HostedCluster's.
    #[serde(rename = "subnetID")]
    pub subnet_id: Option<ResourceId>,
    /// The VMs' availability zone. Default: none.
    pub availability_zone: Option<Zone>,
    /// Several zones. Machines are spread evenly, and move on to the next where capacity runs out.
    #[schemars(length(min = 1, max = 9))]
    pub availability_zones: Option<Vec<Zone>>,
    /// Whether the VMs are regular or spot VMs. Default Regular. An evicted Spot VM is deleted and replaced.
    pub priority: Option<Priority>,
    /// A user-assigned managed identity for the VMs. Default: none.
    #[serde(rename = "identityID")]
    pub identity_id: Option<ResourceId>,
    /// Up to 25 tags for VMs and their interfaces. A change applies at once.
    #[schemars(transform = azure_tags)]
    pub resource_tags: Option<Vec<Tag>>,
    /// Secret with the credentials. Default: CLUSTER-winpool-credentials. A change applies at once.
    pub credentials_secret: Option<LocalReference>,
}

fn azure_tags(schema: &mut Schema) {
    tag_rules(schema, r"!self.key.matches(r'[<>%&\\?/]')", r"Azure takes no < > % & \ ? or / in a key");
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Switch {
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Priority {
    Regular,
    Spot,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.imageID) != has(self.azureMarketplace)", "message": "give imageID or azureMarketplace"},
    {"rule": "!has(self.type) || (self.type == 'ImageID') == has(self.imageID)", "message": "type must name the field that is given"},
]))]
pub struct Image {
    /// Which of imageID and azureMarketplace is given. It may be left out.
    #[serde(rename = "type")]
    pub kind: Option<ImageKind>,
    /// A managed image, or an image version in a gallery.
    #[serde(rename = "imageID")]
    pub image_id: Option<ResourceId>,
    /// A Marketplace image that needs no purchase plan.
    pub azure_marketplace: Option<Marketplace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ImageKind {
    ImageID,
    AzureMarketplace,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Marketplace {
    /// The image's publisher, such as MicrosoftWindowsServer.
    pub publisher: Word,
    /// The image's offer, such as WindowsServer.
    pub offer: Word,
    /// The image's SKU, such as 2025-datacenter-g2.
    pub sku: Word,
    /// The image's version. Unset or latest pins the newest.
    pub version: Option<Word>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OsDisk {
    /// The disk's size in GiB, from 32. Default 128.
    #[serde(rename = "sizeGiB")]
    #[schemars(range(min = 32, max = 4095))]
    pub size_gib: Option<u16>,
    /// The disk's storage type. Default Premium_LRS.
    pub disk_storage_account_type: Option<DiskType>,
    /// A disk encryption set. Default: a key that Azure manages.
    #[serde(rename = "encryptionSetID")]
    pub encryption_set_id: Option<ResourceId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DiskType {
    #[serde(rename = "Premium_LRS")]
    Premium,
    #[serde(rename = "StandardSSD_LRS")]
    StandardSsd,
    #[serde(rename = "Standard_LRS")]
    Standard,
}
