//! Keeping machines warm, and taking them first.

use super::{Member, PoolInput, scale};
use kube::ResourceExt;
use std::cmp::Reverse;
use winpool_api::state::Intent;
use winpool_model::{Reason, StatusMessage, condition};

pub fn is_warm(spare: &Member) -> bool {
    condition::find(spare.machine.conditions(), "Ready")
        .and_then(StatusMessage::of)
        .is_some_and(|note| note.reason == Reason::Spare)
}

/// A spare takes a new version by itself, but not a new image.
fn is_stale(input: &PoolInput, spare: &Member) -> bool {
    let has = spare.machine.spec.launch.as_ref().map(|launch| &launch.template);
    input.needs_replacing(spare) || has.zip(input.template).is_some_and(|(has, wanted)| has.image != wanted.image)
}

/// The best first.
pub fn usable<'a>(input: &'a PoolInput) -> Vec<&'a Member<'a>> {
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

/// Those that a pool promotes before it creates a machine.
pub fn takeable<'a>(input: &'a PoolInput) -> Vec<&'a Member<'a>> {
    let has_died = |spare: &&Member| spare.machine.spec.warmed.is_some() && spare.needs_attention();
    usable(input).into_iter().filter(|spare| !has_died(spare)).collect()
}

/// Nodes come first where hosts or quota are short.
pub fn next(input: &PoolInput, seed: u64) -> Vec<Intent> {
    let (usable, wanted) = (usable(input), input.pool.spec.wanted_spares());
    let stale = input.spares.iter().filter(|spare| !spare.machine.is_deleting() && is_stale(input, spare));
    let unwanted = scale::delete(stale.chain(usable.iter().copied().skip(wanted)));
    let is_short = input.staying().filter(|member| member.machine.spec.instance_id.is_some()).count()
        < input.staying().count().max(input.pool.spec.wanted());
    if !unwanted.is_empty() || is_short || input.target.is_err() {
        return unwanted;
    }
    scale::launch(input, std::iter::repeat_n(None, wanted.saturating_sub(usable.len())), true, seed)
}
