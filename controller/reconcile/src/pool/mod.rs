//! Reconciles a `WindowsNodePool`.

pub mod blueprint;
mod board;
mod demand;
mod hold;
mod intents;
pub mod launch;
mod monitoring;
pub mod releases;
mod strays;
mod verification;

pub use board::Notice;
pub use monitoring::Kept as MonitoringKept;
pub use verification::Verifications;

use crate::context::Context;
use crate::error::{Error, request_failed};
use crate::index::Group;
use crate::objects::{self, Key};
use crate::ssh_keys;
use futures::future::OptionFuture;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use winpool_api::launch::Launch;
use winpool_api::platform::PlatformKind;
use winpool_api::pool::PoolSpec;
use winpool_api::state::PoolState;
use winpool_api::{WindowsMachine, WindowsNodePool, keys};
use winpool_model::StatusMessage;
use winpool_model::registries::Registries;
use winpool_plan::pool::{self as plan, ClusterInputs, Member, PoolInput};
use winpool_plan::unadopted::UnadoptedNode;
use winpool_plan::{autoscale, node, runtime_classes, schedule};
use winpool_windows::{Blueprint, LiveConfig};

/// For what is due at a time, and for the pool's own Secrets and ConfigMaps. All else wakes the pool.
const RESYNC: Duration = Duration::from_secs(15);

/// What a pool tells its machines, so that they all act on one reading of it.
#[derive(PartialEq)]
pub struct Published {
    pub spec: PoolSpec,
    pub blueprint: Option<Blueprint>,
    pub live_config: Option<LiveConfig>,
    /// What a new VM starts from.
    pub launch: Option<Launch>,
    pub registries: Registries,
    pub strays: Vec<UnadoptedNode>,
    pub is_paused: bool,
    pub retry: Option<String>,
    /// HyperShift's, for metrics.
    pub cluster_id: String,
}

pub async fn reconcile(pool: Arc<WindowsNodePool>, context: Arc<Context>) -> Result<Duration, Error> {
    let (key, api, now) = (Key::of(&*pool), context.api_beside(&*pool), Timestamp::now());
    let is_deleting = pool.metadata.deletion_timestamp.is_some();
    let machines = context.stores.machines_by.of(&Group::Pool(key.clone()));
    let cluster = Key::beside(&*pool, &pool.spec.cluster_name.0);
    let Some(sight) = context.sight(cluster.clone()) else { return Ok(RESYNC) };
    let monitoring = monitoring::sync(&context, &cluster, &sight).await;
    if is_deleting && machines.is_empty() {
        return let_go(&context, &pool).await;
    }
    if board::is_superseded(&context, &pool) || objects::set_finalizer(&api, &*pool, true).await? {
        return Ok(RESYNC);
    }

    let hosted = sight.hosted.as_ref().ok().and_then(Option::as_ref);
    let pauses = [pool.spec.paused_until.as_ref(), hosted.and_then(|hosted| hosted.spec.paused_until.as_ref())];
    let holding: Vec<_> =
        pauses.into_iter().flatten().filter(|pause| pause.holds_at(now)).map(|pause| pause.end()).collect();
    let (is_paused, pause_end) =
        (!holding.is_empty(), holding.into_iter().collect::<Option<Vec<_>>>().into_iter().flatten().max());
    let stored = winpool_model::format1::pool_state(&pool);
    let (mut live_config, mut strays) = (None, vec![]);
    let resolving = async {
        let state = stored.as_ref().map_err(Clone::clone)?;
        let ground = blueprint::ground(&context, &pool, state, &sight, &machines, is_paused).await?;
        let settings = LiveConfig::new(&ground.facts, &pool.spec.node.clone().unwrap_or_default());
        live_config = Some(settings.with_updates(pool.spec.patching().updates, schedule::round(&pool, now)));
        let guest = ground.guest;
        if !is_paused && !is_deleting {
            let classes = runtime_classes::ahead_of_nodes(&pool.spec);
            guest.offer_once(classes).await.map_err(|error| request_failed(&error))?;
        }
        let resolved = blueprint::resolve(&context, &pool, state, ground, &machines).await?;
        let finding = strays::find(&context, &pool, &machines, guest, resolved.launch.as_ref());
        strays = finding.await.map_err(|error| error.note())?;
        Ok::<_, StatusMessage>(resolved)
    };
    let resolved = resolving.await;
    let launch = resolved.as_ref().ok().and_then(|resolved| resolved.launch.clone());
    let registries = resolved.as_ref().map(|resolved| resolved.registries.clone()).unwrap_or_default();
    let held_back = resolved.as_ref().ok().and_then(|resolved| resolved.held_back.clone());
    let blueprint = resolved.map(|resolved| resolved.blueprint);
    publish(
        &context,
        &key,
        Published {
            spec: pool.spec.clone(),
            blueprint: blueprint.clone().ok(),
            live_config,
            launch: launch.clone(),
            registries,
            strays: strays.clone(),
            is_paused,
            retry: pool.retry().map(String::from),
            cluster_id: hosted.map(|hosted| hosted.spec.cluster_id.clone()).unwrap_or_default(),
        },
    );

    let node_of = |machine: &Arc<WindowsMachine>| {
        let identity = machine.spec.node.as_ref()?;
        sight.guest.as_ref().ok()?.cached_node(&identity.name).filter(|found| node::is(found, identity))
    };
    let nodes: Vec<_> = machines.iter().map(node_of).collect();
    let everyone = machines.iter().zip(&nodes).map(|(machine, node)| Member { machine, node: node.as_deref() });
    let (spares, members): (Vec<_>, Vec<_>) = everyone.partition(|member| member.machine.spec.is_spare);
    let (stored, mut sized) = (stored.unwrap_or_default(), (*pool).clone());
    sized.spec.replicas =
        autoscale::size(&pool, &stored, members.iter().filter(|member| !member.machine.is_deleting()).count());
    let view = PoolInput {
        pool: &sized,
        state: &stored,
        members: &members,
        spares: &spares,
        cluster: &ClusterInputs { pause_end, unadopted: strays, held_back, ..Default::default() },
        target: blueprint.as_ref().map(|blueprint| (&blueprint.build, &blueprint.release)),
        template: launch.as_ref().map(|launch| &launch.template),
        tags: launch.as_ref().map_or(&[], |launch| &launch.tags),
        advice: sight.guest.as_ref().ok().map(|guest| &guest.advice),
        monitoring: monitoring.as_ref().map(|outcome| outcome.as_ref().copied()),
        are_nodes_known: sight.guest.is_ok() || sight.hosted == Ok(None),
        is_paused,
        is_ending: is_deleting || sight.is_being_deleted,
        now,
    };

    let held_secrets = hold::sync(&context, &pool, &stored.held_secrets, &machines).await?;
    let guest = sight.guest.as_ref().ok();
    let demand =
        OptionFuture::from(hosted.zip(guest).map(|(hosted, guest)| demand::gather(&context, &view, hosted, guest)))
            .await
            .flatten();
    let (state, around) = board::decide(&context, &view, guest, demand);
    let state = PoolState { held_secrets, ..state };
    if state != stored {
        objects::patch(&api, &*pool, json!({"metadata": {"annotations": {keys::LEDGER: json!(state).to_string()}}}))
            .await?;
    }
    let acted = intents::carry_out(&context, &pool, hosted, launch.as_ref(), &state.intents).await;
    let refusal = acted.as_ref().err().filter(|error| !error.is_stale()).map(Error::note);
    let status = plan::status(&PoolInput {
        state: &state,
        cluster: &around,
        target: refusal.as_ref().map_or(view.target, Err),
        ..view
    });
    context.write_status(&*pool, pool.status.as_ref(), &status).await?;
    context.metrics.durations.follow_pool(&pool, &status);
    context.announce_change(&*pool, "Ready", pool.conditions(), &status.conditions).await;
    acted.map(|()| RESYNC)
}

fn publish(context: &Context, key: &Key, published: Published) {
    let published = Arc::new(published);
    if context.published.lock().insert(key.clone(), published.clone()) != Some(published) {
        context.queues.machines.wake_all(&context.stores.machines_by.of(&Group::Pool(key.clone())));
    }
}

/// The watch may not yet show a machine that was just created, so the API server has the last word.
async fn let_go(context: &Context, pool: &WindowsNodePool) -> Result<Duration, Error> {
    let of_pool = ListParams::default().labels(&format!("{}={}", keys::POOL_LABEL, pool.name_any()));
    if context.api_beside::<WindowsMachine>(pool).list(&of_pool).await?.items.is_empty() {
        hold::sync(context, pool, &winpool_model::format1::pool_state(pool).unwrap_or_default().held_secrets, &[])
            .await?;
        if pool.spec.platform.kind != PlatformKind::BareMetal {
            ssh_keys::delete_generated(context, pool).await?;
        }
        objects::set_finalizer(&context.api_beside(pool), pool, false).await?;
    }
    Ok(RESYNC)
}
