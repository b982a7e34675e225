//! Whether Windows nodes can follow Flannel's settings. They get a net-conf.json of winpool's, which must agree.

use super::require::require;
use serde_json::Value;
use winpool_model::facts::{DEFAULT_VXLAN_PORT, FLANNEL_VNI, PodNetwork};
use winpool_model::hosted::NetworkObjects;
use winpool_model::{Reason, StatusMessage};

/// As Go reads JSON: a name matches in any case, the last one counts, and null changes nothing.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    let last = fields.rfind(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null());
    last.map_or(&Value::Null, |(_, value)| value)
}

pub fn check(objects: &NetworkObjects) -> Result<PodNetwork, StatusMessage> {
    let config: Value = objects.flannel.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let missing = "Flannel's net-conf.json, with an IPv4 Network, is not in the ConfigMap kube-flannel/kube-flannel-cfg. Put it there.";
    let pod_network = field(&config, "Network").as_str().and_then(|network| network.parse().ok());
    let pod_network = pod_network.ok_or_else(|| Reason::NetworkNotPrepared.message(missing))?;
    let backend = |name| field(field(&config, "Backend"), name);
    require(
        "Flannel's net-conf.json",
        &[
            (backend("Type") == "vxlan", "set Backend.Type to vxlan"),
            (backend("VNI") == FLANNEL_VNI, "set Backend.VNI to 4096"),
            (backend("Port") == DEFAULT_VXLAN_PORT, "set Backend.Port to 4789"),
            (backend("DirectRouting") != true, "remove Backend.DirectRouting, which Windows does not have"),
            (backend("GBP") != true, "remove Backend.GBP, which Windows does not have"),
            (field(&config, "EnableIPv4") != false, "set EnableIPv4 to true"),
            (
                field(&config, "EnableIPv6") != true,
                "remove EnableIPv6, with which Linux nodes ignore a node that has only IPv4",
            ),
        ],
    )?;
    Ok(PodNetwork::Flannel { pod_network })
}
