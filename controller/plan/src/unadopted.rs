//! Nodes that winpool joined but has no record of, as after a restore from an older backup.

use crate::node;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use std::collections::HashSet;
use winpool_api::WindowsMachine;
use winpool_api::keys::POOL_LABEL;
use winpool_api::machine::{HOST_PROVIDER, NodeIdentity};
use winpool_api::version::WindowsVersion;
use winpool_model::facts::Tagged;
use winpool_model::host::Host;

/// The length of the longest machine name that winpool makes.
const MAX_NAME: usize = 15;
const WINDOWS_BUILD_LABEL: &str = "node.kubernetes.io/windows-build";

#[derive(Clone, Debug, PartialEq)]
pub struct UnadoptedNode {
    pub node: NodeIdentity,
    pub is_ready: bool,
    /// The name of the machine that it was joined as.
    pub name: String,
    pub nonce: String,
    /// Its VM, or the `WindowsHost` that has that machine's install.
    pub instance_id: Option<String>,
}

pub fn is_labelled(node: &Node, pool: &str) -> bool {
    node.labels().get(POOL_LABEL).is_some_and(|label| label == pool)
}

/// As far as the Node tells it. That is enough to drain and delete it, but a machine that stays asks its host.
fn identity_of(node: &Node) -> NodeIdentity {
    let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let address = addresses.find(|address| address.type_ == "InternalIP").map(|address| address.address.clone());
    let build = node.labels().get(WINDOWS_BUILD_LABEL).and_then(|build| build.rsplit('.').next()?.parse().ok());
    NodeIdentity {
        name: node.name_any(),
        address: address.unwrap_or_default(),
        aliases: vec![],
        provider_id: node::provider_id(node).unwrap_or_default().into(),
        computer_name: node.name_any(),
        windows_version: build.and_then(WindowsVersion::of_build).unwrap_or(WindowsVersion::DEFAULT),
    }
}

/// The Nodes with the pool's label that no machine has recorded. The label only tells where to look: it is the platform
/// or the host that vouches for a Node.
pub fn unrecorded<'a, 'b>(
    pool: &str,
    nodes: impl Iterator<Item = &'a Node>,
    machines: impl Iterator<Item = &'b WindowsMachine>,
) -> Vec<&'a Node> {
    let recorded: HashSet<_> =
        machines.filter_map(|machine| Some(machine.spec.node.as_ref()?.provider_id.as_str())).collect();
    nodes
        .filter(|node| is_labelled(node, pool))
        .filter(|node| node::provider_id(node).is_some_and(|id| !recorded.contains(id)))
        .collect()
}

impl UnadoptedNode {
    fn new(node: &Node, (name, nonce): (&str, &str), instance_id: Option<String>) -> Option<Self> {
        let is_plain = |text: &str| {
            let is_lower = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
            is_lower && (1..=MAX_NAME).contains(&text.len()) && text.trim_matches('-') == text
        };
        (is_plain(name) && is_plain(nonce)).then(|| Self {
            node: identity_of(node),
            is_ready: node::is_ready(node),
            name: name.into(),
            nonce: nonce.into(),
            instance_id,
        })
    }

    /// `hosts` are those of `namespace`. A Node on a host that is due to be cleaned is not to be adopted.
    pub fn on_host(node: &Node, namespace: &str, hosts: &[Host]) -> Option<Self> {
        let owner = node::provider_id(node)?.strip_prefix(HOST_PROVIDER)?;
        let machine = owner.strip_prefix(namespace)?.strip_prefix('/')?.split_once('/')?;
        if hosts.iter().filter_map(|host| host.leftovers()).any(|left| left.owner == owner) {
            return None;
        }
        let is_its = |host: &&Host| {
            host.claimed_by().map_or(host.found_owner() == Some(owner), |claimant| claimant == machine.0)
        };
        Self::new(node, machine, hosts.iter().find(is_its).map(|host| host.name_any()))
    }

    pub fn on_vm(node: &Node, owner: &str, vms: &[Tagged]) -> Option<Self> {
        let id = node::provider_id(node)?;
        let vm = vms.iter().find(|vm| vm.owner == owner && vm.provider_id.eq_ignore_ascii_case(id))?;
        Self::new(node, vm.mark.rsplit_once('-')?, Some(vm.id.clone()))
    }

    /// A Node that is not Ready, and whose host is unknown, would only make a machine that waits for ever.
    pub fn is_adoptable(&self) -> bool {
        self.is_ready || self.instance_id.is_some()
    }

    /// Whether `machine` has the name that adopting this Node takes, but is not the machine to adopt it.
    pub fn clashes_with(&self, machine: &WindowsMachine, pool: &str) -> bool {
        let can_adopt = machine.spec.pool_name == pool && self.is(machine) && machine.spec.node.is_none();
        machine.name_any() == self.name && !can_adopt
    }

    pub fn is(&self, machine: &WindowsMachine) -> bool {
        machine.metadata.name.as_ref() == Some(&self.name) && machine.spec.nonce == self.nonce
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{host_object, machine, merge_into, node_of, parse, stored};
    use serde_json::json;

    fn labelled(pool: &str, id: &str) -> Node {
        let mut node = node_of(&machine("node", None), "v1.33.4");
        merge_into(&mut node, &json!({"metadata": {"labels": {POOL_LABEL: pool}}, "spec": {"providerID": id}}));
        node
    }

    #[test]
    fn a_node_of_any_machine_or_of_another_pool_is_not_looked_for() {
        let nodes = [labelled("win", "a"), labelled("win", "b"), labelled("other", "c")];
        assert_eq!(unrecorded("win", nodes.iter(), [machine("a", None)].iter()), [&nodes[1]]);
    }

    #[test]
    fn a_host_vouches_only_for_its_own_namespaces_machine() {
        let owner = "clusters/win-1/nonce";
        let mut object = host_object();
        merge_into(&mut object, &json!({"status": {"facts": {"computerName": "h", "build": 1, "owner": owner}}}));
        let on = |id: &str, state: serde_json::Value| {
            let (node, host) = (labelled("win", &format!("winpool://{id}")), stored(object.clone(), parse(state)));
            UnadoptedNode::on_host(&node, "clusters", &[host]).map(|it| it.instance_id)
        };
        assert_eq!(on(owner, json!({})), Some(Some("a".into())));
        assert_eq!(on("clusters/win-1/guess", json!({})), Some(None));
        for foreign in ["clusters-2/win-1/nonce", "clusters/../nonce", "clusters/win-1/no/nce", "clusters//nonce"] {
            assert_eq!(on(foreign, json!({})), None, "{foreign}");
        }
        assert_eq!(on(owner, json!({"claimedBy": "win-0"})), Some(None));
        let left =
            json!({"owner": owner, "clusterName": "demo", "infraID": "demo-1", "node": machine("a", None).spec.node});
        assert_eq!(on(owner, json!({"leftovers": left})), None);
    }

    #[test]
    fn only_a_vm_with_the_clusters_own_tag_is_taken_back() {
        let (id, mark) = ("i-1".to_string(), "win-1-nonce".to_string());
        let vms = [Tagged { id, provider_id: "aws:///a/i-1".into(), owner: "us".into(), mark, created: None }];
        let unadopted = UnadoptedNode::on_vm(&labelled("win", "aws:///a/i-1"), "us", &vms).unwrap();
        assert_eq!(
            (&*unadopted.name, &*unadopted.nonce, unadopted.instance_id.as_deref()),
            ("win-1", "nonce", Some("i-1"))
        );
        assert_eq!(UnadoptedNode::on_vm(&labelled("win", "aws:///a/i-1"), "them", &vms), None);
        assert_eq!(UnadoptedNode::on_vm(&labelled("win", "aws:///a/i-2"), "us", &vms), None);
    }
}
