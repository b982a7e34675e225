//! A light host's kubelet and overlay: the real bootstrap, certificates, Node and Lease, in as few requests as can be.

use super::Host;
use crate::cluster::{ControlPlane, ovn, pki};
use crate::host::windows::split_command_line;
use crate::host::{MEMORY_BYTES, PROCESSORS};
use crate::programs::signing_request;
use anyhow::{Context, Result, bail};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

/// A real kubelet's interval for renewing its Lease. It holds while a change is on trial, which waits for a renewal.
const RENEWAL: Duration = Duration::from_secs(10);
/// At rest nothing reads the Leases, and renewing a thousand so often would take all the CPU.
const RENEWAL_AT_REST: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const IMAGES: usize = 10;

pub struct Cluster {
    url: String,
    authority: String,
    /// Plays OVN's control plane.
    ovn: Client,
}

impl Cluster {
    pub fn new(plane: &ControlPlane, ovn: Client) -> Self {
        Self { url: plane.url.clone(), authority: plane.authority(), ovn }
    }

    async fn connect(&self, user: Value) -> Result<Client> {
        let kubeconfig = Kubeconfig::from_yaml(&pki::kubeconfig(&self.url, &self.authority, user, "default")?)?;
        Ok(Client::try_from(Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?)?)
    }
}

/// What a HostState says of the kubelet.
#[derive(Clone)]
pub struct Setup {
    name: String,
    version: String,
    spec: Value,
}

impl Setup {
    pub fn read(state: &Value, version: String) -> Result<Self> {
        let mut services = state["services"].as_array().into_iter().flatten();
        let service = services.find(|service| service["name"] == "kubelet").context("no kubelet service")?;
        let words = split_command_line(service["command"].as_str().unwrap_or_default());
        let flag =
            |name: &str| words.iter().find_map(|word| word.strip_prefix(name)).with_context(|| format!("no {name}"));
        let (path, mut files) = (flag("--config=")?, service["files"].as_array().into_iter().flatten());
        let text = files.find(|file| file["path"] == path).and_then(|file| file["parts"][0]["text"].as_str());
        let config: Value = serde_json::from_str(text.context("no kubelet configuration")?)?;
        let spec = json!({"providerID": config["providerID"], "taints": config["registerWithTaints"]});
        Ok(Self { name: flag("--hostname-override=")?.into(), version, spec })
    }
}

pub struct Kubelet {
    client: Client,
    _renewing: AbortOnDropHandle<()>,
}

impl Kubelet {
    /// Returns the kubelet's client, which stands in for the certificate that a real one keeps on disk.
    pub fn stop(self) -> Client {
        self.client
    }
}

pub async fn start(
    host: &Arc<Host>,
    setup: &Setup,
    known: Option<Client>,
    bootstrap: Option<String>,
) -> Result<Kubelet> {
    let client = match known {
        Some(client) => client,
        None => join(host, setup, &bootstrap.context("no bootstrap kubeconfig")?).await?,
    };
    let ready = Patch::Strategic(json!({"status": status(host, setup, true)}));
    Api::<Node>::all(client.clone()).patch_status(&setup.name, &PatchParams::default(), &ready).await?;
    let leases = Api::namespaced(client.clone(), "kube-node-lease");
    renew(&leases, &setup.name).await?;

    let (host, name) = (host.clone(), setup.name.clone());
    let renewing = tokio::spawn(async move {
        loop {
            sleep(RENEWAL).await;
            if host.record.borrow().as_ref().is_none_or(|record| record.trial.is_none()) {
                sleep(RENEWAL_AT_REST).await;
            }
            renew(&leases, &name).await.unwrap_or_else(|error| host.log_error(&error));
        }
    });
    Ok(Kubelet { client, _renewing: AbortOnDropHandle::new(renewing) })
}

async fn join(host: &Host, setup: &Setup, bootstrap: &str) -> Result<Client> {
    let (given, name): (Value, _) = (serde_json::from_str(bootstrap)?, &setup.name);
    let cluster = host.shared.clusters.iter().find(|cluster| given["clusters"][0]["cluster"]["server"] == cluster.url);
    let cluster = cluster.context("the bootstrap kubeconfig names an unknown server")?;
    let subject = |addresses| pki::params(&format!("system:node:{name}"), Some("system:nodes"), addresses);

    let bootstrap_client = cluster.connect(given["users"][0]["user"].clone()).await?;
    let own =
        certificate(&bootstrap_client, "kube-apiserver-client-kubelet", "client auth", subject(vec![])?, None).await?;
    let client = cluster.connect(own.as_user()).await?;
    let labels = json!({
        "kubernetes.io/os": "windows", "kubernetes.io/arch": "amd64", "kubernetes.io/hostname": name,
        "node.kubernetes.io/windows-build": "10.0.20348", "node.openshift.io/os_id": "Windows",
    });
    let node =
        json!({"metadata": {"name": name, "labels": labels}, "spec": setup.spec, "status": status(host, setup, false)});
    Api::<Node>::all(client.clone()).create(&PostParams::default(), &serde_json::from_value(node)?).await?;

    let overlay = pki::params(&format!("system:ovn-node:{name}"), Some("system:ovn-nodes"), vec![])?;
    certificate(&client, "kube-apiserver-client", "client auth", overlay, Some(&cluster.ovn)).await?;
    let subnet = Ipv4Addr::from_bits(Ipv4Addr::new(10, 136, 0, 0).to_bits() + (host.number << 5));
    let annotating = Patch::Merge(json!({"metadata": {"annotations": {ovn::SUBNET: format!("{subnet}/27")}}}));
    Api::<Node>::all(cluster.ovn.clone()).patch(name, &PatchParams::default(), &annotating).await?;

    let serving = subject(vec![name.clone(), host.address().to_string()])?;
    certificate(&client, "kubelet-serving", "server auth", serving, None).await?;
    Ok(client)
}

/// Requests a certificate. Without an `approver`, it waits for the controller to approve it.
async fn certificate(
    client: &Client,
    signer: &str,
    purpose: &str,
    params: rcgen::CertificateParams,
    approver: Option<&Client>,
) -> Result<pki::Credential> {
    let (api, key) = (Api::<Csr>::all(client.clone()), pki::key()?);
    let request = signing_request(&format!("kubernetes.io/{signer}"), purpose, &params, &key)?;
    let (mut name, mut pause) = (None, FIRST_PAUSE);
    loop {
        match &name {
            None => match api.create(&PostParams::default(), &request).await {
                // The API server may not have seen a new account or its binding yet.
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 401 | 403) && pause < LONGEST_PAUSE => {}
                created => {
                    let name = name.insert(created?.name_any());
                    if let Some(approver) = approver {
                        let verdict = json!({"type": "Approved", "status": "True", "reason": "OvnKubeNodeIdentity"});
                        let approval = Patch::Merge(json!({"status": {"conditions": [verdict]}}));
                        Api::<Csr>::all(approver.clone())
                            .patch_approval(name, &PatchParams::default(), &approval)
                            .await?;
                    }
                }
            },
            Some(name) => {
                let status = api.get(name).await?.status.unwrap_or_default();
                if let Some(signed) = status.certificate {
                    return Ok(pki::Credential { certificate: String::from_utf8(signed.0)?, key: key.serialize_pem() });
                } else if status.conditions.iter().flatten().any(|condition| condition.type_ != "Approved") {
                    bail!("{name} was refused");
                }
            }
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

async fn renew(leases: &Api<Lease>, name: &str) -> Result<()> {
    let spec =
        json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": MicroTime(jiff::Timestamp::now())});
    let lease =
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": spec});
    Ok(leases.patch(name, &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await.map(drop)?)
}

/// A status as large as a real Node's, since the controller caches it.
fn status(host: &Host, setup: &Setup, is_ready: bool) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now, "lastTransitionTime": now})
    };
    let (reason, message) = match is_ready {
        true => ("KubeletReady", "kubelet is posting ready status"),
        false => ("KubeletNotReady", "container runtime network not ready"),
    };
    let room = json!({"cpu": PROCESSORS.to_string(), "memory": MEMORY_BYTES.to_string(), "ephemeral-storage": "120Gi", "pods": "250"});
    let image = |number| json!({"names": [format!("registry.example.com/app-{number}@sha256:{number:064}")], "sizeBytes": 1 << 30});
    json!({
        "capacity": room,
        "allocatable": room,
        "conditions": [
            condition("MemoryPressure", false, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
            condition("DiskPressure", false, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
            condition("PIDPressure", false, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
            condition("Ready", is_ready, reason, message),
        ],
        "addresses": [{"type": "InternalIP", "address": host.address()}, {"type": "Hostname", "address": setup.name}],
        "images": (0..IMAGES).map(image).collect::<Vec<_>>(),
        "nodeInfo": {
            "kubeletVersion": setup.version, "operatingSystem": "windows", "architecture": "amd64",
            "osImage": "Windows Server 2022 Datacenter", "kernelVersion": "10.0.20348.3000",
            "containerRuntimeVersion": "containerd://1.7.27",
        },
    })
}
