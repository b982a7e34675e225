//! What was installed on a host, given to Kubernetes' real programs. They are Linux builds, so this checks what both
//! systems share.

use crate::support::{Lab, required_path, until};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

const CONFIG: &str = "hosts/host-1/c/winpool/config";
const KUBELET_LOG: &str = "hosts/host-1/c/var/log/kubelet/kubelet.log";

/// The warning that a program logs, without failing, for an unknown field or a deprecated flag.
pub fn config_warning(said: &str) -> Option<&str> {
    said.lines().find(|line| line.contains("lenient decoding") || line.contains("has been deprecated,"))
}

/// Has the program read this configuration, and returns what it said. The same with an unknown field must not pass.
fn check(scratch: &Path, program: &Path, mut config: Value, words: &[String]) -> String {
    let run = |config: &Value| {
        fs::write(scratch.join("checked.json"), config.to_string()).unwrap();
        let mut command = Command::new(program);
        command.current_dir(scratch).env_clear().args(words).arg("--config=checked.json");
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    let said = run(&config);
    assert_eq!(config_warning(&said), None);
    config["unheardOf"] = true.into();
    assert!(config_warning(&run(&config)).is_some());
    said
}

/// This check needs no root.
pub fn the_real_kubelet_and_kube_proxy_accept_their_configuration(lab: &Lab) {
    let programs = Path::new(&std::env::var("WINPOOL_TOOLS").unwrap()).join("bin");
    // With no kubeconfig it stops after checking its configuration, and before it touches this machine.
    let installed = lab.windows("host-1")["services"]["kubelet"]["BinaryPathName"].as_str().unwrap().to_string();
    let flags = installed.split(' ').skip_while(|word| !word.ends_with("kubelet.exe")).skip(1);
    let flags: Vec<_> =
        flags.filter(|flag| !flag.starts_with("--windows-")).map(|flag| flag.replace(r"C:\", "absent/")).collect();
    let config = lab.read(&format!("{CONFIG}/kubelet.json")).replace(r"C:\\winpool\\config\\", &format!("{CONFIG}/"));
    let said = check(&lab.path(""), &programs.join("kubelet"), serde_json::from_str(&config).unwrap(), &flags);
    assert!(said.contains("unable to load bootstrap kubeconfig"), "{said}");
    kube_proxy_understands_its_configuration(lab, &programs);
}

fn kube_proxy_understands_its_configuration(lab: &Lab, programs: &Path) {
    let config = serde_json::from_str(&lab.read(&format!("{CONFIG}/kube-proxy.json"))).unwrap();
    kube_proxy_understands(&lab.path(""), programs, config);
}

/// kube-proxy must write back every value that it was given.
pub fn kube_proxy_understands(scratch: &Path, programs: &Path, mut config: Value) {
    assert_eq!(config["mode"], "kernelspace");
    config["mode"] = "iptables".into();
    let written = scratch.join("understood.yaml");
    let _ = fs::remove_file(&written);
    let said =
        check(scratch, &programs.join("kube-proxy"), config.clone(), &["--write-config-to=understood.yaml".into()]);
    let understood: Value = serde_saphyr::from_str(&fs::read_to_string(written).expect(&said)).unwrap();
    let mut with_ours = understood.clone();
    json_patch::merge(&mut with_ours, &config);
    assert_eq!(understood, with_ours, "{said}");
}

#[test]
fn the_real_kubelet_joins_upgrades_and_leaves() {
    let programs = required_path("WINPOOL_KUBELET");
    let lab = &Lab::up(0);
    lab.add_host("host-1 --quirk containers-installed --quirk real-kubelet");
    // A node may be three minors behind its control plane.
    report_version(lab, "4.19.0");
    lab.management().apply(lab.run("release", "4.16 v1.29.4"));
    lab.apply_pool(json!({"replicas": 1, "version": "4.16"}));
    runs_as_configured(lab, &programs, "v1.29.4");
    let identity = || (lab.hosted().get("node/host-1", "{.metadata.uid}"), certificates(lab));
    let joined = identity();
    // A kubelet that starts before containerd is ready asks again.
    let kinds: Vec<_> = BTreeSet::from_iter(&joined.1).into_iter().collect();
    let [client, serving] = kinds[..] else { panic!("{joined:?}") };
    assert!(client.starts_with("kubernetes.io/kube-apiserver-client-kubelet system:serviceaccount:"), "{client}");
    assert_eq!(serving, "kubernetes.io/kubelet-serving system:node:host-1");
    // A new CA reaches the kubelet only if its own kubeconfig names the file.
    assert!(lab.read("hosts/host-1/c/winpool/pki/kubeconfig").contains("authority: /winpool/config/api-ca.crt"));

    report_version(lab, "4.21.0");
    lab.edit_pool(json!({"version": "4.20"}));
    runs_as_configured(lab, &programs, "v1.33.4");
    lab.edit_pool(json!({"version": "4.21"}));
    runs_as_configured(lab, &programs, "v1.34.3");
    assert_eq!(identity(), joined);

    lab.management().run("delete wnp/win --wait=false");
    lab.await_clean("host-1");
    until(0, || lab.nodes().len());

    lab.management().run("wait --for=delete wnp/win --timeout=10m");
    lab.apply_pool(json!({"replicas": 1, "version": "4.21"}));
    runs_as_configured(lab, &programs, "v1.34.3");
}

fn report_version(lab: &Lab, version: &str) {
    let change = json!([{"op": "replace", "path": "/status/version/history/0/version", "value": version}]);
    lab.management().run(&format!("patch hostedcluster/demo --subresource=status --type=json -p '{change}'"));
}

/// The signer and the requester of each certificate that the kubelet has asked for.
fn certificates(lab: &Lab) -> Vec<String> {
    let not_the_overlays = "csr --field-selector=spec.signerName!=kubernetes.io/kube-apiserver-client";
    lab.hosted().each(not_the_overlays, "{.spec.signerName} {.spec.username}")
}

fn runs_as_configured(lab: &Lab, programs: &str, version: &str) {
    lab.await_ready();
    let node: Value = serde_json::from_str(&lab.hosted().run("get node/host-1 -o json")).unwrap();
    let (status, info) = (&node["status"], &node["status"]["nodeInfo"]);
    assert_eq!([&info["kubeletVersion"], &info["operatingSystem"]], [version, "linux"]);
    assert!(info["containerRuntimeVersion"].as_str().unwrap().starts_with("containerd://1.6."), "{info}");
    assert_eq!(status["addresses"][0], json!({"type": "InternalIP", "address": "192.0.2.11"}));
    assert_eq!(status["capacity"]["pods"], winpool_model::kubelet::MAX_PODS.to_string());
    assert_ne!(status["capacity"]["cpu"], status["allocatable"]["cpu"]);
    assert_eq!(node["metadata"]["labels"]["node.openshift.io/os_id"], "Windows");
    assert_eq!(
        [node["spec"]["providerID"].as_str().unwrap()],
        &lab.management().each("wm", "{.spec.node.providerID}")[..]
    );
    assert_eq!(config_warning(&lab.read(KUBELET_LOG)), None);
    kube_proxy_understands_its_configuration(lab, &Path::new(programs).join(version));
}
