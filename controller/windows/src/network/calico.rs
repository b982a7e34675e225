//! Calico, whose HostProcess pods make the network and install the plugins.

use super::{Additions, Inputs, proxy};
use crate::layout;
use crate::state::{FirewallRule, Network, Service};
use winpool_model::facts::DEFAULT_VXLAN_PORT;

/// Calico's pods delete any service that is named kube-proxy.
const PROXY_NAME: &str = "winpool-kube-proxy";
const BGP_PORT: u16 = 179;
const FOLDERS: [&str; 3] = [r"C:\var\lib\calico", r"C:\var\run\calico", r"C:\var\log\calico"];

pub fn vxlan(inputs: &Inputs) -> Additions {
    Additions {
        firewall: vec![FirewallRule::allow("vxlan", "UDP", DEFAULT_VXLAN_PORT)],
        ..common(inputs, Some("Calico_ep"))
    }
}

pub fn bgp(inputs: &Inputs) -> Additions {
    Additions {
        firewall: vec![FirewallRule::allow("bgp", "TCP", BGP_PORT)],
        features: &["RemoteAccess", "RSAT-RemoteAccess-PowerShell", "Routing"],
        is_router: true,
        ..common(inputs, None)
    }
}

fn common(inputs: &Inputs, vip_endpoint: Option<&'static str>) -> Additions {
    let network =
        Network { name: "Calico", vip_endpoint, makes_vip: false, reserved: None, owned: vec!["Calico", "External"] };
    let awaits = super::registration(inputs.cluster);
    let proxy =
        Service { depends_on: vec![layout::KUBELET_SERVICE], awaits, ..proxy::service(inputs, PROXY_NAME, &network) };
    let mut additions = Additions { services: vec![proxy], network, ..super::by_daemon_sets() };
    additions.wipe.extend(FOLDERS.map(String::from));
    additions
}
