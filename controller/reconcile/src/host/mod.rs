//! Reconciles a `WindowsHost`.

mod hold;
mod power;
mod rekey;

pub use hold::Holds;
pub use power::Reading as PowerReading;

use crate::context::Context;
use crate::error::Error;
use crate::link::{Link, Request};
use crate::objects::{self, Key};
use crate::queue::{reference, within};
use futures::future::ready;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use winpool_api::host::AVAILABLE;
use winpool_api::host::Power;
use winpool_api::{WindowsHost, WindowsMachine, keys};
use winpool_model::facts::Verb;
use winpool_plan::host::{self as plan, HostInput, Step};
use winpool_plan::machine::Cluster;
use winpool_windows::call::Call;

const RESYNC: Duration = Duration::from_secs(15);
/// For a host in a machine's care, whose every change wakes it.
const AT_REST: Duration = Duration::from_secs(120);

pub async fn reconcile(host: Arc<WindowsHost>, context: Arc<Context>) -> Result<Duration, Error> {
    let (key, api) = (Key::of(&*host), context.api_beside(&*host));
    if hold::sync(&context, &host).await? || (!host.is_held() && host.metadata.deletion_timestamp.is_some()) {
        return Ok(RESYNC);
    }
    let annotate = async |annotations: Value| {
        objects::patch(&api, &*host, json!({"metadata": {"annotations": annotations}})).await
    };

    let claimant = claimant(&context, &host).await?;
    let power = power::manage(&context, &host, claimant.as_deref()).await?;
    let is_off = power == Some(Ok(Power::Off));

    let (uid, generation, secret) = (host.uid(), host.metadata.generation, host.login_secret());
    let premise = format!("{uid:?} {generation:?} {secret} {is_off} {:?} {}", host.claimed_by(), host.needs_cleaning());
    let link = Link::of(&context.host_links, key.clone(), premise.clone());
    let (seen, noted) = (link.seen(), host.annotations());
    if seen.host_key.is_some()
        && (seen.host_key.as_ref() != noted.get(keys::HOST_KEY) || !noted.contains_key(keys::LOGIN_SECRET))
    {
        annotate(json!({keys::HOST_KEY: seen.host_key, keys::LOGIN_SECRET: secret})).await?;
        return Ok(RESYNC);
    }
    let rekeying = rekey::advance(&context, &host, &link, premise).await?;

    let leftovers = host.leftovers();
    let sight = leftovers.as_ref().map(|leftovers| context.sight(Key::beside(&*host, &leftovers.cluster_name)));
    let guest = match (&leftovers, &sight) {
        (Some(leftovers), Some(Some(sight))) => sight.guest_of(&leftovers.infra_id),
        (Some(_), _) => return Ok(RESYNC),
        (None, _) => None,
    };
    let node_with_same_name = match (guest, &leftovers) {
        (Some(Ok(guest)), Some(leftovers)) => guest.nodes().get_opt(&leftovers.node.name).await?,
        _ => None,
    };
    let up = |_| Cluster::Up { node_with_same_name: node_with_same_name.as_ref(), pods: None };
    let view = HostInput {
        host: &host,
        claimant: claimant.as_deref(),
        cluster: guest.map_or(Cluster::Gone, |guest| guest.map_or_else(Cluster::Unknown, up)),
        last_call: &seen.last_call,
        power: power.as_ref().map(|power| power.as_ref().copied()),
        now: Timestamp::now(),
    };

    let (step, obstacle) = plan::next(&view);
    let start = |verb, owner| {
        let prepare = ready(Ok(Call::new(verb, owner).into()));
        let (request, key) = (
            Request {
                verb,
                seen: &seen,
                namespace: key.namespace.clone(),
                login: winpool_model::host::login(&host),
                prepare,
            },
            key.clone(),
        );
        link.start(&context, request, move |context| context.queues.hosts.wake(&key));
    };
    match (step, guest, &node_with_same_name) {
        (Step::Inspect, ..) => start(Verb::Inspect, String::new()),
        (Step::Clean(owner), ..) => start(Verb::Remove, owner),
        (Step::DeleteNode, Some(Ok(guest)), Some(node)) => {
            objects::delete(&guest.nodes(), node).await?;
            context.queues.hosts.wake(&key);
        }
        (Step::Forget(annotation), ..) => drop(annotate(json!({annotation: null})).await?),
        (Step::Wait | Step::DeleteNode, ..) => {}
    }
    let status = plan::status(&view, obstacle.as_ref(), rekeying.as_ref());
    context.write_status(&*host, host.status.as_ref(), &status).await?;
    context.announce_change(&*host, AVAILABLE, host.conditions(), &status.conditions).await;
    let is_at_rest = claimant.is_some() && power.is_none() && rekeying.is_none();
    Ok(if is_at_rest { within(AT_REST) } else { RESYNC })
}

/// That there is none is taken only from the API server.
async fn claimant(context: &Context, host: &WindowsHost) -> kube::Result<Option<Arc<WindowsMachine>>> {
    let Some(name) = host.claimed_by().filter(|name| !name.is_empty()) else { return Ok(None) };
    match context.stores.machines.get(&reference(&Key::beside(host, name))) {
        Some(machine) => Ok(Some(machine)),
        None => Ok(context.api_beside(host).get_opt(name).await?.map(Arc::new)),
    }
}
