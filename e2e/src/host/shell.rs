//! What sshd starts for a session: SFTP, or the default shell with the client's command.

pub mod old_sftp;

use super::faults::FAULTS;
use super::windows::split_command_line;
use super::{Host, Shell};
use crate::lab::Lab;
use crate::process;
use anyhow::Result;
use rustix::process::getppid;
use std::fs::File;
use std::io::{BufRead, BufReader, Write, stderr, stdout};
use std::process::{Command, Stdio};
use std::time::Duration;

const CMD_LINE_LIMIT: usize = 8191;

pub fn run(lab: &Lab, name: &str) -> Result<i32> {
    let (host, connection) = (Host::open(lab, name)?, getppid());
    let line = std::env::var("SSH_ORIGINAL_COMMAND").unwrap_or_default();
    let is_sftp = line.trim() == "sftp-server.exe";
    let command = match host.options.shell {
        _ if is_sftp => Ok(sftp(lab, &host)),
        Shell::Cmd => cmd(lab, &line),
        Shell::Powershell => Ok(powershell(lab, &line)),
    };
    let mut command = match command {
        Ok(command) => command,
        Err(refusal) => return Ok(writeln!(stderr(), "{refusal}").map(|()| 1)?),
    };
    if !is_sftp {
        let bytes = |banner: &str| banner.chars().map(|character| character as u8).collect::<Vec<_>>();
        stdout().write_all(&bytes(&host.traits.stdout_banner))?;
        stderr().write_all(&bytes(&host.traits.stderr_banner))?;
    }

    let mut child = command.env_clear().envs(host.environment(lab)).spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let filtering = pipes.map(|(to_server, from_server)| old_sftp::start(to_server, from_server)).transpose()?;
    let mut logging = None;
    if let Some(transfers) = child.stderr.take() {
        let mut log = File::options().create(true).append(true).open(host.dir.join("sftp.log"))?;
        let stamp = |line| format!("{} {line}\n", jiff::Timestamp::now());
        logging = Some(std::thread::spawn(move || {
            BufReader::new(transfers).lines().try_for_each(|line| log.write_all(stamp(line?).as_bytes()))
        }));
    }
    // Windows' sshd ends a connection's processes with it.
    let pid = child.id() as i32;
    std::thread::spawn(move || {
        while getppid() == connection {
            std::thread::sleep(Duration::from_millis(20));
        }
        process::kill_tree(pid);
    });
    let status = child.wait()?;
    // The child's last replies and log lines may still be on their way.
    for thread in filtering.into_iter().chain(logging) {
        let _ = thread.join();
    }
    if status.code().is_some() {
        crate::tripwire::tell_of_command(lab, name, &line)?;
    }
    Ok(status.code().unwrap_or(1))
}

fn sftp(lab: &Lab, host: &Host) -> Command {
    // On a full disk small files still fit, and the kernel refuses the rest of a large one.
    let is_full = host.dir.join(&FAULTS.files.disk_full.file).exists();
    let server = lab.tools.join("libexec/sftp-server");
    let mut command = Command::new(if is_full { "/bin/sh".as_ref() } else { server.as_path() });
    if is_full {
        command.args(["-c", r#"trap '' XFSZ; ulimit -f 512; exec "$0" "$@""#]).arg(&server);
    }
    command.args(["-e", "-l", "INFO"]).stderr(Stdio::piped());
    if host.traits.has_old_sftp {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
    }
    command
}

fn powershell(lab: &Lab, line: &str) -> Command {
    let mut command = Command::new(lab.dir.join("windows/pwsh"));
    command.args(["-NoProfile", "-Command", line]);
    command
}

fn cmd(lab: &Lab, line: &str) -> Result<Command, String> {
    if line.len() > CMD_LINE_LIMIT {
        return Err("The command line is too long.".into());
    }
    if line.contains(['&', '|', '<', '>', '^', '%', '\n']) {
        return Err("cmd.exe would interpret a character of this command, which the lab does not model.".into());
    }
    let words = split_command_line(line);
    match words.split_first() {
        Some((program, words)) if ["powershell", "powershell.exe"].contains(&program.to_lowercase().as_str()) => {
            let mut command = Command::new(lab.dir.join("windows/powershell.exe"));
            command.args(words);
            Ok(command)
        }
        Some((comment, _)) if comment.eq_ignore_ascii_case("rem") => Ok(Command::new("true")),
        _ => Err(format!(
            "'{line}' is not recognized as an internal or external command, operable program or batch file."
        )),
    }
}
