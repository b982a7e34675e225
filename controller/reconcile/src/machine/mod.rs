//! Reconciles a `WindowsMachine`: takes its next step until one has to be waited for.

mod accounts;
mod act;
mod errand;
mod snapshot;

use crate::context::Context;
use crate::error::Error;
use crate::objects::Key;
use crate::queue::within;
use act::Outcome;
use kube::ResourceExt;
use snapshot::Snapshot;
use std::sync::Arc;
use std::time::Duration;
use winpool_api::WindowsMachine;
use winpool_model::StatusMessage;
use winpool_plan::machine::{self as plan, Decision, Step};

const AT_REST: Duration = Duration::from_secs(60);
const WAITING: Duration = Duration::from_secs(3);
const IN_TROUBLE: Duration = Duration::from_secs(10);
/// More steps in a row than this means that something undoes them, and the machine then yields.
const MAX_STEPS: usize = 12;

pub async fn reconcile(machine: Arc<WindowsMachine>, context: Arc<Context>) -> Result<Duration, Error> {
    let Some(cached) = Snapshot::take(&context, machine.clone(), false).await? else {
        return Ok(WAITING);
    };
    let decision = cached.decide(plan::next);
    if decision.step == Step::Rest {
        report(&context, &cached, &decision.note).await?;
        return Ok(within(AT_REST));
    }
    if is_only_waiting(&cached, &decision) {
        return Ok(after(&decision.note));
    }

    // Caches lag, so whatever changes something is decided from the API servers' own answers.
    for step in 1..=MAX_STEPS {
        let Some(live) = context.api_beside::<WindowsMachine>(&*machine).get_opt(&machine.name_any()).await? else {
            break;
        };
        let Some(snapshot) = Snapshot::take(&context, Arc::new(live), true).await? else { break };
        let decision = snapshot.decide(plan::next);
        if decision.step == Step::Retire {
            context.announce(&*snapshot.machine, &decision.note).await;
        }
        let note = match act::take(&context, &snapshot, decision.step).await {
            Ok(Outcome::Done) if step < MAX_STEPS => continue,
            Ok(Outcome::Done | Outcome::Pending) => decision.note,
            Ok(Outcome::Refused(note)) => note,
            Err(error) if error.is_stale() => return Err(error),
            Err(error) => return report(&context, &snapshot, &error.note()).await.and(Err(error)),
        };
        report(&context, &snapshot, &note).await?;
        return Ok(after(&note));
    }
    Ok(WAITING)
}

/// True if there is nothing to do and nothing new to tell. A cache that lags is about to wake the machine, as is a call.
fn is_only_waiting(cached: &Snapshot, decision: &Decision) -> bool {
    let waits = match decision.step {
        Step::Call(verb) => cached.link.is_calling(verb),
        Step::Wait => !cached.needs_live_reads(),
        _ => false,
    };
    waits && cached.machine.status == Some(cached.decide(|view| plan::status(view, &decision.note)))
}

fn after(note: &StatusMessage) -> Duration {
    if note.reason.needs_attention() { IN_TROUBLE } else { WAITING }
}

async fn report(context: &Context, snapshot: &Snapshot, note: &StatusMessage) -> Result<(), Error> {
    let (machine, status) = (&*snapshot.machine, snapshot.decide(|view| plan::status(view, note)));
    context.write_status(machine, machine.status.as_ref(), &status).await?;
    context.announce_change(machine, "Ready", machine.conditions(), &status.conditions).await;
    Ok(())
}

fn waker(machine: &WindowsMachine) -> impl FnOnce(&Context) + Send + 'static {
    let key = Key::of(machine);
    move |context| context.queues.machines.wake(&key)
}
