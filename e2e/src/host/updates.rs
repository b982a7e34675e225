//! The Windows Update Agent, and the updates that the lab publishes to it.

use super::faults::FAULTS;
use super::windows::{Stored, Windows};
use crate::lab::Lab;
use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FACTORY_REVISION: u32 = 2700;
const CRITERIA: [&str; 3] = ["IsInstalled=0", "IsHidden=0", "Type='Software'"];
const SUCCEEDED: u8 = 2;
const FAILED: u8 = 4;
const NOT_DOWNLOADED: u32 = 0x8024_6007;

#[derive(Args, Serialize, Deserialize)]
pub struct Offer {
    /// The revision of Windows' build that it brings.
    revision: u32,
    #[arg(long, default_value = "security")]
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
enum Kind {
    Security,
    /// A security update that does not install.
    Broken,
    /// A new version of Windows.
    Upgrade,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Downloaded,
    AwaitsReboot,
    Installed,
}

pub fn publish(lab: &Lab, update: &Offer) -> Result<()> {
    lab.write(format!("updates/{}.json", update.revision), json!(update).to_string())
}

pub fn revision(stored: &Stored) -> u32 {
    let installed = stored.updates.iter().filter(|(_, progress)| **progress == Progress::Installed);
    installed.map(|(revision, _)| *revision).max().unwrap_or(FACTORY_REVISION)
}

pub fn complete(stored: &mut Stored) {
    for progress in stored.updates.values_mut() {
        if *progress == Progress::AwaitsReboot {
            *progress = Progress::Installed;
        }
    }
}

fn published(lab: &Lab) -> Result<Vec<Offer>> {
    let files = lab.dir.join("updates").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    files
        .filter(|path| path.extension().is_some_and(|end| end == "json"))
        .map(|path| Ok(serde_json::from_slice(&std::fs::read(path)?)?))
        .collect()
}

pub fn awaits_reboot(stored: &Stored) -> bool {
    stored.updates.values().any(|progress| *progress == Progress::AwaitsReboot)
}

/// Finds the updates that are not installed, which includes one that awaits a reboot.
pub fn search(windows: &Windows, criteria: &str, server: Option<u64>) -> Result<Value> {
    ensure!(criteria.split(" and ").all(|part| CRITERIA.contains(&part)), "Exception from HRESULT: 0x80240032");
    match server {
        Some(1) => ensure!(windows.host.traits.has_wsus, "Exception from HRESULT: 0x80244011"),
        Some(0 | 2) => {}
        _ => bail!("Exception from HRESULT: 0x80240045"),
    }
    let describe = |update: &Offer| {
        let category = match update.kind {
            Kind::Upgrade => "3689bdc8-b205-4af4-8d4a-a63924c5e9d5",
            _ => "0fa1201d-4330-4fa8-8ae9-b877473b6441",
        };
        json!({"Revision": update.revision, "Title": format!("Cumulative Update {}", update.revision), "Categories": [{"CategoryID": category}]})
    };
    Ok(published(&windows.lab)?
        .iter()
        .filter(|update| update.revision > windows.read(revision))
        .map(describe)
        .collect())
}

/// Downloads or installs, and gives each update's result.
pub fn advance(windows: &Windows, request: &Value, to: Progress) -> Result<Value> {
    let (revisions, all) = (Vec::<u32>::deserialize(&request["Revisions"])?, published(&windows.lab)?);
    ensure!(!revisions.is_empty(), "Exception from HRESULT: 0x80240024");
    let one = |revision: &u32| {
        let kind = all.iter().find(|update| update.revision == *revision).context("no such update")?.kind;
        windows.store(|stored| {
            let failure = match to {
                Progress::Downloaded => {
                    stored.updates.entry(*revision).or_insert(to);
                    None
                }
                _ if !stored.updates.contains_key(revision) => Some(NOT_DOWNLOADED),
                _ if kind == Kind::Broken => Some(FAULTS.broken_update.hresult),
                _ => {
                    stored.updates.insert(*revision, to);
                    None
                }
            };
            let code = failure.map_or(SUCCEEDED, |_| FAILED);
            Ok(json!({"ResultCode": code, "HResult": failure.unwrap_or(0).cast_signed()}))
        })
    };
    revisions.iter().map(one).collect()
}
