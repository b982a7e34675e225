//! The real Linux containerd and kubelet, started from the command line and the files that were installed for Windows.
//! `C:\` becomes the root of their sandbox, and a named pipe a socket. Only what Linux lacks is left out.

use super::flags::Flags;
use super::{Log, Main, Start};
use crate::host::windows::Windows;
use crate::lab;
use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use serde_json::Value;
use std::fs;
use std::process::Stdio;
use std::time::Duration;
use tokio::net::UnixStream;
use tokio::process::Command;

/// In a host's folder: the link to what `hack/peers kubelet` has installed.
pub const PROGRAMS: &str = "real";
/// In a host's folder: what the sandboxes share as `/run`.
const RUN: &str = "run";

pub(super) fn containerd(start: &mut Start) -> Result<Main> {
    let flags = Flags::parse(&start.words, &["config", "log-file", "log-level"], &["run-service"])?
        .under_service_manager("run-service")?;
    start.log = Log::open(&start.windows, flags.get("log-file"))?;
    let mut config = toml::from_str(&start.windows.read_file(&flags.required("config")?)?)?;
    translate_all(&mut config);
    config["plugins"]["io.containerd.grpc.v1.cri"]["containerd"]["snapshotter"] = "native".into();
    let words = [
        format!("--config={}", write_to_sandbox(&start.windows, "containerd.toml", toml::to_string(&config)?)?),
        format!("--log-level={}", flags.required("log-level")?),
    ];
    Ok(run(sandbox(start, "usr/bin/containerd", &words)?).boxed())
}

pub(super) fn kubelet(start: &Start) -> Result<Main> {
    let (windows, mut words) = (&start.windows, Vec::new());
    for word in start.words.iter().filter(|word| !word.starts_with("--windows-")) {
        words.push(match word.split_once('=') {
            Some((flag @ ("--config" | "--bootstrap-kubeconfig"), path)) if windows.path(path)?.exists() => {
                let mut document = serde_json::from_str(&windows.read_file(path)?)?;
                translate_all(&mut document);
                format!("{flag}={}", write_to_sandbox(windows, &flag[2..], document.to_string())?)
            }
            Some((flag, value)) => format!("{flag}={}", translate(value)),
            None => word.clone(),
        });
    }
    let command = sandbox(start, &format!("{}/kubelet", start.image.version), &words)?;
    let main = async move {
        // The lab's service manager does not wait for a dependency. The path is short, as a socket's must be.
        while UnixStream::connect(format!("{RUN}/containerd-containerd")).await.is_err() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        run(command).await
    };
    Ok(main.boxed())
}

fn translate(text: &str) -> String {
    let starts = [(r"C:\", "/"), (r"\\.\pipe\", "/run/"), ("npipe://./pipe/", "unix:///run/")];
    let translated = |(windows, linux)| Some(format!("{linux}{}", text.strip_prefix(windows)?.replace('\\', "/")));
    starts.into_iter().find_map(translated).unwrap_or(text.into())
}

fn translate_all(value: &mut Value) {
    match value {
        Value::String(text) => *text = translate(text),
        Value::Array(items) => items.iter_mut().for_each(translate_all),
        Value::Object(fields) => fields.values_mut().for_each(translate_all),
        _ => {}
    }
}

/// Translates a path from the kubelet's kubeconfig back to Windows' form, and follows the link that is there.
pub fn on_windows(windows: &Windows, path: &str) -> Result<String> {
    if !path.starts_with('/') {
        return Ok(path.into());
    }
    let target = fs::read_link(windows.path(&format!("C:{path}"))?).unwrap_or(path.into());
    Ok(format!("C:{}", target.display()))
}

/// Returns the file's path in the sandbox.
fn write_to_sandbox(windows: &Windows, name: &str, text: String) -> Result<String> {
    windows.lab.write(windows.host.dir.join(RUN).join(name), text)?;
    Ok(format!("/run/{name}"))
}

fn sandbox(start: &Start, program: &str, words: &[String]) -> Result<Command> {
    let Windows { lab, host, .. } = &*start.windows;
    let (program, server) = (host.dir.join(PROGRAMS).join(program), lab.address(lab::HOSTED_API));
    ensure!(program.exists(), "the lab has no {}", program.display());
    let log = start.log.0.as_deref().context("it has no log")?;
    let mut command = Command::new(lab.source.join("e2e/kubelet/sandbox.sh"));
    command.args([host.address.to_string(), server.ip().to_string(), server.port().to_string()]);
    command.arg(program).args(words).current_dir(&host.dir).env("PATH", "/usr/sbin:/usr/bin");
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).kill_on_drop(true);
    Ok(command)
}

async fn run(mut command: Command) -> Result<()> {
    bail!("It ended with {}", command.status().await?)
}
