//! OVN-Kubernetes' hybrid-overlay-node.

use super::credentials::{self, RETRY, retry};
use super::flags::Flags;
use super::{Log, Main, Start};
use crate::cluster::{ovn, pki};
use crate::host::services::OVERLAY;
use crate::host::windows::Windows;
use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use std::sync::Arc;

const VALUED: [&str; 9] = [
    "node",
    "bootstrap-kubeconfig",
    "cert-dir",
    "cert-duration",
    "k8s-apiserver",
    "k8s-cacert",
    "logfile",
    "loglevel",
    "hybrid-overlay-vxlan-port",
];
const BASE_NETWORK: &str = "BaseOVNKubernetesHybridOverlayNetwork";
const NETWORK: &str = "OVNKubernetesHybridOverlayNetwork";

pub fn start(start: &mut Start) -> Result<Main> {
    let flags = Flags::parse(&start.words, &VALUED, &["windows-service"])?.under_service_manager("windows-service")?;
    start.log = Log::open(&start.windows, flags.get("logfile"))?;
    // The real program would start, and the two would undo each other's work.
    ensure!(!start.windows.is_running(OVERLAY), "another copy is still programming HNS");
    Ok(run(start.windows.clone(), start.log.clone(), flags).boxed())
}

async fn run(windows: Arc<Windows>, log: Log, flags: Flags) -> Result<()> {
    let name = flags.required("node")?;
    let mut kubeconfig = credentials::read_kubeconfig(&windows, &flags.required("bootstrap-kubeconfig")?)?;
    let cluster = kubeconfig.clusters.first_mut().and_then(|named| named.cluster.as_mut()).context("no cluster")?;
    (cluster.server, cluster.certificate_authority) =
        (Some(flags.required("k8s-apiserver")?), Some(flags.required("k8s-cacert")?));
    let client = credentials::connect(&windows, kubeconfig).await?;

    let certificate = windows.path(&flags.required("cert-dir")?)?.join("ovnkube-client-current.pem");
    if !certificate.exists() {
        let subject = pki::params(&format!("system:ovn-node:{name}"), Some("system:ovn-nodes"), vec![])?;
        let pem =
            credentials::request(&client, &log, "kubernetes.io/kube-apiserver-client", "client auth", subject).await?;
        windows.lab.write(certificate, pem)?;
    }

    let nodes = Api::<Node>::all(client);
    let subnet = loop {
        let node = retry(&log, || nodes.get_opt(&name)).await.with_context(|| format!("nodes \"{name}\" not found"))?;
        if let Some(subnet) = node.annotations().get(ovn::SUBNET) {
            break subnet.parse()?;
        }
        tokio::time::sleep(RETRY).await;
    };
    ensure!(windows.has_containers(), "HNS is not available");
    if windows.network(BASE_NETWORK).is_none() {
        windows.create_network(BASE_NETWORK, "100.64.0.0/30".parse()?, true)?;
    }
    if let Some(outdated) = windows.network(NETWORK).filter(|network| network.subnet != subnet) {
        windows.remove_network(&outdated.id)?;
    }
    if windows.network(NETWORK).is_none() {
        tokio::time::sleep(RETRY).await;
        windows.create_network(NETWORK, subnet, false)?;
    }
    let gateway = json!({"metadata": {"annotations": {"k8s.ovn.org/hybrid-overlay-distributed-router-gateway-mac": "00:15:5d:ff:ff:fe"}}});
    let (options, gateway) = (PatchParams::default(), Patch::Merge(gateway));
    retry(&log, || nodes.patch_status(&name, &options, &gateway)).await;
    log.write(format!("The overlay is up on {subnet}"));
    std::future::pending().await
}
