//! The programs of one minor, run as they are by any user.

use super::rendering::Rendered;
use crate::real_programs::config_warning;
use crate::support::finish;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::thread;
use tempfile::TempDir;
use winpool_api::version::Version;

/// What a kubelet says that has found nothing wrong with its configuration, before it touches the machine or the network.
const STOPPED: &str = "unable to load bootstrap kubeconfig";

static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut command = Command::new(source("hack/peers"));
    command.arg("nodes");
    finish(command, b"").unwrap().into()
});

pub fn source(path: &str) -> PathBuf {
    Path::new(&std::env::var("WINPOOL_ROOT").unwrap()).join(path)
}

pub struct Programs {
    pub minor: u32,
    pub folder: PathBuf,
    pub scratch: TempDir,
}

pub fn for_each_minor(test: impl Fn(&Programs) + Sync) {
    let of_entry = |entry: std::io::Result<std::fs::DirEntry>| {
        let folder = entry.unwrap().path();
        let minor = Version::parse(folder.file_name()?.to_str()?)?.kubernetes_minor();
        Some(Programs { minor, folder, scratch: TempDir::new().unwrap() })
    };
    let all: Vec<_> = INSTALLED.read_dir().unwrap().filter_map(of_entry).collect();
    assert!((29..=34).all(|minor| all.iter().any(|programs| programs.minor == minor)));
    thread::scope(|scope| {
        for programs in &all {
            scope.spawn(|| test(programs));
        }
    });
}

impl Programs {
    /// All that the kubelet says until it misses its bootstrap kubeconfig, or ends for another cause.
    pub fn kubelet_says(&self, rendered: &Rendered) -> String {
        let root = self.scratch.path();
        rendered.install(root, root.to_str().unwrap());
        let mut command = Command::new(self.folder.join("kubelet"));
        command.args(&rendered.flags).current_dir(root).env_clear().env("TMPDIR", root);
        finish(command, b"").unwrap_err()
    }

    pub fn kubelet_reads(&self, rendered: &Rendered) -> Result<(), String> {
        let said = self.kubelet_says(rendered);
        match config_warning(&said) {
            Some(line) => Err(line.into()),
            None if said.contains(STOPPED) => Ok(()),
            None => Err(cause(&said)),
        }
    }
}

/// The line in which a kubelet that has ended says why.
pub fn cause(said: &str) -> String {
    let line = said.lines().find(|line| line.starts_with("panic: ")).or(said.lines().last());
    line.unwrap_or_default().chars().take(500).collect()
}
