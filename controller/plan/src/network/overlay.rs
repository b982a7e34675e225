//! OVN's hybrid overlay.

use super::decision::Plan;
use ipnet::Ipv4Net;
use serde_json::{Value, json};
use winpool_api::cluster::{HybridOverlay, Network};
use winpool_api::version::WindowsVersion;
use winpool_model::facts::{DEFAULT_VXLAN_PORT, PodNetwork};
use winpool_model::hosted::{HostedCluster, NetworkObjects};
use winpool_model::{Reason, StatusMessage};

/// OVN's join, transit and masquerade subnets: where each may be set, and its default.
const OVN_INTERNAL: [(&[&str], &str); 3] = [
    (&["/ipv4/internalJoinSubnet", "/v4InternalSubnet"], "100.64.0.0/16"),
    (&["/ipv4/internalTransitSwitchSubnet"], "100.88.0.0/16"),
    (&["/gatewayConfig/ipv4/internalMasqueradeSubnet"], "169.254.0.0/17"),
];

pub fn plan(
    hosted: &HostedCluster,
    settings: Option<&Network>,
    objects: &NetworkObjects,
    windows: Option<WindowsVersion>,
) -> Result<Plan, StatusMessage> {
    let overlay = &objects.overlay;
    if let Some(enabled) = overlay.hybrid_cluster_network.first() {
        check_overlap(
            hosted,
            vec![],
            &enabled.cidr,
            "The overlay cannot be changed, so Windows nodes need another cluster.",
        )?;
        return Ok(Plan::Use(PodNetwork::OvnHybridOverlay {
            vxlan_port: overlay.vxlan_port.unwrap_or(DEFAULT_VXLAN_PORT),
        }));
    }
    match settings.and_then(|settings| settings.hybrid_overlay.as_ref()) {
        Some(consent) => enable(hosted, &objects.operator, consent, windows).map(Plan::Enable),
        None => Err(Reason::OverlayNotEnabled.message(format!(
            "OVN's hybrid overlay is not enabled. To enable it, which restarts OVN on every node and cannot be undone, \
             create a WindowsCluster named {} with an unused network in spec.network.hybridOverlay.cidr.",
            hosted.metadata.name.as_deref().unwrap_or_default()
        ))),
    }
}

/// What the cluster will show after the patch of a [`Plan::Enable`].
pub fn once_enabled(objects: &NetworkObjects, patch: &Value) -> NetworkObjects {
    let config = &patch["spec"]["defaultNetwork"]["ovnKubernetesConfig"]["hybridOverlayConfig"];
    NetworkObjects { overlay: serde_json::from_value(config.clone()).unwrap_or_default(), ..objects.clone() }
}

/// An external cluster's pod network is known only from there.
fn networks_of(operator: &Value) -> Vec<(&'static str, &str)> {
    let ovn = &operator["defaultNetwork"]["ovnKubernetesConfig"];
    let internal = OVN_INTERNAL
        .map(|(fields, default)| fields.iter().find_map(|field| ovn.pointer(field)?.as_str()).unwrap_or(default));
    let pods = operator["clusterNetwork"].as_array().into_iter().flatten().filter_map(|entry| entry["cidr"].as_str());
    pods.map(|cidr| ("the cluster network", cidr))
        .chain(internal.map(|cidr| ("OVN's internal network", cidr)))
        .collect()
}

fn enable(
    hosted: &HostedCluster,
    operator: &Value,
    consent: &HybridOverlay,
    windows: Option<WindowsVersion>,
) -> Result<Value, StatusMessage> {
    let cidr =
        check_overlap(hosted, networks_of(operator), &consent.cidr.0, "Choose another cidr in the WindowsCluster.")?;
    let invalid = |what: String| Err(Reason::ValidationFailed.message(format!("In the WindowsCluster, {what}.")));
    if cidr != cidr.trunc() {
        return invalid(format!("cidr {cidr} is not the start of a network; did you mean {}", cidr.trunc()));
    }
    if consent.host_prefix < cidr.prefix_len() {
        return invalid(format!(
            "a hostPrefix of {} does not fit in {cidr}: widen cidr or raise it",
            consent.host_prefix
        ));
    }
    let port = consent.vxlan_port.filter(|port| *port != DEFAULT_VXLAN_PORT);
    if port.is_some() && windows == Some(WindowsVersion::Server2019) {
        return invalid(
            "vxlanPort would shut this pool's Windows Server 2019 out for good: remove it, or raise windowsVersion"
                .into(),
        );
    }
    let config = json!({
        "hybridClusterNetwork": [{"cidr": cidr, "hostPrefix": consent.host_prefix}],
        "hybridOverlayVXLANPort": port,
    });
    Ok(json!({"spec": {"defaultNetwork": {"ovnKubernetesConfig": {"hybridOverlayConfig": config}}}}))
}

fn check_overlap(
    hosted: &HostedCluster,
    more: Vec<(&str, &str)>,
    cidr: &str,
    remedy: &str,
) -> Result<Ipv4Net, StatusMessage> {
    let overlay: Ipv4Net = cidr
        .parse()
        .map_err(|_| Reason::UnsupportedNetwork.message(format!("The overlay network {cidr} is not IPv4. {remedy}")))?;
    let networking = &hosted.spec.networking;
    let others = [
        ("the cluster network", &networking.cluster_network),
        ("the service network", &networking.service_network),
        ("the machine network", &networking.machine_network),
    ];
    let others =
        others.into_iter().flat_map(|(what, entries)| entries.iter().map(move |entry| (what, entry.cidr.as_str())));
    for (what, other) in others.chain(more) {
        if other.parse().is_ok_and(|other: Ipv4Net| other.contains(&overlay) || overlay.contains(&other)) {
            return Err(Reason::ClusterNetworkConflict
                .message(format!("The overlay network {cidr} overlaps {what} {other}. {remedy}")));
        }
    }
    Ok(overlay)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::parse;

    fn planned(consent: Value, overlay: Value) -> Result<Plan, Reason> {
        let networking = json!({
            "clusterNetwork": [{"cidr": "10.132.0.0/14"}, {"cidr": "fd01::/48"}],
            "serviceNetwork": [{"cidr": "172.31.0.0/16"}],
        });
        let settings = parse(json!({"hybridOverlay": consent}));
        let ovn = json!({"ipv4": {"internalTransitSwitchSubnet": "100.99.0.0/16"}});
        let operator =
            json!({"clusterNetwork": [{"cidr": "10.64.0.0/14"}], "defaultNetwork": {"ovnKubernetesConfig": ovn}});
        let objects = NetworkObjects { overlay: parse(overlay), operator, ..Default::default() };
        plan(
            &parse(json!({"spec": {"networking": networking}})),
            Some(&settings),
            &objects,
            Some(WindowsVersion::Server2019),
        )
        .map_err(|message| message.reason)
    }

    #[test]
    fn an_enabled_overlay_is_used_as_it_is() {
        let overlay = json!({"hybridClusterNetwork": [{"cidr": "10.136.0.0/14"}], "hybridOverlayVXLANPort": 9898});
        let used = Ok(Plan::Use(PodNetwork::OvnHybridOverlay { vxlan_port: 9898 }));
        assert_eq!(planned(json!({"cidr": "10.200.0.0/16"}), overlay), used);
    }

    #[test]
    fn the_overlay_is_enabled_only_with_consent_to_a_sound_network() {
        let with = |consent| planned(consent, json!({}));
        assert_eq!(with(json!(null)), Err(Reason::OverlayNotEnabled));
        for overlapping in [
            "10.132.0.0/14",
            "10.133.0.0/16",
            "10.0.0.0/8",
            "172.16.0.0/12",
            "100.64.0.0/12",
            "100.99.0.0/16",
            "10.64.0.0/16",
        ] {
            assert_eq!(with(json!({"cidr": overlapping})), Err(Reason::ClusterNetworkConflict), "{overlapping}");
        }
        for unsound in ["10.137.0.0/14", "10.136.0.0/24"] {
            assert_eq!(with(json!({"cidr": unsound})), Err(Reason::ValidationFailed), "{unsound}");
        }
        assert_eq!(with(json!({"cidr": "10.136.0.0/14", "vxlanPort": 9898})), Err(Reason::ValidationFailed));
        assert!(matches!(with(json!({"cidr": "100.88.0.0/16"})), Ok(Plan::Enable(_))));
    }
}
