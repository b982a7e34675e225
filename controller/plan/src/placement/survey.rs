//! What is read from a cluster for autoscaling.

use super::fit::PodRequirements;
use super::offer::Offer;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use std::collections::HashMap;
use std::sync::Arc;
use winpool_model::facts::{SelectedHost, Size};

/// What runs in the cluster, as far as one pool needs to know.
#[derive(Default)]
pub struct Survey {
    /// One pod of each DaemonSet.
    pub daemons: Vec<PodRequirements>,
    pub budgets: Vec<PodDisruptionBudget>,
    /// The pods on each of the pool's Nodes, by the Node's name.
    pub pods: HashMap<String, Vec<PodRequirements>>,
    pub size: Option<Size>,
    pub at: Timestamp,
}

#[derive(Clone, Default)]
pub struct AutoscaleInputs {
    pub pending: Vec<Arc<Pod>>,
    pub survey: Arc<Survey>,
    /// The offers of the cluster's other pools.
    pub offers: Vec<Offer>,
    /// The hosts that the pool selects. `None` for a pool of VMs.
    pub hosts: Option<Vec<SelectedHost>>,
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    let is_refused = status
        .conditions
        .iter()
        .flatten()
        .any(|condition| condition.type_ == "PodScheduled" && condition.reason.as_deref() == Some("Unschedulable"));
    let is_daemon = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
    is_refused && !is_daemon && status.nominated_node_name.is_none() && pod.metadata.deletion_timestamp.is_none()
}
