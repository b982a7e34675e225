//! What the host's script answers to a join and an upgrade that go well. It refuses every other verb.

use super::sftp::Folder;
use super::{Host, node};
use crate::host::{MEMORY_BYTES, PROCESSORS};
use crate::programs::Image;
use crate::releases::sha256;
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{sleep, timeout};
use winpool_api::machine::Build;
use winpool_model::facts::Verb;
use winpool_windows::call::Call;

const VERBS: [Verb; 6] = [Verb::Inspect, Verb::Watch, Verb::Stage, Verb::Apply, Verb::Commit, Verb::SyncConfig];
/// How long the script waits for its host to settle.
const WATCH: Duration = Duration::from_secs(15);
const BEFORE_COMMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Record {
    owner: String,
    serial: u32,
    /// The programs that the host has, by their checksums.
    programs: HashMap<String, Image>,
    staged: Option<(String, node::Setup)>,
    pub trial: Option<Build>,
    pub committed: Option<Build>,
    is_working: bool,
    live: Value,
}

#[derive(Deserialize)]
struct Request {
    owner: String,
    build: Option<Build>,
    serial: u32,
    bootstrap: Option<String>,
    #[serde(rename = "isBrief")]
    is_brief: bool,
}

/// Returns what the command prints.
pub async fn run(host: &Arc<Host>, command: &str) -> String {
    host.shared.calls.fetch_add(1, Relaxed);
    let error = execute(host, command).await.inspect_err(|error| host.log_error(error)).err();
    let reply = json!({"report": report(host), "error": error.map(|error| json!({"message": format!("{error:#}")}))});
    format!("winpool-reply<{}>\r\n", BASE64_STANDARD.encode(reply.to_string()))
}

fn read<T: DeserializeOwned>(call_folder: &Folder, name: &str) -> Result<T> {
    Ok(serde_json::from_slice(call_folder.get(name).with_context(|| format!("{name} was not sent"))?)?)
}

async fn execute(host: &Arc<Host>, command: &str) -> Result<()> {
    let folder = command.split([' ', '/']).find(|word| Call::is_folder(word)).context("the command names no folder")?;
    let nonce = u64::from_str_radix(folder.rsplit('-').next().unwrap_or_default(), 16)?;
    let verb = VERBS.into_iter().find(|verb| Call::new(*verb, String::new()).command(nonce) == command);
    let call_folder = host.home.lock().remove(folder).context("the call's folder was not made")?;
    ensure!(
        call_folder.get("winpool.ps1").is_some_and(|sent| sent == winpool_windows::SCRIPT.as_bytes()),
        "no script was sent"
    );
    let request: Request = read(&call_folder, "request.json")?;
    let watch = if request.is_brief { Duration::ZERO } else { WATCH };
    match verb {
        Some(Verb::Inspect) => {}
        Some(Verb::Watch) => await_settled(host, watch).await,
        Some(Verb::Stage) => {
            stage(host, &request, call_folder)?;
            sleep(host.steps / 4).await;
        }
        Some(Verb::SyncConfig) => edit(host, &request.owner, |record| sync_config(record, &call_folder))?,
        Some(Verb::Apply) => {
            apply(host, request)?;
            await_settled(host, watch).await;
        }
        Some(Verb::Commit) => {
            await_settled(host, BEFORE_COMMIT).await;
            edit(host, &request.owner, |record| {
                if record.serial == request.serial && !record.is_working {
                    record.committed = record.trial.take().or(record.committed.take());
                }
                Ok(())
            })?;
        }
        _ => bail!("a light host does not know the command {command}"),
    }
    Ok(())
}

async fn await_settled(host: &Host, limit: Duration) {
    let mut changes = host.record.subscribe();
    let _ = timeout(limit, changes.wait_for(|record| record.as_ref().is_none_or(|record| !record.is_working))).await;
}

fn edit<T>(host: &Host, owner: &str, change: impl FnOnce(&mut Record) -> Result<T>) -> Result<T> {
    let mut outcome = None;
    host.record.send_modify(|record| outcome = record.as_mut().filter(|record| record.owner == owner).map(change));
    outcome.with_context(|| format!("the host is not {owner}'s"))?
}

fn sync_config(record: &mut Record, call_folder: &Folder) -> Result<()> {
    record.live = read::<Value>(call_folder, "live.json")?["digest"].take();
    Ok(())
}

fn stage(host: &Host, request: &Request, call_folder: Folder) -> Result<()> {
    host.record.send_modify(|record| {
        record.get_or_insert_with(|| Record { owner: request.owner.clone(), ..Default::default() });
    });
    let (state, build): (Value, _) = (read(&call_folder, "state.json")?, request.build.as_ref().context("no build")?);
    edit(host, &request.owner, |record| {
        let mut version = None;
        for binary in state["binaries"].as_array().context("no binaries")? {
            let sum = binary["sha256"].as_str().context("no checksum")?;
            if let Some(sent) = call_folder.get(sum) {
                ensure!(sha256(sent) == sum, "{} does not have its SHA-256", binary["path"]);
                let header = sent.strip_prefix(b"MZ").and_then(|rest| rest.split(|byte| *byte == b'\n').next());
                let mut header: Value = serde_json::from_slice(header.context("not a program")?)?;
                record.programs.insert(sum.into(), serde_json::from_value(header["image"].take())?);
            }
            let image = record.programs.get(sum).with_context(|| format!("{} was not sent", binary["path"]))?;
            version = version.or((image.program == "kubelet").then(|| image.version.clone()));
        }
        record.staged = Some((build.revision.clone(), node::Setup::read(&state, version.context("no kubelet")?)?));
        sync_config(record, &call_folder)
    })
}

fn apply(host: &Arc<Host>, Request { owner, build, serial, bootstrap, .. }: Request) -> Result<()> {
    let setup = edit(host, &owner, |record| {
        if serial <= record.serial {
            return Ok(None);
        }
        let is_wanted = |(revision, _): &(String, _)| build.as_ref().is_some_and(|build| build.revision == *revision);
        let (_, setup) = record.staged.clone().filter(is_wanted).context("that revision is not staged")?;
        (record.serial, record.trial, record.is_working) = (serial, build, true);
        Ok(Some(setup))
    })?;
    let (Some(setup), host) = (setup, host.clone()) else { return Ok(()) };
    tokio::spawn(async move {
        let converging = async {
            let stopped = host.kubelet.lock().take().map(node::Kubelet::stop);
            sleep(host.steps * 3 / 4).await;
            let kubelet = node::start(&host, &setup, stopped, bootstrap).await?;
            *host.kubelet.lock() = Some(kubelet);
            edit(&host, &owner, |record| {
                record.is_working = false;
                Ok(())
            })
        };
        converging.await.inspect_err(|error| host.log_error(error))
    });
    Ok(())
}

fn report(host: &Host) -> Value {
    let install = host.record.borrow().as_ref().map(|record| {
        json!({
            "owner": record.owner, "serial": record.serial, "binaries": record.programs.keys().collect::<Vec<_>>(),
            "staged": record.staged.as_ref().map(|(revision, _)| revision),
            "trial": record.trial.as_ref().map(|build| &build.revision), "committed": record.committed,
            "removing": false, "settled": !record.is_working, "activity": record.is_working.then_some("starting"),
            "live": record.live, "unpulled": [],
        })
    });
    json!({
        "computerName": host.name.to_uppercase(), "build": 20348, "patch": 3000,
        "epoch": jiff::Timestamp::now().as_second(), "freeBytes": 100_u64 << 30,
        "processors": PROCESSORS, "memoryBytes": MEMORY_BYTES,
        "addresses": [host.address()], "defaultAddress": host.address(), "conflicts": [], "install": install,
    })
}
