//! What `verify` runs. Every pod meets the restricted security level, and has no token.

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

/// Kubernetes' own test image, for Linux and for each Windows Server. It has a web server and curl.
pub const IMAGE: &str = "registry.k8s.io/e2e-test-images/agnhost:2.66.1";
pub const ACCOUNT: &str = "verify";
pub const SERVER: &str = "server";
/// What the server logs when it starts.
pub const GREETING: &str = "Started HTTP server";
const PORT: u16 = 8080;

#[derive(Clone, Copy)]
pub enum Placement<'a> {
    Linux,
    /// A node, with its pool's taints.
    Windows(&'a str, &'a [Taint]),
}

pub fn namespace() -> Value {
    let labels =
        json!({"pod-security.kubernetes.io/enforce": "restricted", "app.kubernetes.io/name": "winpool-verify"});
    json!({"metadata": {"generateName": "winpool-verify-", "labels": labels}})
}

/// The name of a headless one leads to the pod itself, with no Service's address in between.
pub fn service(name: &str, pod: &str, is_headless: bool) -> Value {
    let spec = json!({"selector": {"pod": pod}, "ports": [{"port": PORT}], "clusterIP": is_headless.then_some("None")});
    json!({"metadata": {"name": name}, "spec": spec})
}

pub fn server_url(host: &str) -> String {
    format!("http://{host}:{PORT}/hostname")
}

pub fn server(name: &str, placement: Placement, image: &str) -> Value {
    pod(name, placement, image, vec![json!({"name": SERVER, "args": ["netexec", format!("--http-port={PORT}")]})])
}

/// A container for each request, which its kubelet restarts until it has had an answer.
pub fn client(name: &str, placement: Placement, image: &str, requests: &[(&str, String)]) -> Value {
    let container = |(check, url): &(&str, String)| {
        let curl = if matches!(placement, Placement::Linux) { "curl" } else { "curl.exe" };
        // Any answer of the API server proves the route to it, whereas a mere connection might have ended at the node's relay.
        let mode = if url.starts_with("https:") { "--insecure" } else { "--fail" };
        json!({"name": check, "command": [curl, "--silent", "--show-error", "--max-time", "10", mode, url]})
    };
    pod(name, placement, image, requests.iter().map(container).collect())
}

fn pod(name: &str, placement: Placement, image: &str, mut containers: Vec<Value>) -> Value {
    let mut spec = match placement {
        Placement::Linux => json!({
            "os": {"name": "linux"},
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        }),
        Placement::Windows(node, taints) => {
            let tolerate = |taint: &Taint| json!({"key": taint.key, "operator": "Exists", "effect": taint.effect});
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            json!({
                "os": {"name": "windows"},
                "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
                "tolerations": taints.iter().map(tolerate).collect::<Vec<_>>(),
                "securityContext": {"runAsNonRoot": true, "windowsOptions": {"runAsUserName": "ContainerUser"}},
            })
        }
    };
    for container in &mut containers {
        container["image"] = image.into();
        container["terminationMessagePolicy"] = "FallbackToLogsOnError".into();
        if matches!(placement, Placement::Linux) {
            container["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        }
    }
    spec["containers"] = containers.into();
    spec["restartPolicy"] = "OnFailure".into();
    spec["serviceAccountName"] = ACCOUNT.into();
    spec["automountServiceAccountToken"] = false.into();
    spec["terminationGracePeriodSeconds"] = 1.into();
    json!({"metadata": {"name": name, "labels": {"pod": name}}, "spec": spec})
}
