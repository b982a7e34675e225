//! What is sent to create an interface, a VM and its run command.

use crate::template::Parameters;
use jiff::Timestamp;
use serde_json::{Value, json};
use winpool_api::launch::Site;
use winpool_api::platform::azure::{DiskType, Priority, Switch};
use winpool_cloud::{Fault, Order};

/// An interface does not know its own age, which the sweep needs.
pub const CREATED_TAG: &str = "winpool-created";
const DEFAULT_GIB: u16 = 128;
const SCRIPT_SECONDS: u32 = 3600;

pub fn interface(site: &Site, order: &Order, now: Timestamp) -> Result<Value, Fault> {
    let (Parameters { subnet, outbound_pool, .. }, mut tags) = (order.parameters()?, order.tags());
    tags.insert(CREATED_TAG.into(), format!("{now:.0}"));
    let address = json!({
        "primary": true,
        "privateIPAllocationMethod": "Dynamic",
        "subnet": {"id": subnet},
        "loadBalancerBackendAddressPools": outbound_pool.iter().map(|id| json!({"id": id})).collect::<Vec<_>>(),
    });
    Ok(
        json!({"location": site.region, "tags": tags, "properties": {"ipConfigurations": [{"name": "primary", "properties": address}]}}),
    )
}

pub fn vm(site: &Site, order: &Order, interface: &str, password: &str) -> Result<Value, Fault> {
    let (Parameters { settings, .. }, launch) = (order.parameters()?, order.launch);
    let disk = settings.os_disk.unwrap_or_default();
    let mut managed_disk = json!({"storageAccountType": disk.disk_storage_account_type.unwrap_or(DiskType::Premium)});
    if let Some(id) = disk.encryption_set_id {
        managed_disk["diskEncryptionSet"] = json!({"id": id});
    }
    let mut properties = json!({
        "hardwareProfile": {"vmSize": settings.vm_size},
        "storageProfile": {
            "imageReference": image_reference(&launch.template.image),
            "osDisk": {
                "createOption": "FromImage",
                "deleteOption": "Delete",
                "diskSizeGB": disk.size_gib.unwrap_or(DEFAULT_GIB),
                "managedDisk": managed_disk,
            },
        },
        "osProfile": {
            "computerName": order.name,
            "adminUsername": launch.user,
            "adminPassword": password,
            // An update would reboot the node without a drain.
            "windowsConfiguration": {"provisionVMAgent": true, "enableAutomaticUpdates": false},
        },
        "networkProfile": {"networkInterfaces": [{"id": interface, "properties": {"primary": true, "deleteOption": "Delete"}}]},
    });
    if settings.encryption_at_host == Some(Switch::Enabled) {
        properties["securityProfile"] = json!({"encryptionAtHost": true});
    }
    // A deallocated VM would go on using quota, and -1 rules out eviction for the price.
    if settings.priority == Some(Priority::Spot) {
        (properties["priority"], properties["evictionPolicy"]) = (json!("Spot"), json!("Delete"));
        properties["billingProfile"] = json!({"maxPrice": -1});
    }
    let mut body = json!({"location": site.region, "tags": order.tags(), "properties": properties});
    if !launch.failure_domain.is_empty() {
        body["zones"] = json!([launch.failure_domain]);
    }
    if let Some(id) = settings.identity_id {
        body["identity"] = json!({"type": "UserAssigned", "userAssignedIdentities": {id.0: {}}});
    }
    Ok(body)
}

/// An image is a resource's ID, or PUBLISHER:OFFER:SKU:VERSION.
fn image_reference(image: &str) -> Value {
    match (&image.split(':').collect::<Vec<_>>()[..], image.to_lowercase().split('/').nth(1)) {
        ([publisher, offer, sku, version], None) => {
            json!({"publisher": publisher, "offer": offer, "sku": sku, "version": version})
        }
        (_, Some("communitygalleries")) => json!({"communityGalleryImageId": image}),
        (_, Some("sharedgalleries")) => json!({"sharedGalleryImageId": image}),
        _ => json!({"id": image}),
    }
}

pub fn run_command(site: &Site, script: &str) -> Value {
    let properties = json!({"source": {"script": script}, "asyncExecution": true, "timeoutInSeconds": SCRIPT_SECONDS});
    json!({"location": site.region, "properties": properties})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_image_has_its_own_field() {
        for (image, field) in [
            ("p:o:s:1.2.3", "version"),
            ("/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/images/i", "id"),
            ("/CommunityGalleries/g/Images/i/Versions/1.0.0", "communityGalleryImageId"),
            ("/SharedGalleries/g/Images/i/Versions/1.0.0", "sharedGalleryImageId"),
        ] {
            assert!(image_reference(image)[field].is_string(), "{image}");
        }
    }
}
