//! Which VMs to delete because no machine stands for them.

use crate::{node, pool, unadopted};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use winpool_api::WindowsMachine;
use winpool_api::state::PoolState;
use winpool_model::facts::Tagged;

/// How old a VM must be, and how long ago a restore, before the VM counts as an orphan.
const GRACE: SignedDuration = SignedDuration::from_mins(10);
const MAX_AT_ONCE: usize = 3;

/// What there is of one cluster at one site.
pub struct Inventory<'a> {
    pub vms: &'a [Tagged],
    /// The owner tag of the cluster's VMs.
    pub owner: &'a str,
    /// All of the namespace's machines.
    pub machines: &'a [&'a WindowsMachine],
    /// All of the cluster's Nodes.
    pub nodes: &'a [&'a Node],
}

/// A machine from a backup may repeat an earlier attempt to launch, and so get a second VM with its mark. Once it has its
/// Node's identity, it stands for that VM alone.
fn stands_for(machine: &WindowsMachine, vm: &Tagged) -> bool {
    let has_another = machine.spec.instance_id.as_ref().zip(machine.spec.node.as_ref()).is_some_and(|(id, node)| {
        !id.eq_ignore_ascii_case(&vm.id) && !node.provider_id.eq_ignore_ascii_case(&vm.provider_id)
    });
    machine.mark() == vm.mark && !has_another
}

impl<'a> Inventory<'a> {
    fn unrecorded(&self) -> impl Iterator<Item = &'a Tagged> {
        let has_no_machine = |vm: &&Tagged| !self.machines.iter().any(|machine| stands_for(machine, vm));
        self.vms.iter().filter(|vm| vm.owner == self.owner).filter(has_no_machine)
    }

    fn node_of(&self, vm: &Tagged) -> Option<&'a Node> {
        let is_its = |node: &&Node| node::provider_id(node).is_some_and(|id| id.eq_ignore_ascii_case(&vm.provider_id));
        self.nodes.iter().copied().find(is_its)
    }

    /// `pools` are the names of the cluster's pools. Each adopts its own Nodes, and so their VMs are no orphans.
    pub fn orphans(&self, pools: &[String], now: Timestamp) -> Vec<&'a Tagged> {
        let is_wanted =
            |node: &Node| node::is_ready(node) || pools.iter().any(|pool| unadopted::is_labelled(node, pool));
        let is_orphan = |vm: &&Tagged| {
            let is_old = vm.created.is_some_and(|created| now.duration_since(created) >= GRACE);
            is_old && !self.node_of(vm).is_some_and(is_wanted)
        };
        self.unrecorded().filter(is_orphan).take(MAX_AT_ONCE).collect()
    }

    /// The VMs without a machine and without a Node whose names show that `pool` made them. Pools whose names begin alike
    /// name their machines alike, so those VMs are left to the sweep of the `others`.
    pub fn left_by(&self, pool: &str, others: &[String]) -> Vec<Tagged> {
        let stem = pool::name_stem(pool);
        if others.iter().any(|other| pool::name_stem(other) == stem) {
            return vec![];
        }
        // A mark is STEM-LETTERS-NONCE.
        let is_its = |vm: &&Tagged| vm.mark.rsplitn(3, '-').nth(2) == Some(&stem);
        self.unrecorded().filter(is_its).filter(|vm| self.node_of(vm).is_none()).cloned().collect()
    }
}

/// Whether one of a pool's ServiceAccounts is a bootstrap account that none of its `machines` joins with. An account of
/// cloud-node-manager's lasts as long as its node, which may yet be adopted.
pub fn is_stray_account(name: &str, machines: &[WindowsMachine]) -> bool {
    let joins_with_it =
        |machine: &WindowsMachine| machine.spec.running.is_none() && machine.bootstrap_account() == name;
    name.starts_with("winpool-") && !name.ends_with("-cloud") && !machines.iter().any(joins_with_it)
}

/// Whether a pool lets its cluster be swept. The machines of one that was just restored may still be on their way.
pub fn allows_sweep(state: &PoolState, now: Timestamp) -> bool {
    state.restored.is_none() && state.restored_at.is_none_or(|at| now.duration_since(at) >= GRACE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{at, machine, merge_into, node_of};
    use serde_json::json;
    use winpool_api::keys::POOL_LABEL;

    fn vm(name: &str) -> Tagged {
        let mark = format!("{name}-nonce");
        Tagged { id: name.into(), provider_id: name.into(), owner: "us".into(), mark, created: Some(at(0)) }
    }

    #[test]
    fn only_our_own_old_vms_without_a_machine_or_a_wanted_node_go_and_few_at_a_time() {
        let mut vms = vec![
            Tagged { owner: "them".into(), ..vm("foreign") },
            Tagged { created: Some(at(1)), ..vm("young") },
            Tagged { created: None, ..vm("ageless") },
        ];
        vms.extend(["owned", "serving", "ailing", "a", "b", "c", "d"].map(vm));
        let [serving, mut ailing] = ["serving", "ailing"].map(|name| node_of(&machine(name, None), "v1.33.4"));
        merge_into(&mut ailing, &json!({"metadata": {"labels": {POOL_LABEL: "win"}}, "status": {"conditions": []}}));
        let owned = machine("owned", None);
        let inventory = Inventory { vms: &vms, owner: "us", machines: &[&owned], nodes: &[&serving, &ailing] };
        let chosen = inventory.orphans(&["win".into()], at(600));
        assert_eq!(chosen.iter().map(|vm| vm.id.as_str()).collect::<Vec<_>>(), ["a", "b", "c"]);
    }

    #[test]
    fn a_deleted_pool_discards_only_vms_that_no_other_pool_can_have_made() {
        let vms = ["win-bcdfg", "win-2-bcdfg", "windows-l-bcdfg"].map(vm);
        let inventory = Inventory { vms: &vms, owner: "us", machines: &[], nodes: &[] };
        assert_eq!(inventory.left_by("win", &["win-2".into()]), [vm("win-bcdfg")]);
        assert_eq!(inventory.left_by("windows-large", &[]), [vm("windows-l-bcdfg")]);
        assert_eq!(inventory.left_by("windows-large", &["windows-little".into()]), []);
    }

    #[test]
    fn a_second_vm_of_one_machine_goes_once_the_machine_has_settled_on_the_other() {
        let second = Tagged { mark: vm("a").mark, ..vm("second") };
        let (vms, mut owner) = ([Tagged { id: "A".into(), ..vm("a") }, second.clone()], machine("a", None));
        let orphans =
            |owner| Inventory { vms: &vms, owner: "us", machines: &[&owner], nodes: &[] }.orphans(&[], at(600)).len();
        assert_eq!(orphans(owner.clone()), 1);
        assert!(!stands_for(&owner, &second));
        owner.spec.node = None;
        assert_eq!(orphans(owner), 0);
    }

    #[test]
    fn a_bootstrap_account_is_stray_unless_its_machine_is_joining() {
        let machines = [machine("joining", None), machine("joined", Some("new"))];
        let names = [
            "winpool-joining-nonce",
            "winpool-joined-nonce",
            "winpool-lost-nonce",
            "winpool-lost-nonce-cloud",
            "theirs",
        ];
        assert_eq!(names.map(|name| is_stray_account(name, &machines)), [false, true, true, false, false]);
    }

    #[test]
    fn a_restore_holds_the_sweep_for_ten_minutes() {
        let state = PoolState { restored_at: Some(at(0)), ..Default::default() };
        assert!(!allows_sweep(&state, at(599)) && allows_sweep(&state, at(600)));
    }
}
