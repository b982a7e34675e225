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
    let found = input.node()?;
    let draining = || Reason::Draining.message("Draining the node.");
    let Some(drain) = &input.spec().drain else {
        let begun = Drain { since: Time(input.now), was_cordoned: node::is_cordoned(found), ended: None };
        return Some(input.record(|spec| spec.drain = Some(begun)).with_message(draining()));
    };
    match (node::is_cordoned(found), &drain.ended) {
        (true, Some(_)) => return None,
        (true, None) => {}
        (false, None) => return Some(Step::cordon(true).with_message(draining())),
        // Pods may have come back.
        (false, Some(_)) => return Some(input.record(|spec| spec.drain = None).with_message(draining())),
    }
    let Cluster::Up { pods: Some(pods), .. } = input.cluster else { return Some(Step::Wait.with_message(draining())) };
    let staying: Vec<_> = pods.iter().filter(|pod| holds_up(pod, node::is_ready(found), drain.since.0)).collect();
    let limit = input.pool.and_then(|pool| pool.node_drain_timeout.as_ref()?.limit());
    let Some(first) = staying.first().filter(|_| !limit.is_some_and(|limit| input.has_passed(limit, drain.since.0)))
    else {
        let ended = Drain { ended: Some(Time(input.now)), ..drain.clone() };
        return Some(input.record(|spec| spec.drain = Some(ended)).with_message(draining()));
    };
    let (count, namespace, name) = (staying.len(), first.namespace().unwrap_or_default(), first.name_any());
    let not_leaving = staying.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let reference =
        |pod: &&Pod| PodRef { namespace: pod.namespace().unwrap_or_default(), name: pod.name_any(), uid: pod.uid() };
    let evict = Step::Evict(not_leaving.map(reference).collect());
    Some(evict.with_message(
        Reason::Draining.message(format!("Draining the node. Pods left: {count}, such as {namespace}/{name}.")),
    ))
}
