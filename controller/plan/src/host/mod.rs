//! A `WindowsHost` outside a machine's care: inspecting it, and cleaning what a machine had to leave on it.

mod identity;
mod last_call;
pub mod power;
mod rekey;

pub use identity::{identity, own_identity};
pub use last_call::{CLEANING_LIMIT, FRESH, LastCall};
pub use rekey::{Rekey, rekey, rekeying};

use crate::machine::Cluster;
use crate::node;
use jiff::Timestamp;
use winpool_api::host::Power;
use winpool_api::host::{AVAILABLE, HostStatus, HostSummary, Leftovers};
use winpool_api::{WindowsHost, WindowsMachine, keys};
use winpool_model::condition::{self, Conditions};
use winpool_model::{Reason, StatusMessage};

/// A namespace, a machine's name and its token are shorter.
const MAX_OWNER: usize = 128;

pub struct HostInput<'a> {
    pub host: &'a WindowsHost,
    /// The machine that the claim names, if it exists.
    pub claimant: Option<&'a WindowsMachine>,
    /// The cluster of the leftovers, with their Node's namesake.
    pub cluster: Cluster<'a>,
    pub last_call: &'a LastCall,
    /// What its BMC says, if it has one.
    pub power: Option<Result<Power, &'a StatusMessage>>,
    pub now: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    Inspect,
    /// Remove this owner's install.
    Clean(String),
    DeleteNode,
    /// Drop this annotation.
    Forget(&'static str),
}

/// The step, and why the host is not available, unless it is.
pub fn next(input: &HostInput) -> (Step, Option<StatusMessage>) {
    let (host, call) = (input.host, input.last_call);
    if let Some(name) = host.claimed_by() {
        return claimed(input, name);
    }
    if host.needs_cleaning() {
        return match host.leftovers() {
            Some(leftovers) => clean(input, &leftovers),
            // Inspection will find whatever is there.
            None => (Step::Forget(keys::NEEDS_CLEANING), Some(Reason::Cleaning.message(""))),
        };
    }
    let powering_on = || Reason::PoweringOn.message("It is being powered on for a pool.");
    if power::is_wake_over(host, false, input.now) {
        return (Step::Forget(keys::WAKE), Some(powering_on()));
    }
    if input.power == Some(Ok(Power::Off)) {
        let off = || Reason::PoweredOff.message("It is off, until a pool needs it.");
        return (Step::Wait, Some(host.wake().map_or_else(off, |_| powering_on())));
    }
    let (name, address) = (host.spec.node_name.as_ref(), host.spec.node_ip.as_ref());
    let is_unreachable = call.trouble().is_none_or(|trouble| trouble.reason == Reason::HostUnreachable);
    let obstacle = match call.report() {
        Some(report) => {
            identity(report, name.map(|name| name.0.as_str()), address.map(|address| address.0.as_str())).err()
        }
        None if host.wake().is_some() && is_unreachable => Some(powering_on()),
        None => Some(call.trouble().cloned().unwrap_or(Reason::Inspecting.message("Inspecting the host."))),
    };
    // Not before its status says so, or the machine that woke it would wake another.
    let is_shown = condition::find(host.conditions(), AVAILABLE).and_then(StatusMessage::of)
        == Some(obstacle.clone().unwrap_or(Reason::AsExpected.message("")));
    if power::is_wake_over(host, is_shown && obstacle != Some(powering_on()), input.now) {
        return (Step::Forget(keys::WAKE), obstacle);
    }
    let is_due = !call.has_report_within(if obstacle.is_some() { FRESH } else { call.check_up() }, input.now);
    (if is_due { Step::Inspect } else { Step::Wait }, obstacle)
}

fn claimed(input: &HostInput, name: &str) -> (Step, Option<StatusMessage>) {
    if input.claimant.is_none() {
        // The machine may be on its way back from a backup, so only deleting the host ends the claim.
        let step =
            if input.host.metadata.deletion_timestamp.is_some() { Step::Forget(keys::CLAIMED_BY) } else { Step::Wait };
        let remedy = format!("Restore it, or remove the annotation {}.", keys::CLAIMED_BY);
        return (step, Some(Reason::HostInUse.message(format!("Claimed by {name}, which does not exist. {remedy}"))));
    }
    let has_facts = input.host.status.as_ref().is_some_and(|status| status.facts.is_some());
    let is_unknown = (input.host.pinned_key().is_none() || !has_facts) && input.last_call.report.is_none();
    (if is_unknown { Step::Inspect } else { Step::Wait }, Some(Reason::Claimed.message(format!("Claimed by {name}."))))
}

fn clean(input: &HostInput, leftovers: &Leftovers) -> (Step, Option<StatusMessage>) {
    let call = input.last_call;
    let activity = call.report().and_then(|report| report.install_of(&leftovers.owner)?.activity.as_deref());
    let activity = activity.unwrap_or("being cleaned");
    let cleaning =
        Some(Reason::Cleaning.message(format!("An earlier machine left its node here. The host is {activity}.")));
    let deleted = input.host.metadata.deletion_timestamp.as_ref();
    let is_deleted = deleted.is_some();
    if deleted.is_some_and(|since| call.is_silent(input.now) || input.now.duration_since(since.0) >= CLEANING_LIMIT) {
        return (Step::Forget(keys::NEEDS_CLEANING), cleaning);
    }
    if !call.has_removed(&leftovers.owner) {
        let trouble = call.trouble().map(|trouble| trouble.about("It is still to be cleaned"));
        return (Step::Clean(leftovers.owner.clone()), trouble.or(cleaning));
    }
    match input.cluster {
        Cluster::Unknown(why) if !is_deleted => (Step::Wait, Some(why.clone())),
        Cluster::Up { node_with_same_name: Some(found), .. } if node::is(found, &leftovers.node) => {
            (Step::DeleteNode, cleaning)
        }
        _ => (Step::Forget(keys::NEEDS_CLEANING), cleaning),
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
