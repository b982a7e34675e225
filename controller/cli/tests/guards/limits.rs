//! What is too large, too deep or malformed is refused with its cause, and what is just within a limit is taken.

use crate::parse;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::CertificateSigningRequestSpec as Request;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};
use winpool_model::Reason;
use winpool_net::kubeconfig;
use winpool_plan::{csr, settings};
use winpool_samples::{check, damage, text};
use winpool_windows::call::Reply;

fn framed(json: impl AsRef<[u8]>) -> Vec<u8> {
    format!("winpool-reply<{}>\r\n", BASE64_STANDARD.encode(json)).into()
}

fn reply_with(pointer: &str, value: Value) -> String {
    let mut reply = json!({"report": {
        "computerName": "A", "build": 20348, "patch": 1, "epoch": 1, "freeBytes": 1, "addresses": [], "conflicts": [],
        "install": {
            "owner": "a", "serial": 1, "binaries": [], "removing": false, "settled": true, "unpulled": [], "staged": "a",
            "committed": {"revision": "a", "version": "4.21", "kubernetesVersion": "v1.34", "exporterPort": 9182},
            "failure": {"cause": "Failed", "message": ""}, "updates": {"round": "a", "pending": 0},
        },
    }});
    *reply["report"].pointer_mut(pointer).unwrap() = value;
    reply.to_string()
}

#[test]
fn a_hosts_reply_is_held_to_what_objects_can_store() {
    let (name, list) = (|size| json!("a".repeat(size)), |size| json!(vec!["192.0.2.7"; size]));
    let reply = |pointer, value| Reply::parse(&framed(reply_with(pointer, value)), b"");
    for (pointer, most, beyond, cause) in [
        ("/computerName", name(512), name(513), "512 bytes"),
        ("/install/staged", name(512), name(513), "512 bytes"),
        ("/install/committed/version", name(512), name(513), "512 bytes"),
        ("/addresses", list(4096), list(4097), "4096 entries"),
        ("/install/unpulled", list(4096), list(4097), "4096 entries"),
        ("/install/serial", json!(999_999_999), json!(1_000_000_000), "out of range"),
        ("/install/updates/pending", json!(999_999_999), json!(u32::MAX), "out of range"),
        ("/install/committed/exporterPort", json!(1), json!(0), "out of range"),
        ("/addresses", list(1), json!(["a; b"]), "malformed"),
    ] {
        assert_eq!(reply(pointer, most).error, None, "{pointer}");
        let Reply { report, error } = reply(pointer, beyond);
        assert!(report.is_none() && error.unwrap().message.contains(cause), "{pointer}");
    }
    let wordy = reply("/install/failure/message", name(500_000)).report.unwrap();
    assert_eq!(wordy.install.unwrap().failure.unwrap().message.len(), 1000);
    for start in [r#"{"report":"#, r#"{"unknown":"#] {
        let deep = Reply::parse(&framed(start.to_string() + &"[".repeat(500_000)), b"");
        assert!(deep.error.unwrap().message.contains("malformed"));
    }
}

#[test]
fn a_reply_is_found_in_any_noise_and_a_damaged_one_never_passes_for_silence() {
    check(500, (text(30), text(30), damage()), |(name, trailer, damage)| {
        let json = reply_with("/computerName", json!(name));
        let noise = damage.apply(&framed("{}"));
        let stdout = [noise.clone(), framed(&json), trailer.into()].concat();
        assert_eq!(Reply::parse(&stdout, &noise).report.unwrap().computer_name, name);
        for stdout in [damage.apply(&framed(&json)), framed(damage.apply(json.as_bytes()))] {
            let Reply { report, error } = Reply::parse(&stdout, &noise);
            assert!(report.is_some() || error.is_some_and(|error| error.reason == Reason::HostCommandFailed));
        }
    });
}

const KUBECONFIG: &str = "current-context: x
contexts: [{name: x, context: {cluster: c, user: u}}]
clusters:
- name: c
  cluster: {server: 'https://api.example.com:6443', certificate-authority-data: UEVN}
users: [{name: u, user: {token: hunter2}}]
";

#[test]
fn a_kubeconfig_is_held_to_its_size_its_depth_and_a_plain_address() {
    let padded = |size: usize| format!("{KUBECONFIG}{}", "\n".repeat(size - KUBECONFIG.len()));
    assert!(kubeconfig::endpoint(padded(256 << 10).as_bytes()).is_ok());
    let extended = |value: String| format!("{KUBECONFIG}extensions:\n- name: a\n  extension: {value}\n");
    assert!(kubeconfig::endpoint(extended("[[&a0 [x], *a0]]".into()).as_bytes()).is_ok());
    let laughs: String = (1..30).map(|level| format!(", &a{level} [*a{0}, *a{0}, *a{0}]", level - 1)).collect();
    for (text, cause) in [
        (padded((256 << 10) + 1), "256 KiB"),
        (extended(format!("{}{}", "[".repeat(65), "]".repeat(65))), "cannot be parsed"),
        (extended(format!("[&a0 [x]{laughs}]")), "cannot be parsed"),
        (KUBECONFIG.replace("https://", "https://me:hunter2@"), "a login"),
        (KUBECONFIG.replace(":6443", "/?token=hunter2"), "a query"),
        (KUBECONFIG.replace("api.", "a\"&$(b)."), "no DNS name"),
    ] {
        let refusal = kubeconfig::endpoint(text.as_bytes()).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}, and not {cause}");
    }
}

#[test]
fn a_damaged_kubeconfig_gives_a_refusal_or_an_address_that_needs_no_quoting() {
    let plain = regex_lite::Regex::new(r#"^https://[-\w.]+(:[0-9]+)?(/[^"\s\\]*)?$"#).unwrap();
    check(1000, damage(), |damage| {
        if let Ok((server, _)) = kubeconfig::endpoint(&damage.apply(KUBECONFIG.as_bytes())) {
            assert!(plain.is_match(&server), "{server}");
        }
    });
}

/// A serving request of the node `a`, in DER.
fn request(names: usize) -> Vec<u8> {
    let mut params = CertificateParams::new(vec!["a".to_string(); names]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    params.distinguished_name.push(DnType::CommonName, "system:node:a");
    params.serialize_request(&KeyPair::generate().unwrap()).unwrap().der().to_vec()
}

fn pem(der: &[u8]) -> Vec<u8> {
    let label = "CERTIFICATE REQUEST-----";
    format!("-----BEGIN {label}\n{}\n-----END {label}\n", BASE64_STANDARD.encode(der)).into()
}

fn verdict(pem: Vec<u8>) -> Result<(), &'static str> {
    let identity =
        json!({"name": "a", "address": "192.0.2.7", "providerID": "a", "computerName": "a", "windowsVersion": "2022"});
    let spec = json!({"poolName": "p", "clusterName": "c", "infraID": "i", "platform": "BareMetal", "token": "t", "node": identity});
    let asked = parse(json!({
        "request": "", "signerName": "kubernetes.io/kubelet-serving", "username": "system:node:a", "groups": ["system:nodes"],
        "usages": ["digital signature", "server auth"],
    }));
    let node = parse(json!({"metadata": {"name": "a"}, "spec": {"providerID": "a"}}));
    csr::check(
        &Request { request: ByteString(pem), ..asked },
        &parse(json!({"metadata": {}, "spec": spec})),
        Some(&node),
    )
}

#[test]
fn a_certificate_request_is_held_to_its_size_and_to_what_was_signed() {
    assert_eq!(verdict(pem(&request(3000))), Ok(()));
    assert_eq!(verdict(pem(&request(5000))), Err("it is larger than 16 KiB"));
    assert_eq!(verdict(pem(&[0x30, 0x80].repeat(5000))), Err("it is not a certificate request"));
    let whole = request(1);
    let subject = b"system:node:a";
    check(500, (damage(), 4..150_usize, 0..8_u8), |(damage, byte, bit)| {
        let der = damage.apply(&whole);
        let has_subject = der.windows(subject.len()).any(|window| window == subject);
        assert!(verdict(pem(&der)).is_err() || has_subject);
        // After the outer header come 150 bytes and more that the signature covers.
        let mut flipped = whole.clone();
        flipped[byte] ^= 1 << bit;
        assert!(verdict(pem(&flipped)).is_err());
    });
}

#[test]
fn the_kubelets_overrides_are_held_to_their_size_and_depth() {
    let check = |value| settings::check_kubelet(&parse(json!({"kubelet": {"a": value}}))).map_err(|why| why.message);
    let nested = |depth| (1..depth).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!([check(nested(16)), check(json!("a".repeat(63 << 10)))], [Ok(()), Ok(())]);
    assert!(check(nested(17)).unwrap_err().contains("16 deep"));
    assert!(check(json!("a".repeat(64 << 10))).unwrap_err().contains("64 KiB"));
}
