//! Deleting pools, hosts and clusters.

use crate::support::{Lab, until};
use serde_json::json;
use std::fs;

pub fn deleting_the_pool_leaves_no_node_claim_service_or_credential(lab: &Lab) {
    let (management, hosted) = (lab.management(), lab.hosted());
    lab.run_guarded_pods(2);
    // A volume that is still linked into the kubelet's folder is someone's data.
    fs::create_dir_all(lab.path("volume")).unwrap();
    fs::write(lab.path("volume/data"), "precious").unwrap();
    std::os::unix::fs::symlink(lab.path("volume"), lab.path("hosts/host-1/c/var/lib/kubelet/pods/mount")).unwrap();
    fs::write(lab.path("hosts/host-2/c/var/log/theirs.log"), "not winpool's").unwrap();

    // What a call leaves when its connection breaks.
    fs::create_dir(lab.path("hosts/host-1/c/Users/Administrator/winpool-call-0123456789abcdef")).unwrap();
    fs::write(lab.path("hosts/host-1/c/Users/Administrator/winpool-call-0123456789abcdef/request.json"), "a token")
        .unwrap();

    management.run("delete wnp/win --wait=false");
    lab.await_reason("DrainBlocked", "nodeDrainTimeout");
    lab.edit_pool(json!({"nodeDrainTimeout": "1s"}));
    until(0, || management.names("wnp,wm").len());

    assert!(hosted.names("nodes").is_empty());
    assert!(hosted.names("serviceaccounts,clusterrolebindings -A -l winpool.io/pool").is_empty());
    let holds = "{.metadata.finalizers}{.spec.claimedBy}";
    until(0, || management.each("windowshoststates,windowsnodepoolstates,secrets", holds).len());
    until(0, || management.each("wh", "{.status.claimedBy}").len());
    lab.await_clean("host-1");
    assert_eq!(lab.read("volume/data"), "precious");
    until(["var", "var/log", "var/log/theirs.log"], || {
        lab.files("host-2").into_iter().filter(|file| file.contains("var")).collect::<Vec<_>>()
    });
    fs::remove_dir_all(lab.path("hosts/host-2/c/var")).unwrap();
    lab.await_clean("host-2");
}

#[test]
fn a_deleted_host_is_cleaned_first_and_a_dead_one_when_it_returns() {
    let lab = Lab::with_pool(2, 1);
    let management = lab.management();
    management.run("delete wh/host-1 --wait=false");
    until(["host-2"], || management.names("wh"));
    lab.await_clean("host-1");
    until(["host-2 True v1.33.4"], || lab.nodes());
    lab.await_ready();

    lab.run("stop", "host-2");
    management.run(&format!("delete wm/{} --wait=false", lab.machine_on("host-2")));
    lab.await_reason("HostUnreachable", "still to be cleaned");
    assert!(lab.nodes().is_empty());

    // The host boots as the old node and registers again, before the controller can clean it.
    lab.edit_pool(json!({"replicas": 0}));
    lab.await_ready();
    lab.run("stop", "controller");
    lab.run("start", "host-2");
    until(1, || lab.nodes().len());
    lab.run("start", "controller");
    until("True", || management.get("wh/host-2", r#"{.status.conditions[?(@.type=="Available")].status}"#));
    assert!(lab.nodes().is_empty());
    lab.await_clean("host-2");
}

#[test]
fn nothing_is_removed_while_the_hosted_api_is_down_until_its_cluster_is_deleted() {
    let lab = Lab::with_pool(2, 2);
    let management = lab.management();
    lab.run("stop", "hosted-api");
    lab.await_reason("HostedApiUnreachable", "--hosted-api");
    management.run(&format!("delete wm/{} --wait=false", lab.machine_on("host-1")));
    lab.edit_pool(json!({"replicas": 0}));
    lab.await_reason("HostedApiUnreachable", "");
    // A read that fails keeps what was known, so the other machine's phase stays.
    until(["Deleting HostedApiUnreachable", "Ready HostedApiUnreachable"], || {
        management.each("wm", r#"{.status.phase} {.status.conditions[?(@.type=="Ready")].reason}"#)
    });
    assert!(["host-1", "host-2"].iter().all(|host| lab.windows(host)["services"]["kubelet"].is_object()));

    // As HyperShift does it: a finalizer on the cluster, and the control plane's namespace gone first.
    management.patch("hostedcluster/demo", json!({"metadata": {"finalizers": ["hypershift.openshift.io/finalizer"]}}));
    management.run("delete namespace clusters-demo --wait=false");
    management.run("delete hostedcluster/demo secret/host-ssh --wait=false");
    until(0, || management.names("wm").len());
    lab.await_reason("ClusterDeleting", "");
    lab.await_clean("host-1");
    lab.await_clean("host-2");
    until("", || management.get("secret/host-ssh", "{.metadata.name}"));
}

#[test]
fn a_cluster_that_goes_at_once_takes_its_nodes_along_and_a_new_one_of_its_name_gets_none() {
    let lab = Lab::up(0);
    let management = lab.management();
    lab.add_host("win --quirk containers-installed");
    lab.apply_pool(json!({"replicas": 1}));
    lab.await_ready();

    let mut successor: serde_json::Value =
        serde_json::from_str(&management.run("get hostedcluster/demo -o json")).unwrap();
    management.run("delete hostedcluster/demo");
    until(0, || management.names("wm").len());
    lab.await_clean("win");

    successor["metadata"] = json!({"name": "demo"});
    successor["spec"]["infraID"] = "demo-lab02".into();
    management.apply(successor);
    lab.await_reason("ClusterReplaced", "Delete the pool");
    assert!(management.names("wm").is_empty());
}
