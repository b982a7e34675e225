//! The requests that are made for each node.

use super::pods::server_url;

/// A server that runs.
pub struct Server {
    pub address: String,
    pub service_address: String,
}

pub struct Probe {
    pub check: &'static str,
    pub is_from_linux: bool,
    /// `None` if there is no Linux server.
    pub url: Option<String>,
    pub remedy: &'static str,
}

const BETWEEN_NODES: &str =
    "Let the pod network's traffic, such as VXLAN's UDP port, pass between Linux and Windows nodes.";

/// `own_name` is the DNS name of the node's own server.
pub fn all(own: &Server, own_name: &str, linux: Option<&Server>, domain: &str) -> [Probe; 6] {
    let probe = |check, is_from_linux, url, remedy| Probe { check, is_from_linux, url, remedy };
    let from_linux = |host: &str| linux.map(|_| server_url(host));
    [
        probe("to-linux", false, linux.map(|linux| server_url(&linux.address)), BETWEEN_NODES),
        probe("from-linux", true, from_linux(&own.address), BETWEEN_NODES),
        probe(
            "service",
            false,
            Some(server_url(&linux.unwrap_or(own).service_address)),
            "See kube-proxy in winpool logs.",
        ),
        probe(
            "service-from-linux",
            true,
            from_linux(&own.service_address),
            "If from-linux passed, see the Linux nodes' service proxy.",
        ),
        probe(
            "dns",
            false,
            Some(server_url(own_name)),
            "The cluster's DNS is a Service on Linux nodes: fix those first.",
        ),
        probe(
            "api",
            false,
            Some(format!("https://kubernetes.default.svc.{domain}/version")),
            "If dns passed, see the node's route to the API server, and on HyperShift its relay.",
        ),
    ]
}
