//! Kubeconfigs on a host, and asking the real API server for a certificate.

use super::{Log, real};
use crate::cluster::pki;
use crate::host::windows::Windows;
use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest as Csr, CertificateSigningRequestSpec};
use kube::api::{ObjectMeta, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use rcgen::{CertificateParams, KeyPair};
use std::time::Duration;

pub const RETRY: Duration = Duration::from_millis(300);

pub fn read_kubeconfig(windows: &Windows, path: &str) -> Result<Kubeconfig> {
    Ok(Kubeconfig::from_yaml(&windows.read_file(path)?)?)
}

pub async fn connect(windows: &Windows, mut kubeconfig: Kubeconfig) -> Result<Client> {
    // The host has no DNS, so only its hosts file knows a name.
    let hosts = windows.read_file(r"C:\Windows\System32\drivers\etc\hosts").unwrap_or_default();
    for cluster in kubeconfig.clusters.iter_mut().flat_map(|named| &mut named.cluster) {
        let server = cluster.server.clone().unwrap_or_default();
        let name = server.trim_start_matches("https://").split(':').next().unwrap_or_default();
        if name.parse::<std::net::Ipv4Addr>().is_err() {
            let entry = hosts
                .lines()
                .map(|line| line.split_whitespace().collect::<Vec<_>>())
                .find(|words| words.get(1) == Some(&name));
            let address = entry.with_context(|| format!("lookup {name}: no such host"))?[0];
            (cluster.server, cluster.tls_server_name) = (Some(server.replacen(name, address, 1)), Some(name.into()));
        }
    }
    let users = kubeconfig.auth_infos.iter_mut().flat_map(|named| &mut named.auth_info);
    let authorities = kubeconfig
        .clusters
        .iter_mut()
        .flat_map(|named| &mut named.cluster)
        .map(|cluster| &mut cluster.certificate_authority);
    for file in users.flat_map(|user| [&mut user.client_certificate, &mut user.client_key]).chain(authorities).flatten()
    {
        if windows.host.traits.runs_real_kubelet {
            *file = real::on_windows(windows, file)?;
        }
        *file = windows.path(file)?.to_string_lossy().into();
    }
    Ok(Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)?)
}

/// Retries a request until it succeeds, as the real programs do while the API server is down.
pub async fn retry<T, F: Future<Output = kube::Result<T>>>(log: &Log, request: impl Fn() -> F) -> T {
    loop {
        match request().await {
            Ok(answer) => return answer,
            Err(error) => log.write(error),
        }
        tokio::time::sleep(RETRY * 4).await;
    }
}

pub fn signing_request(signer: &str, purpose: &str, params: &CertificateParams, key: &KeyPair) -> Result<Csr> {
    Ok(Csr {
        metadata: ObjectMeta { generate_name: Some("csr-".into()), ..Default::default() },
        spec: CertificateSigningRequestSpec {
            request: ByteString(params.serialize_request(key)?.pem()?.into_bytes()),
            signer_name: signer.into(),
            usages: Some(vec!["digital signature".into(), purpose.into()]),
            ..Default::default()
        },
        status: None,
    })
}

/// Waits until someone approves and the controller manager signs. Returns the certificate and its key, as PEM.
pub async fn request(
    client: &Client,
    log: &Log,
    signer: &str,
    purpose: &str,
    params: CertificateParams,
) -> Result<String> {
    let (api, key, options) = (Api::<Csr>::all(client.clone()), pki::key()?, PostParams::default());
    let request = signing_request(signer, purpose, &params, &key)?;
    let name = retry(log, || api.create(&options, &request)).await.name_any();
    log.write(format!("Waiting for {name} to be signed by {signer}"));
    // The real programs watch, and so know at once.
    let mut pause = RETRY / 16;
    loop {
        let status =
            retry(log, || api.get_opt(&name)).await.context("the request was deleted")?.status.unwrap_or_default();
        ensure!(status.conditions.iter().flatten().all(|condition| condition.type_ == "Approved"), "{name} was denied");
        if let Some(certificate) = status.certificate {
            return Ok(String::from_utf8(certificate.0)? + &key.serialize_pem());
        }
        tokio::time::sleep(pause).await;
        pause = RETRY.min(pause + pause / 4);
    }
}
