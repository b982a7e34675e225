//! Finds a pool's Nodes that no machine has recorded, and what they run on.

use crate::clusters::Guest;
use crate::context::Context;
use crate::error::Error;
use crate::objects::Key;
use kube::ResourceExt;
use std::sync::Arc;
use winpool_api::launch::Launch;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_plan::unadopted::{UnadoptedNode, unrecorded};

pub async fn find(
    context: &Context,
    pool: &WindowsNodePool,
    machines: &[Arc<WindowsMachine>],
    guest: &Guest,
    launch: Option<&Launch>,
) -> Result<Vec<UnadoptedNode>, Error> {
    let (key, platform, nodes) = (Key::of(pool), pool.spec.platform.kind, guest.cached_nodes());
    let suspects = unrecorded(&key.name, nodes.iter().map(|node| &**node), machines.iter().map(|machine| &**machine));
    if suspects.is_empty() {
        return Ok(vec![]);
    }
    // A Node can take another pool's label, and the cache may show one that has just left.
    let mut everyone = context.stores.machines.state();
    everyone.retain(|machine| key.shares_namespace(&**machine));
    let mut live = Vec::new();
    for suspect in unrecorded(&key.name, suspects.into_iter(), everyone.iter().map(|machine| &**machine)) {
        live.extend(guest.nodes().get_opt(&suspect.name_any()).await?.filter(|node| node.uid() == suspect.uid()));
    }
    let factory = context.provider(platform).ok().and_then(|provider| provider.factory());
    let mut strays: Vec<_> = match factory.zip(launch).filter(|_| !live.is_empty()) {
        Some((factory, launch)) => {
            let vms =
                context.metrics.provider_call(platform, "list", factory.list(&key.namespace, &launch.site)).await?;
            live.iter().filter_map(|node| UnadoptedNode::on_vm(node, &launch.owner, &vms)).collect()
        }
        None => {
            let hosts = context.stores.hosts.state();
            let hosts: Vec<_> = hosts.iter().map(|host| &**host).filter(|host| key.shares_namespace(*host)).collect();
            live.iter().filter_map(|node| UnadoptedNode::on_host(node, &key.namespace, &hosts)).collect()
        }
    };
    let is_anothers = |stray: &UnadoptedNode, machine: &WindowsMachine| {
        machine.name_any() == stray.name
            && (machine.spec.pool_name != key.name || !stray.is(machine) || machine.spec.node.is_some())
    };
    strays.retain(|stray| !everyone.iter().any(|machine| is_anothers(stray, machine)));
    strays.sort_by(|a, b| a.name.cmp(&b.name));
    strays.dedup_by(|a, b| a.name == b.name);
    Ok(strays)
}
