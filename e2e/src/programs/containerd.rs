//! containerd.

use super::flags::Flags;
use super::{Image, Log, Main, Start};
use crate::host::faults::FAULTS;
use crate::host::windows::Windows;
use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use ipnet::Ipv4Net;
use serde_json::Value;
use std::net::Ipv4Addr;
use std::sync::Arc;

/// `lab:lab`, without which the lab's registries give no sandbox image.
const LOGIN: &str = "bGFiOmxhYg==";
const PUBLIC_REGISTRY: &str = "mcr.microsoft.com";

/// What a running containerd offers to the kubelet.
#[derive(Clone)]
pub struct Runtime {
    instance: u64,
    pub version: String,
    pub pipe: String,
    /// containerd's own folder, where it finds its shim.
    folder: String,
    root: String,
    cni_programs: String,
    cni_config: String,
    sandbox_image: String,
    /// The table `registry.configs`, as it was at the start.
    logins: Value,
}

/// An aborted task is dropped a little later, by when another containerd may have started.
struct Running(Arc<Windows>, u64);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.runtime.lock().take_if(|runtime| runtime.instance == self.1);
    }
}

pub fn start(start: &mut Start) -> Result<Main> {
    let flags = Flags::parse(&start.words, &["config", "log-file", "log-level", "service-name"], &["run-service"])?
        .under_service_manager("run-service")?;
    let windows = start.windows.clone();
    start.log = Log::open(&windows, flags.get("log-file"))?;
    ensure!(windows.has_containers(), "failed to load plugin windows: the Containers feature is not installed");

    let config: Value = toml::from_str(&windows.read_file(&flags.required("config")?)?)?;
    ensure!(config["version"] == 2, "the lab's containerd reads configuration version 2");
    let cri = &config["plugins"]["io.containerd.grpc.v1.cri"];
    let text = |value: &Value, default: &str| value.as_str().unwrap_or(default).to_string();
    let name = text(&cri["containerd"]["default_runtime_name"], "runhcs-wcow-process");
    ensure!(
        cri["containerd"]["runtimes"][&name]["runtime_type"] == "io.containerd.runhcs.v1",
        "no corresponding runtime configured for {name}"
    );
    let opt = text(&config["plugins"]["io.containerd.internal.v1.opt"]["path"], r"C:\ProgramData\containerd\root\opt");
    std::fs::create_dir_all(windows.path(&opt)?.join("bin"))?;
    let instance = fastrand::u64(..);
    *windows.runtime.lock() = Some(Runtime {
        instance,
        version: start.image.version.trim_start_matches('v').into(),
        pipe: text(&config["grpc"]["address"], r"\\.\pipe\containerd-containerd"),
        folder: start.path.rsplit_once('\\').context("no folder")?.0.into(),
        root: text(&config["root"], r"C:\ProgramData\containerd\root"),
        cni_programs: text(&cri["cni"]["bin_dir"], r"C:\Program Files\containerd\cni\bin"),
        cni_config: text(&cri["cni"]["conf_dir"], r"C:\Program Files\containerd\cni\conf"),
        sandbox_image: text(&cri["sandbox_image"], "registry.k8s.io/pause:3.8"),
        logins: cri["registry"]["configs"].clone(),
    });
    start.log.write("containerd successfully booted");
    let running = Running(windows, instance);
    let main = async move {
        let _running = running;
        std::future::pending().await
    };
    Ok(main.boxed())
}

impl Runtime {
    /// Stricter than the real containerd, which finds out about a wrong value only when a pod starts.
    pub fn check_cni(&self, windows: &Windows, node_subnet: Option<&String>) -> Result<()> {
        let files =
            windows.path(&self.cni_config)?.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let file = files
            .filter(|path| path.extension().is_some_and(|end| end == "conf"))
            .min()
            .context("cni plugin not initialized")?;
        let config: Value = serde_json::from_slice(&std::fs::read(file)?)?;
        for plugin in [&config["type"], &config["ipam"]["type"]] {
            Image::load(
                windows,
                &format!(r"{}\{}.exe", self.cni_programs, plugin.as_str().context("a plugin has no type")?),
            )?;
        }
        for folder in [&self.cni_programs, &self.cni_config] {
            if !windows.is_out_of_users_reach(folder)? {
                windows.report_violation(&FAULTS.violations.cni_folder_open_to_users, Some(folder));
            }
        }
        if config["type"] == "calico" {
            return windows.network("Calico").map(drop).context("the HNS network Calico is missing");
        }
        let subnet: Ipv4Net = config["ipam"]["subnet"].as_str().context("no subnet")?.parse()?;
        ensure!(Some(&subnet.to_string()) == node_subnet, "{subnet} is not the node's subnet");
        ensure!(config["apiVersion"] == 2, "containerd needs the plugin's apiVersion 2");
        let network = windows.network(config["name"].as_str().unwrap_or_default());
        ensure!(
            network.is_some_and(|network| network.subnet == subnet),
            "the HNS network {} is missing",
            config["name"]
        );
        let mut policies = config["policies"].as_array().into_iter().flatten();
        let address = windows.host.address.to_string();
        ensure!(
            policies.any(|policy| policy["value"]["settings"]["providerAddress"] == address),
            "no ProviderAddress for {address}"
        );
        report_unreachable_pods(windows, &config);
        Ok(())
    }

    /// Pulls with the login that the client gives, or else with containerd's own for the registry.
    pub fn pull(&self, windows: &Windows, image: &str, given: Option<&str>) -> Result<()> {
        ensure!(!image.contains("/linux/"), "no match for platform in manifest");
        let registry = image.split('/').next().unwrap_or_default();
        let own = self.logins[registry]["auth"]["auth"].as_str();
        let login = given.filter(|given| !given.is_empty()).or(own).unwrap_or_default();
        let needs_login = image == self.sandbox_image && registry != PUBLIC_REGISTRY;
        ensure!(!needs_login || login == LOGIN, "failed to authorize: 401 Unauthorized");
        windows.store(|stored| Ok(stored.images.insert(image.into(), login.into()))).map(drop)
    }

    pub fn run_sandbox(&self, windows: &Windows) -> Result<()> {
        if !windows.read(|stored| stored.images.contains_key(&self.sandbox_image)) {
            self.pull(windows, &self.sandbox_image, None).context("failed to get sandbox image")?;
        }
        windows.start_shim(&self.folder)?;
        let layer = windows.path(&self.root)?.join("io.containerd.snapshotter.v1.windows/snapshots/1");
        windows.volatile.lock().mounted_layers.insert(layer.clone());
        Ok(std::fs::create_dir_all(layer.join("Files"))?)
    }
}

/// Reports settings under which the node is Ready, and its pods cannot be reached.
fn report_unreachable_pods(windows: &Windows, cni: &Value) {
    let proxy = windows.read_file(r"C:\winpool\config\kube-proxy.json").ok();
    let proxy: Option<Value> = proxy.and_then(|text| serde_json::from_str(&text).ok());
    if proxy.is_some_and(|proxy| (proxy["winkernel"]["enableDSR"] == true) != (cni["loopbackDSR"] == true)) {
        windows.report_violation(&FAULTS.violations.dsr_mismatch, None);
    }
    let first = cni["ipam"]["rangeStart"].as_str().and_then(|address| address.parse::<Ipv4Addr>().ok());
    for endpoint in windows.attached_endpoints() {
        if first.is_none_or(|first| endpoint.address >= first) {
            windows.report_violation(&FAULTS.violations.source_vip_in_pod_range, Some(&endpoint.name));
        }
    }
}
