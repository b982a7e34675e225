//! The calls that the Windows Machine Config Operator makes for one join, by a count from its source. Here they do
//! nothing, share one connection and one SFTP session, and have none of its waits between them.

use super::delivery::{self, FOLDER, USER};
use super::{Bench, records};
use crate::host::Host;
use anyhow::{Result, anyhow, ensure};
use std::time::{Duration, Instant};
use winpool_model::StatusMessage;
use winpool_ssh::{Credential, Session, SshConnection, Target, UserKey};

const COMMANDS: usize = 81;
const POWERSHELL_COMMANDS: usize = 52;
const TRANSFERS: usize = 26;
const POWERSHELL: &str = "powershell.exe -NonInteractive -ExecutionPolicy Bypass -Command exit";
const COMMAND_LIMIT: Duration = Duration::from_secs(120);

pub fn seconds(bench: &Bench, host: &Host) -> Result<f64> {
    let began = jiff::Timestamp::now();
    let seconds = delivery::checked(bench, host, || bench.runtime.block_on(replay(bench, host)))?;
    let (starts, transfers) = (records::powershell_starts(host, began)?, records::transfers(host, began)?);
    let counts = (starts.iter().filter(|start| start.last_word == "exit").count(), transfers.len());
    ensure!(counts == (POWERSHELL_COMMANDS, TRANSFERS), "the host counted {counts:?} starts and transfers");
    Ok(seconds)
}

fn failed(message: StatusMessage) -> anyhow::Error {
    anyhow!("{message}")
}

/// The replay uses the controller's SSH client, so that only the pattern of calls differs.
async fn replay(bench: &Bench<'_>, host: &Host) -> Result<f64> {
    let key = UserKey::parse(&std::fs::read(bench.lab.dir.join("pki/ssh"))?).map_err(anyhow::Error::msg)?;
    let target = Target {
        address: host.ssh.ip().to_string(),
        port: host.ssh.port(),
        user: USER.into(),
        credential: Credential::Key(key),
        host_keys: vec![],
    };
    let began = Instant::now();
    let session = Session::start(SshConnection::open(&target, None).await.map_err(failed)?).await.map_err(failed)?;
    for (number, file) in bench.payload.files.iter().enumerate() {
        session.upload(&format!("{FOLDER}/{number}"), tokio::fs::File::open(file).await?).await.map_err(failed)?;
    }
    // The rest are configuration files.
    for number in bench.payload.files.len()..TRANSFERS {
        session.upload(&format!("{FOLDER}/{number}"), &b"\n"[..]).await.map_err(failed)?;
    }
    for number in 0..COMMANDS {
        let command = if number < POWERSHELL_COMMANDS { POWERSHELL } else { "rem" };
        let said = session.run(command, COMMAND_LIMIT).await.map_err(failed)?.stderr;
        ensure!(said.is_empty(), "{command} failed: {}", String::from_utf8_lossy(&said));
    }
    session.close().await;
    Ok(began.elapsed().as_secs_f64())
}
