//! What a pool does next: which machines to create, work on and delete.

mod budget;
pub mod deletion;
pub mod forecast;
pub mod key;
mod launches;
pub mod record;
mod repair;
mod replace;
mod restore;
mod rollout;
mod scale;
pub(crate) mod spares;
mod status;
#[cfg(test)]
mod tests;

pub use budget::{Usage, usage};
pub use restore::is_restored;
pub use scale::{machine_name, name_stem, new_machine};
pub use status::status;

use crate::advice::Advice;
use crate::autoscale::{self, AutoscaleInputs};
use crate::unadopted::UnadoptedNode;
use crate::{node, template};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use winpool_api::launch::Template;
use winpool_api::machine::{Build, Change, Operation, Repair};
use winpool_api::management::Rollout;
use winpool_api::platform::Tag;
use winpool_api::release::Release;
use winpool_api::state::{Intent, OwnedSite, PoolState};
use winpool_api::{WindowsMachine, WindowsNodePool};
use winpool_model::{StatusMessage, condition};

pub struct PoolInput<'a> {
    /// With what autoscaling has chosen as its replicas.
    pub pool: &'a WindowsNodePool,
    pub state: &'a PoolState,
    /// Its machines but for the spares.
    pub members: &'a [Member<'a>],
    pub spares: &'a [Member<'a>],
    pub cluster: &'a ClusterInputs,
    /// What the nodes are to run, or what stands in the way.
    pub target: Result<(&'a Build, &'a Release), &'a StatusMessage>,
    /// What new VMs are launched from.
    pub template: Option<&'a Template>,
    pub tags: &'a [Tag],
    /// Where the pool's VMs are.
    pub vms: Option<&'a OwnedSite>,
    pub advice: Option<&'a Advice>,
    /// Whether the cluster's Prometheus is told of the nodes. `None` while that is not known.
    pub monitoring: Option<Result<(), &'a StatusMessage>>,
    /// False while the hosted API does not answer.
    pub are_nodes_known: bool,
    pub is_paused: bool,
    /// The pool or its cluster is being deleted.
    pub is_ending: bool,
    pub now: Timestamp,
}

/// What the pool's cluster, and that cluster's other pools, mean for it.
#[derive(Clone, Default)]
pub struct ClusterInputs {
    /// Why no maintenance window is open.
    pub closed: Option<StatusMessage>,
    /// When a pause ends by itself.
    pub pause_end: Option<Timestamp>,
    /// What the other pools leave of the cluster's maxUnavailable.
    pub remaining_budget: Option<Usage>,
    /// How many of all the cluster's Nodes are not Ready, and how many there are.
    pub cluster_health: (usize, usize),
    /// Since when the hosted API has answered without a break.
    pub connected: Timestamp,
    /// Set for a pool that autoscales, once all that it needs is known.
    pub demand: Option<AutoscaleInputs>,
    /// The pool autoscales, and what it needs for that could not be read.
    pub is_demand_unreadable: bool,
    /// Why some facts are those of an earlier reading. Nothing new is begun on the strength of them.
    pub stale: Option<StatusMessage>,
    /// Whether the Nodes, and the VMs or hosts that they run on, could be searched for `unadopted`.
    pub are_unadopted_known: bool,
    /// Its Nodes that no machine has recorded.
    pub unadopted: Vec<UnadoptedNode>,
    /// Why the target is the version that the pool has, and not yet the control plane's.
    pub held_back: Option<StatusMessage>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub machine: &'a WindowsMachine,
    /// Its own Node, never a namesake.
    pub node: Option<&'a Node>,
}

impl Member<'_> {
    pub(crate) fn has_joined(&self) -> bool {
        self.machine.spec.running.is_some()
    }

    /// It is being deleted and never got an instance, so it takes no room while its platform makes sure of that.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.machine.is_deleting() && self.machine.spec.instance_id.is_none() && !self.has_joined()
    }

    pub(crate) fn is_changing(&self) -> bool {
        let spec = &self.machine.spec;
        spec.change.is_some() || spec.drain.is_some() || spec.repair.as_ref().is_some_and(|repair| repair.is_pending)
    }

    fn is_being_repaired(&self) -> bool {
        let spec = &self.machine.spec;
        spec.change.as_ref().and_then(|change| change.operation).is_some_and(Operation::is_repair)
            || spec.repair.as_ref().is_some_and(|repair| repair.is_pending)
    }

    fn disrupt(&self, change: Option<Change>, repair: Option<Repair>) -> Intent {
        Intent::Disrupt {
            name: self.machine.name_any(),
            generation: self.machine.metadata.generation.unwrap_or_default(),
            change,
            repair,
        }
    }

    /// What its Ready condition asks of a person.
    fn trouble(&self) -> Option<StatusMessage> {
        condition::find(self.machine.conditions(), "Ready")
            .and_then(StatusMessage::of)
            .filter(|note| note.reason.needs_attention())
    }

    pub(crate) fn needs_attention(&self) -> bool {
        self.trouble().is_some()
    }

    pub(crate) fn is_serving(&self) -> bool {
        let takes_pods = self.node.is_some_and(|found| node::is_ready(found) && !node::awaits_last_check(found));
        takes_pods && self.has_joined() && !self.is_changing() && !self.machine.is_deleting()
    }
}

impl PoolInput<'_> {
    fn build(&self) -> Option<&Build> {
        self.target.ok().map(|(build, _)| build)
    }

    pub(crate) fn can_grow(&self) -> bool {
        self.target.is_ok() && !self.is_paused && !self.is_ending
    }

    pub(crate) fn is_current(&self, member: &Member) -> bool {
        let can_stay = self.pool.spec.rollout().is_in_place() || !self.needs_replacing(member);
        can_stay && self.build().is_some_and(|build| member.machine.runs(&build.revision))
    }

    /// A machine that has not joined follows the pool by itself.
    fn is_outdated(&self, member: &Member) -> bool {
        member.has_joined() && !self.is_current(member)
    }

    pub(crate) fn is_replacing(&self) -> bool {
        matches!(self.pool.spec.rollout(), Rollout::Replace { .. })
            && self.staying().any(|member| self.is_outdated(member))
    }

    /// No upgrade could make it what the pool asks for.
    fn needs_replacing(&self, member: &Member) -> bool {
        if let Some(launch) = &member.machine.spec.launch {
            // The template has the digest of the pool's settings, which would else be worked out for every machine.
            let Some(wanted) = self.template else {
                return launch.template.settings != template::settings(&self.pool.spec);
            };
            let follows = self.pool.spec.follows_images() && !self.pool.spec.rollout().is_in_place();
            return (follows && wanted.image != launch.template.image) || wanted.settings != launch.template.settings;
        }
        let runs = member.machine.spec.node.as_ref().map(|node| node.windows_version);
        self.pool.spec.windows_version.zip(runs).is_some_and(|(wanted, runs)| wanted != runs)
    }

    pub(crate) fn staying(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members.iter().filter(|member| !member.machine.is_deleting())
    }

    fn everyone(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members.iter().chain(self.spares)
    }

    fn staying_with_spares(&self) -> impl Iterator<Item = &Member<'_>> {
        self.everyone().filter(|member| !member.machine.is_deleting())
    }
}

/// The ledger to store. Its intents are carried out only once it is stored. `seed` names new machines.
pub fn next(input: &PoolInput, seed: u64) -> PoolState {
    let state = decide(input, seed);
    PoolState { withdrawn: scale::withdrawn(input, &state.intents), ..state }
}

fn decide(input: &PoolInput, seed: u64) -> PoolState {
    let mut state = input.state.clone();
    state.infra_id = state.infra_id.or_else(|| Some(input.everyone().next()?.machine.spec.infra_id.clone()));
    if let Ok((build, release)) = input.target {
        state.kept_version = Some(release.version.clone());
        state.pinned_releases = pinned_releases(input, build, release);
        state.halt = rollout::halt(input, build);
    }
    state.operation_halt = rollout::operation_halt(input, &[]);
    state.failed_joins = launches::failed_joins(input);
    state.template = input.template.cloned().or(state.template);
    state.vms = input.vms.cloned().or(state.vms);
    // A deleted pool keeps its holds to the end, since it may yet have to look for VMs.
    let needed = record::needed_secrets(input.everyone().map(|member| member.machine));
    state.held_secrets = if input.is_ending { &state.held_secrets | &needed } else { needed };
    state.autoscaled = autoscale::remember(input);
    restore::remember(input, &mut state);
    if state.pool_uid.is_some() {
        state.requests = record::requests(input.pool);
    }
    // Until the watch shows an intent's effect, the counts are wrong and nothing new is decided.
    state.intents.retain(|intent| is_outstanding(input, intent));
    if !state.intents.is_empty() {
        return state;
    }
    let is_informed = input.are_nodes_known && input.cluster.stale.is_none();
    if input.is_ending {
        state.intents = [restore::adoptions(input), scale::delete(input.staying_with_spares())].concat();
    } else if is_informed && input.is_paused {
        // Adopting a Node changes nothing about it.
        state.intents = restore::adoptions(input);
    } else if is_informed {
        if let Some(intents) = restore::next(input, &state, seed) {
            return PoolState { intents, ..state };
        }
        state.intents = launches::delete_failed_joins(input, &mut state);
        if state.intents.is_empty() && !autoscale::resize(input, &mut state) {
            state.intents = intents(input, state.halt.is_some(), seed);
            state.operation_halt = rollout::operation_halt(input, &state.intents);
        }
    }
    state
}

/// One kind at a time, since each changes the counts that the next goes by.
fn intents(input: &PoolInput, is_halted: bool, seed: u64) -> Vec<Intent> {
    let replacing = || match input.pool.spec.rollout() {
        Rollout::Replace { max_surge, max_unavailable } => replace::next(input, max_surge, max_unavailable, seed),
        _ => None,
    };
    let kinds: [&dyn Fn() -> Vec<Intent>; 4] = [
        &|| replacing().unwrap_or_else(|| scale::next(input, seed)),
        &|| repair::next(input),
        &|| input.build().map(|build| rollout::disruptions(input, build, is_halted)).unwrap_or_default(),
        &|| spares::next(input, seed),
    ];
    kinds.into_iter().map(|kind| kind()).find(|intents| !intents.is_empty()).unwrap_or_default()
}

fn is_outstanding(input: &PoolInput, intent: &Intent) -> bool {
    let find = |name: &str| input.everyone().map(|member| member.machine).find(|machine| machine.name_any() == name);
    match intent {
        Intent::Create { name, failure_domain, spare, .. } => {
            let is_placed = failure_domain
                .as_ref()
                .zip(input.template)
                .is_none_or(|(failure_domain, now)| now.failure_domains.contains(failure_domain));
            let is_needed =
                if *spare { spares::usable(input).len() < input.pool.spec.wanted_spares() } else { is_short(input) };
            let is_wanted = !input.is_ending && input.target.is_ok() && is_placed && is_needed;
            find(name).is_none() && (is_wanted || restore::awaits(input, name))
        }
        Intent::Promote { name } => find(name).is_some_and(|found| found.spec.is_spare && !found.is_deleting()),
        Intent::Disrupt { name, generation, .. } => {
            find(name).is_some_and(|found| found.metadata.generation == Some(*generation))
        }
        Intent::Delete { name } => find(name).is_some_and(|found| !found.is_deleting()),
    }
}

/// Machines that are due to be replaced do not count.
fn is_short(input: &PoolInput) -> bool {
    let replaces = matches!(input.pool.spec.rollout(), Rollout::Replace { .. });
    input.staying().filter(|member| !(replaces && input.is_outdated(member))).count() < input.pool.spec.wanted()
}

/// Releases that nodes still run stay too, so that going back to one gives exactly what they have.
fn pinned_releases(input: &PoolInput, build: &Build, release: &Release) -> Vec<Release> {
    let running = || input.members.iter().filter_map(|member| member.machine.spec.running.as_ref());
    let was_proven = input.state.pinned_releases.iter().any(|earlier| earlier.version == release.version);
    let is_proven = was_proven || running().any(|running| running.revision == build.revision);
    let still_run =
        |earlier: &&Release| earlier.version != release.version && running().any(|r| r.version == earlier.version);
    input.state.pinned_releases.iter().filter(still_run).chain(is_proven.then_some(release)).cloned().collect()
}
