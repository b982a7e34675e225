//! Which certificate requests are approved.

use crate::support::{Lab, until};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::json;

/// Asks as `requester` for a node's certificate: a serving one if it is a node, else a client one.
pub fn ask(lab: &Lab, name: &str, requester: &str, node: &str, addresses: &[&str]) {
    let mut params =
        CertificateParams::new(addresses.iter().map(|address| address.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let (signer, purpose) = if !requester.starts_with("system:node:") {
        ("kube-apiserver-client-kubelet", "client auth")
    } else {
        ("kubelet-serving", "server auth")
    };
    let request = json!({
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": name},
        "spec": {"request": BASE64_STANDARD.encode(pem), "signerName": format!("kubernetes.io/{signer}"), "usages": ["digital signature", purpose]},
    });
    let group = if requester.starts_with("system:node:") { "--as-group=system:nodes" } else { "" };
    lab.hosted()
        .attempt(&format!("create --validate=false -f - --as={requester} {group}"), request.to_string())
        .unwrap();
}

pub fn a_request_for_another_name_or_with_a_foreign_address_is_never_approved(lab: &Lab) {
    let hosted = lab.hosted();
    // Without OVN the second machine stays in its join, and keeps its bootstrap account.
    lab.run("stop", "operators");
    lab.edit_pool(json!({"replicas": 2}));
    until(2, || lab.nodes().len());
    let account =
        format!("system:serviceaccount:kube-system:{}", hosted.names("serviceaccounts -A -l winpool.io/pool")[0]);
    assert!(hosted.attempt(&format!("get nodes --as={account}"), "").unwrap_err().contains("Forbidden"));

    let (node, shared) =
        ("system:node:host-1", "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper");
    let address = hosted.get("node/host-1", "{.status.addresses[0].address}");
    // A node may write any address into its own status, so that must not count.
    hosted.run(r#"patch node/host-1 --subresource=status --type=json -p '[{"op":"add","path":"/status/addresses/-","value":{"type":"ExternalIP","address":"203.0.113.9"}}]'"#);
    let bad: [(_, &str, _, &[&str]); 7] = [
        ("joined-name", &account, "host-1", &[]),
        ("new-name", &account, "intruder", &[]),
        ("shared-account", shared, "host-2", &[]),
        ("client-with-address", &account, "host-2", &["host-2"]),
        ("other-nodes-name", node, "host-1", &["host-2"]),
        ("foreign-dns", node, "host-1", &["host-1", "kubernetes.default.svc"]),
        ("foreign-ip", node, "host-1", &[&address, "203.0.113.9"]),
    ];
    bad.iter().for_each(|(name, requester, node, addresses)| ask(lab, name, requester, node, addresses));

    // Requests are judged in order, so the approval of these two shows that the others have been judged.
    ask(lab, "own-name", &account, "host-2", &[]);
    ask(lab, "renewal", node, "host-1", &["host-1", &address]);
    until(["Approved", "Approved"], || hosted.each("csr own-name renewal", "{.status.conditions[*].type}"));
    lab.run("start", "operators");
    lab.await_ready();
    let verdicts =
        hosted.each(&format!("csr {}", bad.map(|request| request.0).join(" ")), "pending{.status.conditions[*].type}");
    assert_eq!(verdicts, ["pending"; 7]);
    assert!(lab.management().run("events --types=Warning").contains("an address that is not the node's"));
}
