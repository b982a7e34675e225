//! The watched machines by what they belong to, so that no event and no reconcile has to go through all of them.

use kube_core::ResourceExt;
use parking_lot::RwLock;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use winpool_api::WindowsMachine;
use winpool_runtime::{Key, Store, WatchEvent};

#[derive(PartialEq, Eq, Hash)]
pub enum Group {
    Pool(Key),
    Cluster(Key),
    /// An infraID, as a name in its namespace.
    Infra(Key),
    Node {
        cluster: Key,
        name: String,
    },
    /// An instance's ID, as a name in its namespace.
    Instance(Key),
    /// A namespace's machines that have no instance.
    Unprovisioned(String),
}

type Groups = HashMap<Group, BTreeMap<String, Arc<WindowsMachine>>>;

#[derive(Default)]
pub struct MachineIndex {
    store: Store<WindowsMachine>,
    groups: RwLock<Groups>,
}

fn groups_of(machine: &WindowsMachine) -> Vec<Group> {
    let (spec, beside) = (&machine.spec, |name| Key::beside(machine, name));
    let mut groups = vec![
        Group::Pool(beside(&spec.pool_name)),
        Group::Cluster(beside(&spec.cluster_name)),
        Group::Infra(beside(&spec.infra_id)),
        match &spec.instance_id {
            Some(id) => Group::Instance(beside(id)),
            None => Group::Unprovisioned(machine.namespace().unwrap_or_default()),
        },
    ];
    if let Some(node) = &spec.node {
        groups.push(Group::Node { cluster: beside(&spec.cluster_name), name: node.name.clone() });
    }
    groups
}

fn insert(groups: &mut Groups, machine: &Arc<WindowsMachine>) {
    for group in groups_of(machine) {
        groups.entry(group).or_default().insert(machine.name_any(), machine.clone());
    }
}

fn remove(groups: &mut Groups, machine: &WindowsMachine) {
    for group in groups_of(machine) {
        let Some(members) = groups.get_mut(&group) else { continue };
        members.remove(&machine.name_any());
        if members.is_empty() {
            groups.remove(&group);
        }
    }
}

impl MachineIndex {
    pub fn get(&self, key: &Key) -> Option<Arc<WindowsMachine>> {
        self.store.get(key)
    }

    pub fn all(&self) -> Vec<Arc<WindowsMachine>> {
        self.store.all()
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<WindowsMachine>> {
        self.store.in_namespace(namespace)
    }

    /// In the order of their names.
    pub fn of(&self, group: &Group) -> Vec<Arc<WindowsMachine>> {
        self.groups.read().get(group).map(|members| members.values().cloned().collect()).unwrap_or_default()
    }

    pub(crate) fn is_filled(&self) -> bool {
        self.store.is_filled()
    }

    /// The store changes under the groups' lock, so whoever has seen a machine there finds it in its groups.
    pub(crate) fn apply(&self, event: WatchEvent<WindowsMachine>) -> Vec<Arc<WindowsMachine>> {
        let mut groups = self.groups.write();
        match &event {
            WatchEvent::Apply(machine) | WatchEvent::Delete(machine) => {
                if let Some(old) = self.store.get(&Key::of(machine)) {
                    remove(&mut groups, &old);
                }
            }
            WatchEvent::InitDone => groups.clear(),
            WatchEvent::Init | WatchEvent::InitApply(_) => {}
        }
        let touched = self.store.apply(event);
        for present in touched.iter().filter_map(|machine| self.store.get(&Key::of(&**machine))) {
            insert(&mut groups, &present);
        }
        touched
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use winpool_api::machine::MachineSpec;

    fn any_machine(random: &mut fastrand::Rng) -> WindowsMachine {
        let mut word = || random.char('a'..='c').to_string();
        let instance_id = Some(word()).filter(|id| id != "a");
        let spec = MachineSpec { pool_name: word(), cluster_name: word(), instance_id, ..Default::default() };
        let mut machine = WindowsMachine::new(&word(), spec);
        machine.metadata.namespace = Some(word());
        machine
    }

    #[test]
    fn it_holds_what_a_search_of_the_store_finds() {
        let (mut random, index) = (fastrand::Rng::with_seed(1), MachineIndex::default());
        for _ in 0..1000 {
            index.apply(match (random.u8(..10), any_machine(&mut random)) {
                (0, _) => WatchEvent::Init,
                (1, _) => WatchEvent::InitDone,
                (2 | 3, machine) => WatchEvent::InitApply(machine),
                (4, machine) => WatchEvent::Delete(machine),
                (_, machine) => WatchEvent::Apply(machine),
            });
            for group in groups_of(&any_machine(&mut random)) {
                let mut found = index.all();
                found.retain(|machine| groups_of(machine).contains(&group));
                assert!(index.of(&group).iter().map(Arc::as_ptr).eq(found.iter().map(Arc::as_ptr)));
            }
        }
    }
}
