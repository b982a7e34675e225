//! The controller as a process, and live changes to a pool.

use crate::support::{KillOnDrop, Lab, http, until};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::fs::File;
use std::process::Command;

pub struct Replica(KillOnDrop);

impl Replica {
    /// One more controller, once it is ready. Its log is `second.log`.
    pub fn second(lab: &Lab) -> Self {
        let address = lab.controller_address().replace(":18080", ":18081");
        let mut command = Command::new(lab.path("bin/winpool"));
        command.current_dir(lab.path("")).env_clear().env("KUBECONFIG", "controller.kubeconfig");
        command.args(["run", "--hosted-api=external", "--identity=second", "--cache-dir=cache/second"]);
        command.args(["--listen", &address]).stderr(File::create(lab.path("second.log")).unwrap());
        let replica = Self(KillOnDrop(command.spawn().unwrap()));
        until(true, || http(&address, "/readyz").contains("200 OK"));
        replica
    }
}

#[test]
fn one_replica_leads_hands_over_at_shutdown_and_exits_when_it_loses_the_lease() {
    let lab = Lab::up(0);
    let management = lab.management();
    let first = lab.controller_address();
    let second = first.replace(":18080", ":18081");
    let holder = || management.get("-n winpool-system lease/winpool", "{.spec.holderIdentity}");
    until(true, || http(&first, "/metrics").contains("\nwinpool_leader 1\n"));
    assert!(http(&first, "/healthz").contains("200 OK"));

    let mut standby = Replica::second(&lab);
    assert!(http(&second, "/metrics").contains("\nwinpool_leader 0\n") && holder() == "lab");

    kill_process(Pid::from_raw(lab.read("controller.pid").trim().parse().unwrap()).unwrap(), Signal::TERM).unwrap();
    until(true, || lab.read("controller.log").contains(r#""message":"stopped""#));
    assert_ne!(holder(), "lab");
    lab.apply_pool(json!({"replicas": 0}));
    lab.await_ready();
    assert_eq!(holder(), "second");

    management.patch("-n winpool-system lease/winpool", json!({"spec": {"holderIdentity": "third"}}));
    let Replica(KillOnDrop(process)) = &mut standby;
    until(Some(Some(1)), || process.try_wait().unwrap().map(|status| status.code()));
    assert!(lab.read("second.log").contains("lost the Lease"));
}

#[test]
fn labels_and_taints_follow_the_pool_across_a_pause_and_a_rotation() {
    let lab = Lab::with_pool(2, 1);
    let (management, hosted) = (lab.management(), lab.hosted());
    let labels_and_taints =
        || hosted.get("node/host-1", "{.metadata.labels.team}|{.metadata.labels.theirs}|{.spec.taints[*].key}");
    hosted.run("label node/host-1 theirs=yes");
    hosted.run("taint node host-1 theirs:NoSchedule");
    lab.edit_pool(
        json!({"nodeLabels": {"team": "a"}, "taints": [{"key": "gpu", "effect": "NoSchedule"}], "osTaint": "None"}),
    );
    until("a|yes|theirs gpu", labels_and_taints);
    hosted.run("label node/host-1 team=edited --overwrite");
    until("a|yes|theirs gpu", labels_and_taints);

    lab.edit_pool(json!({"pausedUntil": "true", "replicas": 2, "nodeLabels": null, "taints": null}));
    lab.await_reason("Paused", "pausedUntil");
    assert_eq!((labels_and_taints(), management.names("wm").len()), ("a|yes|theirs gpu".into(), 1));
    lab.edit_pool(json!({"pausedUntil": "2020-01-01T00:00:00Z", "replicas": 1}));
    until("|yes|theirs", labels_and_taints);

    let secret = "-n clusters-demo secret/service-network-admin-kubeconfig";
    let valid = management.get(secret, "{.data.kubeconfig}");
    let unprivileged = management.get("-n clusters-demo secret/bootstrap-kubeconfig", "{.data.kubeconfig}");
    management.patch(secret, json!({"data": {"kubeconfig": unprivileged}}));
    lab.await_reason("HostedApiUnreachable", "forbidden");
    management.patch(secret, json!({"data": {"kubeconfig": valid}}));
    lab.await_ready();

    // Every change of the Node brings a reconcile, and none may write.
    let metrics = lab.controller_address();
    let reconciles = || {
        let text = http(&metrics, "/metrics");
        let count = text
            .lines()
            .find_map(|line| line.strip_prefix(r#"winpool_reconcile_duration_seconds_count{kind="WindowsMachine"} "#));
        count.unwrap().parse::<u64>().unwrap()
    };
    let versions = || management.each("wnp,wm,wh", "{.metadata.resourceVersion}");
    let (before, enough) = (versions(), reconciles() + 3);
    until(true, || {
        hosted.run(&format!("annotate node/host-1 --overwrite poke={}", reconciles()));
        reconciles() >= enough
    });
    assert_eq!(versions(), before);
}
