//! Flannel's VXLAN. Upstream ships no Windows DaemonSet, so winpool runs flanneld.

use super::{Additions, Inputs, proxy};
use crate::layout;
use crate::state::{File, Network, Process, Service, command_line};
use ipnet::Ipv4Net;
use serde_json::json;
use winpool_model::facts::{DEFAULT_VXLAN_PORT, FLANNEL_VNI};
use winpool_model::release::FLANNELD;

const NAME: &str = "flanneld";
const NETWORK: &str = "flannel.4096";
const CONFIG: &str = r"C:\winpool\config\net-conf.json";

pub fn additions(inputs: &Inputs, pod_network: Ipv4Net) -> Additions {
    let network = Network {
        name: NETWORK,
        vip_endpoint: Some("VIPEndpoint"),
        makes_vip: true,
        reserved: Some(super::RESERVED),
        owned: vec![NETWORK],
    };
    let mut proxy =
        Service { depends_on: vec![layout::KUBELET_SERVICE], ..proxy::service(inputs, proxy::NAME, &network) };
    // Flannel's own plugin would only pass the subnet on to win-overlay.
    let nat = json!({"exceptions": [pod_network, inputs.cluster.service_network]});
    proxy.files.push(super::overlay_cni(NETWORK, inputs.cluster, nat));
    Additions {
        services: vec![daemon(inputs, pod_network), proxy],
        network,
        ..super::by_winpool(inputs, DEFAULT_VXLAN_PORT)
    }
}

fn daemon(inputs: &Inputs, pod_network: Ipv4Net) -> Service {
    let config =
        json!({"Network": pod_network, "Backend": {"Type": "vxlan", "VNI": FLANNEL_VNI, "Port": DEFAULT_VXLAN_PORT}});
    let mut words = layout::logged(inputs.release, NAME, FLANNELD);
    words.extend([
        "--kube-subnet-mgr".into(),
        format!("--kubeconfig-file={}", layout::KUBECONFIG),
        format!("--net-config-path={CONFIG}"),
        format!(r"--subnet-file={}\subnet.env", layout::CONFIG),
        format!("--iface={}", inputs.node.address),
        "--iptables-forward-rules=false".into(),
    ]);
    let (program, environment) =
        (format!(r"{}\{FLANNELD}", inputs.release), vec![format!("NODE_NAME={}", inputs.node.name)]);
    Service {
        name: NAME,
        command: command_line(words),
        awaits: super::registration(inputs.cluster),
        process: Some(Process { program, environment }),
        // It is no Windows service, and so would not restart with the kubelet for a new CA.
        files: vec![File::text(CONFIG, config), File::api_ca(r"C:\winpool\config\flanneld-api-ca.crt")],
        log: layout::log(NAME),
        ..Default::default()
    }
}
