//! Awkward text reaches a host unchanged, neither another namespace nor a node gains anything, and no secret shows.

use crate::support::{Lab, finish, until};
use crate::{certificates, commands};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use winpool_samples::AWKWARD;

/// Part of every secret that this scenario makes up.
const CANARY: &str = "canary-5f0c1c2e8d0a";
const DOMAIN_PASSWORD: &str = "p@ss 'w$rd\" ü";
const NEVER: &str = "9999-12-31T23:59:59Z";

fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "winpool.io/v1alpha1", "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

fn put_secret(lab: &Lab, namespace: &str, name: &str, entries: Value) {
    let metadata = json!({"namespace": namespace, "name": name});
    lab.management().apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries}));
}

fn token() -> String {
    format!("{CANARY}-token {AWKWARD}")
}

fn nested(key: &str) -> Value {
    (0..200).fold(json!({}), |inner, _| json!({key: inner}))
}

#[test]
fn text_stays_text_and_neither_a_neighbour_nor_a_node_gains_anything() {
    let lab = Lab::up(0);
    let host: Value = serde_saphyr::from_str(&lab.run("host", "node --quirk containers-installed")).unwrap();
    lab.management().run("create namespace other");
    a_neighbour_gets_nothing_and_stops_nothing(&lab, &host);
    a_pool_takes_nothing_of_its_neighbours(&lab);
    a_host_that_floods_is_refused(&lab, &host);
    lab.await_ready();
    text_has_arrived_as_it_was_written(&lab);
    a_node_gains_nothing_by_editing_itself(&lab, host["spec"]["address"].as_str().unwrap());
    no_secret_shows(&lab);
}

fn a_neighbour_gets_nothing_and_stops_nothing(lab: &Lab, host: &Value) {
    let management = lab.management();
    put_secret(lab, "other", "damaged", json!({"ssh-privatekey": CANARY, "kubeconfig": format!("token: {CANARY}: [")}));
    put_secret(lab, "other", "guess", json!({"password": CANARY}));
    let host = |name, in_use: &str, wanted: &str| {
        let mut host = object("WindowsHost", "other", name, host["spec"].clone());
        // No schema checks an annotation, and one of format 1 becomes the host's record.
        host["metadata"]["annotations"] = json!({"winpool.io/login-secret": in_use});
        host["spec"]["credentialsSecret"]["name"] = json!(wanted);
        host
    };
    let pool = |name, spec| object("WindowsNodePool", "other", name, lab.pool(spec)["spec"].take());
    let external = json!({"external": {"kubeconfigSecret": {"name": "damaged"}, "serviceCIDR": "10.96.0.0/12"}});
    let machine = json!({
        "poolName": "none", "clusterName": "demo", "infraID": "none", "platform": "BareMetal", "token": "a",
        "drain": {"since": NEVER, "wasCordoned": false},
    });
    let items = [
        object("WindowsMachine", "other", "unreadable", machine),
        pool("deep", json!({"replicas": 0, "node": {"kubelet": nested("a")}})),
        pool("borrower", json!({})),
        pool("outside", json!({"clusterName": "outside"})),
        object("WindowsCluster", "other", "outside", external),
        host("by-name", "host-ssh", "host-ssh"),
        // The Secret in use is tried before the wanted one.
        host("by-path", "../../clusters/secrets/host-ssh", "guess"),
        host("damaged", "damaged", "damaged"),
    ];
    management.apply(json!({"apiVersion": "v1", "kind": "List", "items": items}));
    for (name, kind, words) in [
        ("wnp/borrower", "Ready", "False ClusterNotFound"),
        ("wnp/outside", "Ready", "cannot be parsed"),
        ("wh/by-name", "Available", "False SecretNotFound"),
        ("wh/by-path", "Available", "may not contain '/'"),
        ("wh/damaged", "Available", "is not a private key"),
    ] {
        management.await_condition(&format!("-n other {name}"), kind, words);
    }
    assert!(!lab.read("logs/node.log").contains("Accepted"));
}

fn a_pool_takes_nothing_of_its_neighbours(lab: &Lab) {
    let management = lab.management();
    let release: Value = serde_json::from_str(&management.run("get wr/4.20 -o json")).unwrap();
    let mut theirs = object("WindowsRelease", "other", "theirs", release["spec"].clone());
    management.apply(&theirs);
    management.run("delete wr/4.20");
    put_secret(lab, "other", "token", json!({"TOKEN": "theirs"}));
    put_secret(lab, "clusters", "joiner", json!({"username": r"CORP\joiner", "password": DOMAIN_PASSWORD}));
    let script = format!("<# {AWKWARD} #>\nSet-Content -LiteralPath C:\\Users\\got.txt -Value $env:TOKEN\n$env:TOKEN");
    management
        .apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine"}, "data": {"a": script}}));
    let proxy = json!({"httpProxy": format!("http://me:{CANARY}-proxy@127.0.0.1:9"), "noProxy": AWKWARD});
    management.patch("hostedcluster/demo", json!({"spec": {"configuration": {"proxy": proxy}}}));
    lab.apply_pool(json!({"replicas": 1, "node": {
        "kubelet": {"staticPodURLHeader": {"X-Text": [AWKWARD]}},
        "domain": {"name": "corp.example.com", "ou": format!("OU={AWKWARD},DC=corp"), "credentialsSecret": {"name": "joiner"}},
        "scripts": [{"name": "mine", "configMap": {"name": "mine"}, "secretRefs": [{"name": "token"}]}],
    }}));
    lab.await_reason("SecretNotFound", "token");
    put_secret(lab, "clusters", "token", json!({"TOKEN": token()}));
    management.run("annotate wnp/win look=again");
    lab.await_reason("ReleaseNotFound", "No WindowsRelease in this namespace");
    theirs["metadata"]["namespace"] = json!("clusters");
    let url = &mut theirs["spec"]["artifacts"][0]["url"];
    *url = json!(format!("{}?signature={CANARY}-url", url.as_str().unwrap()));
    management.apply(theirs);
    lab.await_reason("InsufficientHosts", "0 match");
}

fn a_host_that_floods_is_refused(lab: &Lab, host: &Value) {
    let (path, usual) = (lab.path("hosts/node/shell"), lab.read("hosts/node/shell"));
    let flood = "\ncase $SSH_ORIGINAL_COMMAND in powershell*) exec head -c 3000000 /dev/zero;; esac\n";
    fs::write(&path, usual.replacen('\n', flood, 1)).unwrap();
    lab.management().apply(host);
    lab.management().await_condition("wh/node", "Available", "larger than 1 MiB");
    // The controller goes on calling, so the file must never be half written.
    let restored = path.with_extension("new");
    fs::copy(&path, &restored)
        .and_then(|_| fs::write(&restored, usual))
        .and_then(|()| fs::rename(&restored, &path))
        .unwrap();
}

fn text_has_arrived_as_it_was_written(lab: &Lab) {
    let windows = lab.windows("node");
    assert_eq!(lab.read("hosts/node/c/Users/got.txt"), token() + "\n");
    assert!(lab.read("hosts/node/c/winpool/scripts/script-mine.ps1").contains(AWKWARD));
    assert_eq!(windows["settings"]["computer_account"], format!("OU={AWKWARD},DC=corp"));
    let kubelet: Value = serde_json::from_str(&lab.read("hosts/node/c/winpool/config/kubelet.json")).unwrap();
    assert_eq!(kubelet["staticPodURLHeader"], json!({"X-Text": [AWKWARD]}));
    let [proxy, direct] = &windows["services"]["kubelet"]["Environment"].as_array().unwrap()[..] else {
        panic!("{windows}")
    };
    assert_eq!(*proxy, format!("HTTP_PROXY=http://me:{CANARY}-proxy@127.0.0.1:9"));
    let direct: Vec<_> = direct.as_str().unwrap().trim_start_matches("NO_PROXY=").split(',').collect();
    assert!(AWKWARD.split([' ', ';']).all(|word| word.is_empty() || direct.contains(&word)), "{direct:?}");
}

/// The controller is restarted, so that all it knows is read anew, with the unreadable objects in every listing.
fn a_node_gains_nothing_by_editing_itself(lab: &Lab, ssh_address: &str) {
    let (management, hosted) = (lab.management(), lab.hosted());
    let targets = || hosted.each("-n winpool-monitoring endpointslices", "{.endpoints[*].addresses[*]}");
    let own = management.each("wm", "{.spec.node.address}");
    until(own.clone(), targets);
    management.apply(object("WindowsNodePool", "clusters", "rival", lab.pool(json!({"replicas": 0}))["spec"].take()));
    lab.run("stop", "controller");
    lab.run("stop", "operators");
    let logged = lab.read("controller.log").len();

    let (node, wanted) = ("system:node:node", "127.0.0.9");
    let as_itself = format!("--as={node} --as-group=system:nodes");
    hosted.patch(&format!("node/node {as_itself}"), json!({"metadata": {"labels": {"winpool.io/pool": "rival"}}}));
    // kubectl's patch would first read the status, which a node may only write.
    let mut edited: Value = serde_json::from_str(&hosted.run("get node/node -o json")).unwrap();
    edited["metadata"]["resourceVersion"].take();
    edited["status"]["addresses"] = json!([{"type": "InternalIP", "address": wanted}]);
    hosted.attempt(&format!("replace --raw /api/v1/nodes/node/status -f - {as_itself}"), edited.to_string()).unwrap();
    let status = json!({"conditions": [{"type": "Own", "status": "True", "lastHeartbeatTime": NEVER}]});
    hosted.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "unreadable"}, "status": status}));
    certificates::ask(lab, "a-deep-one", node, "node", &["other"]);
    let fields = json!({"manager": "a", "operation": "Apply", "apiVersion": "certificates.k8s.io/v1", "fieldsType": "FieldsV1", "fieldsV1": nested("f:a")});
    hosted.patch("csr/a-deep-one", json!({"metadata": {"managedFields": [fields]}}));
    assert!(hosted.run("get csr/a-deep-one --show-managed-fields -o json").matches("f:a").count() >= 200);
    certificates::ask(lab, "its-new-address", node, "node", &["node", wanted]);
    certificates::ask(lab, "its-own-address", node, "node", &["node", &own[0]]);
    hosted.run("delete -n winpool-monitoring endpointslices --all");
    lab.run("start", "controller");

    until("Approved", || hosted.get("csr/its-own-address", "{.status.conditions[*].type}"));
    until(true, || lab.read("controller.log").contains("its-new-address is not approved"));
    assert_eq!(hosted.each("csr a-deep-one its-new-address", "pending{.status.conditions[*].type}"), ["pending"; 2]);
    until("win", || hosted.get("node/node", r"{.metadata.labels.winpool\.io/pool}"));
    until(["rival 0", "win 1"], || management.each("wnp", "{.metadata.name} {.status.replicas}"));
    until(own, targets);
    let since = || lab.read("controller.log").split_off(logged);
    let inspected = format!(r#""address":"{ssh_address}","verb":"inspect","span""#);
    until(true, || since().contains(&inspected));
    assert!(!since().contains(&format!(r#""{wanted}""#)));
    for kind in ["Node", "WindowsMachine"] {
        assert!(since().lines().any(|line| line.contains("cannot be read") && line.contains(&format!(r#""{kind}""#))));
    }
    hosted.run("delete node/unreadable csr/a-deep-one");
}

/// The secret as it is, and in base64 at each offset.
fn spellings(secret: &str) -> Vec<String> {
    let encoded =
        |skipped: usize| BASE64_STANDARD.encode(&secret.as_bytes()[skipped..][..(secret.len() - skipped) / 3 * 3]);
    (0..3).map(encoded).chain([secret.into()]).collect()
}

fn no_secret_shows(lab: &Lab) {
    let (management, hosted) = (lab.management(), lab.hosted());
    let entry = |secret, key| {
        management.run(&format!(r#"get {secret} -o 'go-template={{{{index .data "{key}" | base64decode}}}}'"#))
    };
    let ssh_key = entry("secret/host-ssh", "ssh-privatekey").lines().nth(4).unwrap().to_string();
    let admin: Value =
        serde_saphyr::from_str(&entry("-n clusters-demo secret/service-network-admin-kubeconfig", "kubeconfig"))
            .unwrap();
    let admin_key = admin["users"][0]["user"]["client-key-data"].as_str().unwrap();
    // Every token of a ServiceAccount begins so.
    let secrets = [
        CANARY,
        DOMAIN_PASSWORD,
        "w$rd\\\" ü",
        "bGFiOmxhYg==",
        &ssh_key,
        &admin_key[100..160],
        "eyJhbGciOi",
        "PRIVATE KEY",
    ];

    let log = "hosts/node/c/var/log/kubelet/kubelet.log";
    let said = [token(), format!("{CANARY}-proxy"), DOMAIN_PASSWORD.into(), ssh_key.clone()];
    let encoded = said
        .iter()
        .flat_map(|secret| ["", "a", "me"].map(|before| BASE64_STANDARD.encode(format!("{before}{secret}!"))));
    let lines: String = encoded.chain(said.clone()).map(|secret| format!("leaked {secret}\n")).collect();
    fs::write(lab.path(log), lab.read(log) + &lines + &format!("client-key-data: {admin_key}\n")).unwrap();
    finish(commands::command(lab, "gather --via ssh --to case.tar.gz"), b"").unwrap();
    let mut tar = Command::new("tar");
    tar.arg("-xzOf").arg(lab.path("case.tar.gz"));

    for (source, text, expected_content) in [
        ("the archive", finish(tar, b"").unwrap(), "leaked REDACTED"),
        ("the log", lab.read("controller.log"), "called a host"),
        ("the host script's log", lab.read("hosts/node/c/winpool/winpool.log"), "Joining the domain"),
        ("the metrics", crate::support::http(&lab.controller_address(), "/metrics"), "winpool_"),
        ("a status", management.get("wnp,wm,wh -A", "{.items[*].status}"), "InvalidSecret"),
        ("a machine or a host", management.run("get wm,wh -A -o json"), "providerID"),
        ("an Event", management.run("get events -A -o json"), "InvalidSecret"),
        ("the hosted cluster", hosted.run("get nodes,events -A -o json"), "kubeletVersion"),
    ] {
        assert!(text.contains(expected_content), "{source} has no {expected_content}");
        for spelling in secrets.into_iter().flat_map(spellings) {
            assert_eq!(text.lines().find(|line| line.contains(&spelling)), None, "{spelling} is in {source}");
        }
    }
}
