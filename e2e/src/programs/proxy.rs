//! kube-proxy.

use super::flags::Flags;
use super::{Main, Start, credentials};
use crate::host::faults::FAULTS;
use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use kube::api::ListParams;
use serde_json::Value;

/// `WinDSR` is off by default before this minor.
const DSR_BY_DEFAULT_FROM: u32 = 33;

pub fn start(start: &Start) -> Result<Main> {
    let (windows, log) = (start.windows.clone(), start.log.clone());
    let flags =
        Flags::parse(&start.words, &["config", "v"], &["windows-service"])?.under_service_manager("windows-service")?;
    let config: Value = serde_saphyr::from_str(&windows.read_file(&flags.required("config")?)?)?;
    let text = |pointer: &str| {
        config.pointer(pointer).and_then(Value::as_str).with_context(|| format!("{pointer} is not set"))
    };
    ensure!(text("/kind")? == "KubeProxyConfiguration" && text("/mode")? == "kernelspace", "invalid configuration");
    text("/clusterCIDR")?.parse::<Ipv4Net>()?;
    let has_dsr = config["featureGates"]["WinDSR"].as_bool().unwrap_or(start.image.minor() >= DSR_BY_DEFAULT_FROM);
    ensure!(has_dsr || config["winkernel"]["enableDSR"] != true, "WinDSR feature gate not enabled");

    let network = windows.network(text("/winkernel/networkName")?).context("could not find HNS network")?;
    // The real kube-proxy would start, and every Service would then fail.
    let vip = text("/winkernel/sourceVip").unwrap_or_default().to_string();
    let (endpoints, is_router) = windows.read(|stored| (stored.endpoints.clone(), stored.settings.is_router));
    let is_reserved = endpoints.iter().any(|endpoint| {
        endpoint.network == network.id
            && endpoint.address.to_string() == vip
            && (endpoint.is_attached || endpoint.name == "Calico_ep")
    });
    // A routed network is no overlay, and needs none.
    ensure!(is_reserved || (vip.is_empty() && is_router), "the source VIP {vip} is no host endpoint of the network");
    if windows.attached_endpoints().iter().any(|endpoint| endpoint.registers_in_dns) {
        windows.report_violation(&FAULTS.violations.source_vip_in_dns, None);
    }

    let name = text("/hostnameOverride")?.to_string();
    let kubeconfig = credentials::read_kubeconfig(&windows, text("/clientConnection/kubeconfig")?)?;
    let running = async move {
        let client = credentials::connect(&windows, kubeconfig).await?;
        let (nodes, slices, all) =
            (Api::<Node>::all(client.clone()), Api::<EndpointSlice>::all(client), ListParams::default());
        credentials::retry(&log, || slices.list(&all)).await;
        credentials::retry(&log, || nodes.get(&name)).await;
        log.write(format!("Proxying with source VIP {vip}"));
        std::future::pending().await
    };
    Ok(running.boxed())
}
