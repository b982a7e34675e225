//! A pool that is back from a backup: it takes back its strays, and no node out of service on the word of an old spec.

use super::{Member, PoolInput, scale};
use crate::unadopted::UnadoptedNode;
use jiff::SignedDuration;
use kube::ResourceExt;
use winpool_api::keys::RETRY;
use winpool_api::state::{Intent, PoolState, Restored};
use winpool_model::{Reason, StatusMessage, condition};

/// How long the rest of a backup is waited for. A machine's own record says more than can be found out again.
const SETTLING: SignedDuration = SignedDuration::from_secs(30);

fn has_settled(input: &PoolInput) -> bool {
    input.pool.creation_timestamp().is_none_or(|created| input.now.duration_since(created.0) >= SETTLING)
}

fn without_machine<'a>(input: &'a PoolInput) -> impl Iterator<Item = &'a UnadoptedNode> {
    let is_missing =
        |unadopted: &&UnadoptedNode| input.everyone().all(|member| member.machine.name_any() != unadopted.name);
    input.cluster.unadopted.iter().filter(|unadopted| unadopted.is_ready).filter(is_missing)
}

pub fn awaits(input: &PoolInput, name: &str) -> bool {
    without_machine(input).any(|unadopted| unadopted.name == name)
}

/// A pool that comes back from Git has no ledger, and shows as restored by its strays.
pub fn remember(input: &PoolInput, state: &mut PoolState) {
    let now = Restored { generation: input.pool.metadata.generation, retry: input.pool.retry().map(String::from) };
    let is_new_object = match &state.uid {
        Some(uid) => input.pool.metadata.uid.as_ref() != Some(uid),
        None => !input.cluster.unadopted.is_empty(),
    };
    if is_new_object || input.target.is_ok() {
        state.uid = input.pool.uid();
    }
    state.restored = (is_new_object || state.restored.as_ref() == Some(&now)).then_some(now).filter(|_| !agrees(input));
    if state.restored.is_some() {
        // Autoscaling starts again from the nodes that there are.
        state.autoscaled = None;
    }
}

/// What a machine runs is known only once its host has been heard, or has failed to answer.
fn agrees(input: &PoolInput) -> bool {
    let is_known = |member: &Member| match member.has_joined() {
        true => condition::find(member.machine.conditions(), "Settled").is_some() || member.needs_attention(),
        false => member.node.is_none(),
    };
    has_settled(input)
        && input.target.is_ok()
        && input.cluster.unadopted.iter().all(|unadopted| !unadopted.is_ready)
        && input.staying_with_spares().all(is_known)
        && difference(input).is_none()
}

fn difference(input: &PoolInput) -> Option<String> {
    let (staying, wanted) = (input.staying().count(), input.pool.spec.wanted());
    let outdated = input.staying().filter(|member| input.is_outdated(member)).map(|member| member.machine);
    match outdated.min_by_key(|machine| machine.name_any()) {
        Some(machine) => Some(format!(
            "machine {} at version {} is not what it asks for",
            machine.name_any(),
            machine.spec.running.as_ref()?.version
        )),
        None => (staying > wanted).then(|| format!("it has {staying} machines but asks for {wanted}")),
    }
}

/// What a person has to settle.
pub fn hold(input: &PoolInput) -> Option<StatusMessage> {
    let difference = difference(input).filter(|_| input.state.restored.is_some() && input.target.is_ok())?;
    Some(Reason::Restored.message(format!(
        "The pool was restored, and {difference}. It takes no node out of service until that ends, or you confirm its \
         spec by an edit or with a new value of its annotation {RETRY}."
    )))
}

/// `None` if the pool is free to go on as usual.
pub fn next(input: &PoolInput, state: &PoolState, seed: u64) -> Option<Vec<Intent>> {
    let recreate = |unadopted: &UnadoptedNode| Intent::Create {
        name: unadopted.name.clone(),
        nonce: unadopted.nonce.clone(),
        failure_domain: None,
        spare: false,
        host: None,
    };
    let unadopted: Vec<_> = without_machine(input).take(scale::MAX_PENDING).map(recreate).collect();
    match (unadopted.is_empty(), state.restored.is_some()) {
        (true, false) => None,
        _ if !has_settled(input) || input.target.is_err() => Some(vec![]),
        (true, true) => {
            Some(scale::create(input, input.pool.spec.wanted().saturating_sub(input.staying().count()), seed))
        }
        (false, _) => Some(unadopted),
    }
}
