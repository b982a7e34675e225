//! Reading a host's logs: the script, its command line and its reply.

use base64::prelude::{BASE64_STANDARD, Engine};
use winpool_model::{Reason, StatusMessage};

pub const SCRIPT: &str = include_str!("../powershell/logs.ps1");
/// How much is read of each log, from its end.
pub const MAX_LOG_BYTES: usize = 1 << 20;
pub const MAX_REPLY_BYTES: usize = 64 << 20;
const FRAME_START: &str = "winpool-log<";
const END: &str = "winpool-logs-end";

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The services' logs, and the host script's own, which is named `winpool`.
    Services,
    /// Also what users' scripts printed, which may hold secrets.
    All,
}

#[derive(Debug, PartialEq)]
pub struct Log {
    pub name: String,
    pub text: String,
}

/// Names come from hosts, and end up in URLs and archives.
pub fn is_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    name.len() <= 100 && name.starts_with(|first: char| first.is_ascii_alphanumeric()) && name.bytes().all(is_plain)
}

impl Log {
    /// A log that was cut loses its first line, since half a secret would not be recognised.
    pub fn new(name: &str, end: &[u8]) -> Self {
        let text = String::from_utf8_lossy(end).replace("\r\n", "\n");
        let whole = if end.len() < MAX_LOG_BYTES { &text } else { text.split_once('\n').map_or("", |(_, rest)| rest) };
        Self { name: name.into(), text: whole.into() }
    }
}

/// The script's folder on the host. It is not named as a call's folder, which the controller would clear away.
pub fn folder(nonce: u64) -> String {
    format!("winpool-logs-{nonce:016x}")
}

pub fn script_path(folder: &str) -> String {
    format!("{folder}/logs.ps1")
}

pub fn command(folder: &str, scope: Scope) -> String {
    let (script, scope) = (script_path(folder), if scope == Scope::All { "all" } else { "services" });
    format!("powershell.exe -NoProfile -NonInteractive -ExecutionPolicy Bypass -File {script} {scope} {MAX_LOG_BYTES}")
}

pub fn parse(stdout: &[u8], stderr: &[u8]) -> Result<Vec<Log>, StatusMessage> {
    let stdout = String::from_utf8_lossy(stdout);
    let Some((frames, _)) = stdout.rsplit_once(END) else {
        let stderr = String::from_utf8_lossy(stderr);
        return Err(Reason::HostCommandFailed.message(format!(
            "The host did not send all of its logs. Check that the user is an administrator who can run scripts. It said: {stderr}"
        )));
    };
    let log = |frame: &str| {
        let (name, encoded) = frame.split_once('>')?.0.rsplit_once(' ').filter(|(name, _)| is_name(name))?;
        Some(Log::new(name, &BASE64_STANDARD.decode(encoded).ok()?))
    };
    Ok(frames.split(FRAME_START).skip(1).filter_map(log).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_replies_and_plain_names_count() {
        let reply = "Banner\r\nwinpool-log<kubelet YQ0KYg==>\r\nwinpool-log<../x YQ==>\r\nwinpool-log<empty >\r\n";
        assert!(parse(reply.as_bytes(), b"Access denied").unwrap_err().message.ends_with("Access denied"));
        let logs = parse(format!("{reply}{END}").as_bytes(), b"").unwrap();
        assert_eq!(logs, [Log { name: "kubelet".into(), text: "a\nb".into() }, Log::new("empty", b"")]);
    }

    #[test]
    fn a_log_that_was_cut_starts_at_a_line() {
        let end = format!("{}\nlast\n", "x".repeat(MAX_LOG_BYTES - 6));
        assert_eq!(Log::new("kubelet", end.as_bytes()).text, "last\n");
    }
}
