//! The task scheduler.

use super::windows::{Windows, split_command_line};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Task {
    execute: String,
    argument: String,
    user_id: String,
    multiple_instances: String,
    triggers: Vec<Trigger>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Trigger {
    at_startup: bool,
    every_seconds: u64,
}

pub struct Run {
    process: Option<u32>,
    is_next_queued: bool,
}

impl Windows {
    pub fn stop_task(&self, name: &str) -> Result<()> {
        self.task(name)?;
        let process = self.volatile.lock().tasks.get(name).and_then(|run| run.process);
        process.into_iter().for_each(|id| crate::process::kill_tree(id as i32));
        Ok(())
    }

    pub fn task(&self, name: &str) -> Result<Task> {
        let task = self.read(|stored| stored.tasks.get(name).cloned());
        task.with_context(|| format!("No MSFT_ScheduledTask objects found with property 'TaskName' equal to '{name}'."))
    }

    pub fn register_task(self: &Arc<Self>, name: &str, task: Task) -> Result<()> {
        ensure!(self.task(name).is_err(), "Cannot create a file when that file already exists.");
        ensure!(task.user_id == "S-1-5-18", "No mapping between account names and security IDs was done.");
        ensure!(task.execute == "powershell.exe", "The lab runs only powershell.exe as a task.");
        self.repeat(name, &task);
        self.store(|stored| Ok(stored.tasks.insert(name.into(), task))).map(drop)
    }

    pub fn arm_tasks(self: &Arc<Self>) {
        for (name, task) in self.read(|stored| stored.tasks.clone()) {
            self.repeat(&name, &task);
            if task.triggers.iter().any(|trigger| trigger.at_startup) {
                self.start_task(&name).unwrap_or_else(|error| self.log(error));
            }
        }
    }

    fn repeat(self: &Arc<Self>, name: &str, task: &Task) {
        for seconds in task.triggers.iter().map(|trigger| trigger.every_seconds).filter(|seconds| *seconds > 0) {
            let (windows, name) = (self.clone(), name.to_string());
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(Duration::from_secs(seconds)).await;
                    if windows.start_task(&name).is_err() {
                        return;
                    }
                }
            });
        }
    }

    pub fn start_task(self: &Arc<Self>, name: &str) -> Result<()> {
        let task = self.task(name)?;
        if let Some(run) = self.volatile.lock().tasks.get_mut(name).filter(|_| task.multiple_instances != "Parallel") {
            run.is_next_queued = task.multiple_instances == "Queue";
            return Ok(());
        }
        let mut child = self.host.powershell(&self.lab).args(split_command_line(&task.argument)).spawn()?;
        self.volatile.lock().tasks.insert(name.into(), Run { process: child.id(), is_next_queued: false });

        let (windows, name) = (self.clone(), name.to_string());
        tokio::spawn(async move {
            windows.log(format!("the task {name} has ended: {}", child.wait().await?));
            let is_queued = windows.volatile.lock().tasks.remove(&name).is_some_and(|run| run.is_next_queued);
            if is_queued { windows.start_task(&name) } else { Ok(()) }
        });
        Ok(())
    }
}
