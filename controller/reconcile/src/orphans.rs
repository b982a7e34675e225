//! Deletes VMs that carry a cluster's owner tag but that no machine stands for.

use crate::context::Context;
use crate::error::Error;
use crate::objects::Key;
use crate::pool::Published;
use crate::queue::reference;
use futures::future::join_all;
use jiff::Timestamp;
use kube::api::ListParams;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use winpool_api::WindowsMachine;
use winpool_model::Reason;
use winpool_plan::orphans::choose;

const LIMIT: Duration = Duration::from_secs(60);

/// One pool sweeps for all of its cluster's at one site, and none does while any of them is paused.
pub async fn sweep(context: &Arc<Context>) {
    let mut clusters = HashMap::<_, Vec<_>>::new();
    for (key, pool) in context.published.lock().iter() {
        let cluster = (key.namespace.clone(), pool.spec.cluster_name.0.clone());
        clusters.entry(cluster).or_default().push((key.clone(), pool.clone()));
    }
    let unpaused = clusters.values().filter(|pools| pools.iter().all(|(_, pool)| !pool.is_paused));
    let mut sweepers = HashMap::new();
    for entry in unpaused.flatten() {
        let site = entry.1.launch.as_ref().map(|launch| (entry.1.spec.platform.kind, &launch.owner, &launch.site));
        sweepers.extend(site.map(|site| (site, entry)));
    }
    join_all(sweepers.into_values().map(async |(key, pool)| {
        if let Err(error) =
            tokio::time::timeout(LIMIT, sweep_for(context, key, pool)).await.unwrap_or(Err(Error::Timeout))
        {
            tracing::warn!(key.namespace, pool = key.name, "no sweep for orphaned VMs: {}", error.note());
        }
    }))
    .await;
}

async fn sweep_for(context: &Arc<Context>, key: &Key, published: &Published) -> Result<(), Error> {
    let Some(pool) = context.stores.pools.get(&reference(key)) else { return Ok(()) };
    let sight = context.sight(Key::beside(&*pool, &pool.spec.cluster_name.0));
    let guest = sight.as_ref().and_then(|sight| sight.guest.as_ref().ok());
    let factory = context.provider(pool.spec.platform.kind).ok().and_then(|provider| provider.factory());
    let (Some(guest), Some(factory), Some(launch)) = (guest, factory, &published.launch) else { return Ok(()) };

    let (metrics, platform) = (&context.metrics, pool.spec.platform.kind);
    let mut vms = metrics.provider_call(platform, "list", factory.list(&key.namespace, &launch.site)).await?;
    // So that a few that cannot be deleted do not shield the rest.
    fastrand::shuffle(&mut vms);
    let cached = context.stores.machines.state();
    let cached: Vec<_> = cached.iter().map(|machine| &**machine).collect();
    if choose(&vms, &launch.owner, &cached, &[], Timestamp::now()).is_empty() {
        return Ok(());
    }
    // That there is no machine and no Ready Node is taken only from the API servers.
    let machines = context.api::<WindowsMachine>(&key.namespace).list(&ListParams::default()).await?.items;
    let nodes = guest.nodes().list(&ListParams::default()).await?.items;
    for vm in choose(&vms, &launch.owner, &machines.iter().collect::<Vec<_>>(), &nodes, Timestamp::now()) {
        let note =
            match metrics.provider_call(platform, "discard", factory.discard(&key.namespace, &launch.site, vm)).await {
                Ok(()) => Reason::OrphanDeleted
                    .message(format!("Deleting the VM {}, which has no WindowsMachine and no Ready Node.", vm.id)),
                Err(error) => Error::from(error).note().about(&format!("The orphaned VM {} cannot be deleted", vm.id)),
            };
        context.announce(&*pool, &note).await;
    }
    Ok(())
}
