//! A host's own logs of its PowerShell processes and its SFTP transfers.

use super::payload;
use crate::host::{Host, POWERSHELL_LOG};
use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use std::collections::HashMap;

/// What a call sends beside programs. Any other file counts as a release's.
const CALL_FILES: [&str; 4] = ["winpool.ps1", "request.json", "state.json", "live.json"];

pub struct Start {
    pub at: Timestamp,
    /// For winpool's script, the verb.
    pub last_word: String,
}

pub struct Transfer {
    pub opened: Timestamp,
    pub closed: Timestamp,
    pub bytes: u64,
    pub is_of_release: bool,
}

pub fn powershell_starts(host: &Host, since: Timestamp) -> Result<Vec<Start>> {
    let start = |line: &str| {
        let seconds = SignedDuration::try_from_secs_f64(line.split_once(' ')?.0.parse().ok()?).ok()?;
        Some(Start { at: Timestamp::from_duration(seconds).ok()?, last_word: line.rsplit_once(' ')?.1.into() })
    };
    let log = std::fs::read_to_string(host.dir.join(POWERSHELL_LOG))?;
    let starts: Vec<_> = log.lines().map(start).collect::<Option<_>>().context("a start has no time")?;
    Ok(starts.into_iter().filter(|start| start.at >= since).collect())
}

/// A transfer that broke off is there too, since the server then closes its file.
pub fn transfers(host: &Host, since: Timestamp) -> Result<Vec<Transfer>> {
    let log = std::fs::read_to_string(host.dir.join("sftp.log"))?;
    let (mut open, mut transfers) = (HashMap::new(), Vec::new());
    for line in log.lines() {
        let [before, path, after] = line.split('"').collect::<Vec<_>>()[..] else { continue };
        let (at, action) = before.split_once(' ').context("a line has no time")?;
        if action == "open " {
            open.insert(path, at.parse()?);
        } else if let Some((_, bytes)) = after.split_once(" written ") {
            transfers.push(Transfer {
                opened: open.remove(path).with_context(|| format!("{path} was never opened"))?,
                closed: at.parse()?,
                bytes: bytes.trim().parse()?,
                is_of_release: path.rsplit('/').next().is_none_or(|name| !CALL_FILES.contains(&name)),
            });
        }
    }
    transfers.retain(|transfer| transfer.opened >= since);
    Ok(transfers)
}

pub fn release_bytes<'a>(transfers: impl IntoIterator<Item = &'a Transfer>) -> u64 {
    transfers.into_iter().filter(|transfer| transfer.is_of_release).map(|transfer| transfer.bytes).sum()
}

/// When the first file of the payload was opened, and the last one closed.
pub fn upload(host: &Host, since: Timestamp) -> Result<(Timestamp, Timestamp)> {
    let mut files = transfers(host, since)?;
    files.retain(|file| file.is_of_release);
    let sent = release_bytes(&files);
    ensure!(sent >= payload::BYTES as u64, "the host logged only {sent} bytes of the payload");
    files.iter().map(|file| file.opened).min().zip(files.iter().map(|file| file.closed).max()).context("no file")
}
