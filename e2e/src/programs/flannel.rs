//! flanneld, with the VXLAN backend.

use super::credentials::{self, RETRY, retry};
use super::flags::Flags;
use super::{Main, Start, variable};
use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use serde_json::Value;

pub fn start(start: &Start) -> Result<Main> {
    let (windows, log) = (start.windows.clone(), start.log.clone());
    let valued = ["kubeconfig-file", "net-config-path", "subnet-file", "iface"];
    let flags = Flags::parse(&start.words, &valued, &["kube-subnet-mgr", "iptables-forward-rules"])?;
    flags.required("kube-subnet-mgr")?;
    let name = variable(&start.variables, "NODE_NAME")
        .context("env variables POD_NAME and POD_NAMESPACE must be set")?
        .to_string();
    let config: Value = serde_json::from_str(&windows.read_file(&flags.required("net-config-path")?)?)?;
    let vni = config["Backend"]["VNI"].as_u64().filter(|vni| *vni >= 4096).context("VNI must be 4096 or greater")?;
    ensure!(
        config["Backend"]["Port"] == 4789,
        "Port is not supported on Windows. Omit the setting to default to port 4789"
    );
    ensure!(flags.required("iface")? == windows.host.address.to_string(), "failed to find any valid interface to use");
    let kubeconfig = credentials::read_kubeconfig(&windows, &flags.required("kubeconfig-file")?)?;
    let running = async move {
        let (nodes, all) = (Api::<Node>::all(credentials::connect(&windows, kubeconfig).await?), ListParams::default());
        retry(&log, || nodes.list(&all)).await;
        let subnet = loop {
            match retry(&log, || nodes.get(&name)).await.spec.and_then(|spec| spec.pod_cidr) {
                Some(subnet) => break subnet.parse()?,
                None => tokio::time::sleep(RETRY).await,
            }
        };
        let network = format!("flannel.{vni}");
        if windows.network(&network).is_none() {
            windows.create_network(&network, subnet, false)?;
        }
        std::future::pending().await
    };
    Ok(running.boxed())
}
