//! One real Prometheus for both clusters, with only the rights that their Roles give it.

mod operator;
pub mod route;

use crate::cluster::pki;
use crate::lab::{self, Endpoint, Lab};
use crate::process::{self, Part};
use anyhow::{Result, ensure};
use serde_json::json;

const ACCOUNT: &str = "prometheus-k8s";
const NAMESPACE: &str = "openshift-monitoring";

/// Starts Prometheus with no data. It has the ServiceMonitors and rules that exist now, and scrapes every second.
pub fn start(lab: &Lab) -> Result<()> {
    let manifests = lab.source.join("manifests/monitoring");
    lab.kubectl("management", &["apply", "--server-side", "--kustomize", &manifests.to_string_lossy()], "")?;
    publish_controller(lab)?;

    let (mut jobs, mut groups) = (vec![], vec![]);
    for (cluster, api) in [("management", lab::MANAGEMENT_API), ("hosted", lab::HOSTED_API)] {
        log_in(lab, cluster, api)?;
        let all = lab.get(cluster, &["servicemonitors,prometheusrules", "--all-namespaces"])?;
        for object in all["items"].as_array().into_iter().flatten() {
            match object["spec"]["groups"].as_array() {
                Some(rule_groups) => groups.extend(rule_groups.clone()),
                None => jobs.push(operator::scrape_job(lab, cluster, object)?),
            }
        }
    }
    let global = json!({"scrape_interval": "1s", "evaluation_interval": "2s"});
    lab.write("prometheus/rules.yaml", json!({"groups": groups}).to_string())?;
    lab.write(
        "prometheus/config.yaml",
        json!({"global": global, "rule_files": ["rules.yaml"], "scrape_configs": jobs}).to_string(),
    )?;

    let address = lab.address(lab::PROMETHEUS);
    let words = vec![
        "--config.file=prometheus/config.yaml".into(),
        format!("--storage.tsdb.path=prometheus/data-{:08x}", fastrand::u32(..)),
        format!("--web.listen-address={address}"),
    ];
    let route = Part::own(lab, "route", &["serve-route"], &[]).listening(lab.address(lab::ROUTE));
    for (name, part) in
        [("route", route), ("prometheus", Part::new("prometheus", lab.tool("prometheus"), words).listening(address))]
    {
        if process::live_pid(lab, name).is_some() {
            process::stop(lab, name)?;
        }
        part.start(lab)?;
        part.await_ready(lab)?;
    }
    Ok(())
}

fn log_in(lab: &Lab, cluster: &str, api: Endpoint) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    let metadata = json!({"name": ACCOUNT, "namespace": NAMESPACE});
    lab.apply(cluster, &[namespace, json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})])?;
    let token =
        lab.kubectl(cluster, &["create", "token", ACCOUNT, "--namespace", NAMESPACE, "--duration=8760h"], "")?;
    let authority = std::fs::read_to_string(lab.dir.join(format!("pki/{cluster}/ca.crt")))?;
    let server = format!("https://{}", lab.address(api));
    let kubeconfig = pki::kubeconfig(&server, &authority, json!({"token": token.trim()}), NAMESPACE)?;
    lab.write(format!("prometheus/{cluster}.kubeconfig"), kubeconfig)
}

/// Creates the Endpoints that the Service would have if the Deployment's pod ran.
fn publish_controller(lab: &Lab) -> Result<()> {
    let both = lab.get("management", &["service/winpool", "deployment/winpool", "--namespace=winpool-system"])?;
    let (service, pod) = (&both["items"][0]["spec"], &both["items"][1]["spec"]["template"]);
    let (port, offered) = (&service["ports"][0], &pod["spec"]["containers"][0]["ports"][0]);
    ensure!(
        service["selector"] == pod["metadata"]["labels"] && port["targetPort"] == offered["name"],
        "the Service misses the pod"
    );
    let address = format!("192.0.2.{}", lab::CONTROLLER.last_octet);
    let ports = json!([{"name": port["name"], "port": lab::CONTROLLER.port}]);
    let metadata = json!({"name": "winpool", "namespace": "winpool-system"});
    let subset = json!({"addresses": [{"ip": address}], "ports": ports});
    lab.apply(
        "management",
        &[json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata, "subsets": [subset]})],
    )
}
