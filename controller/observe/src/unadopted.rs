//! Finds the Nodes that no machine has recorded, and what they run on.

use crate::cluster::HostedClient;
use crate::observer::Observer;
use crate::sources::request_failed;
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;
use std::sync::Arc;
use winpool_api::WindowsMachine;
use winpool_api::platform::PlatformKind;
use winpool_api::state::OwnedSite;
use winpool_model::StatusMessage;
use winpool_model::facts::Tagged;
use winpool_plan::unadopted::{UnadoptedNode, unrecorded};
use winpool_runtime::Key;

pub struct Search<'a> {
    pub observer: &'a Observer,
    pub pool: Key,
    pub platform: PlatformKind,
    /// `None` for existing hosts.
    pub vms: Option<&'a OwnedSite>,
}

impl Search<'_> {
    pub async fn list_vms(&self) -> Result<Vec<Tagged>, StatusMessage> {
        let Some(vms) = self.vms else { return Ok(vec![]) };
        let listed = self.observer.provider(self.platform)?.list(&self.pool.namespace, &vms.site).await;
        listed.map_err(|error| error.status_message())
    }

    /// `own` are machines of the pool's. With all of them given, a pool at rest looks no further.
    pub async fn find(
        &self,
        hosted: &HostedClient,
        own: &[Arc<WindowsMachine>],
    ) -> Result<Vec<UnadoptedNode>, StatusMessage> {
        let (pool, nodes) = (&self.pool, hosted.cached_nodes());
        let suspects = unrecorded(&pool.name, nodes.iter().map(Arc::as_ref), own.iter().map(Arc::as_ref));
        if suspects.is_empty() {
            return Ok(vec![]);
        }
        // A Node can take another pool's label, and the cache may show one that has just left.
        let everyone = self.observer.cache.machines.in_namespace(&pool.namespace);
        let mut live = Vec::new();
        for suspect in unrecorded(&pool.name, suspects.into_iter(), everyone.iter().map(Arc::as_ref)) {
            let found = hosted.node(&suspect.name_any()).await.map_err(request_failed)?;
            live.extend(found.filter(|node| node.uid() == suspect.uid()));
        }
        let mut found = self.vouched_for(&live).await?;
        found.retain(|node| !everyone.iter().any(|machine| node.clashes_with(machine, &pool.name)));
        found.sort_by(|a, b| a.name.cmp(&b.name));
        found.dedup_by(|a, b| a.name == b.name);
        Ok(found)
    }

    /// Those of the Nodes whose VM's tags, or whose provider ID, name a machine of this namespace.
    async fn vouched_for(&self, nodes: &[Node]) -> Result<Vec<UnadoptedNode>, StatusMessage> {
        if nodes.is_empty() {
            return Ok(vec![]);
        }
        let Some(site) = self.vms else {
            let (namespace, hosts) = (&self.pool.namespace, self.observer.cache.hosts(&self.pool.namespace));
            return Ok(nodes.iter().filter_map(|node| UnadoptedNode::on_host(node, namespace, &hosts)).collect());
        };
        let vms = self.list_vms().await?;
        Ok(nodes.iter().filter_map(|node| UnadoptedNode::on_vm(node, &site.owner, &vms)).collect())
    }
}
