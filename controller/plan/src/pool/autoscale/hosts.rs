//! Existing hosts differ, so a pool of them chooses the kind of host that each new machine is to claim.

use crate::host::best_fit;
use crate::pool::input::PoolInput;
use crate::pool::replica::Replica;
use crate::pool::spares;
use kube::ResourceExt;
use std::collections::HashMap;
use winpool_api::automation::HostKind;
use winpool_api::version::WindowsVersion;
use winpool_model::facts::SelectedHost;

/// A pool's hosts, once each machine that waits for one has taken its own.
pub struct HostSupply {
    /// What a new machine could get: the spares' hosts, and then the free ones.
    available: Vec<HostKind>,
    /// What each machine has or is about to claim, by its name.
    by_machine: HashMap<String, HostKind>,
    /// The kinds of all the hosts that suit the pool, free or not.
    kinds: Vec<HostKind>,
}

/// The kinds that a host which was never inspected may turn out to be.
fn of_unknown_size(input: &PoolInput) -> Vec<HostKind> {
    let mut versions = input.pool.spec.windows_version.map_or(WindowsVersion::ALL.into(), |named| vec![named]);
    versions.sort_by_key(|version| *version != WindowsVersion::DEFAULT);
    versions.into_iter().map(|windows_version| HostKind { windows_version, processors: 0, memory_mib: 0 }).collect()
}

impl HostSupply {
    pub fn new(input: &PoolInput, hosts: &[SelectedHost]) -> Self {
        let claimed = hosts.iter().filter_map(|host| host.claimed_by.clone().zip(host.kind));
        let mut by_machine: HashMap<_, _> = claimed.collect();
        let mut free: Vec<_> = hosts.iter().filter(|host| host.is_available).filter_map(|host| host.kind).collect();
        for _ in hosts.iter().filter(|host| host.is_available && host.kind.is_none()) {
            free.extend(of_unknown_size(input));
        }
        let mut waiting: Vec<_> = input.staying().map(|replica| replica.machine).collect();
        waiting.retain(|machine| machine.spec.instance_id.is_none() && !by_machine.contains_key(&machine.name_any()));
        waiting.sort_by_key(|machine| (machine.spec.wanted_host.is_none(), machine.name_any()));
        for machine in waiting {
            let taken = match machine.spec.wanted_host {
                Some(wanted) => best_fit(wanted, free.iter().copied().enumerate()),
                None => (!free.is_empty()).then_some(0),
            };
            by_machine.extend(taken.map(|index| (machine.name_any(), free.remove(index))));
        }
        let of_spares =
            spares::takeable(input).into_iter().filter_map(|spare| by_machine.get(&spare.machine.name_any()));
        let available = of_spares.copied().chain(free).collect();

        let suits = |kind: &HostKind| input.pool.spec.windows_version.is_none_or(|named| named == kind.windows_version);
        let mut kinds: Vec<_> = hosts.iter().filter_map(|host| host.kind).filter(suits).collect();
        if kinds.is_empty() {
            kinds = of_unknown_size(input);
        }
        Self { available, by_machine, kinds }
    }

    pub fn kind_of(&self, replica: &Replica) -> Option<HostKind> {
        self.by_machine.get(&replica.machine.name_any()).copied().or(replica.machine.spec.wanted_host)
    }

    /// What the pool can grow by, with the number of each. With nothing available it grows all the same, and its new
    /// machine says which host it lacks.
    pub fn choices(&self) -> Vec<(HostKind, usize)> {
        let (all, each) = if self.available.is_empty() { (&self.kinds, usize::MAX) } else { (&self.available, 1) };
        let mut counted: Vec<(HostKind, usize)> = vec![];
        for kind in all {
            match counted.iter_mut().find(|(known, _)| known == kind) {
                Some((_, count)) => *count = count.saturating_add(each),
                None => counted.push((*kind, each)),
            }
        }
        counted
    }

    /// Whether the machine waits for a kind of host that there is none of, and so keeps the pool from growing by the
    /// kinds that there are.
    pub fn blocks_growth(&self, replica: &Replica) -> bool {
        let spec = &replica.machine.spec;
        let is_waiting = spec.wanted_host.is_some() && spec.instance_id.is_none() && replica.needs_attention();
        is_waiting && !self.available.is_empty() && !self.by_machine.contains_key(&replica.machine.name_any())
    }
}
