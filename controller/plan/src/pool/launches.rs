//! What only pools of VMs decide: where new ones go, and when to give up on one that has not joined.

use super::{Member, PoolInput, scale};
use jiff::SignedDuration;
use winpool_api::launch::Launch;
use winpool_api::state::{FailedJoins, Intent, PoolState};
use winpool_model::Reason;

const FIRST_PAUSE: SignedDuration = SignedDuration::from_mins(2);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(2);
/// Troubles that another VM might not have.
const OF_THE_VM: [Reason; 11] = [
    Reason::ClockSkew,
    Reason::FirstBootFailed,
    Reason::JoinFailed,
    Reason::UnsupportedHost,
    Reason::HostInUse,
    Reason::NameTaken,
    Reason::HostUnreachable,
    Reason::HostCommandFailed,
    Reason::AuthenticationFailed,
    Reason::HostKeyChanged,
    Reason::ChecksumMismatch,
];

fn launch_of<'a>(member: &Member<'a>) -> Option<&'a Launch> {
    member.machine.spec.launch.as_ref()
}

pub fn failure_domain_of<'a>(member: &Member<'a>) -> Option<&'a str> {
    launch_of(member).map(|launch| launch.failure_domain.as_str())
}

/// Each goes to the place that has the fewest of the machines that will stay.
pub fn failure_domains(input: &PoolInput) -> impl Iterator<Item = Option<String>> {
    let replaces = !input.pool.spec.rollout().is_in_place();
    let count = |failure_domain: &String| {
        input
            .staying_with_spares()
            .filter(|member| {
                failure_domain_of(member) == Some(failure_domain) && !(replaces && input.is_outdated(member))
            })
            .count()
    };
    let failure_domains = input.template.into_iter().flat_map(|template| &template.failure_domains);
    let mut counts: Vec<_> =
        failure_domains.map(|failure_domain| (count(failure_domain), failure_domain.clone())).collect();
    std::iter::repeat_with(move || {
        let (count, failure_domain) = counts.iter_mut().min_by_key(|(count, _)| *count)?;
        *count += 1;
        Some(failure_domain.clone())
    })
}

/// The count starts anew with a new template, and once a later VM has joined.
pub fn failed_joins(input: &PoolInput) -> Option<FailedJoins> {
    let failed = input.state.failed_joins?;
    let is_later = |member: &Member| {
        launch_of(member).and_then(|launch| launch.launched.as_ref()).is_some_and(|at| at.0 >= failed.at)
    };
    let is_over = input.members.iter().any(|member| member.has_joined() && is_later(member))
        || input.template.is_some_and(|template| Some(template) != input.state.template.as_ref());
    (!is_over).then_some(failed)
}

/// Deletes VMs that have not joined and are not what the pool would launch now, or else those that have failed for too
/// long. Each round of those waits longer, so a pool that cannot work launches few.
pub fn delete_failed_joins(input: &PoolInput, state: &mut PoolState) -> Vec<Intent> {
    let Some(template) = input.template.filter(|_| input.target.is_ok()) else { return vec![] };
    let is_unadopted = |member: &Member| {
        input.cluster.unadopted.iter().any(|unadopted| unadopted.is_adoptable() && unadopted.is(member.machine))
    };
    let unjoined = || input.staying_with_spares().filter(|member| !member.has_joined() && !is_unadopted(member));
    let is_stale = |member: &&Member| {
        let is_waiting = member.machine.spec.instance_id.is_none();
        // The tags may be what the cloud refuses.
        let differs =
            |has: &Launch| has.template.pin != template.pin || (has.refusal.is_some() && has.tags != input.tags);
        input.needs_replacing(member) || (is_waiting && launch_of(member).is_some_and(differs))
    };
    let stale = scale::delete(unjoined().filter(is_stale));
    if !stale.is_empty() {
        return stale;
    }
    let rounds = state.failed_joins.map_or(0, |failed| failed.count);
    let patience = input.pool.spec.trial_limit(false) + (FIRST_PAUSE * ((1 << rounds.min(8)) - 1)).min(LONGEST_PAUSE);
    let has_failed = |member: &&Member| {
        let launched = launch_of(member).and_then(|launch| launch.launched.as_ref());
        launched.is_some_and(|at| input.now.duration_since(at.0) >= patience)
            && member.trouble().is_some_and(|trouble| OF_THE_VM.contains(&trouble.reason))
    };
    let failed = scale::delete(unjoined().filter(has_failed));
    if !failed.is_empty() {
        state.failed_joins = Some(FailedJoins { count: rounds.saturating_add(1), at: input.now });
    }
    failed
}
