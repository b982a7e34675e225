//! A pool's size, from the pods that find no room and the nodes that have nothing to do.

mod fit;
mod hosts;
mod idle;
mod offer;
mod shape;
#[cfg(test)]
mod tests;

pub use fit::PodRequirements;
pub use offer::{Offer, offer};

use crate::node;
use crate::pool::{Member, PoolInput};
use fit::Bin;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use offer::{ExpectedNodes, share_out};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use winpool_api::WindowsNodePool;
use winpool_api::automation::{HostKind, or_minutes};
use winpool_api::state::{Autoscaled, Intent, PoolState};
use winpool_model::facts::SelectedHost;
use winpool_model::facts::Size;

/// The rest are seen to once these have their nodes.
const MAX_PENDING: usize = 2000;
/// A pod that stays pending for this long beside a node with room wants something else.
const SCHEDULING_LIMIT: SignedDuration = SignedDuration::from_mins(5);
/// What it wanted may have come since.
const IGNORED_FOR: SignedDuration = SignedDuration::from_hours(1);
const MAX_IGNORED_PODS: usize = 200;
/// A node goes only on the strength of a survey this young.
const FRESH: SignedDuration = SignedDuration::from_secs(5);

/// What runs in the cluster, as far as one pool needs to know.
#[derive(Default)]
pub struct Survey {
    /// One pod of each DaemonSet.
    pub daemons: Vec<PodRequirements>,
    pub budgets: Vec<PodDisruptionBudget>,
    /// By the name of each of the pool's Nodes.
    pub pods: HashMap<String, Vec<PodRequirements>>,
    pub size: Option<Size>,
    pub at: Timestamp,
}

#[derive(Clone, Default)]
pub struct AutoscaleInputs {
    pub pending: Vec<Arc<Pod>>,
    pub survey: Arc<Survey>,
    /// Of the cluster's other pools.
    pub offers: Vec<Offer>,
    /// For a pool of existing hosts.
    pub hosts: Option<Vec<SelectedHost>>,
}

/// The size that the pool is to have.
pub fn size(pool: &WindowsNodePool, state: &PoolState, machines: usize) -> Option<u16> {
    let Some(scaling) = &pool.spec.auto_scaling else { return pool.spec.replicas };
    let chosen =
        state.autoscaled.as_ref().map_or(u16::try_from(machines).unwrap_or(u16::MAX), |autoscaled| autoscaled.size);
    Some(chosen.min(scaling.max).max(scaling.min))
}

pub fn is_unschedulable(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    let is_refused = status
        .conditions
        .iter()
        .flatten()
        .any(|found| found.type_ == "PodScheduled" && found.reason.as_deref() == Some("Unschedulable"));
    let is_daemon = pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet");
    is_refused && !is_daemon && status.nominated_node_name.is_none() && pod.metadata.deletion_timestamp.is_none()
}

fn is_due(pool: &WindowsNodePool, since: Timestamp, now: Timestamp) -> bool {
    now.duration_since(since)
        >= or_minutes(pool.spec.auto_scaling.as_ref().and_then(|given| given.scale_down_after.as_ref()), 10)
}

/// How old a survey may be. `None` if the pool needs none: it could not shrink, and no pod waits, nor a machine for one.
pub fn survey_age(input: &PoolInput, has_pending: bool) -> Option<SignedDuration> {
    let (pool, state, now) = (input.pool, input.state, input.now);
    let awaits_host =
        |member: &Member| member.machine.spec.wanted_host.is_some() && member.machine.spec.instance_id.is_none();
    let could_shrink = pool.spec.wanted() > pool.spec.auto_scaling.as_ref()?.min.into();
    let is_removing =
        state.autoscaled.iter().flat_map(|autoscaled| autoscaled.idle.values()).any(|since| is_due(pool, *since, now));
    // Each node takes a request.
    let usual = SignedDuration::from_secs((pool.spec.wanted() as i64 / 5).max(10));
    (could_shrink || has_pending || input.staying().any(awaits_host)).then_some(if is_removing {
        FRESH / 2
    } else {
        usual
    })
}

pub(crate) fn remember(input: &PoolInput) -> Option<Autoscaled> {
    let earlier = input.pool.spec.auto_scaling.as_ref().map(|_| input.state.autoscaled.clone().unwrap_or_default())?;
    Some(Autoscaled {
        size: input.pool.spec.replicas.unwrap_or_default(),
        shape: shape::learn(input, earlier.shape),
        ..earlier
    })
}

fn pending_pods(demand: &AutoscaleInputs, own: &Offer, autoscaled: &Autoscaled) -> Vec<PodRequirements> {
    // The two watches may disagree on a pod that has just been placed.
    let bins = demand.offers.iter().chain([own]).flat_map(|offer| &offer.bins);
    let bound: HashSet<_> =
        bins.flat_map(|bin| &bin.pods).filter_map(|requirements| requirements.pod.metadata.uid.as_ref()).collect();
    let counts = |pod: &&Arc<Pod>| {
        pod.metadata.uid.as_ref().is_some_and(|uid| !bound.contains(uid) && !autoscaled.ignored_pods.contains_key(uid))
    };
    let mut pending_pods: Vec<_> = demand.pending.iter().filter(counts).cloned().map(PodRequirements::new).collect();
    pending_pods.retain(|requirements| {
        own.is_asked_for(requirements) || demand.offers.iter().any(|offer| offer.would_admit(requirements))
    });
    pending_pods.sort_by_cached_key(|requirements| {
        (Reverse(["cpu", "memory"].map(|name| requirements.requests.get(name).copied())), requirements.pod.uid())
    });
    pending_pods.truncate(MAX_PENDING);
    pending_pods
}

/// The pool's own offer once all pools have shared out the pods, and the pods that went to a real node.
fn after_sharing<'a>(
    demand: &AutoscaleInputs,
    own: &Offer,
    pending_pods: &'a [PodRequirements],
) -> (Offer, Vec<(String, &'a PodRequirements)>) {
    let mut offers = demand.offers.clone();
    offers.sort_by(|a, b| a.pool.cmp(&b.pool));
    let index = offers.partition_point(|other| other.pool < own.pool);
    offers.insert(index, own.clone());
    let placed = share_out(&mut offers, pending_pods);
    (offers.swap_remove(index), placed)
}

/// The hosts that the machines which are about to be created should claim, for as many as pending pods wait for.
pub(crate) fn wanted_hosts(input: &PoolInput) -> Vec<HostKind> {
    let demand = input.cluster.demand.as_ref().filter(|demand| demand.hosts.is_some());
    let Some((demand, autoscaled)) = demand.zip(remember(input)) else { return vec![] };
    let Some(own) = offer(input, &autoscaled) else { return vec![] };
    after_sharing(demand, &own, &pending_pods(demand, &own, &autoscaled)).0.chosen
}

/// The existing host that a machine has claimed.
pub(crate) fn host_of(input: &PoolInput, member: &Member) -> Option<HostKind> {
    let hosts = input.cluster.demand.as_ref()?.hosts.as_ref()?;
    hosts.iter().find(|host| host.claimed_by == member.machine.metadata.name)?.kind
}

fn ignore_stuck_pods(input: &PoolInput, autoscaled: &mut Autoscaled, placed: &[(String, &PodRequirements)]) {
    let is_old =
        |since: Option<Timestamp>| since.is_some_and(|since| input.now.duration_since(since) >= SCHEDULING_LIMIT);
    for (machine, requirements) in placed {
        let found = input.staying().find(|member| member.machine.name_any() == *machine).and_then(|member| member.node);
        let ready_since =
            found.and_then(node::readiness).and_then(|ready| Some(ready.last_transition_time.as_ref()?.0));
        if is_old(ready_since)
            && is_old(requirements.pod.creation_timestamp().map(|time| time.0))
            && autoscaled.ignored_pods.len() < MAX_IGNORED_PODS
        {
            autoscaled.ignored_pods.extend(requirements.pod.uid().map(|uid| (uid, input.now)));
        }
    }
}

/// All that are empty, or else one, and that only while nothing else is being moved.
fn removals(
    input: &PoolInput,
    autoscaled: &mut Autoscaled,
    own: &Offer,
    awaited: &HashSet<&String>,
    survey: &Survey,
) -> Vec<String> {
    let real = || own.bins.iter().filter_map(|bin| Some((bin.machine.as_ref()?, bin)));
    let nodes: HashMap<_, _> =
        input.staying().filter_map(|member| Some((member.machine.name_any(), member.node?))).collect();
    let is_idle = |(name, bin): &(&String, &Bin)| {
        let others = real().filter(|(other, _)| other != name).map(|(_, other)| other);
        !awaited.contains(name)
            && nodes.get(*name).is_some_and(|found| idle::is_idle(found, bin, others, &survey.budgets))
    };
    let idle: Vec<_> = real().filter(is_idle).collect();
    let since = |name: &String| autoscaled.idle.get(name).copied().unwrap_or(input.now);
    autoscaled.idle = idle.iter().map(|(name, _)| ((*name).clone(), since(name))).collect::<BTreeMap<_, _>>();
    // A survey from before the node became idle may lack a pod that has been placed there since.
    let has_stayed_idle = |since: &Timestamp| survey.at >= *since && is_due(input.pool, *since, input.now);
    let due = idle.iter().filter(|(name, _)| autoscaled.idle.get(*name).is_some_and(has_stayed_idle));
    let (empty, busy): (Vec<_>, Vec<_>) = due.partition(|(_, bin)| idle::workload(bin).next().is_none());
    let is_moving = |member: &Member| member.is_changing() || (member.machine.is_deleting() && !member.is_cancelled());
    let is_calm = !input.members.iter().any(is_moving);
    let chosen: Vec<&(&String, &Bin)> =
        if empty.is_empty() && is_calm { busy.into_iter().take(1).collect() } else { empty };
    chosen
        .into_iter()
        .filter(|_| input.now.duration_since(survey.at) <= FRESH)
        .map(|(name, _)| (*name).clone())
        .collect()
}

/// True if the size has changed. A smaller one comes with the intents that delete the right machines.
pub(crate) fn resize(input: &PoolInput, state: &mut PoolState) -> bool {
    let Some(((demand, scaling), autoscaled)) =
        input.cluster.demand.as_ref().zip(input.pool.spec.auto_scaling.as_ref()).zip(state.autoscaled.as_mut())
    else {
        return false;
    };
    let earlier = autoscaled.clone();
    let Some(expected) = ExpectedNodes::new(input, &earlier) else { return false };
    let Some(own) = expected.offer() else { return false };
    let is_in_the_way = |member: &&Member| expected.stock.as_ref().is_some_and(|stock| stock.is_in_the_way(member));
    if let Some(member) = input.staying().find(is_in_the_way) {
        autoscaled.size = autoscaled.size.saturating_sub(1).max(scaling.min);
        state.intents = vec![Intent::Delete { name: member.machine.name_any() }];
        return true;
    }
    let is_pending = |uid: &String| demand.pending.iter().any(|pod| pod.metadata.uid.as_ref() == Some(uid));
    autoscaled.ignored_pods.retain(|uid, since| is_pending(uid) && input.now.duration_since(*since) < IGNORED_FOR);

    let pending_pods = pending_pods(demand, &own, autoscaled);
    let (after, placed) = after_sharing(demand, &own, &pending_pods);
    ignore_stuck_pods(input, autoscaled, &placed);
    let growth = own.growth_left - after.growth_left;
    let excess = usize::from(autoscaled.size.saturating_sub(scaling.min));
    if growth > 0 || excess == 0 {
        autoscaled.idle.clear();
        autoscaled.size += growth as u16;
        return growth > 0;
    }

    let mut going =
        removals(input, autoscaled, &own, &placed.iter().map(|(machine, _)| machine).collect(), &demand.survey);
    // A rollout's new machines are no growth.
    if !input.is_replacing() {
        let is_awaited =
            |bin: Bin| pending_pods.iter().any(|requirements| bin.is_asked_for(requirements) && bin.fits(requirements));
        let is_futile = |member: &&Member| {
            !member.has_joined() && member.needs_attention() && !is_awaited(expected.node_of(member))
        };
        going.extend(input.staying().filter(is_futile).map(|member| member.machine.name_any()));
    }
    going.truncate(excess);
    autoscaled.idle.retain(|name, _| !going.contains(name));
    autoscaled.size -= going.len() as u16;
    state.intents = going.into_iter().map(|name| Intent::Delete { name }).collect();
    !state.intents.is_empty()
}
