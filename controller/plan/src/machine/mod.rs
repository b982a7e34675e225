//! A machine's next step. Each is decided from what was observed, and is safe to repeat.

mod answers;
mod change;
mod deadline;
mod evacuate;
mod join;
mod launch;
mod leave;
mod power;
mod restore;
mod serve;
mod status;
#[cfg(test)]
mod tests;
mod upkeep;

pub use answers::{ProviderCall, Reaction, after_create, after_failure, eviction_refused};
pub use join::{node_name, unmet_requirement};
pub use launch::asking;
pub use status::{IN_MAINTENANCE, status};
pub use upkeep::keys_to_authorize;

use crate::host::LastCall;
use crate::node::{self, Marking};
use crate::unadopted::UnadoptedNode;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::{Value, json};
use winpool_api::WindowsMachine;
use winpool_api::launch::Launch;
use winpool_api::machine::{Build, Change, MachineSpec};
use winpool_api::platform::Tag;
use winpool_api::pool::PoolSpec;
use winpool_api::state::Leftovers;
use winpool_model::facts::{HostReport, HostRequirements, Install, Instance, PowerChange, Scan, Verb};
use winpool_model::{Reason, StatusMessage};

const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(30);
const LAST_RETRY: SignedDuration = SignedDuration::from_mins(15);

pub struct MachineInput<'a> {
    pub machine: &'a WindowsMachine,
    pub pool: Option<&'a PoolSpec>,
    pub is_paused: bool,
    /// The pool's retry annotation.
    pub retry: Option<&'a str>,
    /// What the pool wants, once it has verified it.
    pub target: Option<&'a Build>,
    /// Set along with `target`, and also without one once the cluster's settings are known.
    pub host_requirements: Option<&'a HostRequirements>,
    pub cluster: Cluster<'a>,
    /// The other machines of the same hosted cluster.
    pub siblings: &'a [&'a WindowsMachine],
    /// Its Node, if that has joined though the machine has no record of it.
    pub unadopted: Option<&'a UnadoptedNode>,
    /// When the Node's Lease was last renewed, read while a switch is under way.
    pub renewal: Option<&'a MicroTime>,
    pub instance: Option<&'a Instance>,
    /// Why the platform cannot say whether there is an instance.
    pub lookup_failure: Option<&'a StatusMessage>,
    /// What the pool would launch now.
    pub wanted: Option<&'a Launch>,
    /// The key of the host that last let the controller in.
    pub shown_host_key: Option<&'a str>,
    pub host: &'a LastCall,
    pub now: Timestamp,
}

#[derive(Clone, Copy)]
pub enum Cluster<'a> {
    /// Deleted, being deleted or replaced.
    Gone,
    Unknown(&'a StatusMessage),
    Up {
        /// The Node called [`node_name`], whoever's it is.
        node_with_same_name: Option<&'a Node>,
        /// Its pods, read after it, while a drain is under way.
        pods: Option<&'a [Pod]>,
    },
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing to do or to expect.
    Rest,
    Wait,
    /// Record [`asking`], ask the provider for an instance, and record its answer.
    Provision,
    FetchHostKey,
    Retag(Vec<Tag>),
    /// Change the power, then record.
    Power(PowerChange, Box<MachineSpec>),
    Call(Verb),
    Record(Box<MachineSpec>),
    /// Delete the bootstrap account, then record.
    EndJoin(Box<MachineSpec>),
    PatchNode(Value),
    Evict(Vec<PodRef>),
    /// Delete the machine itself.
    Retire,
    DeleteNode,
    /// Delete the bootstrap account, give up the instance and let the machine go.
    Release(Option<Box<Leftovers>>),
}

/// One pod, and not a later one of its name, as a StatefulSet makes.
#[derive(Debug, PartialEq)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub step: Step,
    pub note: StatusMessage,
}

impl Step {
    fn saying(self, note: StatusMessage) -> Decision {
        Decision { step: self, note }
    }

    fn cordon(on: bool) -> Self {
        Self::PatchNode(json!({"spec": {"unschedulable": on.then_some(true)}}))
    }
}

impl<'a> MachineInput<'a> {
    fn spec(&self) -> &'a MachineSpec {
        &self.machine.spec
    }

    fn node(&self) -> Option<&'a Node> {
        let Cluster::Up { node_with_same_name, .. } = self.cluster else { return None };
        node_with_same_name.filter(|found| self.spec().node.as_ref().is_some_and(|identity| node::is(found, identity)))
    }

    fn report(&self) -> Option<&'a HostReport> {
        self.host.report()
    }

    fn has_report_within(&self, age: SignedDuration) -> bool {
        self.host.has_report_within(age, self.now)
    }

    fn install(&self) -> Option<&'a Install> {
        self.report()?.install_of(&self.machine.owner())
    }

    fn has_staged(&self, build: &Build) -> bool {
        self.install().is_some_and(|install| install.staged.as_ref() == Some(&build.revision))
    }

    fn has_live_config(&self) -> bool {
        self.host_requirements
            .zip(self.install())
            .is_none_or(|(host_requirements, install)| install.live.as_ref() == Some(&host_requirements.live))
    }

    /// `None` if the pool wants no updates, and `Some(None)` until the host has looked for this round's.
    fn scan(&self) -> Option<Option<&'a Scan>> {
        let round = self.host_requirements?.round.as_ref()?;
        Some(self.install().and_then(|install| install.updates.as_ref()).filter(|scan| scan.round == *round))
    }

    fn has_passed(&self, duration: SignedDuration, since: Timestamp) -> bool {
        self.now.duration_since(since) >= duration
    }

    fn has_had_trouble_for(&self, duration: SignedDuration) -> bool {
        self.host.has_had_trouble_for(duration, self.now)
    }

    fn edited(&self, edit: impl FnOnce(&mut MachineSpec)) -> Box<MachineSpec> {
        let mut spec = self.spec().clone();
        edit(&mut spec);
        Box::new(spec)
    }

    fn record(&self, edit: impl FnOnce(&mut MachineSpec)) -> Step {
        Step::Record(self.edited(edit))
    }

    /// The last call's error says more than what this one is for.
    fn call(&self, verb: Verb, purpose: StatusMessage) -> Decision {
        Step::Call(verb).saying(self.host.trouble().cloned().unwrap_or(purpose))
    }

    /// Begins a change that takes nothing out of service, and so needs no turn from the pool.
    fn begin(&self, change: Change, note: StatusMessage) -> Decision {
        let failure = self.spec().failure.as_ref().filter(|failure| failure.is_of(&change.to.revision, self.retry));
        let pause = |count: u32| (FIRST_RETRY * (1 << count.saturating_sub(1).min(8))).min(LAST_RETRY);
        match failure.filter(|failure| !self.has_passed(pause(failure.count), failure.at.0)) {
            Some(failure) => Step::Wait.saying(Reason::JoinFailed.message(format!(
                "Attempt {} to join failed, and another will follow. See C:\\var\\log on the host. {}",
                failure.count, failure.message
            ))),
            None => self.record(|spec| spec.change = Some(change)).saying(note),
        }
    }
}

pub fn next(input: &MachineInput) -> Decision {
    let decision = decide(input);
    match decision.step {
        Step::Call(verb) if !may_call(input, verb) => Step::Wait
            .saying(Reason::Inspecting.message("Waiting for the host's key to be pinned. See the WindowsHost.")),
        _ => decision,
    }
}

/// Without a pinned key any machine could pose as the host, so only a new VM's first inspection goes without one.
fn may_call(input: &MachineInput, verb: Verb) -> bool {
    let is_first_use = verb == Verb::Inspect && input.spec().launch.is_some();
    input.instance.is_some_and(|instance| instance.login.host_key.is_some() || is_first_use)
}

fn decide(input: &MachineInput) -> Decision {
    if let Some(decision) = launch::follow_credentials(input) {
        return decision;
    }
    if input.machine.is_deleting() {
        return leave::next(input);
    }
    let spec = input.spec();
    let Some(pool) = input.pool else {
        let missing = format!("The WindowsNodePool {} is missing. Restore it, or delete this machine.", spec.pool_name);
        return Step::Wait.saying(Reason::WaitingForPool.message(missing));
    };
    let Some(id) = &spec.instance_id else { return restore::find(input).unwrap_or_else(|| join::provision(input)) };
    if let Some(why) = input.lookup_failure {
        return Step::Wait.saying(why.clone());
    }
    if let Some(why) = launch::termination_reason(input) {
        return launch::handle_terminated(input, why);
    }
    let Some(instance) = input.instance else {
        let lost = format!("{id} is gone, or no longer this machine's. Restore it, or delete this machine.");
        return Step::Wait.saying(Reason::HostLost.message(lost));
    };
    if let Some(why) = &instance.end {
        return Step::Retire.saying(why.clone());
    }
    if let Some(decision) = restore::catch_up(input).or_else(|| power::next(input, instance)) {
        return decision;
    }
    if let Some(why) = &instance.obstacle {
        let booting = || launch::booting(input);
        let note = if why.reason == Reason::Booting {
            booting().reason.message(format!("{} {why}", booting()))
        } else {
            why.clone()
        };
        return Step::Wait.saying(note);
    }
    if let Some(decision) = launch::observe(input, instance) {
        return decision;
    }
    if let Some(why) = deadline::missed(input, pool) {
        return Step::Retire.saying(why);
    }
    match input.cluster {
        Cluster::Gone => {
            Step::Wait.saying(Reason::ClusterNotFound.message("The cluster is gone. Delete this machine."))
        }
        Cluster::Unknown(why) => Step::Wait.saying(why.clone()),
        Cluster::Up { .. } => mark(input, pool).unwrap_or_else(|| match (&spec.change, &spec.running) {
            (Some(change), _) => change::next(input, pool, change),
            (None, _) if instance.is_in_maintenance => evacuate::next(input).unwrap_or_else(|| {
                Step::Rest.saying(Reason::Maintenance.message(format!("{id} is in maintenance. Unset that to go on.")))
            }),
            (None, Some(running)) => upkeep::if_idle(input, serve::next(input, pool, running)),
            (None, None) => join::next(input, instance),
        }),
    }
}

fn mark(input: &MachineInput, pool: &PoolSpec) -> Option<Decision> {
    let found = input.node().filter(|found| !input.is_paused || node::awaits_last_check(found))?;
    let step = match node::marking(found, input.spec(), pool)? {
        Marking::Own(managed) => input.record(|spec| spec.managed = managed),
        Marking::Patch(patch) => Step::PatchNode(patch),
    };
    Some(step.saying(Reason::Joining.message("Setting the Node's labels and taints.")))
}

fn staging(build: &Build) -> StatusMessage {
    Reason::Staging.message(format!("Copying version {} to the host.", build.version))
}

fn paused() -> StatusMessage {
    Reason::Paused.message("Paused by pausedUntil on the pool or its HostedCluster.")
}

fn host_was_wiped() -> StatusMessage {
    Reason::HostLost.message("What winpool installed is gone from the host. Delete this machine to have it replaced.")
}
