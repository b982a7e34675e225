//! A VM's own steps: launching it once, its first boot, and its end.

use super::input::MachineInput;
use super::step::{Decision, Step};
use crate::backoff::Backoff;
use crate::cluster_view::Cluster;
use crate::node;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use winpool_api::launch::{Launch, Refusal};
use winpool_api::machine::MachineSpec;
use winpool_model::facts::{Instance, Verb};
use winpool_model::launch::AUTH_FAILURES;
use winpool_model::pool::PoolSpecExt;
use winpool_model::{Reason, StatusMessage};

const BACKOFF: Backoff = Backoff { first: SignedDuration::from_secs(10), longest: SignedDuration::from_mins(5) };
const FAIR_TRY: SignedDuration = SignedDuration::from_secs(30);
/// The provider has its own pauses for that, which all machines share.
const THROTTLED_DELAY: SignedDuration = SignedDuration::from_secs(3);

/// The spec to record before a request to create is sent, unless it is recorded already.
pub fn with_create_requested(spec: &MachineSpec) -> Option<MachineSpec> {
    let launch = spec.launch.clone().filter(|launch| !launch.create_requested)?;
    Some(MachineSpec { launch: Some(Launch { create_requested: true, ..launch }), ..spec.clone() })
}

/// The spec once the provider has given the machine an instance.
pub fn provisioned(spec: &MachineSpec, id: String, now: Timestamp) -> MachineSpec {
    let launch =
        spec.launch.clone().map(|launch| Launch { create_requested: false, launched: Some(Time(now)), ..launch });
    MachineSpec { instance_id: Some(id), launch, ..spec.clone() }
}

/// The spec once the provider has said no. Only a spent attempt may be followed by one with a new key or place.
/// `spec` is from before [`with_create_requested`], so it tells whether an earlier request is still in doubt.
pub fn refused(spec: &MachineSpec, why: &StatusMessage, is_terminal: bool, now: Timestamp) -> MachineSpec {
    let after = |mut launch: Launch| {
        let count = launch.refusal.map_or(0, |earlier| earlier.count) + u32::from(why.reason != Reason::Throttled);
        launch.refusal =
            Some(Refusal { reason: why.reason.to_string(), message: why.message.clone(), at: Time(now), count });
        launch.attempt += u32::from(is_terminal);
        if is_terminal && why.reason == Reason::InsufficientCapacity {
            let failure_domains = &launch.template.failure_domains;
            let next = failure_domains
                .iter()
                .skip_while(|failure_domain| **failure_domain != launch.failure_domain)
                .nth(1)
                .or(failure_domains.first());
            launch.failure_domain = next.cloned().unwrap_or_default();
        }
        let create_requested = launch.create_requested && !is_terminal && AUTH_FAILURES.contains(&why.reason);
        Launch { create_requested, launched: None, host_key: None, ..launch }
    };
    MachineSpec { instance_id: None, launch: spec.launch.clone().map(after), ..spec.clone() }
}

pub fn edit(input: &MachineInput, change: impl FnOnce(&mut Launch)) -> Step {
    input.record(|spec| spec.launch.as_mut().map_or((), change))
}

/// It comes before all else, deletion too, since the old credentials may no longer work.
pub fn follow_credentials(input: &MachineInput) -> Option<Decision> {
    let (launch, wanted) = (
        input.spec().launch.as_ref()?,
        input.pool.filter(|pool| pool.platform_descriptor().is_public_cloud)?.credentials_secret(),
    );
    let message = Reason::Provisioning.message("Taking the pool's new credentials.");
    (launch.site.credentials_secret != wanted)
        .then(|| edit(input, |launch| launch.site.credentials_secret = wanted).with_message(message))
}

/// Where capacity has run out, each round tries every subnet or zone, and only the rounds have a delay between them.
fn retry_delay(launch: &Launch, refusal: &Refusal, reason: Reason, nonce: &str) -> SignedDuration {
    if reason == Reason::Throttled {
        return THROTTLED_DELAY;
    }
    let attempts_per_round =
        if reason == Reason::InsufficientCapacity { launch.template.failure_domains.len().max(1) as u32 } else { 1 };
    if refusal.count.is_multiple_of(attempts_per_round) {
        BACKOFF.delay(refusal.count / attempts_per_round, nonce)
    } else {
        SignedDuration::ZERO
    }
}

pub fn provision(input: &MachineInput, launch: &Launch) -> Decision {
    if let Some(refusal) = &launch.refusal
        && let Some(why) = StatusMessage::stored(&refusal.reason, &refusal.message)
    {
        let delay = retry_delay(launch, refusal, why.reason, &input.spec().nonce);
        let step = if input.has_passed(delay, refusal.at.0) { Step::Provision } else { Step::Wait };
        return step.with_message(why);
    }
    Step::Provision.with_message(Reason::Provisioning.message("Creating the machine."))
}

/// Why the VM no longer runs. One that the platform merely does not show needs a second sign: a Node that is not Ready.
pub fn termination_reason(input: &MachineInput) -> Option<StatusMessage> {
    let id = input.spec().launch.as_ref().and(input.spec().instance_id.as_ref())?;
    let is_silent = matches!(input.cluster, Cluster::Up { .. }) && !input.node().is_some_and(node::is_ready);
    match input.instance {
        Some(instance) => instance.end.clone(),
        None => (input.lookup_failure.is_none() && is_silent)
            .then(|| Reason::HostLost.message(format!("{id} is gone, and will be replaced."))),
    }
}

/// A VM that ends before it has an identity is a failed attempt, so it is followed by a pause and not at once by another.
pub fn handle_terminated(input: &MachineInput, why: StatusMessage) -> Decision {
    match input.spec().node {
        Some(_) => Step::Retire,
        None => Step::Record(Box::new(refused(input.spec(), &why, true, input.now))),
    }
    .with_message(why)
}

/// What is to be recorded of a running VM, and the host key before all.
pub fn observe(input: &MachineInput, instance: &Instance) -> Option<Decision> {
    let spec = input.spec();
    if spec.launch.as_ref()?.host_key.is_none() {
        let step = match input.shown_host_key {
            _ if instance.publishes_host_key => Step::FetchHostKey,
            Some(key) => edit(input, |launch| launch.host_key = Some(key.into())),
            None => Step::Call(Verb::Inspect),
        };
        return Some(step.with_message(booting(input)));
    }
    // A stopped VM has lost its public address for the time being.
    let is_outdated = spec.node.as_ref()?.aliases != instance.aliases && !instance.aliases.is_empty();
    let update = |spec: &mut MachineSpec| spec.node.iter_mut().for_each(|node| node.aliases = instance.aliases.clone());
    is_outdated
        .then(|| input.record(update).with_message(Reason::Inspecting.message("Recording the VM's new addresses.")))
}

/// sshd may answer before the script has installed the key, so until the timeout neither failure means anything.
pub fn booting(input: &MachineInput) -> StatusMessage {
    let error = input.last_call.error();
    let is_expected =
        |message: &StatusMessage| matches!(message.reason, Reason::HostUnreachable | Reason::AuthenticationFailed);
    if let Some(other) = error.filter(|error| !is_expected(error)) {
        return other.clone();
    }
    let last = error.map(|error| format!(" The last try: {error}")).unwrap_or_default();
    let launched = input.spec().launch.as_ref().and_then(|launch| launch.launched.as_ref());
    let limit = input.pool.map(|pool| pool.join_timeout());
    // After a restart of the controller the timeout may have passed with no try at all.
    let awaits_key = input.instance.is_some_and(|found| found.publishes_host_key && found.login.host_key.is_none());
    let was_tried = awaits_key || input.has_failed_for(FAIR_TRY);
    match limit.zip(launched).filter(|(limit, launched)| was_tried && input.has_passed(*limit, launched.0)) {
        Some((limit, _)) => Reason::FirstBootFailed.message(format!(
            "SSH did not come up within the joinTimeout of {limit:#}, so the machine will be replaced. Check that the \
             controller or a jumpHost has a route to it, that firewalls admit SSH, that its image runs the first-boot script, \
             and that it can reach Windows Update or has OpenSSH.{last}"
        )),
        None => Reason::Booting.message(format!("Waiting for Windows to boot and to set up SSH.{last}")),
    }
}
