//! Approves the certificate requests of one cluster's machines. It never denies: others stay pending.

use crate::context::Context;
use crate::error::cause;
use crate::index::Group;
use crate::objects::Key;
use crate::watches;
use futures::{StreamExt, stream};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use winpool_api::WindowsMachine;
use winpool_model::Reason;
use winpool_plan::csr;

/// A request may come before the watch shows its machine, or its approval may fail.
const LOOK_AGAIN: Duration = Duration::from_secs(15);
const EVENTS_AT_ONCE: usize = 64;
const JUDGED_AT_ONCE: usize = 8;

struct Pending {
    request: Csr,
    was_reported: bool,
}

pub async fn run(context: Arc<Context>, client: Client, cluster: Key, infra_id: String) -> watcher::Result<()> {
    let mut events =
        watches::watch::<Csr>(client.clone(), watcher::Config::default()).ready_chunks(EVENTS_AT_ONCE).boxed();
    let (mut pending, mut next_round) = (HashMap::new(), Instant::now() + LOOK_AGAIN);
    loop {
        let (mut due, is_round) = (HashSet::new(), Instant::now() >= next_round);
        match timeout_at(next_round, events.next()).await {
            Ok(Some(news)) => {
                for event in news {
                    due.extend(take_in(&mut pending, event?));
                }
            }
            Ok(None) => return Ok(()),
            Err(_) => {}
        }
        let mut machines = context.stores.machines_by.of(&Group::Cluster(cluster.clone()));
        machines.retain(|machine| machine.spec.infra_id == infra_id);
        let taken: Vec<_> = pending.extract_if(|name, _| is_round || due.contains(name)).collect();
        let judging = stream::iter(taken).map(|(name, request)| settle(&context, &client, name, request, &machines));
        pending.extend(judging.buffer_unordered(JUDGED_AT_ONCE).collect::<Vec<_>>().await.into_iter().flatten());
        // From its end, so that a slow round leaves time for new requests.
        if is_round {
            next_round = Instant::now() + LOOK_AGAIN;
        }
    }
}

/// Returns the name of a request that is now to be judged.
fn take_in(pending: &mut HashMap<String, Pending>, event: Event<Csr>) -> Option<String> {
    match event {
        Event::Apply(request) | Event::InitApply(request) if is_pending(&request) => {
            let name = request.name_any();
            pending.insert(name.clone(), Pending { request, was_reported: false });
            return Some(name);
        }
        Event::Apply(request) | Event::Delete(request) => drop(pending.remove(&request.name_any())),
        _ => {}
    }
    None
}

/// Returns the request if it is to be looked at again. One that has changed comes back through the watch.
async fn settle(
    context: &Context,
    client: &Client,
    name: String,
    mut pending: Pending,
    machines: &[Arc<WindowsMachine>],
) -> Option<(String, Pending)> {
    let claimants: Vec<_> = machines.iter().filter(|machine| csr::concerns(&pending.request.spec, machine)).collect();
    match judge(context, client, &mut pending, &claimants).await {
        Ok(true) => return None,
        Ok(false) => {}
        Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => return None,
        Err(error) => {
            tracing::warn!(csr = name, error = cause(&error), "a certificate request could not be approved yet")
        }
    }
    Some((name, pending))
}

fn is_pending(request: &Csr) -> bool {
    request.status.as_ref().and_then(|status| status.conditions.as_ref()).is_none_or(Vec::is_empty)
}

/// True if it was approved. Two machines can have recorded one name, and then only the one that owns the Node passes.
async fn judge(
    context: &Context,
    client: &Client,
    pending: &mut Pending,
    claimants: &[&Arc<WindowsMachine>],
) -> kube::Result<bool> {
    let Some((first, identity)) = claimants.first().and_then(|first| Some((first, first.spec.node.as_ref()?))) else {
        return Ok(false);
    };
    let (name, node) = (pending.request.name_any(), Api::<Node>::all(client.clone()).get_opt(&identity.name).await?);
    let check = |machine: &WindowsMachine| csr::check(&pending.request.spec, machine, node.as_ref());
    if let Some(machine) = claimants.iter().find(|machine| check(machine).is_ok()) {
        let message = format!("It matches the WindowsMachine {}.", machine.name_any());
        let approval = json!({
            "metadata": {"resourceVersion": pending.request.resource_version()},
            "status": {"conditions": [{"type": "Approved", "status": "True", "reason": "WinpoolApproved", "message": message}]},
        });
        Api::<Csr>::all(client.clone()).patch_approval(&name, &PatchParams::default(), &Patch::Merge(approval)).await?;
        tracing::info!(csr = name, machine = machine.name_any(), "approved a certificate request");
        context.metrics.csr_approvals.inc();
        return Ok(true);
    } else if let (Err(why), false) = (check(first), pending.was_reported) {
        let note = format!(
            "The certificate request {name} is not approved: {why}. If you did not cause it, examine the host."
        );
        context.announce(&***first, &Reason::CertificateRefused.message(note)).await;
        context.metrics.csr_refusals.inc();
        pending.was_reported = true;
    }
    Ok(false)
}
