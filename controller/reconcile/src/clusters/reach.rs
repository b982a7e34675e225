//! One look at a cluster, over the connection of the last look if that still serves.

use super::connection::{Connection, unreachable};
use super::control_plane::ControlPlane;
use super::{Guest, external, survey};
use crate::context::Context;
use crate::objects::Key;
use crate::sources::Sources;
use std::sync::Arc;
use tokio::sync::Notify;
use winpool_model::StatusMessage;
use winpool_model::hosted::HostedCluster;
use winpool_model::registries::Registries;
use winpool_plan::{advice, cluster};

pub async fn reach(
    context: &Arc<Context>,
    key: &Key,
    hosted: &Result<Option<HostedCluster>, StatusMessage>,
    connection: &mut Option<Connection>,
    look_again: &Arc<Notify>,
) -> Result<Guest, StatusMessage> {
    let hosted = cluster::usable(hosted.as_ref().map_err(StatusMessage::clone)?.as_ref(), &key.name)?;
    let infra_id = &hosted.spec.infra_id;
    let mut connect =
        async |address| match connection.take().filter(|kept| kept.is_alive() && kept.is_for(&address, infra_id)) {
            Some(kept) => Ok(kept),
            None => Connection::open(context, key, infra_id, address, look_again.clone()).await,
        };
    let (current, access, version) = if let Some(given) = &hosted.external {
        let address = external::address(context, key, given).await?;
        let current = connect(address.clone()).await?;
        let version = external::version(&current.client, &current.url).await?;
        external::check_identity(context, key, &current.client, infra_id).await?;
        let access = external::node_access(&current.client, &address, given).await;
        (current, access, Some(version))
    } else {
        let plane = ControlPlane::find(&context.client, key).await?;
        let address = plane.address(context.hosted_api.secret_name(), context.hosted_api.clone()).await?;
        (connect(address).await?, plane.node_access().await, None)
    };

    let Connection { client, nodes, url, monitoring, pending, opened, offered, .. } = &*connection.insert(current);
    // These also show that the API still answers, which a quiet watch does not.
    let (network, system) = tokio::try_join!(survey::network(client), survey::system_daemon_sets(client))
        .map_err(|error| unreachable(url, &error))?;
    let (registries, all) = (registries(context, key, hosted).await, nodes.state());
    let advice = advice::of(
        &all.iter().map(|node| &**node).collect::<Vec<_>>(),
        &system,
        &hosted.spec.image_content_sources,
        &hosted.spec.configuration.proxy,
    );
    Ok(Guest {
        client: client.clone(),
        nodes: nodes.clone(),
        pending: pending.clone(),
        connected: *opened,
        access,
        registries,
        network,
        advice,
        version,
        monitoring: monitoring.clone(),
        offered: offered.clone(),
    })
}

async fn registries(context: &Context, key: &Key, hosted: &HostedCluster) -> Result<Registries, StatusMessage> {
    let spec = &hosted.spec;
    let bundles = [spec.additional_trust_bundle.name.as_str(), &spec.configuration.proxy.trusted_ca.name];
    let base = Registries { mirrors: spec.image_content_sources.clone(), ..Default::default() };
    Sources { context, namespace: &key.namespace }.registries(base, &spec.pull_secret.name, &bundles).await
}
