//! What an edit would do to one pool.

use super::changes::{self, Change};
use super::pinned;
use super::preview::{Footprint, Preview};
use super::report::{Effect, Field, Machine, Pool};
use crate::dry_run::DryRun;
use crate::edit::Edit;
use kube_core::ResourceExt;
use serde_json::json;
use winpool_api::{WindowsNodePool, keys};
use winpool_model::pool::{PoolSpecExt, Rollout};
use winpool_model::{Reason, StatusMessage, condition};

/// `pool` is the edited one. The error is a failure that says nothing about the edit.
pub async fn report(
    dry_run: &DryRun,
    edit: &Edit,
    pool: &WindowsNodePool,
    is_all_else_as_stored: bool,
) -> Result<Pool, StatusMessage> {
    let stored = edit.before.pools.iter().find(|stored| stored.name_any() == pool.name_any());
    let mut report = Pool { name: pool.name_any(), new: stored.is_none(), ..Default::default() };
    let mut requests_drain = false;
    if let Some(stored) = stored {
        let unedited = dry_run.preview(stored).await.ok();
        for change in changes::between(&json!(stored.spec), &json!(pool.spec)) {
            let effect = effect_alone(dry_run, stored, unedited.as_ref(), &change).await;
            report.changes.push(Field::new(change, effect));
        }
        let requests = requests(stored, pool);
        requests_drain = requests.iter().any(|request| request.effect == Some(Effect::Rollout));
        report.changes.extend(requests);
        if is_all_else_as_stored && unedited.is_some_and(|preview| disagrees_with_controller(stored, &preview)) {
            report
                .notes
                .push("This winpool would roll out the unedited pool too. Use the controller's version.".into());
        }
    }
    match dry_run.preview(pool).await {
        Ok(preview) => {
            let recorded = dry_run.with_record(pool);
            report.notes.extend(recorded.state().and_then(|state| pinned::warning(edit, state, &preview.version)));
            add_forecast(&mut report, edit, preview, requests_drain);
        }
        Err(fault) if matches!(fault.reason, Reason::HostedApiUnreachable | Reason::RequestFailed) => {
            return Err(fault);
        }
        Err(fault) => {
            report.notes.push(format!("{}: {fault}", fault.reason));
            report.effect = Effect::Refused;
        }
    }
    Ok(report)
}

/// `requests_drain` is whether an annotation asks for reboots or patches.
fn add_forecast(report: &mut Pool, edit: &Edit, preview: Preview, requests_drain: bool) {
    let Preview { version, forecast, .. } = preview;
    report.version = Some(version);
    report.new_nodes = forecast.new_nodes;
    report.new_spares = forecast.new_spares;
    for (name, action) in forecast.actions {
        report.machines.push(Machine { node: joined_node(edit, &name), name, action });
    }

    let changes_anything = report.new || !report.changes.is_empty() || report.new_nodes + report.new_spares > 0;
    let least = if changes_anything { Effect::Live } else { Effect::None };
    let of_machines = report.machines.iter().map(|machine| Effect::of(machine.action)).fold(least, Effect::max);
    report.effect = of_machines;
    if requests_drain && report.machines.iter().any(|machine| machine.node.is_some()) {
        report.notes.push("Nodes are drained in turn, to be rebooted or patched.".into());
        report.effect = of_machines.max(Effect::Rollout);
    }
    if matches!(of_machines, Effect::Rollout | Effect::Replace) {
        report.notes.extend(pace(forecast.rollout));
    }
    report.notes.extend(forecast.hold.map(|hold| format!("It would not begin yet. {hold}")));
}

fn joined_node(edit: &Edit, machine: &str) -> Option<String> {
    let spec = &edit.after.machines.iter().find(|other| other.name_any() == machine)?.spec;
    spec.node.as_ref().filter(|_| spec.running.is_some()).map(|node| node.name.clone())
}

fn pace(rollout: Rollout) -> Option<String> {
    match rollout {
        Rollout::InPlace { max_unavailable } => {
            Some(format!("Nodes are upgraded at most {max_unavailable} at a time."))
        }
        Rollout::Replace { max_surge, max_unavailable } => Some(format!(
            "Meanwhile the pool has at most {max_surge} extra machines, and lacks at most {max_unavailable}."
        )),
        Rollout::OnDelete => None,
    }
}

/// The changes of the annotations whose new values ask for something.
fn requests(stored: &WindowsNodePool, pool: &WindowsNodePool) -> Vec<Field> {
    let installs_updates = pool.spec.patching().updates.is_some();
    let mut fields = Vec::new();
    for (key, drains) in [(keys::REBOOT, true), (keys::PATCH, installs_updates), (keys::RETRY, false)] {
        let from = stored.annotations().get(key);
        let to = pool.annotations().get(key);
        // The pool's record remembers the other two, so removing one of them changes nothing.
        if from != to && (to.is_some() || key == keys::REBOOT) {
            let effect = if drains && to.is_some() { Effect::Rollout } else { Effect::Live };
            fields.push(Field { field: key.into(), from: json!(from), to: json!(to), effect: Some(effect) });
        }
    }
    fields
}

/// Whether this winpool would disrupt a pool that the controller calls Ready, as when it renders nodes differently.
fn disagrees_with_controller(stored: &WindowsNodePool, preview: &Preview) -> bool {
    let is_ready = condition::find(stored.conditions(), "Ready")
        .is_some_and(|ready| ready.status == "True" && ready.observed_generation == stored.metadata.generation);
    let is_disruptive = preview.forecast.actions.values().any(|action| Effect::of(*action) > Effect::Live);
    is_disruptive && is_ready && !stored.spec.follows_images()
}

/// The effect that `change` would have without the edit's other changes.
async fn effect_alone(
    dry_run: &DryRun,
    stored: &WindowsNodePool,
    unedited: Option<&Preview>,
    change: &Change,
) -> Option<Effect> {
    let unedited = unedited?;
    let spec = serde_json::from_value(change.alone(&json!(stored.spec))).ok()?;
    let edited = dry_run.preview(&WindowsNodePool { spec, ..stored.clone() }).await.ok()?;
    Some(effect_between(&unedited.footprint, &edited.footprint))
}

fn effect_between(from: &Footprint, to: &Footprint) -> Effect {
    if from.launch != to.launch || !to.unfit.is_subset(&from.unfit) {
        Effect::Replace
    } else if from.revision != to.revision {
        Effect::Rollout
    } else {
        Effect::Live
    }
}
