//! Keeping the number of machines.

use super::{Member, PoolInput, launches, spares};
use crate::autoscale;
use kube::ResourceExt;
use std::cmp::Reverse;
use std::collections::HashMap;
use winpool_api::automation::HostKind;
use winpool_api::keys::{DELETE_FIRST, FINALIZER, POOL_LABEL};
use winpool_api::launch::Launch;
use winpool_api::machine::MachineSpec;
use winpool_api::management::Rollout;
use winpool_api::state::Intent;
use winpool_api::{WindowsMachine, WindowsNodePool};

/// However many replicas are asked for, only this many machines wait for an instance.
pub const MAX_PENDING: usize = 20;
/// Keeps the ledger small.
const MAX_DELETIONS: usize = 100;
/// Without vowels, so that no word appears by chance.
const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";

pub fn next(input: &PoolInput, seed: u64) -> Vec<Intent> {
    let (wanted, staying) = (input.pool.spec.wanted(), input.staying().count());
    let mut missing = wanted.saturating_sub(staying);
    // The last machines that a rollout replaces count against its surge until they are gone.
    if let Rollout::Replace { max_surge, .. } = input.pool.spec.rollout() {
        let replaced =
            input.members.iter().filter(|member| member.machine.is_deleting() && input.is_outdated(member)).count();
        missing = missing.min((wanted + max_surge).saturating_sub(staying + replaced));
    }
    if missing > 0 && input.target.is_ok() { create(input, missing, seed) } else { shrink(input, wanted) }
}

/// Of machines that are otherwise alike, one goes from the fullest subnet or zone.
pub fn shrink(input: &PoolInput, size: usize) -> Vec<Intent> {
    let mut staying: Vec<_> = input.staying().collect();
    staying.sort_by_cached_key(|member| Reverse(worth(input, member)));
    let mut counts = HashMap::new();
    let mut ranked = Vec::new();
    for member in &staying {
        let rank =
            *counts.entry(launches::failure_domain_of(member)).and_modify(|count| *count += 1).or_insert(0_usize);
        ranked.push((merit(input, member), Reverse(rank), *member));
    }
    ranked.reverse();
    ranked.sort_by_key(|(merit, rank, _)| (*merit, *rank));
    delete(ranked.into_iter().take(staying.len().saturating_sub(size)).map(|(.., member)| member))
}

/// Creations that the watch does not show. They are carried out in order, so those that may have been come first.
fn unseen<'a>(input: &'a PoolInput) -> impl Iterator<Item = (&'a Intent, (&'a String, &'a String), bool)> {
    input.state.intents.iter().chain(&input.state.withdrawn).filter_map(|intent| {
        let Intent::Create { name, nonce, spare, .. } = intent else { return None };
        let is_shown = input.everyone().any(|member| member.machine.metadata.name.as_ref() == Some(name));
        (!is_shown).then_some((intent, (name, nonce), *spare))
    })
}

/// Those of them that are not among `intents`.
pub fn withdrawn(input: &PoolInput, intents: &[Intent]) -> Vec<Intent> {
    let is_intended = |own| intents.iter().any(|intent| matches!(intent, Intent::Create { name, .. } if name == own));
    unseen(input).filter(|(_, (name, _), _)| !is_intended(*name)).map(|(intent, ..)| intent.clone()).collect()
}

pub fn create(input: &PoolInput, count: usize, seed: u64) -> Vec<Intent> {
    let may_exist = unseen(input).filter(|(.., is_spare)| !is_spare).count();
    let hosts = autoscale::wanted_hosts(input).into_iter().map(Some).chain(std::iter::repeat(None));
    let mut spares: Vec<_> = spares::takeable(input)
        .into_iter()
        .map(|spare| (spare.machine.name_any(), autoscale::host_of(input, spare)))
        .collect();
    let (mut promoted, mut missing) = (vec![], vec![]);
    for host in hosts.take(count) {
        let best = match host {
            Some(wanted) => {
                wanted.closest(spares.iter().enumerate().filter_map(|(index, (_, kind))| Some((index, (*kind)?))))
            }
            None => (!spares.is_empty()).then_some(0),
        };
        match best.filter(|_| promoted.len() + may_exist < count) {
            Some(index) => promoted.push(Intent::Promote { name: spares.remove(index).0 }),
            None => missing.push(host),
        }
    }
    [promoted, launch(input, missing.into_iter(), false, seed)].concat()
}

/// One machine for each of `hosts`. `None` is for a VM, or for any host.
pub fn launch(input: &PoolInput, hosts: impl Iterator<Item = Option<HostKind>>, spare: bool, seed: u64) -> Vec<Intent> {
    let pending = input.staying_with_spares().filter(|member| member.machine.spec.instance_id.is_none()).count();
    let mut earlier = unseen(input).filter(|(.., is_spare)| *is_spare == spare);
    let one = |(index, (host, failure_domain)): (usize, (Option<HostKind>, Option<String>))| {
        let random = seed.wrapping_add((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let (name, nonce) = match earlier.next() {
            Some((_, (name, nonce), _)) => (name.clone(), nonce.clone()),
            None => (machine_name(&input.pool.name_any(), random), letters(random >> 24, 8)),
        };
        Intent::Create { name, nonce, failure_domain, spare, host }
    };
    hosts.take(MAX_PENDING.saturating_sub(pending)).zip(launches::failure_domains(input)).enumerate().map(one).collect()
}

/// It has no owner reference: a restore changes UIDs, and the garbage collector would then delete every node.
pub fn new_machine(
    pool: &WindowsNodePool,
    infra_id: &str,
    name: &str,
    nonce: &str,
    is_spare: bool,
    launch: Option<&Launch>,
    failure_domain: Option<&str>,
) -> WindowsMachine {
    let spec = MachineSpec {
        pool_name: pool.name_any(),
        cluster_name: pool.spec.cluster_name.0.clone(),
        infra_id: infra_id.into(),
        platform: pool.spec.platform.kind,
        nonce: nonce.into(),
        launch: launch
            .map(|launch| Launch { failure_domain: failure_domain.unwrap_or_default().into(), ..launch.clone() }),
        is_spare,
        rebooted_for: pool.wanted_reboot().cloned(),
        ..Default::default()
    };
    let mut machine = WindowsMachine::new(name, spec);
    machine.metadata.namespace = pool.namespace();
    machine.labels_mut().insert(POOL_LABEL.into(), pool.name_any());
    machine.finalizers_mut().push(FINALIZER.into());
    machine
}

pub fn delete<'a>(members: impl Iterator<Item = &'a Member<'a>>) -> Vec<Intent> {
    members.take(MAX_DELETIONS).map(|member| Intent::Delete { name: member.machine.name_any() }).collect()
}

fn merit(input: &PoolInput, member: &Member) -> [bool; 5] {
    [
        !member.machine.annotations().contains_key(DELETE_FIRST),
        member.machine.spec.instance_id.is_some(),
        member.has_joined(),
        member.is_serving(),
        input.is_current(member),
    ]
}

/// The machine that is worth least goes first.
pub fn worth(input: &PoolInput, member: &Member) -> impl Ord + use<> {
    (merit(input, member), Reverse(member.machine.creation_timestamp()), member.machine.name_any())
}

/// It fits a computer name and every cloud: 15 characters, a letter first, and no dot.
pub fn machine_name(pool: &str, random: u64) -> String {
    format!("{}-{}", name_stem(pool), letters(random, 5))
}

/// What the names of a pool's machines begin with.
pub fn name_stem(pool: &str) -> String {
    let lead = if pool.starts_with(|first: char| first.is_ascii_digit()) { "w" } else { "" };
    let stem: String = format!("{lead}{}", pool.replace('.', "-")).chars().take(9).collect();
    stem.trim_end_matches('-').into()
}

fn letters(random: u64, count: u32) -> String {
    let base = LETTERS.len() as u64;
    (0..count).map(|failure_domain| char::from(LETTERS[(random / base.pow(failure_domain) % base) as usize])).collect()
}
