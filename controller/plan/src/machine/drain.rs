//! Cordoning a node and moving its pods away.

use super::input::MachineInput;
use super::step::{Decision, PodRef, Step};
use crate::cluster_view::Cluster;
use crate::drain::holds_up;
use crate::node;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use winpool_api::machine::Drain;
use winpool_model::Reason;

/// `None` once the node is drained, or if there is none.
pub fn next(input: &MachineInput) -> Option<Decision> {
    let node = input.node()?;
    let draining = || Reason::Draining.message("Draining the node.");
    let Some(drain) = &input.spec().drain else {
        let begun = Drain { since: Time(input.now), was_cordoned: node::is_cordoned(node), ended: None };
        return Some(input.record(|spec| spec.drain = Some(begun)).with_message(draining()));
    };
    match (node::is_cordoned(node), &drain.ended) {
        (true, Some(_)) => return None,
        (true, None) => {}
        (false, None) => return Some(Step::cordon(true).with_message(draining())),
        // Pods may have come back.
        (false, Some(_)) => return Some(input.record(|spec| spec.drain = None).with_message(draining())),
    }
    let Cluster::Up { pods: Some(pods), .. } = input.cluster else { return Some(Step::Wait.with_message(draining())) };
    let remaining: Vec<_> = pods.iter().filter(|pod| holds_up(pod, node::is_ready(node), drain.since.0)).collect();
    let timeout = input.pool.and_then(|pool| pool.node_drain_timeout.as_ref()?.limit());
    if remaining.is_empty() || timeout.is_some_and(|timeout| input.has_passed(timeout, drain.since.0)) {
        let ended = Drain { ended: Some(Time(input.now)), ..drain.clone() };
        return Some(input.record(|spec| spec.drain = Some(ended)).with_message(draining()));
    }
    let PodRef { namespace, name, .. } = reference(remaining[0]);
    let message = format!("Draining the node. Pods left: {}, such as {namespace}/{name}.", remaining.len());
    let to_evict = remaining.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    Some(Step::Evict(to_evict.map(reference).collect()).with_message(Reason::Draining.message(message)))
}

fn reference(pod: &Pod) -> PodRef {
    PodRef { namespace: pod.namespace().unwrap_or_default(), name: pod.name_any(), uid: pod.uid() }
}
