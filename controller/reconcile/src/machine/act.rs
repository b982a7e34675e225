//! Takes one step of a machine.

use super::snapshot::Snapshot;
use super::{accounts, errand, waker};
use crate::context::Context;
use crate::error::{Error, unless_gone};
use crate::link::Request;
use crate::objects::{self, Key};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::EvictParams;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use std::sync::Arc;
use winpool_api::WindowsMachine;
use winpool_model::facts::Verb;
use winpool_model::{Reason, StatusMessage};
use winpool_plan::machine::{self as plan, Step};
use winpool_provider::Error::{Retryable, Terminal};
use winpool_ssh::{HostKey, UserKey};

pub enum Outcome {
    /// The next step can be decided at once.
    Done,
    Pending,
    Refused(StatusMessage),
}

pub async fn take(context: &Arc<Context>, snapshot: &Snapshot, step: Step) -> Result<Outcome, Error> {
    let (machine, api) = (&*snapshot.machine, context.api_beside(&*snapshot.machine));
    let (metrics, platform) = (&context.metrics, machine.spec.platform);
    let record = async |spec: Value| objects::patch(&api, machine, json!({"spec": spec})).await.map(drop);
    match (step, snapshot.guest(), snapshot.node_with_same_name.as_deref()) {
        (Step::Provision, ..) => return provision(context, snapshot).await,
        (Step::FetchHostKey, ..) => {
            let Some(factory) = snapshot.provider.factory() else { return Ok(Outcome::Pending) };
            match metrics
                .provider_call(platform, "host_key", factory.host_key(machine))
                .await
                .and_then(checked_host_key)
            {
                Ok(key) => record(json!({"launch": {"hostKey": key}})).await?,
                // The plan knows whether the wait is still in order.
                Err(Retryable(wait)) if !wait.reason.needs_attention() => return Ok(Outcome::Pending),
                Err(other) => return held_up(other),
            }
        }
        (Step::Retag(tags), ..) => {
            let Some(factory) = snapshot.provider.factory() else { return Ok(Outcome::Pending) };
            match metrics.provider_call(platform, "retag", factory.retag(machine, &tags)).await {
                Ok(()) => record(json!({"launch": {"tags": tags}})).await?,
                Err(Retryable(wait)) if !wait.reason.needs_attention() => return Ok(Outcome::Pending),
                Err(other) => return held_up(other),
            }
        }
        (Step::Power(change, spec), ..) => {
            match metrics.provider_call(platform, "power", snapshot.provider.power(machine, change)).await {
                Ok(()) => record(json!(spec)).await?,
                Err(Retryable(wait)) if !wait.reason.needs_attention() => return Ok(Outcome::Pending),
                // Its zone has no room for it now, and a new machine may go elsewhere.
                Err(Terminal(why)) => {
                    context.announce(machine, &why).await;
                    objects::delete(&api, machine).await?;
                }
                Err(other) => return held_up(other),
            }
        }
        (Step::Call(verb), ..) => return Ok(call(context, snapshot, verb)),
        (Step::Record(spec), ..) => record(json!(spec)).await?,
        (Step::EndJoin(spec), Some(guest), _) => {
            accounts::revoke_bootstrap(&guest.client, machine).await?;
            record(json!(spec)).await?;
        }
        (Step::PatchNode(change), Some(guest), Some(node)) => drop(objects::patch(&guest.nodes(), node, change).await?),
        (Step::DeleteNode, Some(guest), Some(node)) => objects::delete(&guest.nodes(), node).await?,
        (Step::Evict(pods), Some(guest), _) => return evict(&guest.client, &pods).await,
        (Step::Retire, ..) => objects::delete(&api, machine).await?,
        (Step::Release(leftovers), guest, _) => {
            context.machine_links.lock().remove(&Key::of(machine));
            if let Some(guest) = guest.filter(|_| machine.spec.node.is_some()) {
                accounts::revoke_all(&guest.client, machine).await?;
            }
            let deleting = snapshot.provider.delete(machine, leftovers.as_deref());
            if let Err(error) = metrics.provider_call(platform, "delete", deleting).await {
                return held_up(error);
            }
            if !objects::set_finalizer(&api, machine, false).await? {
                return Ok(Outcome::Pending);
            }
        }
        (Step::Rest | Step::Wait | Step::EndJoin(_) | Step::PatchNode(_) | Step::DeleteNode | Step::Evict(_), ..) => {
            return Ok(Outcome::Pending);
        }
    }
    Ok(Outcome::Done)
}

async fn provision(context: &Context, snapshot: &Snapshot) -> Result<Outcome, Error> {
    let Some(pool) = &snapshot.pool else { return Ok(Outcome::Pending) };
    let (before, api) = (&snapshot.machine.spec, context.api_beside(&*snapshot.machine));
    let machine = match plan::asking(before) {
        Some(spec) => objects::patch(&api, &*snapshot.machine, json!({"spec": spec})).await?,
        None => (*snapshot.machine).clone(),
    };
    let takes_host_key = snapshot.provider.factory().is_some_and(|factory| factory.takes_host_key());
    let keyed = takes_host_key.then(|| with_new_host_key(&machine)).transpose().map_err(Retryable)?;
    let creating = snapshot.provider.create(keyed.as_ref().unwrap_or(&machine), &pool.spec);
    let after = match context.metrics.provider_call(before.platform, "create", creating).await {
        Ok(id) => plan::provisioned(before, id, Timestamp::now()),
        Err(Terminal(why)) => plan::refused(before, &why, true, Timestamp::now()),
        Err(Retryable(why)) if why.reason.is_refusal() && before.launch.is_some() => {
            plan::refused(before, &why, false, Timestamp::now())
        }
        Err(other) => return held_up(other),
    };
    // A deletion during the request must not lose its answer, or the machine would wait for a VM that it never had.
    let recorded = objects::patch(&api, &machine, json!({"spec": after})).await;
    if recorded.is_err()
        && let Some(live) = api.get_opt(&machine.name_any()).await?.filter(|live| live.spec == machine.spec)
    {
        objects::patch(&api, &live, json!({"spec": after})).await?;
    } else {
        recorded?;
    }
    Ok(Outcome::Done)
}

/// Never stored. The provider keeps the first key that it is given, and tells its public half when asked.
fn with_new_host_key(machine: &WindowsMachine) -> Result<WindowsMachine, StatusMessage> {
    let unmade = || Reason::RequestFailed.message("The system gave no random bytes for a host key.");
    let (private, mut keyed) = (UserKey::generate().ok_or_else(unmade)?, machine.clone());
    let public = UserKey::parse(private.as_bytes()).map_err(|_| unmade())?.public_line();
    if let Some(launch) = &mut keyed.spec.launch {
        launch.first_boot =
            launch.first_boot.as_ref().map(|script| winpool_windows::with_host_key(script, &private, &public));
        launch.host_key = Some(public);
    }
    Ok(keyed)
}

fn held_up(error: winpool_provider::Error) -> Result<Outcome, Error> {
    match error {
        Retryable(note) => Ok(Outcome::Refused(note)),
        other => Err(other.into()),
    }
}

/// It comes from inside the VM, so it may be any text.
fn checked_host_key(published: String) -> Result<String, winpool_provider::Error> {
    let key = HostKey::parse_all(&published).ok().and_then(|keys| Some(keys.first()?.to_string()));
    key.ok_or_else(|| {
        Retryable(Reason::FirstBootFailed.message("What the VM published is no SSH host key. Check its image."))
    })
}

fn call(context: &Arc<Context>, snapshot: &Snapshot, verb: Verb) -> Outcome {
    let machine = &*snapshot.machine;
    // Without a pin any machine could pose as the host, so only a new VM's first inspection goes without.
    let is_first_use = verb == Verb::Inspect && machine.spec.launch.is_some();
    let Some(instance) = snapshot.instance.as_ref().filter(|found| found.login.host_key.is_some() || is_first_use)
    else {
        return Outcome::Refused(
            Reason::Inspecting.message("Waiting for the host's key to be pinned. See the WindowsHost."),
        );
    };
    let Some(prepare) = errand::prepare(context, snapshot, verb) else { return Outcome::Pending };
    let request = Request {
        verb,
        seen: &snapshot.seen,
        namespace: Key::of(machine).namespace,
        login: instance.login.clone(),
        prepare,
    };
    snapshot.link.start(context, request, waker(machine));
    Outcome::Pending
}

/// One pod that may not leave holds up no other.
async fn evict(client: &Client, pods: &[(String, String)]) -> Result<Outcome, Error> {
    let mut outcome = Outcome::Pending;
    for (namespace, name) in pods {
        match unless_gone(Api::<Pod>::namespaced(client.clone(), namespace).evict(name, &EvictParams::default()).await)
        {
            Err(kube::Error::Api(status)) if matches!(outcome, Outcome::Pending) => {
                let cause = status.details.as_ref().and_then(|details| details.causes.first());
                let why = cause.map_or(&status.message, |cause| &cause.message).trim_end_matches('.');
                outcome = Outcome::Refused(Reason::DrainBlocked.message(format!(
                    "The pod {namespace}/{name} cannot be evicted: {why}. Add replicas, loosen its \
                     PodDisruptionBudget, or set nodeDrainTimeout."
                )));
            }
            Err(kube::Error::Api(_)) => {}
            evicted => evicted?,
        }
    }
    Ok(outcome)
}
