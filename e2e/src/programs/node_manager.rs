//! Azure's cloud-node-manager.

use super::flags::Flags;
use super::{Main, Start, credentials};
use crate::cloud;
use crate::cluster::ccm;
use anyhow::{Context, Result};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;

pub fn start(start: &Start) -> Result<Main> {
    let flags = Flags::parse(&start.words, &["node-name", "kubeconfig", "v"], &["wait-routes", "windows-service"])?;
    let (flags, windows, log) =
        (flags.under_service_manager("windows-service")?, start.windows.clone(), start.log.clone());
    let kubeconfig = credentials::read_kubeconfig(&windows, &flags.required("kubeconfig")?)?;
    let own = ListParams::default().fields(&format!("metadata.name={}", flags.required("node-name")?));
    let running = async move {
        // What the metadata service would tell it.
        let vm = cloud::vms(&windows.lab)?.into_iter().find(|vm| vm.name == windows.host.options.name);
        let (vm, nodes) =
            (vm.context("no metadata")?, Api::<Node>::all(credentials::connect(&windows, kubeconfig).await?));
        loop {
            for node in credentials::retry(&log, || nodes.list(&own)).await {
                ccm::initialise(&nodes, &node, &vm).await.unwrap_or_else(|error| log.write(error));
            }
            tokio::time::sleep(credentials::RETRY * 4).await;
        }
    };
    Ok(running.boxed())
}
