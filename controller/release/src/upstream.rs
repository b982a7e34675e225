//! Where upstream publishes a Kubernetes version's programs.

use winpool_api::version::Version;
use winpool_model::release::{ECR_PROVIDER, EXPORTER, FLANNELD, KUBE_PROXY, KUBELET, LOG_RUNNER};

const NEWEST_CRICTL_MINOR: u32 = 36;

pub struct Download {
    pub url: String,
    pub checksum_url: Option<String>,
    /// `None` for an archive.
    pub name: Option<&'static str>,
}

fn download(url: String, suffix: &str, name: Option<&'static str>) -> Download {
    Download { checksum_url: Some(format!("{url}.{suffix}")), url, name }
}

/// Names the minor's newest patch.
pub fn stable(version: Version) -> String {
    format!("https://dl.k8s.io/release/stable-{version}.txt")
}

pub fn crictl(minor: u32) -> Download {
    let version = format!("v1.{}.0", minor.min(NEWEST_CRICTL_MINOR));
    let url = format!(
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/{version}/crictl-{version}-windows-amd64.tar.gz"
    );
    download(url, "sha256", None)
}

fn exporter() -> Download {
    let folder = "https://github.com/prometheus-community/windows_exporter/releases/download/v0.31.8";
    Download {
        url: format!("{folder}/windows_exporter-0.31.8-amd64.exe"),
        checksum_url: Some(format!("{folder}/sha256sums.txt")),
        name: Some(EXPORTER),
    }
}

/// A checksum file has one line, or a line for each file with its name last.
pub fn checksum<'a>(listed: &'a str, url: &str) -> Option<&'a str> {
    let lines: Vec<Vec<_>> = listed.trim().lines().map(|line| line.split_whitespace().collect()).collect();
    let is_for_it = |words: &&Vec<&str>| {
        lines.len() == 1 || words.last().and_then(|name| name.rsplit(['/', '*']).next()) == url.rsplit('/').next()
    };
    lines.iter().find(is_for_it)?.first().copied()
}

/// By containerd's own table of the Kubernetes minors that each of its lines supports.
fn containerd(minor: u32) -> Download {
    let version = match minor {
        ..=29 => "1.7.34",
        30..=34 => "2.0.11",
        35 => "2.2.7",
        _ => "2.3.4",
    };
    let url = format!(
        "https://github.com/containerd/containerd/releases/download/v{version}/containerd-{version}-windows-amd64.tar.gz"
    );
    download(url, "sha256sum", None)
}

pub fn all(version: Version, needed: &[&str]) -> Vec<Download> {
    let own =
        |name| download(format!("https://dl.k8s.io/release/v{version}/bin/windows/amd64/{name}"), "sha256", Some(name));
    let ecr = "https://artifacts.k8s.io/binaries/cloud-provider-aws/v1.36.2/windows/amd64/ecr-credential-provider-windows-amd64";
    let mut all = Vec::from([KUBELET, KUBE_PROXY, LOG_RUNNER].map(own));
    all.extend([containerd(version.kubernetes_minor()), crictl(version.kubernetes_minor()), exporter()]);
    if needed.contains(&FLANNELD) {
        let plugins = "https://github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-windows-amd64-v1.9.1.tgz";
        // Flannel publishes no checksum, so the pool pins what was first downloaded.
        let url = "https://github.com/flannel-io/flannel/releases/download/v0.28.9/flanneld.exe".into();
        all.extend([
            download(plugins.into(), "sha256", None),
            Download { url, checksum_url: None, name: Some(FLANNELD) },
        ]);
    }
    all.extend(needed.contains(&ECR_PROVIDER).then(|| download(ecr.into(), "sha256", Some(ECR_PROVIDER))));
    all
}

#[cfg(test)]
mod tests {
    use super::checksum;

    #[test]
    fn a_checksum_is_the_only_one_or_that_of_the_files_own_line() {
        let of = |listed| checksum(listed, "https://example.com/v1/b.exe");
        assert_eq!([of("bb\n"), of("bb  other-name\n"), of("aa *ab.exe\r\nbb *b.exe\r\n")], [Some("bb"); 3]);
        assert_eq!([of(""), of("aa  a.exe\ncc  c.exe")], [None; 2]);
    }
}
