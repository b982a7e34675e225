//! The cluster and the namespace where a HostedCluster's VMs are.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::HashMap;
use winpool_api::launch::Site;
use winpool_api::platform::PlatformKind;
use winpool_api::pool::PoolSpec;
use winpool_cloud::hosted_platform;
use winpool_cloud::objects::{self, InfraNamespace};
use winpool_model::hosted::control_plane_namespace;
use winpool_model::{Reason, SecretText, StatusMessage, text};
use winpool_net::kubeconfig;
use winpool_provider::{Error, ProvisionRequest};

struct Connection {
    kubeconfig: SecretText,
    client: Client,
}

pub struct Infrastructure {
    management: Client,
    /// By the namespace and name of the Secret.
    external: Mutex<HashMap<(String, String), Connection>>,
}

/// The one namespace that the cluster's cloud controller manager looks in.
pub fn site(request: &ProvisionRequest) -> Result<Site, StatusMessage> {
    let platform: Value = hosted_platform(request, PlatformKind::KubeVirt)?;
    let text = |pointer| platform.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_string();
    let own = || control_plane_namespace(request.namespace, &request.pool.cluster_name.0);
    let secret = text("/credentials/infraKubeConfigSecret/name");
    Ok(Site {
        // Without a kubeconfig of its own, a cluster could otherwise use the controller's rights in any namespace.
        namespace: if secret.is_empty() { own() } else { text("/credentials/infraNamespace") },
        credentials_key: text("/credentials/infraKubeConfigSecret/key"),
        credentials_secret: secret,
        ..Default::default()
    })
}

/// A machine can be written by hand. The controller's own rights serve only its pool's own control plane.
pub fn check_site(site: &Site, pool_namespace: &str, pool: &PoolSpec) -> Result<(), StatusMessage> {
    let is_own = pool.platform.kind == PlatformKind::KubeVirt
        && site.namespace == control_plane_namespace(pool_namespace, &pool.cluster_name.0);
    if site.credentials_secret.is_empty() && !is_own {
        return Err(Reason::ValidationFailed
            .message("Its launch names a namespace that is not its cluster's. Delete this machine."));
    }
    Ok(())
}

impl Infrastructure {
    pub fn new(management: Client) -> Self {
        Self { management, external: Mutex::default() }
    }

    pub async fn infra(&self, pool_namespace: &str, site: &Site) -> Result<InfraNamespace, Error> {
        let is_external = !site.credentials_secret.is_empty();
        let client = if is_external { self.connect(pool_namespace, site).await? } else { self.management.clone() };
        Ok(InfraNamespace { client, namespace: site.namespace.clone(), tenant: pool_namespace.into() })
    }

    async fn connect(&self, namespace: &str, site: &Site) -> Result<Client, Error> {
        let (name, entry) = (&site.credentials_secret, &site.credentials_key);
        let secret = objects::get(Api::<Secret>::namespaced(self.management.clone(), namespace), name).await?;
        let missing = || format!("The HostedCluster's Secret {name} with the entry {entry} does not exist. Create it.");
        let bytes = secret.and_then(|secret| secret.data?.remove(entry));
        let bytes = bytes.ok_or_else(|| Error::from(Reason::SecretNotFound.message(missing())))?.0;
        let key = (namespace.to_string(), name.clone());
        let kubeconfig = SecretText::from(text::decode(&bytes).text);
        if let Some(cached) = self.external.lock().get(&key).filter(|cached| cached.kubeconfig == kubeconfig) {
            return Ok(cached.client.clone());
        }
        let invalid = |fault: &str| {
            Reason::InvalidSecret.message(format!("The kubeconfig in the Secret {name} {fault}. Correct it."))
        };
        let client = Client::try_from(kubeconfig::config(&bytes).await.map_err(invalid)?);
        let client = client.map_err(|error| invalid("lacks a usable certificate or key").caused_by(error))?;
        self.external.lock().insert(key, Connection { kubeconfig, client: client.clone() });
        Ok(client)
    }
}
