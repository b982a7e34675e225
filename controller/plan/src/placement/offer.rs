//! The room that each pool offers pending pods, and how the pods are shared out over it.

use super::fit::{NodeInfo, PodRequirements};
use winpool_api::automation::HostKind;

/// The room that a pool has, expects or could add. All pools share out the pods from the same offers in the same way, so no
/// two grow for one pod.
#[derive(Clone)]
pub struct Offer {
    pub pool: String,
    pub node_infos: Vec<NodeInfo>,
    /// What a new node could be like, the preferred first.
    pub choices: Vec<Choice>,
    /// Machines that the pool's size includes, but that have yet to be created.
    pub uncreated: usize,
    pub growth_left: usize,
    /// The hosts that pods were given to, once they have been shared out.
    pub chosen: Vec<HostKind>,
}

#[derive(Clone)]
pub struct Choice {
    pub node_info: NodeInfo,
    /// `None` for a VM.
    pub host: Option<HostKind>,
    pub left: usize,
}

impl Offer {
    pub fn is_asked_for(&self, requirements: &PodRequirements) -> bool {
        self.node_infos.iter().any(|node_info| node_info.is_asked_for(requirements)) || self.would_admit(requirements)
    }

    /// Whether the pod asks for some new node, whatever its size.
    pub fn would_admit(&self, requirements: &PodRequirements) -> bool {
        self.choices.iter().any(|choice| choice.node_info.is_asked_for(requirements))
    }

    /// Puts the pod on a new node, if it fits one.
    fn add_node_for(&mut self, requirements: &PodRequirements) -> bool {
        let Some(choice) =
            self.choices.iter_mut().find(|choice| choice.left > 0 && choice.node_info.fits(requirements))
        else {
            return false;
        };
        let mut node_info = choice.node_info.clone();
        node_info.put(requirements);
        choice.left -= 1;
        self.chosen.extend(choice.host);
        self.node_infos.push(node_info);
        true
    }
}

/// Assigns the pods, the largest first, to the first node with room that exists or is on its way, and only then to a
/// new node. Returns the pods that went to a real node, each with its machine.
pub fn share_out<'a>(offers: &mut [Offer], pending_pods: &'a [PodRequirements]) -> Vec<(String, &'a PodRequirements)> {
    let mut placed = vec![];
    for requirements in pending_pods {
        let mut asked: Vec<_> = offers.iter_mut().filter(|offer| offer.is_asked_for(requirements)).collect();
        if let Some(node_info) =
            asked.iter_mut().flat_map(|offer| &mut offer.node_infos).find(|node_info| node_info.fits(requirements))
        {
            node_info.put(requirements);
            placed.extend(node_info.machine.clone().map(|machine| (machine, requirements)));
        } else if let Some(index) =
            asked.iter_mut().position(|offer| offer.uncreated > 0 && offer.add_node_for(requirements))
        {
            asked[index].uncreated -= 1;
        } else if let Some(index) =
            asked.iter_mut().position(|offer| offer.growth_left > 0 && offer.add_node_for(requirements))
        {
            asked[index].growth_left -= 1;
        }
    }
    placed
}
