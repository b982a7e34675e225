//! What an upgrade sends, by the host's SFTP server, beside when its Node was cordoned, by the hosted API.

use super::history::History;
use super::records::{self, Transfer};
use super::{Bench, join};
use crate::bench::releases::NEW;
use crate::host::Host;
use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use winpool_api::WindowsMachine;

#[derive(Serialize)]
pub struct Upgrade {
    changed_bytes: u64,
    release_bytes: u64,
    /// The whole of each file that was open at some moment of the drain.
    release_bytes_while_drained: u64,
    /// The script and its requests.
    other_bytes_while_drained: u64,
    drained_seconds: f64,
}

impl Upgrade {
    /// The bytes sent during the drain, plus any sent beyond the programs that changed.
    pub fn bytes_against_the_target(&self) -> u64 {
        self.release_bytes_while_drained + (self.release_bytes - self.changed_bytes)
    }
}

fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

fn serves_the_new_version(node: &Node) -> bool {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    info.is_some_and(|info| info.kubelet_version == NEW.kubelet) && !is_cordoned(node)
}

pub fn measure(bench: &Bench, host: &Host) -> Result<Upgrade> {
    let machines = History::<WindowsMachine>::start(bench, "management")?;
    let (nodes, began) = (History::<Node>::start(bench, "hosted")?, jiff::Timestamp::now());
    let change = format!("--patch={}", serde_json::json!({"spec": {"version": NEW.version}}));
    bench.lab.kubectl("management", &["patch", "windowsnodepool/win", "--type=merge", &change], "")?;
    machines.wait_for("the upgrade", |machine| {
        join::is_ready(machine) && machine.spec.running.as_ref().is_some_and(|running| running.version == NEW.version)
    })?;
    nodes.wait_for("the Node to serve again", serves_the_new_version)?;

    let (drains, transfers) = (nodes.spans(is_cordoned), records::transfers(host, began)?);
    let (changed_bytes, release_bytes) = (bench.payload.changed_bytes, records::release_bytes(&transfers));
    ensure!(!drains.is_empty(), "the Node was never seen cordoned");
    ensure!(release_bytes >= changed_bytes, "the host logged only {release_bytes} of {changed_bytes} new bytes");
    let is_in_drain = |sent: &&Transfer| drains.iter().any(|(from, to)| sent.opened <= *to && sent.closed >= *from);
    let (of_release, others): (Vec<&Transfer>, _) =
        transfers.iter().filter(is_in_drain).partition(|sent| sent.is_of_release);
    Ok(Upgrade {
        changed_bytes,
        release_bytes,
        release_bytes_while_drained: records::release_bytes(of_release),
        other_bytes_while_drained: others.iter().map(|sent| sent.bytes).sum(),
        drained_seconds: drains.iter().map(|(from, to)| to.duration_since(*from).as_secs_f64()).sum(),
    })
}
