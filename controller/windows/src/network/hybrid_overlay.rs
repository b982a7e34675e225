//! OVN-Kubernetes' hybrid overlay.

use super::{Additions, Inputs, proxy};
use crate::layout;
use crate::state::{Network, Service, command_line};
use serde_json::json;
use winpool_model::facts::DEFAULT_VXLAN_PORT;
use winpool_model::release::HYBRID_OVERLAY;

pub const NAME: &str = "hybrid-overlay-node";
const NETWORK: &str = "OVNKubernetesHybridOverlayNetwork";
const BASE_NETWORK: &str = "BaseOVNKubernetesHybridOverlayNetwork";

pub fn additions(inputs: &Inputs, vxlan_port: u16) -> Additions {
    let network = Network {
        name: NETWORK,
        vip_endpoint: Some("VIPEndpoint"),
        makes_vip: true,
        reserved: Some(super::RESERVED),
        owned: vec![NETWORK, BASE_NETWORK],
    };
    let mut proxy = Service { depends_on: vec![NAME], ..proxy::service(inputs, proxy::NAME, &network) };
    let nat = json!({"exceptionList": [inputs.cluster.service_network], "destinationPrefix": "", "needEncap": false});
    proxy.files.push(super::overlay_cni(NETWORK, inputs.cluster, nat));
    Additions { services: vec![service(inputs, vxlan_port), proxy], network, ..super::by_winpool(inputs, vxlan_port) }
}

fn service(inputs: &Inputs, vxlan_port: u16) -> Service {
    let log = layout::log(NAME);
    let mut words = vec![
        format!(r"{}\{HYBRID_OVERLAY}", inputs.release),
        format!("--node={}", inputs.node.name),
        format!("--bootstrap-kubeconfig={}", layout::KUBECONFIG),
        format!("--cert-dir={}", layout::PKI),
        "--cert-duration=24h".into(),
        format!("--k8s-apiserver={}", inputs.cluster.access.api_url),
        format!("--k8s-cacert={}", layout::API_CA),
        format!("--logfile={log}"),
        "--windows-service".into(),
    ];
    // Server 2019 cannot be told a port, not even the default.
    if vxlan_port != DEFAULT_VXLAN_PORT {
        words.push(format!("--hybrid-overlay-vxlan-port={vxlan_port}"));
    }
    // It exits if the Node is missing.
    let awaits = super::registration(inputs.cluster);
    Service {
        name: NAME,
        command: command_line(words),
        depends_on: vec![layout::KUBELET_SERVICE],
        awaits,
        log,
        rotates_its_log: true,
        ..Default::default()
    }
}
