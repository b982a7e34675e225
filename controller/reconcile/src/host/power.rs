//! Asks a host's BMC how its power is, and changes it where the plan says so.

use crate::context::Context;
use crate::index::Group;
use crate::objects::{self, Key};
use crate::sources::Sources;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use winpool_api::host::Bmc;
use winpool_api::host::Power;
use winpool_api::{WindowsHost, WindowsMachine, keys};
use winpool_model::facts::Reset;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::host::power::{PowerInput, is_spared, reset, silent_since};
use winpool_plan::machine::Cluster;
use winpool_redfish::{Access, System};

const AT_REST: Duration = Duration::from_secs(60);
const IN_DOUBT: Duration = Duration::from_secs(12);
/// BMCs lock an account after a few wrong passwords.
const AFTER_REJECTION: Duration = Duration::from_secs(900);

/// A BMC's last answer.
#[derive(Clone)]
pub struct Reading {
    access: Access,
    at: Instant,
    watched_since: Timestamp,
    power: Result<Power, StatusMessage>,
}

async fn access(context: &Context, namespace: &str, bmc: &Bmc) -> Result<Access, StatusMessage> {
    let sources = Sources { context, namespace };
    let secret = sources.secret(&bmc.credentials_secret.name.0).await?;
    let bundle = bmc.ca_bundle.as_ref().map_or("", |bundle| &bundle.name.0);
    let trusted_cas = sources.registries(Default::default(), "", &[bundle]).await?.trusted_cas;
    Ok(Access {
        address: bmc.address.0.clone(),
        user: secret.line("username")?.into(),
        password: secret.line("password")?.into(),
        trusted_cas: (bmc.disable_certificate_verification != Some(true)).then_some(trusted_cas),
    })
}

fn judge<T>(
    context: &Arc<Context>,
    host: &WindowsHost,
    claimant: Option<&WindowsMachine>,
    watched_since: Timestamp,
    verdict: impl FnOnce(&PowerInput) -> T,
) -> T {
    let sight = claimant.and_then(|machine| context.sight(Key::beside(machine, &machine.spec.cluster_name)));
    let guest = sight.as_ref().zip(claimant).and_then(|(sight, machine)| sight.guest_of(&machine.spec.infra_id)?.ok());
    let node = guest.zip(claimant).and_then(|(guest, machine)| guest.cached_node(&machine.spec.node.as_ref()?.name));
    let fleet = claimant.map(|own| context.stores.machines_by.of(&Group::Infra(Key::beside(host, &own.spec.infra_id))));
    let pool = claimant
        .and_then(|machine| context.published.lock().get(&Key::beside(machine, &machine.spec.pool_name)).cloned());
    let view = PowerInput {
        host,
        claimant,
        cluster: guest.map_or(Cluster::Gone, |_| Cluster::Up { node_with_same_name: node.as_deref(), pods: None }),
        fleet: &fleet.iter().flatten().map(|machine| &**machine).collect::<Vec<_>>(),
        is_paused: claimant.is_some() && pool.is_none_or(|pool| pool.is_paused),
        watched_since,
        now: Timestamp::now(),
    };
    verdict(&view)
}

/// `None` for a host without a BMC.
pub async fn manage(
    context: &Arc<Context>,
    host: &WindowsHost,
    claimant: Option<&WindowsMachine>,
) -> kube::Result<Option<Result<Power, StatusMessage>>> {
    let (Some(bmc), key) = (&host.spec.bmc, Key::of(host)) else { return Ok(None) };
    let access = match access(context, &key.namespace, bmc).await {
        Ok(access) => access,
        Err(why) => return Ok(Some(Err(why))),
    };
    let is_in_doubt = host.wake().is_some() || claimant.and_then(silent_since).is_some();
    let life = |reading: &Reading| match &reading.power {
        Err(why) if why.reason == Reason::CredentialsRejected => AFTER_REJECTION,
        Ok(power) if is_in_doubt || *power == Power::Changing => IN_DOUBT,
        _ => AT_REST,
    };
    let kept = context.power_readings.lock().get(&key).cloned();
    let now = Timestamp::now();
    let was_on = |kept: &&Reading| !matches!(kept.power, Ok(Power::Off | Power::Changing));
    let watched = kept.as_ref().filter(was_on).filter(|_| !judge(context, host, claimant, now, is_spared));
    let watched_since = watched.map_or(now, |kept| kept.watched_since);
    let decide = |power| judge(context, host, claimant, watched_since, |view| reset(view, power));
    // A reset is decided only from a new reading.
    let serves = |kept: &Reading| {
        kept.access == access && kept.at.elapsed() < life(kept) && kept.power.clone().ok().and_then(decide).is_none()
    };
    let (at, power) = match kept.filter(serves) {
        Some(kept) => (kept.at, kept.power),
        None => (Instant::now(), ask(context, host, &access, decide).await?),
    };
    context.power_readings.lock().insert(key, Reading { access, at, watched_since, power: power.clone() });
    Ok(Some(power))
}

async fn ask(
    context: &Context,
    host: &WindowsHost,
    access: &Access,
    decide: impl Fn(Power) -> Option<Reset>,
) -> kube::Result<Result<Power, StatusMessage>> {
    let system = match System::read(access).await {
        Ok(system) => system,
        Err(why) => return Ok(Err(why)),
    };
    let Some(reset) = system.power().ok().and_then(decide) else { return Ok(system.power()) };
    let record = async |host: &WindowsHost, at: Option<String>| {
        objects::patch(&context.api_beside(host), host, json!({"metadata": {"annotations": {keys::POWER_CYCLED: at}}}))
            .await
    };
    let (recorded, news) = match reset {
        Reset::On => (None, Reason::PoweringOn.message("Powering it on.")),
        Reset::Cycle => (
            Some(record(host, Some(Timestamp::now().to_string())).await?),
            Reason::PowerCycled.message("Power-cycling it, since its node is dead."),
        ),
    };
    let outcome = system.reset(reset).await;
    context.announce(host, outcome.as_ref().err().map_or(&news, |failure| &failure.note)).await;
    if let Some(recorded) = recorded.filter(|_| outcome.as_ref().is_err_and(|failure| failure.is_refusal)) {
        record(&recorded, host.annotations().get(keys::POWER_CYCLED).cloned()).await?;
    }
    Ok(outcome.map(|()| Power::Changing).map_err(|failure| failure.note))
}
