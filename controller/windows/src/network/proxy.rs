//! kube-proxy.

use super::Inputs;
use crate::layout;
use crate::state::{File, Network, Placeholder, Service, command_line};
use serde_json::json;
use winpool_model::release::KUBE_PROXY;

pub const NAME: &str = "kube-proxy";
const CONFIG: &str = r"C:\winpool\config\kube-proxy.json";
/// From this minor the gates are locked on, and naming them will one day be an error.
const GATES_LOCKED_FROM: u32 = 34;

pub fn service(inputs: &Inputs, name: &'static str, network: &Network) -> Service {
    let mut config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": layout::KUBECONFIG},
        "clusterCIDR": Placeholder::Subnet.mark(),
        "hostnameOverride": inputs.node.name,
        "mode": "kernelspace",
        "winkernel": {"networkName": network.name, "enableDSR": true},
    });
    if network.vip_endpoint.is_some() {
        config["winkernel"]["sourceVip"] = Placeholder::SourceVip.mark();
    }
    if inputs.kubernetes_minor < GATES_LOCKED_FROM {
        config["featureGates"] = json!({"WinDSR": true, "WinOverlay": true});
    }
    let mut words = layout::logged(inputs.release, NAME, KUBE_PROXY);
    words.extend([format!("--config={CONFIG}"), "--windows-service".into()]);
    Service {
        name,
        command: command_line(words),
        awaits_network: true,
        files: vec![File::template(CONFIG, &config)],
        log: layout::log(NAME),
        ..Default::default()
    }
}
