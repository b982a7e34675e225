//! The lab's processes. A process is killed only if its ID and start time were recorded, or if it descends from one that was.

use crate::lab::{Lab, wait_for};
use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// One process of the lab, such as an API server or a host. It is stored, so that it can be started again by name.
#[derive(Serialize, Deserialize)]
pub struct Part {
    name: String,
    program: PathBuf,
    words: Vec<String>,
    environment: Vec<(String, String)>,
    listens: Option<SocketAddr>,
    /// The cluster whose `/readyz` must answer.
    serves: Option<String>,
}

impl Part {
    /// The program runs in the lab's folder, with nothing of the caller's environment: no proxy, and no cloud's credentials.
    pub fn new(name: &str, program: PathBuf, words: Vec<String>) -> Self {
        Self { name: name.into(), program, words, environment: vec![], listens: None, serves: None }
    }

    /// A hidden subcommand of `winpool-lab` itself.
    pub fn own(lab: &Lab, name: &str, command: &[&str], after: &[&str]) -> Self {
        let dir = lab.dir.to_string_lossy();
        let words = [command, &[&dir], after].concat().into_iter().map(String::from).collect();
        Self::new(name, lab.dir.join("bin/winpool-lab"), words)
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.environment.push((variable.into(), value.into()));
        self
    }

    pub fn listening(self, address: SocketAddr) -> Self {
        Self { listens: Some(address), ..self }
    }

    pub fn serving(self, cluster: &str) -> Self {
        Self { serves: Some(cluster.into()), ..self }
    }

    fn log(&self, lab: &Lab) -> PathBuf {
        let file = format!("{}.log", self.name);
        if self.name == "controller" { lab.dir.join(file) } else { lab.dir.join("logs").join(file) }
    }

    pub fn start(&self, lab: &Lab) -> Result<()> {
        lab.write(format!("parts/{}.json", self.name), serde_json::to_vec(self)?)?;
        fs::create_dir_all(lab.dir.join("logs"))?;
        let log = File::options().create(true).append(true).open(self.log(lab))?;
        let mut command = Command::new(&self.program);
        command
            .args(&self.words)
            .current_dir(&lab.dir)
            .env_clear()
            .envs(self.environment.iter().cloned())
            .process_group(0);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let pid = child.with_context(|| format!("cannot start {}", self.program.display()))?.id() as i32;
        lab.write(format!("parts/{}.pid", self.name), format!("{pid} {}", stat(pid).map_or(0, |stat| stat.started)))?;
        if self.name == "controller" {
            lab.write("controller.pid", format!("{pid}\n"))?;
        }
        Ok(())
    }

    pub fn await_ready(&self, lab: &Lab) -> Result<()> {
        wait_for(&self.name, || {
            if live_pid(lab, &self.name).is_none() {
                let log = fs::read_to_string(self.log(lab))?;
                bail!(
                    "{} has exited. Its log ends:\n{}",
                    self.name,
                    &log[log.floor_char_boundary(log.len().saturating_sub(2000))..]
                );
            }
            let is_serving = |cluster: &String| lab.kubectl(cluster, &["get", "--raw=/readyz"], "").is_ok();
            Ok(self.listens.is_none_or(|address| TcpStream::connect(address).is_ok())
                && self.serves.as_ref().is_none_or(is_serving))
        })
    }

    pub fn load(lab: &Lab, name: &str) -> Result<Self> {
        let text = fs::read(lab.dir.join(format!("parts/{name}.json")));
        let text = text.with_context(|| {
            format!("the lab has no part {name}, only {}", names(lab).unwrap_or_default().join(", "))
        })?;
        Ok(serde_json::from_slice(&text)?)
    }
}

pub fn names(lab: &Lab) -> Result<Vec<String>> {
    let files = fs::read_dir(lab.dir.join("parts")).into_iter().flatten();
    let files: Vec<_> =
        files.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect::<Result<_>>()?;
    let mut names: Vec<_> = files.iter().filter_map(|file| file.strip_suffix(".json")).map(String::from).collect();
    names.sort();
    Ok(names)
}

pub fn live_pid(lab: &Lab, name: &str) -> Option<i32> {
    let record = fs::read_to_string(lab.dir.join(format!("parts/{name}.pid"))).ok()?;
    let (pid, started) = record.split_once(' ')?;
    let pid = pid.parse().ok()?;
    stat(pid).filter(|stat| !stat.has_ended && stat.started.to_string() == started).map(|_| pid)
}

pub fn restart(lab: &Lab, name: &str) -> Result<()> {
    let part = Part::load(lab, name)?;
    if live_pid(lab, name).is_none() {
        part.start(lab)?;
    }
    part.await_ready(lab)
}

pub fn stop(lab: &Lab, name: &str) -> Result<()> {
    Part::load(lab, name)?;
    live_pid(lab, name).into_iter().for_each(kill_tree);
    wait_for(&format!("{name} to end"), || Ok(live_pid(lab, name).is_none()))
}

/// Makes two passes, since a cloud may start another host until the cloud itself has been stopped.
pub fn stop_all(lab: &Lab) -> Result<()> {
    (0..2).try_for_each(|_| names(lab)?.iter().try_for_each(|name| stop(lab, name)))
}

/// Each process is stopped before its children are listed, so none escapes by forking or by being orphaned.
pub fn kill_tree(pid: i32) {
    signal(pid, Signal::STOP);
    kill_children(pid);
    signal(pid, Signal::KILL);
}

pub fn kill_children(parent: i32) {
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|pid| stat(*pid).is_some_and(|stat| stat.parent == parent))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(kill_tree);
}

fn signal(pid: i32, signal: Signal) {
    // The process may have ended by itself.
    let _ = Pid::from_raw(pid).map(|pid| kill_process(pid, signal));
}

struct Stat {
    has_ended: bool,
    parent: i32,
    started: u64,
}

fn stat(pid: i32) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
    // A killed process shows Z while its other threads still hold its ports.
    let has_ended = *fields.first()? == "Z" && *fields.get(17)? == "1";
    Some(Stat { has_ended, parent: fields.get(1)?.parse().ok()?, started: fields.get(19)?.parse().ok()? })
}
