//! Which VMs to delete because no machine stands for them.

use crate::node;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use winpool_api::WindowsMachine;
use winpool_model::facts::Tagged;

const GRACE: SignedDuration = SignedDuration::from_mins(10);
const MAX_AT_ONCE: usize = 3;

/// `machines` are all of the namespace's, and `nodes` all of the cluster's.
pub fn choose<'a>(
    vms: &'a [Tagged],
    owner: &str,
    machines: &[&WindowsMachine],
    nodes: &[Node],
    now: Timestamp,
) -> Vec<&'a Tagged> {
    let serves = |vm: &Tagged| {
        let is_its =
            |found: &&Node| node::provider_id(found).is_some_and(|id| id.eq_ignore_ascii_case(&vm.provider_id));
        nodes.iter().filter(is_its).any(node::is_ready)
    };
    let is_orphan = |vm: &&Tagged| {
        let is_old = vm.created.is_some_and(|created| now.duration_since(created) >= GRACE);
        vm.owner == owner && is_old && machines.iter().all(|machine| machine.mark() != vm.mark) && !serves(vm)
    };
    vms.iter().filter(is_orphan).take(MAX_AT_ONCE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{at, machine, node_of};

    #[test]
    fn only_our_own_old_vms_without_a_machine_or_a_ready_node_go_and_few_at_a_time() {
        let vm = |name: &str| Tagged {
            id: name.into(),
            provider_id: name.into(),
            owner: "us".into(),
            mark: format!("{name}-token"),
            created: Some(at(0)),
        };
        let mut vms = vec![
            Tagged { owner: "them".into(), ..vm("foreign") },
            Tagged { created: Some(at(1)), ..vm("young") },
            Tagged { created: None, ..vm("ageless") },
        ];
        vms.extend(["owned", "serving", "a", "b", "c", "d"].map(vm));
        let nodes = [node_of(&machine("serving", None), "v1.33.4")];
        let chosen = choose(&vms, "us", &[&machine("owned", None)], &nodes, at(600));
        assert_eq!(chosen.iter().map(|vm| vm.id.as_str()).collect::<Vec<_>>(), ["a", "b", "c"]);
    }
}
