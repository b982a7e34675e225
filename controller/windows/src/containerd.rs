//! containerd's service.

use crate::state::{File, Part, Placeholder, Sandbox, Service, command_line};
use crate::{layout, network};
use winpool_model::registries::split_image;
use winpool_model::release::CONTAINERD;

pub const NAME: &str = "containerd";
pub const LAYERS: &str = r"C:\winpool\containerd\root\io.containerd.snapshotter.v1.windows\snapshots";
/// containerd's default, where windows_exporter looks for HostProcess containers.
pub const STATE: &str = r"C:\ProgramData\containerd\state";
const CONFIG: &str = r"C:\winpool\config\containerd.toml";
pub const DEFAULT_SANDBOX_IMAGE: &str = "mcr.microsoft.com/oss/kubernetes/pause:3.9";

/// containerd 2 keeps the image from the kubelet's garbage collection only if it is configured under its full name.
pub fn sandbox(image: Option<&str>) -> Sandbox {
    let (repository, reference) = split_image(image.unwrap_or(DEFAULT_SANDBOX_IMAGE));
    let separator = if reference.contains(':') { '@' } else { ':' };
    Sandbox { image: format!("{repository}{separator}{reference}"), repository }
}

/// The table that gives containerd a login of its own, which it uses for a pull that the kubelet gives none for.
pub fn login_table(registry: &str, login: &str) -> String {
    // containerd looks a login up by the server that it asks.
    let server = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    let mut servers = toml::Table::new();
    servers.insert(server.into(), toml::toml! { auth = { auth = login } }.into());
    toml::toml! { [plugins."io.containerd.grpc.v1.cri".registry] configs = servers }.to_string()
}

pub fn service(release: &str, sandbox: &Sandbox, network: &network::Additions) -> Service {
    let (sandbox_image, registries) = (sandbox.image.as_str(), layout::REGISTRIES);
    let (cni_programs, cni_config) = (network.cni_programs.as_str(), network.cni_config);
    // containerd 2 converts version 2, so one form serves both.
    let config = toml::toml! {
        version = 2
        root = r"C:\winpool\containerd\root"
        state = STATE
        disabled_plugins = ["io.containerd.nri.v1.nri"]

        [grpc]
        address = r"\\.\pipe\containerd-containerd"

        // This plugin ignores `root`.
        [plugins."io.containerd.internal.v1.opt"]
        path = r"C:\winpool\containerd\opt"

        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = sandbox_image
        image_pull_progress_timeout = "30m0s"

        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = cni_programs
        conf_dir = cni_config
        ip_pref = "ipv4"

        [plugins."io.containerd.grpc.v1.cri".containerd]
        snapshotter = "windows"
        default_runtime_name = "runhcs-wcow-process"

        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runhcs-wcow-process]
        runtime_type = "io.containerd.runhcs.v1"

        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runhcs-wcow-hypervisor]
        runtime_type = "io.containerd.runhcs.v1"
        options = { SandboxIsolation = 1, SandboxPlatform = "windows/amd64", ScaleCpuLimitsToSandbox = true }

        [plugins."io.containerd.grpc.v1.cri".registry]
        config_path = registries
    };
    let log = layout::log(NAME);
    let program = format!(r"{release}\{CONTAINERD}");
    let words = [&program, "--config", CONFIG, "--log-file", &log, "--run-service", "--log-level", "info"];
    Service {
        name: NAME,
        command: command_line(words.map(String::from)),
        files: vec![File {
            path: CONFIG,
            parts: vec![Part::Text(config.to_string()), Part::Value(Placeholder::SandboxLogins)],
        }],
        log,
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_name_and_its_login_stay_text() {
        let awkward = "a\".auth]\n[plugins]\n'\\ü";
        let table: toml::Table = login_table(awkward, awkward).parse().unwrap();
        let servers = &table["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["configs"];
        assert_eq!(serde_json::json!(servers), serde_json::json!({awkward: {"auth": {"auth": awkward}}}));
    }
}
