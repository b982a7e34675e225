//! `winpool diff`: what an edit would do, and to which nodes.

mod changes;
mod pinned;
mod pool;
mod preview;
mod report;

pub use report::{Effect, Field, Machine, Other, Pool, Report};

use crate::dry_run::DryRun;
use crate::edit::{Edit, Namespaced};
use anyhow::Result;
use kube_core::ResourceExt;
use serde::Serialize;
use serde_json::json;

/// For the pools that are named, or else for those that the edit bears on.
pub async fn report(dry_run: &DryRun, edit: &Edit, names: &[String]) -> Result<Report> {
    let Edit { before, after, .. } = edit;
    let mut others = changed(&before.settings, &after.settings);
    others.extend(changed(&before.releases, &after.releases));
    others.extend(changed(&before.hosts, &after.hosts));

    let mut pools = Vec::new();
    for edited in edit.pools(names)? {
        pools.push(pool::report(dry_run, edit, edited, others.is_empty()).await?);
    }
    let of_others = if others.is_empty() { Effect::None } else { Effect::Live };
    let effect = pools.iter().map(|pool| pool.effect).fold(of_others, Effect::max);
    Ok(Report { effect, others, pools })
}

/// The objects that are new or have another spec.
fn changed<K: Namespaced + Serialize>(before: &[K], after: &[K]) -> Vec<Other> {
    let compare = |object: &K| {
        let stored = before.iter().find(|stored| stored.name_any() == object.name_any());
        let changes = stored.map(|stored| changes::between(&json!(stored)["spec"], &json!(object)["spec"]));
        Other {
            kind: K::kind(&()).into(),
            name: object.name_any(),
            new: stored.is_none(),
            changes: changes.unwrap_or_default().into_iter().map(|change| Field::new(change, None)).collect(),
        }
    };
    after.iter().map(compare).filter(|other| other.new || !other.changes.is_empty()).collect()
}
