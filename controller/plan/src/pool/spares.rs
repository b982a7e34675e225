//! Which of a pool's warm spares can be used, and in what order.

use super::input::PoolInput;
use super::replica::Replica;
use kube::ResourceExt;
use std::cmp::Reverse;
use winpool_model::{Reason, StatusMessage, condition};

pub fn is_warm(spare: &Replica) -> bool {
    condition::find(spare.machine.conditions(), "Ready")
        .and_then(StatusMessage::of)
        .is_some_and(|message| message.reason == Reason::Spare)
}

/// A spare takes a new version by itself, but not a new image.
pub fn is_stale(input: &PoolInput, spare: &Replica) -> bool {
    let has = spare.machine.spec.launch.as_ref().map(|launch| &launch.template);
    input.needs_replacing(spare) || has.zip(input.template).is_some_and(|(has, wanted)| has.image != wanted.image)
}

/// The spares that are neither stale nor being deleted, the most ready first.
pub fn usable<'a>(input: &'a PoolInput) -> Vec<&'a Replica<'a>> {
    let mut spares: Vec<_> =
        input.spares.iter().filter(|spare| !spare.machine.is_deleting() && !is_stale(input, spare)).collect();
    spares.sort_by_cached_key(|spare| {
        (
            Reverse((is_warm(spare), !spare.needs_attention(), spare.machine.spec.instance_id.is_some())),
            spare.machine.name_any(),
        )
    });
    spares
}

/// The spares that a pool promotes before it creates a machine.
pub fn takeable<'a>(input: &'a PoolInput) -> Vec<&'a Replica<'a>> {
    let has_died = |spare: &&Replica| spare.machine.spec.warmed.is_some() && spare.needs_attention();
    usable(input).into_iter().filter(|spare| !has_died(spare)).collect()
}
