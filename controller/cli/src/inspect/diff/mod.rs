//! `winpool diff`.

mod changes;
mod kept;
mod report;

use super::edit::Edit;
use super::management::Namespaced;
use super::reach::{DownloadFlags, ReachFlags};
use super::text::Palette;
use crate::flags::{ClusterFlags, Format};
use crate::inspect::reach::Reach;
use crate::terminal;
use anyhow::Result;
use changes::Change;
use clap::{ArgGroup, Args};
use kube::ResourceExt;
use report::{Effect, Field, Machine, Other, Pool, Report};
use serde::Serialize;
use serde_json::{Value, json};
use std::path::PathBuf;
use winpool_api::{WindowsNodePool, keys};
use winpool_inspect::{Footprint, Preview};
use winpool_model::pool::PoolSpecExt;
use winpool_model::{Reason, condition};

#[derive(Args)]
#[command(group = ArgGroup::new("edit").required(true), after_help = r#"Examples:
  winpool diff -f pool.yaml --at-most live
  winpool -n clusters diff win -p '{"spec": {"version": "4.21"}}'

It exits with 1 if the edit would be refused, or goes beyond --at-most."#)]
pub struct Options {
    /// Default: the pools that the files bear on.
    pool: Option<String>,
    /// Pools, hosts, releases and WindowsClusters, as for kubectl apply. - is standard input.
    #[arg(long, short, value_name = "FILE", group = "edit")]
    filename: Vec<PathBuf>,
    /// A merge patch for the pool, in JSON or YAML.
    #[arg(long, short, group = "edit", requires = "pool", value_parser = patch)]
    patch: Option<Value>,
    /// The most that the edit may do.
    #[arg(long, value_name = "EFFECT", default_value = "replace", ignore_case = true)]
    at_most: Effect,
    /// Print it for a program.
    #[arg(long, short, ignore_case = true)]
    output: Option<Format>,
    #[command(flatten)]
    reach: ReachFlags,
    #[command(flatten)]
    downloads: DownloadFlags,
}

fn patch(text: &str) -> Result<Value, &'static str> {
    serde_saphyr::from_str(text)
        .ok()
        .filter(Value::is_object)
        .ok_or(r#"give an object, such as {"spec": {"replicas": 3}}"#)
}

pub async fn run(options: Options, cluster: &ClusterFlags) -> Result<bool> {
    let mut edit = Edit::of_files(&options.filename, cluster).await?;
    if let Some((name, patch)) = options.pool.as_ref().zip(options.patch.as_ref()) {
        edit.patch_pool(name, patch).await?;
    }
    let (before, after) = (&edit.before, &edit.after);
    let reach = options.reach.open(&edit.management, after, &options.downloads)?;
    let shared = others(&before.settings, &after.settings).chain(others(&before.releases, &after.releases));
    let mut report =
        Report { others: shared.chain(others(&before.hosts, &after.hosts)).collect(), ..Default::default() };
    for pool in edit.pools(options.pool.as_slice())? {
        report.pools.push(foresee(&reach, &edit, pool, report.others.is_empty()).await?);
    }
    let of_others = if report.others.is_empty() { Effect::None } else { Effect::Live };
    report.effect = report.pools.iter().map(|pool| pool.effect).fold(of_others, Effect::max);
    terminal::print(
        options.output.map_or_else(|| Ok(report.draw(Palette::of_stdout())), |format| format.render(&report))?,
    )?;
    if report.effect > options.at_most && report.effect != Effect::Refused {
        terminal::say("The edit goes beyond --at-most.");
    }
    Ok(report.effect <= options.at_most)
}

fn field(change: Change, effect: Option<Effect>) -> Field {
    Field { field: change.path.join("."), from: change.from, to: change.to, effect }
}

fn others<'a, K: Namespaced + Serialize>(before: &'a [K], after: &'a [K]) -> impl Iterator<Item = Other> + 'a {
    after.iter().filter_map(|object| {
        let stored = before.iter().find(|stored| stored.name_any() == object.name_any());
        let changes = stored.map(|stored| changes::between(&json!(stored)["spec"], &json!(object)["spec"]));
        let (new, changes) = (stored.is_none(), changes.into_iter().flatten().map(|change| field(change, None)));
        let other = Other { kind: K::kind(&()).into(), name: object.name_any(), new, changes: changes.collect() };
        (new || !other.changes.is_empty()).then_some(other)
    })
}

async fn foresee(reach: &Reach, edit: &Edit, pool: &WindowsNodePool, is_all_else_as_stored: bool) -> Result<Pool> {
    let stored = edit.before.pools.iter().find(|stored| stored.name_any() == pool.name_any());
    let mut told = Pool { name: pool.name_any(), new: stored.is_none(), ..Default::default() };
    if let Some(stored) = stored {
        let unedited = reach.dry_run.preview(stored).await.ok();
        for change in changes::between(&json!(stored.spec), &json!(pool.spec)) {
            let effect = effect_alone(reach, stored, unedited.as_ref(), &change).await;
            told.changes.push(field(change, effect));
        }
        told.changes.extend(requests(stored, pool));
        if is_all_else_as_stored && unedited.as_ref().is_some_and(|preview| disagrees(stored, preview)) {
            told.notes.push("This winpool would roll out the unedited pool too. Use the controller's version.".into());
        }
    }
    let Preview { version, forecast, .. } = match reach.dry_run.preview(pool).await {
        Ok(preview) => preview,
        // These say nothing of the edit.
        Err(fault) if matches!(fault.reason, Reason::HostedApiUnreachable | Reason::RequestFailed) => {
            return Err(fault.into());
        }
        Err(fault) => {
            told.notes.push(format!("{}: {fault}", fault.reason));
            return Ok(Pool { effect: Effect::Refused, ..told });
        }
    };
    told.notes.extend(reach.dry_run.with_record(pool).state().and_then(|state| kept::note(edit, state, &version)));
    for (name, fate) in forecast.actions {
        let machine =
            edit.after.machines.iter().find(|machine| machine.name_any() == name && machine.spec.running.is_some());
        told.machines.push(Machine { node: machine.and_then(|it| Some(it.spec.node.clone()?.name)), name, fate });
    }
    let is_live = told.new || !told.changes.is_empty() || forecast.new_nodes + forecast.new_spares > 0;
    let has_nodes = told.machines.iter().any(|machine| machine.node.is_some());
    let restarts =
        has_nodes && stored.is_some_and(|stored| requests(stored, pool).any(|it| it.effect > Some(Effect::Live)));
    told.notes.extend(restarts.then(|| "Nodes are drained in turn, to be rebooted or patched.".into()));
    let least = if is_live { Effect::Live } else { Effect::None };
    let effect = told.machines.iter().map(|machine| Effect::of(machine.fate)).fold(least, Effect::max);
    told.notes.extend(report::pace(forecast.rollout).filter(|_| matches!(effect, Effect::Rollout | Effect::Replace)));
    told.notes.extend(forecast.hold.map(|hold| format!("It would not begin yet. {hold}")));
    let effect = if restarts { effect.max(Effect::Rollout) } else { effect };
    Ok(Pool { effect, version: Some(version), new_nodes: forecast.new_nodes, new_spares: forecast.new_spares, ..told })
}

/// The annotations whose new values ask for something.
fn requests<'a>(stored: &'a WindowsNodePool, pool: &'a WindowsNodePool) -> impl Iterator<Item = Field> + 'a {
    let patches = pool.spec.patching().updates.is_some();
    [(keys::REBOOT, true), (keys::PATCH, patches), (keys::RETRY, false)].into_iter().filter_map(move |(key, drains)| {
        let [from, to] = [stored, pool].map(|side| json!(side.annotations().get(key)));
        let effect = Some(if drains && !to.is_null() { Effect::Rollout } else { Effect::Live });
        (from != to && (key == keys::REBOOT || !to.is_null())).then(|| Field { field: key.into(), from, to, effect })
    })
}

/// Another version of winpool may render nodes differently.
fn disagrees(stored: &WindowsNodePool, preview: &Preview) -> bool {
    let ready =
        condition::find(stored.conditions(), "Ready").filter(|it| it.observed_generation == stored.metadata.generation);
    let is_disruptive = preview.forecast.actions.values().any(|fate| Effect::of(*fate) > Effect::Live);
    is_disruptive && ready.is_some_and(|ready| ready.status == "True") && !stored.spec.follows_images()
}

async fn effect_alone(
    reach: &Reach,
    stored: &WindowsNodePool,
    unedited: Option<&Preview>,
    change: &Change,
) -> Option<Effect> {
    let (unedited, spec) = (unedited?, serde_json::from_value(change.alone(&json!(stored.spec))).ok()?);
    let edited = reach.dry_run.preview(&WindowsNodePool { spec, ..stored.clone() }).await.ok()?;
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
