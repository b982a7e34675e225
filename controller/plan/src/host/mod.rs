//! A `WindowsHost` outside a machine's care: inspecting it, and cleaning what a machine had to leave on it.

mod calls;
pub mod choice;
mod identity;
mod last_call;
pub mod power;
mod record;
mod rekey;
#[cfg(test)]
mod tests;

pub use calls::preempts;
pub use identity::{identity, own_identity};
pub use last_call::{CLEANING_LIMIT, FRESH, LastCall};
pub use record::needed_secret;
pub use rekey::{Rekey, rekey, rekeying};

use crate::machine::Cluster;
use crate::node;
use crate::record::RecordStep;
use jiff::Timestamp;
use winpool_api::host::Power;
use winpool_api::host::{AVAILABLE, HostStatus, HostSummary};
use winpool_api::machine::NodeIdentity;
use winpool_api::state::{HostStateSpec, Leftovers};
use winpool_api::{WindowsHost, WindowsMachine, keys};
use winpool_model::condition::{self, Conditions};
use winpool_model::facts::HostReport;
use winpool_model::host::Host;
use winpool_model::{Reason, StatusMessage};

/// A namespace, a machine's name and its token are shorter.
const MAX_OWNER: usize = 128;

pub struct HostInput<'a> {
    pub host: &'a Host,
    /// The machine that the claim names, if it exists.
    pub claimant: Option<&'a WindowsMachine>,
    /// The machines that have recorded the host as their instance.
    pub dependents: &'a [&'a WindowsMachine],
    /// The cluster of the leftovers, with the Node that has their Node's name.
    pub cluster: Cluster<'a>,
    pub last_call: &'a LastCall,
    /// The key of the host that last let the controller in.
    pub shown_host_key: Option<&'a str>,
    /// What its BMC says, if it has one.
    pub power: Option<Result<Power, &'a StatusMessage>>,
    /// The host, or a dependent's pool, has a new value of the annotation `winpool.io/retry`.
    pub is_retry_requested: bool,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    Inspect,
    /// Remove this owner's install.
    Clean(String),
    DeleteNode,
    Record(RecordStep<HostStateSpec>),
    /// Release the Secret that the record names, unless another host needs it, and then save this.
    SwapHeldSecret(HostStateSpec),
    /// Claim the host for this machine, if the API server confirms that the machine still has it.
    Reclaim(String),
}

#[derive(Debug, PartialEq)]
pub struct Decision {
    pub step: Step,
    /// Why the host is not available, unless it is.
    pub obstacle: Option<StatusMessage>,
}

impl Step {
    fn because(self, obstacle: StatusMessage) -> Decision {
        Decision { step: self, obstacle: Some(obstacle) }
    }
}

pub fn next(input: &HostInput) -> Decision {
    let host = input.host;
    if let Some(fault) = host.fault(!input.dependents.is_empty()) {
        return record::repair(input).because(fault);
    }
    let decision = match (host.claimed_by(), host.leftovers()) {
        (Some(name), _) => claimed(input, name),
        (None, Some(leftovers)) => clean(input, leftovers),
        (None, None) => free(input),
    };
    match record::next(input) {
        Some(step) => Decision { step, ..decision },
        None => decision,
    }
}

/// The node that an inspected host would become, or why it cannot.
pub fn identity_on(host: &WindowsHost, report: &HostReport) -> Result<NodeIdentity, StatusMessage> {
    let (name, address) = (host.spec.node_name.as_ref(), host.spec.node_ip.as_ref());
    identity(report, name.map(|name| name.0.as_str()), address.map(|address| address.0.as_str()))
}

fn free(input: &HostInput) -> Decision {
    let (host, call) = (input.host, input.last_call);
    let powering_on = || Reason::PoweringOn.message("It is being powered on for a pool.");
    let end_wake = || record::save(host, |state| state.wake = None);
    if power::is_wake_over(host, false, input.now) {
        return end_wake().because(powering_on());
    }
    if input.power == Some(Ok(Power::Off)) {
        let off = || Reason::PoweredOff.message("It is off, until a pool needs it.");
        return Step::Wait.because(host.wake().map_or_else(off, |_| powering_on()));
    }
    let is_unreachable = call.trouble().is_none_or(|trouble| trouble.reason == Reason::HostUnreachable);
    let obstacle = match call.report() {
        Some(report) => identity_on(host, report).err(),
        None if host.wake().is_some() && is_unreachable => Some(powering_on()),
        None => Some(call.trouble().cloned().unwrap_or(Reason::Inspecting.message("Inspecting the host."))),
    };
    if let Some(step) = record::reclaim(input) {
        return Decision { step, obstacle };
    }
    // The request ends only once the status shows the result, or the machine that woke the host would wake another.
    let is_shown = condition::find(host.conditions(), AVAILABLE).and_then(StatusMessage::of)
        == Some(obstacle.clone().unwrap_or(Reason::AsExpected.message("")));
    if power::is_wake_over(host, is_shown && obstacle != Some(powering_on()), input.now) {
        return Decision { step: end_wake(), obstacle };
    }
    let is_due = !call.has_report_within(if obstacle.is_some() { FRESH } else { call.check_up() }, input.now);
    Decision { step: if is_due { Step::Inspect } else { Step::Wait }, obstacle }
}

fn claimed(input: &HostInput, name: &str) -> Decision {
    let host = input.host;
    if input.claimant.is_none() {
        // The machine may be on its way back from a backup, so only the user ends the claim.
        let step = if host.is_deleting() || input.is_retry_requested {
            record::let_go(host, |state| state.claimed_by = None)
        } else {
            Step::Wait
        };
        return step.because(Reason::HostInUse.message(format!(
            "Claimed by {name}, which does not exist. Restore it, or free the host with a new value of its annotation {}.",
            keys::RETRY
        )));
    }
    let has_facts = host.status.as_ref().is_some_and(|status| status.facts.is_some());
    let is_unknown = (host.pinned_key().is_none() || !has_facts) && input.last_call.report.is_none();
    let step = if is_unknown { Step::Inspect } else { Step::Wait };
    step.because(Reason::Claimed.message(format!("Claimed by {name}.")))
}

fn clean(input: &HostInput, leftovers: &Leftovers) -> Decision {
    let (host, call) = (input.host, input.last_call);
    let activity = call.report().and_then(|report| report.install_of(&leftovers.owner)?.activity.as_deref());
    let activity = activity.unwrap_or("being cleaned");
    let cleaning = Reason::Cleaning.message(format!("An earlier machine left its node here. The host is {activity}."));
    let done = record::let_go(host, |state| state.leftovers = None);
    let is_given_up =
        |deleted: Timestamp| call.is_silent(input.now) || input.now.duration_since(deleted) >= CLEANING_LIMIT;
    if host.metadata.deletion_timestamp.as_ref().is_some_and(|deleted| is_given_up(deleted.0)) {
        return done.because(cleaning);
    }
    if !call.has_removed(&leftovers.owner) {
        let trouble = call.trouble().map(|trouble| trouble.about("It is still to be cleaned"));
        return Step::Clean(leftovers.owner.clone()).because(trouble.unwrap_or(cleaning));
    }
    match input.cluster {
        Cluster::Unknown(why) if !host.is_deleting() => Step::Wait.because(why.clone()),
        Cluster::Up { node_with_same_name: Some(found), .. } if node::is(found, &leftovers.node) => {
            Step::DeleteNode.because(cleaning)
        }
        _ => done.because(cleaning),
    }
}

pub fn status(input: &HostInput, obstacle: Option<&StatusMessage>, rekeying: Option<&StatusMessage>) -> HostStatus {
    let mut conditions = Conditions::new(input.host.conditions(), input.host.metadata.generation, input.now);
    match input.claimant.and_then(|machine| condition::find(machine.conditions(), "Reachable")) {
        Some(theirs) => {
            conditions.set_unless("Reachable", StatusMessage::of(theirs).filter(|_| theirs.status == "False").as_ref())
        }
        None => input.last_call.set_reachable(&mut conditions),
    }
    conditions.set_unless(AVAILABLE, obstacle);
    conditions.set_unless("CredentialsCurrent", rekeying);
    input.power.iter().for_each(|power| conditions.set_unless("PowerManaged", power.err()));
    let facts = input.last_call.report().map(|report| HostSummary {
        computer_name: report.computer_name.clone(),
        build: report.build,
        processors: report.processors,
        memory_mib: u32::try_from(report.memory_bytes >> 20).unwrap_or(u32::MAX),
        windows_version: report.windows_version(),
        owner: report.install.as_ref().map(|install| install.owner.chars().take(MAX_OWNER).collect()),
    });
    HostStatus {
        claimed_by: input.host.claimed_by().map(String::from),
        facts: facts.or_else(|| input.host.status.as_ref()?.facts.clone()),
        power_state: input.power.and_then(Result::ok),
        conditions: conditions.list,
    }
}
