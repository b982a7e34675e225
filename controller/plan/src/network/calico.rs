//! Whether Calico is set up for Windows nodes, and which way they would route.

use super::require::require;
use serde_json::Value;
use winpool_model::StatusMessage;
use winpool_model::facts::PodNetwork;
use winpool_model::hosted::NetworkObjects;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Vxlan,
    Bgp,
}

/// IPv4 ones that give pods their addresses.
fn pools(objects: &NetworkObjects) -> impl Iterator<Item = &Value> {
    let is_for_pods =
        |pool: &Value| pool["allowedUses"].as_array().is_none_or(|uses| uses.contains(&"Workload".into()));
    let is_ipv4 = |pool: &Value| pool["cidr"].as_str().is_some_and(|cidr| !cidr.contains(':'));
    objects.calico_pools.iter().filter(move |pool| pool["disabled"] != true && is_ipv4(pool) && is_for_pods(pool))
}

fn encapsulation<'a>(pool: &'a Value, field: &str) -> &'a str {
    pool[field].as_str().unwrap_or("Never")
}

/// A text in the Installation, at a JSON pointer. The operator lets the Installation `overlay` override `default`.
fn setting<'a>(objects: &'a NetworkObjects, pointer: &str) -> Option<&'a str> {
    [&objects.calico_overlay, &objects.calico_installation].into_iter().find_map(|spec| spec.pointer(pointer)?.as_str())
}

/// The operator's Windows DaemonSet goes by this alone, and never by the pools. `None` without the operator.
fn installed_mode(objects: &NetworkObjects) -> Option<Mode> {
    let default = if setting(objects, "/kubernetesProvider") == Some("EKS") { "Disabled" } else { "Enabled" };
    let has_bgp = setting(objects, "/calicoNetwork/bgp").unwrap_or(default) == "Enabled";
    (!objects.calico_installation.is_null()).then_some(if has_bgp { Mode::Bgp } else { Mode::Vxlan })
}

/// `None` for a cluster without Calico's pools.
pub fn detect(objects: &NetworkObjects) -> Option<Mode> {
    let has_vxlan = encapsulation(pools(objects).next()?, "vxlanMode") != "Never";
    installed_mode(objects).or(Some(if has_vxlan { Mode::Vxlan } else { Mode::Bgp }))
}

pub fn check(objects: &NetworkObjects, mode: Mode) -> Result<PodNetwork, StatusMessage> {
    let (network, vxlan_mode, bgp, other_bgp) = match mode {
        Mode::Vxlan => (PodNetwork::CalicoVxlan, "Always", "Disabled", "Enabled"),
        Mode::Bgp => (PodNetwork::CalicoBgp, "Never", "Enabled", "Disabled"),
    };
    let all_have = |field, wanted| pools(objects).all(|pool| encapsulation(pool, field) == wanted);
    let mut vxlan_remedy = format!("set vxlanMode to {vxlan_mode} in every IPPool");
    if installed_mode(objects) == Some(mode) {
        vxlan_remedy +=
            &format!(", or calicoNetwork.bgp to {other_bgp} in the Installation, which Windows nodes go by");
    }
    let bgp_remedy = format!("set calicoNetwork.bgp to {bgp} in the Installation, or unset network.type");
    // Without the operator, the Windows DaemonSet is the user's own.
    let is_by_hand = objects.calico_installation.is_null();
    require(
        "Calico",
        &[
            (pools(objects).next().is_some(), "create an IPv4 IPPool"),
            (all_have("ipipMode", "Never"), "set ipipMode to Never in every IPPool, since Windows has no IP-in-IP"),
            (all_have("vxlanMode", vxlan_mode), &vxlan_remedy),
            (installed_mode(objects).is_none_or(|installed| installed == mode), &bgp_remedy),
            // With either of these two, the operator may tell Windows nodes to make no network at all.
            (
                setting(objects, "/cni/type").is_none_or(|kind| kind == "Calico"),
                "set cni.type to Calico in the Installation",
            ),
            (
                mode == Mode::Bgp || setting(objects, "/cni/ipam/type") != Some("HostLocal"),
                "set cni.ipam.type to Calico in the Installation, since HostLocal has no VXLAN",
            ),
            (
                objects.calico_ipam["strictAffinity"] == true,
                "set strictAffinity to true in the IPAM configuration default",
            ),
            (
                is_by_hand || setting(objects, "/calicoNetwork/windowsDataplane") == Some("HNS"),
                "set calicoNetwork.windowsDataplane to HNS in the Installation",
            ),
            (is_by_hand || setting(objects, "/serviceCIDRs/0").is_some(), "set serviceCIDRs in the Installation"),
            (
                is_by_hand || objects.has_calico_endpoint,
                "create the ConfigMap tigera-operator/kubernetes-services-endpoint",
            ),
        ],
    )?;
    Ok(network)
}
