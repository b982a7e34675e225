//! Spreading a pool's VMs over its subnets or zones.

use super::input::PoolInput;
use winpool_model::pool::PoolSpecExt;

/// The subnet or zone of each new machine, without end. Each goes to the one that has the fewest of the machines that
/// will stay.
pub fn for_new_machines(input: &PoolInput) -> impl Iterator<Item = Option<String>> {
    let replaces = !input.pool.spec.rollout().is_in_place();
    let count = |failure_domain: &String| {
        input
            .staying_with_spares()
            .filter(|replica| {
                replica.failure_domain() == Some(failure_domain) && !(replaces && input.is_outdated(replica))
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
