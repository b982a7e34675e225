//! Rolling out by joining new machines and deleting the old.

use super::input::PoolInput;
use super::replica::Replica;
use super::{budget, scale};
use winpool_api::state::Intent;

/// `None` while there is nothing to replace. A new machine that never gets ready stops the rollout by itself.
pub fn next(input: &PoolInput, max_surge: usize, max_unavailable: usize, seed: u64) -> Option<Vec<Intent>> {
    let wanted = input.pool.spec.wanted();
    let (mut outdated, fresh): (Vec<&Replica>, Vec<&Replica>) =
        input.staying().partition(|replica| input.is_outdated(replica));
    let staying = outdated.len() + fresh.len();
    let most = wanted + max_surge;
    if input.target.is_err() {
        // What is outdated cannot be told now, so what looks like a surge is not taken for an excess.
        let mut revisions =
            input.staying().map(|replica| replica.machine.spec.running.as_ref().map(|running| &running.revision));
        let is_mixed = revisions.next().is_some_and(|first| revisions.any(|other| other != first));
        return is_mixed.then(|| scale::shrink(input, most));
    }
    if outdated.is_empty() {
        return None;
    }
    if input.cluster.outside_windows.is_some() {
        return Some(
            [scale::shrink(input, wanted), scale::create(input, wanted.saturating_sub(staying), seed)].concat(),
        );
    }
    if staying > most {
        return Some(scale::shrink(input, most));
    }

    // Old nodes that are not ready count as capacity here and go first, so an outage cannot have them all deleted.
    let capacity = outdated.len() + fresh.iter().filter(|replica| replica.is_serving()).count();
    let spare = capacity.saturating_sub(wanted.saturating_sub(max_unavailable));
    outdated.sort_by_cached_key(|replica| (replica.is_serving(), scale::deletion_order(input, replica)));
    let size = input.replicas.iter().filter(|replica| !replica.is_cancelled()).count();
    let room = wanted.saturating_sub(fresh.len()).min(most.saturating_sub(size));
    let mut left = budget::left_of_cluster(input);
    Some(
        [
            scale::delete(outdated.into_iter().take(spare).filter(|replica| left.take(replica.is_serving()))),
            scale::create(input, room, seed),
        ]
        .concat(),
    )
}
