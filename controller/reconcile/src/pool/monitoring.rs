//! Keeps a cluster's monitoring objects, which all of its pools share, and removes them with the last.

use crate::clusters::{Guest, Sight, if_any};
use crate::context::Context;
use crate::error::Error;
use crate::index::Group;
use crate::objects::{self, Key};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::{Instant, timeout};
use winpool_api::cluster::Monitoring;
use winpool_model::StatusMessage;
use winpool_model::facts::NodeAccess;
use winpool_plan::monitoring::{self as plan, MANAGED_BY, NAMESPACE, Targets};
use winpool_plan::pool::Member;

/// How often what others may have changed is read again.
const RECHECK: Duration = Duration::from_secs(25);
/// Monitoring holds up a pool for no longer.
const LIMIT: Duration = Duration::from_secs(10);
/// Each write holds all targets, so a cluster with more than this many is told of new ones only once in `GATHER`.
const FEW: usize = 20;
const GATHER: Duration = Duration::from_secs(10);

/// What the objects are made from. `None` for a cluster that is to have none.
type Wanted = Option<(Targets, NodeAccess, Monitoring)>;

/// What a cluster was last given.
pub struct Kept {
    wanted: Wanted,
    /// As text, which takes a tenth of the memory.
    objects: Vec<String>,
    checked: Instant,
    changed: Instant,
    outcome: Result<(), StatusMessage>,
}

fn is_large(wanted: &Wanted) -> bool {
    wanted.as_ref().is_some_and(|(targets, ..)| targets.values().map(|nodes| nodes.len()).sum::<usize>() > FEW)
}

/// `None` if the cluster cannot be asked.
pub async fn sync(context: &Context, cluster: &Key, sight: &Sight) -> Option<Result<(), StatusMessage>> {
    let (guest, hosted) = sight.guest.as_ref().ok().zip(sight.hosted.as_ref().ok()?.as_ref())?;
    let syncing = async {
        // What is wanted is read under the lock, so that no pool puts back an older list of targets.
        let mut kept = guest.monitoring.lock().await;
        let wanted = wanted(context, cluster, guest, &hosted.spec.infra_id)?;
        let recent = kept.take().filter(|kept| kept.checked.elapsed() < RECHECK);
        let now = match recent {
            Some(recent) if recent.wanted == wanted || (is_large(&wanted) && recent.changed.elapsed() < GATHER) => {
                recent
            }
            recent => {
                let sound = recent.filter(|recent| recent.outcome.is_ok());
                let objects =
                    wanted.as_ref().map(|(targets, access, settings)| plan::objects(targets, access, settings));
                let objects = objects.unwrap_or_default();
                let outcome =
                    bring_about(&guest.client, &objects, sound.as_ref().map_or(&[], |sound| &sound.objects)).await;
                Kept {
                    wanted,
                    objects: objects.iter().map(Value::to_string).collect(),
                    checked: sound.map_or_else(Instant::now, |sound| sound.checked),
                    changed: Instant::now(),
                    outcome: outcome.unwrap_or_else(|error| Err(Error::from(error).note())),
                }
            }
        };
        Some(kept.insert(now).outcome.clone())
    };
    timeout(LIMIT, syncing).await.unwrap_or_else(|_| Some(Err(Error::Timeout.note())))
}

fn wanted(context: &Context, cluster: &Key, guest: &Guest, infra_id: &str) -> Option<Wanted> {
    let settings = context.monitoring_settings(cluster);
    let mut machines = context.stores.machines_by.of(&Group::Cluster(cluster.clone()));
    machines.retain(|machine| machine.spec.infra_id == infra_id);
    let mut pools = context.stores.pools.state().into_iter();
    let has_pool =
        pools.any(|pool| cluster.is(&*pool, &pool.spec.cluster_name.0) && pool.metadata.deletion_timestamp.is_none());
    if settings.exporter_port().is_none() || (!has_pool && machines.is_empty()) {
        return Some(None);
    }
    let nodes: Vec<_> = machines.iter().map(|machine| guest.cached_node(&machine.spec.node.as_ref()?.name)).collect();
    let members: Vec<_> =
        machines.iter().zip(&nodes).map(|(machine, node)| Member { machine, node: node.as_deref() }).collect();
    Some(Some((plan::targets(&members), guest.access.clone().ok()?, settings)))
}

async fn bring_about(client: &Client, wanted: &[Value], present: &[String]) -> kube::Result<Result<(), StatusMessage>> {
    if wanted.is_empty() {
        let namespaces = Api::<Namespace>::all(client.clone());
        let is_ours = |found: &Namespace| found.labels().get(MANAGED_BY.0).is_some_and(|owner| owner == MANAGED_BY.1);
        if let Some(found) = namespaces.get_opt(NAMESPACE).await?.filter(is_ours) {
            objects::delete(&namespaces, &found).await?;
        }
        return Ok(Err(plan::disabled()));
    }
    let slices = Api::<EndpointSlice>::namespaced(client.clone(), NAMESPACE);
    for slice in slices.list(&ListParams::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1))).await? {
        if wanted.iter().all(|object| object["metadata"]["name"] != slice.name_any()) {
            objects::delete(&slices, &slice).await?;
        }
    }
    for object in wanted.iter().filter(|object| !present.contains(&object.to_string())) {
        if if_any(apply(client, object).await)?.is_none() {
            return Ok(Err(plan::kind_is_missing(object["kind"].as_str().unwrap_or_default())));
        }
    }
    Ok(Ok(()))
}

async fn apply(client: &Client, object: &Value) -> kube::Result<()> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, version) = text("/apiVersion").rsplit_once('/').unwrap_or(("", text("/apiVersion")));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind")));
    let api: Api<DynamicObject> = match text("/metadata/namespace") {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    let name = text("/metadata/name");
    if !if_any(api.get(name).await)?.is_some_and(|found| plan::has_all(&json!(found), object)) {
        api.patch(name, &PatchParams::apply("winpool").force(), &Patch::Apply(object)).await?;
    }
    Ok(())
}
