//! The real registry, with images laid out as the Windows Machine Config Operator's.

use super::{PROGRAMS, gzip, program, sha256, tar, tokens};
use crate::cluster::pki::Authority;
use crate::lab::{self, Lab};
use crate::process::Part;
use anyhow::{Context, Result};
use serde_json::{Value, json};

pub const REPOSITORY: &str = "copy/openshift4-wincw/windows-machine-config-rhel9-operator";
const STORE: &str = "registry/data/docker/registry/v2";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// Starts the registry. Its CA is in `registry/ca.crt`.
pub fn start(lab: &Lab) -> Result<()> {
    let program =
        std::env::var_os("WINPOOL_REGISTRY").context("WINPOOL_REGISTRY is not set: install docker-registry")?;
    for (tag, kubelet, is_packed) in
        [("10.20.0", "v1.33.1", false), ("10.20.1", "v1.33.4", false), ("v10.21.2", "v1.34.3", true)]
    {
        put_image(lab, tag, kubelet, is_packed)?;
    }
    let (address, authority) = (lab.address(lab::REGISTRY), Authority::new("registry-ca")?);
    let server = authority.issue("registry", None, vec![address.ip().to_string()])?;
    for (file, text) in
        [("ca.crt", authority.credential().certificate), ("tls.crt", server.certificate), ("tls.key", server.key)]
    {
        lab.write(format!("registry/{file}"), text)?;
    }
    let backend = lab.address(lab::REGISTRY_BACKEND);
    let config = json!({
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": "registry/data"}},
        "http": {"addr": backend, "host": format!("https://{address}")},
        "auth": {"token": tokens::prepare(lab)?},
    });
    lab.write("registry/config.yml", config.to_string())?;
    let registry = Part::new("registry", program.into(), vec!["serve".into(), "registry/config.yml".into()]);
    let front = Part::own(lab, "registry-front", &["serve-registry-front"], &[]);
    for part in [registry.listening(backend), front.listening(address)] {
        part.start(lab)?;
        part.await_ready(lab)?;
    }
    Ok(())
}

/// Stores a blob, and returns its descriptor.
fn put(lab: &Lab, media_type: &str, bytes: &[u8]) -> Result<Value> {
    let hex = sha256(bytes);
    let (digest, links) = (
        format!("sha256:{hex}"),
        if [MANIFEST, INDEX].contains(&media_type) { "_manifests/revisions" } else { "_layers" },
    );
    lab.write(format!("{STORE}/blobs/sha256/{}/{hex}/data", &hex[..2]), bytes)?;
    lab.write(format!("{STORE}/repositories/{REPOSITORY}/{links}/sha256/{hex}/link"), &digest)?;
    Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
}

/// Later versions of the operator pack each program in an archive of its own.
fn put_image(lab: &Lab, tag: &str, kubelet: &str, is_packed: bool) -> Result<()> {
    let mut payload = Vec::new();
    for (name, own_version) in PROGRAMS.into_iter().chain([("csi-proxy", Some("v1.2.1"))]) {
        let (file, bytes) = (format!("{name}.exe"), program(name, own_version.unwrap_or(kubelet)));
        let folder = match name {
            "hybrid-overlay-node" => "payload",
            "host-local" | "win-overlay" => "payload/cni",
            "windows_exporter" => "payload/windows-exporter",
            "csi-proxy" => "payload/csi-proxy",
            _ if name.starts_with("containerd") => "payload/containerd",
            _ => "payload/kube-node",
        };
        payload.push(if is_packed {
            (format!("{folder}/{file}.tar.gz"), gzip(&tar(&[(file, bytes)])?)?)
        } else {
            (format!("{folder}/{file}"), bytes)
        });
    }
    let layers = [tar(&[("etc/os-release".into(), b"ID=rhel".into())])?, tar(&payload)?];
    let rootfs =
        json!({"type": "layers", "diff_ids": layers.each_ref().map(|layer| format!("sha256:{}", sha256(layer)))});
    let labels = json!({"version": format!("v{}", tag.trim_start_matches('v'))});
    let config =
        json!({"os": "linux", "architecture": "amd64", "config": {"Labels": labels}, "rootfs": rootfs}).to_string();
    let layers = layers.iter().map(|layer| put(lab, "application/vnd.oci.image.layer.v1.tar+gzip", &gzip(layer)?));
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": put(lab, "application/vnd.oci.image.config.v1+json", config.as_bytes())?,
        "layers": layers.collect::<Result<Vec<_>>>()?,
    });
    let mut top = put(lab, MANIFEST, manifest.to_string().as_bytes())?;
    if is_packed {
        top["platform"] = json!({"os": "linux", "architecture": "amd64"});
        top = put(
            lab,
            INDEX,
            json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [top]}).to_string().as_bytes(),
        )?;
    }
    lab.write(
        format!("{STORE}/repositories/{REPOSITORY}/_manifests/tags/{tag}/current/link"),
        top["digest"].as_str().context("no digest")?,
    )
}
