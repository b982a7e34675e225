//! One join, from the host's claim until its machine is Ready and its Node takes pods.

use super::history::History;
use super::{Bench, records};
use crate::bench::is_true;
use crate::host::Host;
use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde::Serialize;
use serde_json::{Value, json};
use winpool_api::WindowsMachine;
use winpool_api::keys::NOT_READY_TAINT;
use winpool_api::state::WindowsHostState;

/// What happened, and how many seconds after the claim.
type TimedEvent = (String, f64);

#[derive(Serialize)]
pub struct Join {
    pub seconds: f64,
    pub upload_seconds: f64,
    pub powershell_starts: Vec<TimedEvent>,
    timeline: Vec<TimedEvent>,
}

pub fn is_ready(machine: &WindowsMachine) -> bool {
    is_true(machine.conditions(), "Ready")
}

fn has_ready_kubelet(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn takes_pods(node: &Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    has_ready_kubelet(node) && !taints.any(|taint| taint.key == NOT_READY_TAINT)
}

pub fn measure(bench: &Bench, host: &Host) -> Result<Join> {
    let lab = bench.lab;
    // The lab would compile the script's declarations only for its first host, and Windows does it for each.
    let _ = std::fs::remove_file(lab.dir.join("windows/compiled-Hns"));
    let hosts = History::<WindowsHostState>::start(bench, "management")?;
    let machines = History::<WindowsMachine>::start(bench, "management")?;
    let nodes = History::<Node>::start(bench, "hosted")?;
    let mut pool: Value = serde_saphyr::from_str(&std::fs::read_to_string(lab.dir.join("pool.yaml"))?)?;
    pool["spec"]["replicas"] = json!(1);
    // The logs are read from before the claim, since work on the host may start before the watch shows the claim.
    let asked = Timestamp::now();
    lab.apply("management", &[pool])?;
    let claimed = hosts.wait_for("the claim", |host| host.spec.claimed_by.is_some())?;
    let ready = machines.wait_for("the machine", is_ready)?.max(nodes.wait_for("the Node", takes_pods)?);

    let (upload_began, upload_ended) = records::upload(host, asked)?;
    let events = [
        ("inspected", machines.when(|machine| machine.spec.node.is_some())),
        ("upload began", Some(upload_began)),
        ("upload ended", Some(upload_ended)),
        ("staged", machines.when(|machine| machine.spec.change.is_some())),
        ("Node registered", nodes.when(|_| true)),
        ("Node Ready", nodes.when(has_ready_kubelet)),
        ("committed", machines.when(|machine| machine.spec.running.is_some())),
    ];
    let after_claim = |at: Timestamp| at.duration_since(claimed).as_millis() as f64 / 1000.0;
    let starts = records::powershell_starts(host, asked)?.into_iter().filter(|start| start.at <= ready);
    Ok(Join {
        seconds: after_claim(ready),
        upload_seconds: upload_ended.duration_since(upload_began).as_secs_f64(),
        powershell_starts: starts.map(|start| (start.last_word, after_claim(start.at))).collect(),
        timeline: events.into_iter().filter_map(|(what, at)| Some((what.into(), after_claim(at?)))).collect(),
    })
}
