//! A cloud that makes one VM for each idempotency key, and is slow to show it.

use super::{World, trace};
use crate::agenda::Event;
use crate::api::{Kind, text};
use crate::oracle;
use crate::tally::Seen;
use crate::time::{MINUTE, Millis, SECOND, timestamp};
use winpool_model::facts::Tagged;

/// The longest that a new VM stays out of sight.
pub const READ_LAG: Millis = 2 * MINUTE;

#[derive(Clone)]
pub struct Vm {
    pub tagged: Tagged,
    /// Empty for one that winpool has not made.
    pub machine: String,
    pub idempotency_key: String,
    pub shown_from: Millis,
    pub is_ending: bool,
    /// Only a record of it is left.
    pub is_gone: bool,
}

impl World {
    pub fn add_vm(&mut self, id: &str, machine: &str, owner: &str, mark: String, idempotency_key: String) {
        let (provider_id, created) = (format!("cloud:///{id}"), Some(timestamp(self.now)));
        let tagged = Tagged { id: id.into(), provider_id, owner: owner.into(), mark, created };
        let is_hidden = self.chance(self.scenario.odds.hidden_vm);
        let shown_from = self.now + if is_hidden { self.pick(&[10 * SECOND, READ_LAG - 10 * SECOND]) } else { 0 };
        let vm = Vm { tagged, machine: machine.into(), idempotency_key, shown_from, is_ending: false, is_gone: false };
        self.vms.insert(id.into(), vm);
        self.changed();
    }

    pub fn shown_vms(&self) -> impl Iterator<Item = &Vm> {
        self.vms.values().filter(|vm| vm.shown_from <= self.now)
    }

    /// One that no machine stands for: an orphan, another installation's, or one whose Node serves.
    pub fn plant_stray_vm(&mut self) {
        let owners = self.store.all(Kind::PoolRecord).map(|record| text(&record.spec()["vms"]["owner"]).to_string());
        let Some(ours) = owners.max().filter(|owner| !owner.is_empty() && !self.is_cluster_deleted) else { return };
        let (kind, owner) = self.pick(&[("orphan", &*ours), ("foreign", "theirs"), ("serving", &*ours)]);
        let id = format!("{kind}-{}", self.changes);
        trace!(self, "the cloud has a VM {id}");
        self.saw(Seen::StrayVm);
        self.add_vm(&id, "", owner, id.clone(), id.clone());
        if kind == "serving" {
            self.register_node(&id, &format!("cloud:///{id}"), "v1.33.0", "True");
        }
    }

    pub fn remove_vm(&mut self, id: &str) {
        if self.vms.get(id).is_some_and(|vm| !vm.is_ending) {
            trace!(self, "controller: {id} is deleted");
            self.saw(Seen::VmDeleted);
            oracle::before_destroying(self, id);
            self.begin_ending_vm(id);
        }
    }

    pub fn begin_ending_vm(&mut self, id: &str) {
        self.vms.get_mut(id).unwrap().is_ending = true;
        self.computers.remove(id);
        self.changed();
        self.after(40 * SECOND, Event::Heartbeat(id.into()));
        self.after(2 * SECOND, Event::EndVm(id.into()));
    }

    /// Some clouds keep a record of it, and some do not.
    pub fn end_vm(&mut self, id: &str) {
        self.vms.get_mut(id).unwrap().is_gone = true;
        if self.random.bool() {
            self.vms.remove(id);
        }
    }
}
