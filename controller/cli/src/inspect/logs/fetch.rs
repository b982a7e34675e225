//! The way to a machine's logs.

use super::kubelet;
use crate::inspect::reach::Reach;
use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum};
use winpool_api::WindowsMachine;
use winpool_windows::logs::{Log, Scope};

#[derive(Args)]
pub struct WayFlags {
    /// How to reach the logs. Default: the kubelet if the machine has joined, and SSH if that fails or it has not.
    #[arg(long, value_name = "WAY", ignore_case = true)]
    pub via: Option<Way>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Way {
    Kubelet,
    Ssh,
}

impl WayFlags {
    pub async fn fetch(&self, reach: &Reach, machine: &WindowsMachine, scope: Scope) -> Result<Vec<Log>> {
        let by_ssh = async || Ok::<_, anyhow::Error>(reach.logs(machine, scope).await?);
        let by_kubelet = async || {
            let node = machine.spec.node.as_ref().context("it has no Node: use --via ssh")?;
            kubelet::logs(&reach.hosted_client(&machine.spec.cluster_name).await?, &node.name).await
        };
        match self.via {
            Some(Way::Kubelet) => by_kubelet().await,
            None if machine.spec.running.is_some() && scope == Scope::Services => match by_kubelet().await {
                Err(first) => {
                    by_ssh().await.map_err(|second| anyhow!("from the kubelet: {first:#}; over SSH: {second}"))
                }
                logs => logs,
            },
            _ => by_ssh().await,
        }
    }
}
