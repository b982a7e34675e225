//! A machine's own accounts in the hosted cluster: one to join with, and on Azure one for cloud-node-manager.

use jiff::SignedDuration;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use std::time::Duration;
use winpool_api::machine::BOOTSTRAP_NAMESPACE;
use winpool_api::{WindowsMachine, keys};
use winpool_model::platform::PlatformDescriptor;
use winpool_plan::orphans;
use winpool_runtime::{Key, Reader, Scope, Writer};

/// The join's own limit starts only after the reboot for the Containers feature.
const REBOOT_ALLOWANCE: SignedDuration = SignedDuration::from_mins(30);
const LONGEST_LIFE: SignedDuration = SignedDuration::from_hours(24);
const TOKEN_POLLS: usize = 40;
const TOKEN_PAUSE: Duration = Duration::from_millis(250);

fn metadata(machine: &WindowsMachine, name: &str) -> ObjectMeta {
    let labels = [(keys::POOL_LABEL.into(), machine.spec.pool_name.clone())].into();
    ObjectMeta { name: Some(name.into()), labels: Some(labels), ..Default::default() }
}

fn namespaced(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta { namespace: Some(BOOTSTRAP_NAMESPACE.into()), ..metadata }
}

async fn create(hosted: &Writer, machine: &WindowsMachine, name: &str, role: &str) -> kube::Result<()> {
    let account = ServiceAccount { metadata: namespaced(metadata(machine, name)), ..Default::default() };
    hosted.create_if_absent(&account, "created an account for the machine").await?;
    let subject = Subject {
        kind: "ServiceAccount".into(),
        name: name.into(),
        namespace: Some(BOOTSTRAP_NAMESPACE.into()),
        api_group: None,
    };
    bind(hosted, metadata(machine, name), subject, role).await
}

async fn bind(hosted: &Writer, metadata: ObjectMeta, subject: Subject, role: &str) -> kube::Result<()> {
    let role_ref =
        RoleRef { kind: "ClusterRole".into(), name: role.into(), api_group: "rbac.authorization.k8s.io".into() };
    let binding = ClusterRoleBinding { metadata, role_ref, subjects: Some(vec![subject]) };
    hosted.create_if_absent(&binding, "granted the machine a role").await
}

/// Deleting an account voids its tokens, and takes its token Secret along.
async fn delete(hosted: &Writer, name: &str) -> kube::Result<()> {
    hosted.delete_by_key::<ClusterRoleBinding>(&Key::global(name), "revoked a role of the machine").await?;
    hosted
        .delete_by_key::<ServiceAccount>(&Key::new(BOOTSTRAP_NAMESPACE, name), "deleted an account of the machine")
        .await
}

/// A token that may ask for a certificate, and do nothing else.
pub async fn grant_bootstrap(
    hosted: &Writer,
    machine: &WindowsMachine,
    join_limit: SignedDuration,
) -> kube::Result<String> {
    let name = machine.bootstrap_account();
    create(hosted, machine, &name, "system:node-bootstrapper").await?;
    let life = (join_limit + REBOOT_ALLOWANCE).min(LONGEST_LIFE);
    let request = TokenRequest {
        spec: TokenRequestSpec { expiration_seconds: Some(life.as_secs()), ..Default::default() },
        ..Default::default()
    };
    let accounts = Api::<ServiceAccount>::namespaced(hosted.client(), BOOTSTRAP_NAMESPACE);
    let granted = accounts.create_token_request(&name, &PostParams::default(), &request).await?;
    Ok(granted.status.map(|status| status.token).unwrap_or_default())
}

pub async fn revoke_bootstrap(hosted: &Writer, machine: &WindowsMachine) -> kube::Result<()> {
    delete(hosted, &machine.bootstrap_account()).await
}

/// A backup lacks the machines that began to join after it, and so nothing else would delete their bootstrap accounts.
pub async fn revoke_strays(hosted: &Writer, management: &Reader, pool: &Key) -> kube::Result<()> {
    let of_pool = |namespace| Scope::namespace(namespace).labels(&format!("{}={}", keys::POOL_LABEL, pool.name));
    // A machine is older than its account, so the accounts are read first.
    let accounts: Vec<ServiceAccount> = hosted.reader().list(&of_pool(BOOTSTRAP_NAMESPACE)).await?;
    let machines: Vec<WindowsMachine> = management.list(&of_pool(&pool.namespace)).await?;
    for name in accounts.iter().map(ResourceExt::name_any) {
        if orphans::is_stray_account(&name, &machines) {
            delete(hosted, &name).await?;
        }
    }
    Ok(())
}

fn proxy_binding(machine: &WindowsMachine) -> String {
    format!("{}-proxy", machine.bootstrap_account())
}

/// kube-proxy and flanneld use the kubelet's certificate, which only OpenShift lets read EndpointSlices and all Nodes.
pub async fn grant_proxy(hosted: &Writer, machine: &WindowsMachine) -> kube::Result<()> {
    let Some(node) = &machine.spec.node else { return Ok(()) };
    let subject = Subject { kind: "User".into(), name: format!("system:node:{}", node.name), ..Default::default() };
    bind(hosted, metadata(machine, &proxy_binding(machine)), subject, "system:node-proxier").await
}

pub fn node_manager(machine: &WindowsMachine) -> Option<String> {
    PlatformDescriptor::of(machine.spec.platform).node_manager.map(|_| format!("{}-cloud", machine.bootstrap_account()))
}

/// A kubelet may not lift a taint, so cloud-node-manager gets a token that can read Nodes and change this one. It
/// lasts as long as the machine. `None` if the cluster has not issued it in time.
pub async fn grant_node_manager(hosted: &Writer, machine: &WindowsMachine, name: &str) -> kube::Result<Option<String>> {
    let words = |words: &[&str]| words.iter().map(ToString::to_string).collect::<Vec<_>>();
    let rule = |resources: &[&str], verbs: &[&str], resource_names| PolicyRule {
        api_groups: Some(words(&[""])),
        resources: Some(words(resources)),
        verbs: words(verbs),
        resource_names,
        non_resource_urls: None,
    };
    let Some(node) = &machine.spec.node else { return Ok(None) };
    let rules = vec![
        rule(&["nodes"], &["get", "list", "watch"], None),
        rule(&["nodes", "nodes/status"], &["patch", "update"], Some(vec![node.name.clone()])),
    ];
    let role = ClusterRole { metadata: metadata(machine, name), rules: Some(rules), aggregation_rule: None };
    hosted.create_if_absent(&role, "created a role for cloud-node-manager").await?;
    create(hosted, machine, name, name).await?;

    let annotations = Some([("kubernetes.io/service-account.name".into(), name.into())].into());
    let secret = Secret {
        metadata: ObjectMeta { annotations, ..namespaced(role.metadata) },
        type_: Some("kubernetes.io/service-account-token".into()),
        ..Default::default()
    };
    hosted.create_if_absent(&secret, "asked for cloud-node-manager's token").await?;
    for _ in 0..TOKEN_POLLS {
        let issued = hosted.reader().get::<Secret>(&Key::of(&secret)).await?;
        if let Some(token) = issued.and_then(|issued| issued.data?.remove("token")) {
            return Ok(String::from_utf8(token.0).ok());
        }
        tokio::time::sleep(TOKEN_PAUSE).await;
    }
    Ok(None)
}

pub async fn revoke_all(hosted: &Writer, machine: &WindowsMachine) -> kube::Result<()> {
    if let Some(name) = node_manager(machine) {
        delete(hosted, &name).await?;
        hosted.delete_by_key::<ClusterRole>(&Key::global(&name), "deleted cloud-node-manager's role").await?;
    }
    delete(hosted, &proxy_binding(machine)).await?;
    revoke_bootstrap(hosted, machine).await
}
