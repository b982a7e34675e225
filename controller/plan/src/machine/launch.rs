//! A VM's own steps: launching it once, its first boot, and its end.

use super::{Cluster, Decision, MachineInput, Step};
use crate::node;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use winpool_api::launch::{Launch, Refusal};
use winpool_api::machine::MachineSpec;
use winpool_model::facts::{Instance, Verb};
use winpool_model::launch::AUTH_FAILURES;
use winpool_model::{Reason, StatusMessage};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(5);
const FAIR_TRY: SignedDuration = SignedDuration::from_secs(30);
/// The provider has its own pauses for that, which all machines share.
const THROTTLED_PAUSE: SignedDuration = SignedDuration::from_secs(3);

/// The spec to record before a request to create is sent, unless it is recorded already.
pub fn asking(spec: &MachineSpec) -> Option<MachineSpec> {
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
/// `spec` is from before [`asking`], so it tells whether an earlier request is still in doubt.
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
    let (launch, wanted) =
        (input.spec().launch.as_ref()?, input.pool.filter(|pool| pool.platform.kind.is_cloud())?.credentials_secret());
    let note = Reason::Provisioning.message("Taking the pool's new credentials.");
    (launch.site.credentials_secret != wanted)
        .then(|| edit(input, |launch| launch.site.credentials_secret = wanted).saying(note))
}

/// Where capacity has run out, every place is tried before the first pause.
fn pause(launch: &Launch, refusal: &Refusal, why: &StatusMessage) -> SignedDuration {
    if why.reason == Reason::Throttled {
        return THROTTLED_PAUSE;
    }
    let failure_domains =
        if why.reason == Reason::InsufficientCapacity { launch.template.failure_domains.len().max(1) } else { 1 };
    match (refusal.count as usize / failure_domains, refusal.count as usize % failure_domains) {
        (rounds, 0) => (FIRST_PAUSE * (1 << rounds.saturating_sub(1).min(8))).min(LONGEST_PAUSE),
        _ => SignedDuration::ZERO,
    }
}

pub fn provision(input: &MachineInput, launch: &Launch) -> Decision {
    let refusal = launch.refusal.as_ref();
    let refusal =
        refusal.and_then(|refusal| Some((refusal, StatusMessage::stored(&refusal.reason, &refusal.message)?)));
    let (is_due, note) = match refusal {
        Some((refusal, why)) => (input.has_passed(pause(launch, refusal, &why), refusal.at.0), why),
        None => (true, Reason::Provisioning.message("Creating the machine.")),
    };
    if is_due { Step::Provision } else { Step::Wait }.saying(note)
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
    .saying(why)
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
        return Some(step.saying(booting(input)));
    }
    // A stopped VM has lost its public address for the time being.
    let is_outdated = spec.node.as_ref()?.aliases != instance.aliases && !instance.aliases.is_empty();
    let update = |spec: &mut MachineSpec| spec.node.iter_mut().for_each(|node| node.aliases = instance.aliases.clone());
    is_outdated.then(|| input.record(update).saying(Reason::Inspecting.message("Recording the VM's new addresses.")))
}

/// sshd may answer before the script has installed the key, so until the timeout neither failure means anything.
pub fn booting(input: &MachineInput) -> StatusMessage {
    let trouble = input.host.trouble();
    let is_expected =
        |note: &StatusMessage| matches!(note.reason, Reason::HostUnreachable | Reason::AuthenticationFailed);
    if let Some(other) = trouble.filter(|trouble| !is_expected(trouble)) {
        return other.clone();
    }
    let last = trouble.map(|trouble| format!(" The last try: {trouble}")).unwrap_or_default();
    let launched = input.spec().launch.as_ref().and_then(|launch| launch.launched.as_ref());
    let limit = input.pool.map(|pool| pool.trial_limit(false));
    // After a restart of the controller the timeout may have passed with no try at all.
    let awaits_key = input.instance.is_some_and(|found| found.publishes_host_key && found.login.host_key.is_none());
    let was_tried = awaits_key || input.has_had_trouble_for(FAIR_TRY);
    match limit.zip(launched).filter(|(limit, launched)| was_tried && input.has_passed(*limit, launched.0)) {
        Some((limit, _)) => Reason::FirstBootFailed.message(format!(
            "SSH did not come up within the joinTimeout of {limit:#}, so the machine will be replaced. Check that the \
             controller or a jumpHost has a route to it, that firewalls admit SSH, that its image runs the first-boot script, \
             and that it can reach Windows Update or has OpenSSH.{last}"
        )),
        None => Reason::Booting.message(format!("Waiting for Windows to boot and to set up SSH.{last}")),
    }
}
