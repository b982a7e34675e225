//! Which nodes a pool could do without.

use super::fit::{NodeInfo, PodRequirements, amounts, matches};
use crate::drain;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;

pub const ZONE: &str = "topology.kubernetes.io/zone";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

fn flag(object: &impl ResourceExt, annotation: &str) -> Option<bool> {
    object.annotations().get(annotation)?.trim().to_lowercase().parse().ok()
}

/// The pods that would have to move.
pub fn workload(node_info: &NodeInfo) -> impl Iterator<Item = &PodRequirements> {
    node_info.pods.iter().filter(|requirements| drain::holds_up(&requirements.pod, false, jiff::Timestamp::MAX))
}

/// Whether the pod may be evicted, by the rule of cluster-autoscaler: one with no controller would be lost, and so
/// would local data.
fn may_leave(pod: &Pod) -> bool {
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let has_local_data = volumes.any(|volume| {
        volume.host_path.is_some()
            || volume.empty_dir.as_ref().is_some_and(|folder| folder.medium.as_deref() != Some("Memory"))
    });
    let has_controller = pod.owner_references().iter().any(|owner| owner.controller == Some(true));
    flag(pod, SAFE_TO_EVICT).unwrap_or(has_controller && !has_local_data)
}

fn is_within(budget: &PodDisruptionBudget, leaving: &[&PodRequirements]) -> bool {
    let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
    let is_guarded = |requirements: &&&PodRequirements| {
        requirements.pod.metadata.namespace == budget.metadata.namespace && matches(selector, requirements.pod.labels())
    };
    leaving.iter().filter(is_guarded).count() as i32
        <= budget.status.as_ref().map_or(0, |status| status.disruptions_allowed)
}

/// Less than half used, and each of its pods may leave and has room on one of the `others`.
pub fn is_idle<'a>(
    node: &Node,
    node_info: &NodeInfo,
    others: impl Iterator<Item = &'a NodeInfo>,
    budgets: &[PodDisruptionBudget],
) -> bool {
    let leaving: Vec<_> = workload(node_info).collect();
    let whole = amounts(node.status.iter().flat_map(|status| status.allocatable.iter().flatten()));
    let is_light = |name: &str| {
        let used = leaving
            .iter()
            .filter_map(|requirements| requirements.requests.get(name))
            .fold(0, |sum: i64, asked| sum.saturating_add(*asked));
        used == 0 || used < whole.get(name).copied().unwrap_or_default() / 2
    };
    let may_go = flag(node, SCALE_DOWN_DISABLED) != Some(true)
        && is_light("cpu")
        && is_light("memory")
        && leaving.iter().all(|requirements| may_leave(&requirements.pod))
        && budgets.iter().all(|budget| is_within(budget, &leaving));
    if !may_go || leaving.is_empty() {
        return may_go;
    }
    let mut others: Vec<_> = others.cloned().collect();
    for requirements in leaving {
        let is_near =
            |other: &NodeInfo| !has_claim(&requirements.pod) || other.labels.get(ZONE) == node_info.labels.get(ZONE);
        match others.iter_mut().find(|other| is_near(other) && other.fits(requirements)) {
            Some(other) => other.put(requirements),
            None => return false,
        }
    }
    true
}

/// Whether the pod has a PersistentVolumeClaim, whose disk may be bound to a zone.
fn has_claim(pod: &Pod) -> bool {
    pod.spec
        .iter()
        .flat_map(|spec| spec.volumes.iter().flatten())
        .any(|volume| volume.persistent_volume_claim.is_some())
}
