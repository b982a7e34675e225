//! winpool's records outlast whatever rewrites a user's object, and a read that fails is never taken for an answer.

use crate::restore::{remove_all, undisturbed};
use crate::support::{Lab, READY, until};
use serde_json::{Value, json};

const POOL_RECORD: &str = "windowsnodepoolstate/win";

/// As `kubectl replace` of the manifest in Git, or Argo CD's `Replace=true`.
fn replace(lab: &Lab, object: &str) {
    let management = lab.management();
    let live: Value = serde_json::from_str(&management.run(&format!("get {object} -o json"))).unwrap();
    let metadata = json!({"name": live["metadata"]["name"], "labels": live["metadata"]["labels"]});
    let manifest =
        json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata, "spec": live["spec"]});
    management.attempt("replace -f -", manifest.to_string()).unwrap();
    until(r#"["winpool.io/cleanup"]"#, || management.get(object, "{.metadata.finalizers}"));
}

fn retry(lab: &Lab, object: &str, value: &str) {
    lab.management().run(&format!("annotate {object} --overwrite winpool.io/retry={value}"));
}

/// Its version is unset, and the control plane is at 4.21, so a pool that forgets 4.20 upgrades.
fn replacing_forgets_nothing(lab: &Lab) {
    let management = lab.management();
    retry(lab, "wnp/win", "by-hand");
    until(true, || management.get(POOL_RECORD, "{.spec}").contains("by-hand"));
    let records = || management.each("windowsnodepoolstates,windowshoststates", "{.spec}");
    let before = records();
    replace(lab, "wnp/win");
    replace(lab, "wh/host-1");
    lab.await_ready();
    assert_eq!(records(), before);
    assert_eq!(management.run("get wnp,wh -o 'jsonpath={..annotations}'"), "");
}

fn a_bad_record_stops_changes_until_it_is_rebuilt(lab: &Lab) {
    let management = lab.management();
    management.patch(POOL_RECORD, json!({"spec": {"keptVersion": "4.2O"}}));
    lab.edit_pool(json!({"replicas": 0}));
    lab.await_reason("ValidationFailed", "WindowsNodePoolState win is damaged");
    lab.edit_pool(json!({"replicas": 1}));
    lab.await_reason("ValidationFailed", "winpool.io/retry");
    assert_eq!(management.get(POOL_RECORD, "{.spec.keptVersion}"), "4.2O");
    retry(lab, "wnp/win", "1");
    lab.await_ready();

    let mut backup: Value = serde_json::from_str(&management.run(&format!("get {POOL_RECORD} -o json"))).unwrap();
    backup["metadata"] = json!({"name": "win"});
    backup["spec"]["intents"] = json!([{"delete": {"name": lab.machine_on("host-1")}}]);
    management.patch(POOL_RECORD, json!({"spec": {"keptVersion": "4.2O"}}));
    lab.await_reason("ValidationFailed", "is damaged");
    management.run(&format!("delete {POOL_RECORD} --wait=false"));
    lab.await_reason("RecordMissing", "WindowsNodePoolState win");
    management.attempt("create -f -", backup.to_string()).unwrap();
    until("", || management.get(POOL_RECORD, "{.spec.intents}{.spec.restored}"));
    lab.await_ready();

    remove_all(lab, "windowsnodepoolstates");
    lab.await_reason("RecordMissing", "WindowsNodePoolState win");
    retry(lab, "wnp/win", "2");
    lab.await_ready();
    assert_eq!(management.get(POOL_RECORD, "{.spec.keptVersion}"), "4.20");

    remove_all(lab, "windowshoststates");
    lab.await_reason("RecordMissing", "WindowsHostState host-1");
    management.await_condition("wh/host-1", "Available", "RecordMissing");
    retry(lab, "wh/host-1", "1");
    lab.await_ready();
    assert_eq!(management.get("windowshoststate/host-1", "{.spec.claimedBy}"), lab.machine_on("host-1"));
}

fn a_hosted_cluster_that_cannot_be_read_is_not_gone(lab: &Lab) {
    let management = lab.management();
    let role: Value = serde_json::from_str(&management.run("get clusterrole/winpool -o json")).unwrap();
    let rule = role["rules"].as_array().unwrap().iter().position(|rule| rule["resources"][0] == "hostedclusters");
    let faults = [
        ("crd/hostedclusters.hypershift.openshift.io", "/spec/versions/0/served".into(), json!(false), json!(true)),
        (
            "clusterrole/winpool",
            format!("/rules/{}/verbs", rule.unwrap()),
            json!(["list", "watch"]),
            json!(["get", "list", "watch"]),
        ),
    ];
    let watch = management.watch("wm", &format!("{{.status.phase}} {{{READY}.status}}{{.metadata.deletionTimestamp}}"));
    for (object, path, broken, mended) in faults {
        let set = |value: Value| {
            let patch = json!([{"op": "replace", "path": path, "value": value}]).to_string();
            management.attempt(&format!("patch {object} --type=json --patch-file=/dev/stdin"), patch).unwrap();
        };
        set(broken);
        management.await_condition("wnp/win", "ReconciliationActive", "False RequestFailed");
        lab.await_ready();
        set(mended);
        management.await_condition("wnp/win", "ReconciliationActive", "True");
    }
    assert_eq!(watch.end().into_iter().map(|(_, line)| line).find(|line| line != "Ready True"), None);
}

#[test]
fn no_node_is_disturbed_by_a_replace_a_bad_record_or_a_failed_read() {
    let lab = &Lab::with_pool(1, 1);
    let management = lab.management();
    lab.edit_pool(json!({"version": null}));
    lab.await_ready();
    until(true, || management.get(POOL_RECORD, "{.spec}").contains("pinnedReleases"));
    undisturbed(lab, || {
        replacing_forgets_nothing(lab);
        a_hosted_cluster_that_cannot_be_read_is_not_gone(lab);
        a_bad_record_stops_changes_until_it_is_rebuilt(lab);
    });

    management.run("delete wnp/win --wait=false");
    lab.await_clean("host-1");
    management.run("delete wh/host-1 --wait=false");
    until([""; 0], || management.names("wnp,wm,wh,windowsnodepoolstates,windowshoststates"));
    assert_eq!(management.get("secret/host-ssh", "{.metadata.finalizers}"), "");
}
