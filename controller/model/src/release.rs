//! The programs that a release has, and where they come from.

use winpool_api::release::Release;
use winpool_api::version::Version;

pub const KUBELET: &str = "kubelet.exe";
pub const KUBE_PROXY: &str = "kube-proxy.exe";
pub const LOG_RUNNER: &str = "kube-log-runner.exe";
pub const CONTAINERD: &str = "containerd.exe";
pub const HYBRID_OVERLAY: &str = "hybrid-overlay-node.exe";
pub const ECR_PROVIDER: &str = "ecr-credential-provider.exe";
pub const AZURE_NODE_MANAGER: &str = "azure-cloud-node-manager.exe";
pub const CSI_PROXY: &str = "csi-proxy.exe";
pub const CRICTL: &str = "crictl.exe";
pub const EXPORTER: &str = "windows_exporter.exe";

pub const IMAGE_SCHEME: &str = "oci://";
/// What every node needs.
pub const CORE_FILES: [&str; 5] = [KUBELET, KUBE_PROXY, LOG_RUNNER, CONTAINERD, "containerd-shim-runhcs-v1.exe"];
pub const FLANNELD: &str = "flanneld.exe";
pub const CNI_FILES: [&str; 2] = ["host-local.exe", "win-overlay.exe"];

/// A release whose files are not all known yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    /// The release's own files override those of the base.
    pub release: Release,
    pub base: Base,
    /// The files that its pool cannot do without.
    pub needed: Vec<&'static str>,
    /// Nodes have run the release, so the base adds only what is needed.
    pub is_pinned: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    Nothing,
    Image(String),
    /// The newest Windows Machine Config Operator of this OpenShift minor.
    Operator(Version),
    /// The upstream downloads of Kubernetes and of the other programs.
    Upstream(Version),
}
