//! The kubelet's settings, unless a pool overrides them.

use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const SYSTEM_RESERVED: [(&str, &str); 3] = [("cpu", "500m"), ("memory", "2Gi"), ("ephemeral-storage", "1Gi")];

pub const MAX_PODS: i64 = 250;

/// From this minor the feature gate NodeLogQuery is locked on, and naming it will one day be an error.
const LOG_QUERY_LOCKED_FROM: u32 = 36;

/// What winpool puts into every KubeletConfiguration of this minor, whatever the cluster and the host.
pub fn kubelet_settings(kubernetes_minor: u32) -> Value {
    let mut settings = json!({
        "cgroupsPerQOS": false,
        "containerLogMaxSize": "50Mi",
        "containerRuntimeEndpoint": "npipe://./pipe/containerd-containerd",
        "enableSystemLogHandler": true,
        "enableSystemLogQuery": true,
        // Left out, it would be ["pods"]. Before 1.31 the kubelet exits on any entry, even on "none".
        "enforceNodeAllocatable": [],
        "evictionHard": {"nodefs.available": "10%", "imagefs.available": "15%"},
        "kubeAPIBurst": 100,
        "kubeAPIQPS": 50,
        // Not the flag --v, which would win over a pool's own value.
        "logging": {"verbosity": 2},
        "maxPods": MAX_PODS,
        "resolvConf": "",
        "rotateCertificates": true,
        "runtimeRequestTimeout": "10m",
        "serializeImagePulls": false,
        "serverTLSBootstrap": true,
        "systemReserved": BTreeMap::from(SYSTEM_RESERVED),
        // The kubelet runs whatever it finds here as SYSTEM, so users must not be able to write to it.
        "volumePluginDir": r"C:\winpool\volume-plugins",
    });
    if kubernetes_minor < LOG_QUERY_LOCKED_FROM {
        settings["featureGates"] = json!({"NodeLogQuery": true});
    }
    settings
}
