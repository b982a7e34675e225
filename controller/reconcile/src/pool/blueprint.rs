//! Works out what a pool's nodes are to run, or the first thing that stands in the way.

use super::launch;
use super::releases::{self, Usable};
use crate::clusters::{Guest, Sight, network_operator};
use crate::context::{Context, Role};
use crate::error::request_failed;
use crate::objects::Key;
use crate::queue::reference;
use crate::sources::Sources;
use kube::api::{Patch, PatchParams};
use std::sync::Arc;
use winpool_api::launch::Launch;
use winpool_api::state::PoolState;
use winpool_api::version::Version;
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_model::facts::{ClusterFacts, NodeFacts, PodNetwork};
use winpool_model::hosted::HostedCluster;
use winpool_model::registries::Registries;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::{cluster, network, release, settings};
use winpool_windows::{Blueprint, WinHttpProxy};

pub struct Resolved {
    pub blueprint: Blueprint,
    pub launch: Option<Launch>,
    /// What the release is fetched with.
    pub registries: Registries,
    pub held_back: Option<StatusMessage>,
}

/// The pool's cluster, once it is known to be usable.
pub struct Ground<'a> {
    hosted: &'a HostedCluster,
    pub guest: &'a Guest,
    pub facts: ClusterFacts,
}

pub fn own_cluster<'a>(
    pool: &WindowsNodePool,
    state: &PoolState,
    sight: &'a Sight,
    machines: &[Arc<WindowsMachine>],
) -> Result<(&'a HostedCluster, &'a Guest), StatusMessage> {
    let hosted =
        cluster::usable(sight.hosted.as_ref().map_err(StatusMessage::clone)?.as_ref(), &pool.spec.cluster_name.0)?;
    cluster::check_binding(hosted, machines.iter().map(|machine| &machine.spec.infra_id).chain(&state.infra_id))?;
    Ok((hosted, sight.guest.as_ref().map_err(StatusMessage::clone)?))
}

pub async fn ground<'a>(
    context: &Context,
    pool: &WindowsNodePool,
    state: &PoolState,
    sight: &'a Sight,
    machines: &[Arc<WindowsMachine>],
    is_paused: bool,
) -> Result<Ground<'a>, StatusMessage> {
    let (hosted, guest) = own_cluster(pool, state, sight, machines)?;
    let network = pod_network(context, pool, hosted, guest, is_paused).await?;
    let port = context.monitoring_settings(&Key::beside(pool, &pool.spec.cluster_name.0)).exporter_port();
    let facts = cluster::facts(
        hosted,
        guest.access.clone()?,
        guest.registries.clone()?,
        network,
        pool.spec.platform.kind,
        port,
    )?;
    Ok(Ground { hosted, guest, facts })
}

pub async fn resolve(
    context: &Arc<Context>,
    pool: &WindowsNodePool,
    state: &PoolState,
    Ground { hosted, guest, facts }: Ground<'_>,
    machines: &[Arc<WindowsMachine>],
) -> Result<Resolved, StatusMessage> {
    let control_plane = control_plane(hosted, guest)?;
    release::check_skew(release::wanted_version(&pool.spec, state, control_plane), control_plane)?;
    let node = node_facts(context, pool).await?;
    let Usable { release, registries, held_back } =
        releases::usable(context, pool, state, control_plane, &facts).await?;
    settings::kubelet::check_release(&node.settings, &release)?;
    let launch =
        launch::resolve(context, pool, state, machines, hosted, &release.version, WinHttpProxy::of(&facts)).await?;
    // Making one renders a whole node, and each step of each machine leads here.
    let published = context.published.lock().get(&Key::of(pool)).cloned();
    let last = published.as_ref().and_then(|published| published.blueprint.as_ref());
    let kept = last.filter(|last| last.is_made_of(&release, &facts, &node)).cloned();
    Ok(Resolved {
        blueprint: kept.unwrap_or_else(|| Blueprint::new(release, facts, node)),
        launch,
        registries,
        held_back,
    })
}

pub fn control_plane(hosted: &HostedCluster, guest: &Guest) -> Result<Version, StatusMessage> {
    guest.version.map_or_else(|| cluster::version(hosted), Ok)
}

pub async fn node_facts(context: &Context, pool: &WindowsNodePool) -> Result<NodeFacts, StatusMessage> {
    let (key, node) = (Key::of(pool), pool.spec.node.clone().unwrap_or_default());
    settings::check_kubelet(&node)?;
    let sources = Sources { context, namespace: &key.namespace };
    sources.node_secrets(&node).await.1?;
    sources.node(node).await
}

async fn pod_network(
    context: &Context,
    pool: &WindowsNodePool,
    hosted: &HostedCluster,
    guest: &Guest,
    is_paused: bool,
) -> Result<PodNetwork, StatusMessage> {
    let key = &Key::beside(pool, &pool.spec.cluster_name.0);
    let settings = context.stores.settings.get(&reference(key));
    match network::plan(
        hosted,
        settings.as_ref().and_then(|settings| settings.spec.network.as_ref()),
        &guest.network,
        pool.spec.windows_version,
    )? {
        network::Plan::Use(network) => Ok(network),
        network::Plan::Enable(change) if context.role == Role::Onlooker => Ok(network::once_enabled(&change)),
        network::Plan::Enable(_) if is_paused => {
            Err(Reason::Paused.message("The hybrid overlay will be enabled once pausedUntil has passed."))
        }
        network::Plan::Enable(change) => {
            let api = network_operator(&guest.client);
            api.patch("cluster", &PatchParams::default(), &Patch::Merge(change))
                .await
                .map_err(|error| request_failed(&error))?;
            context.clusters.look_again(key);
            Err(Reason::WaitingForCluster.message("Enabling OVN's hybrid overlay."))
        }
    }
}
