//! The room that each pool offers pending pods, and how the pods are shared out over it.

use super::fit::{Bin, PodRequirements, amounts};
use super::hosts::Stock;
use super::{Survey, idle, shape};
use crate::node;
use crate::pool::{Member, PoolInput};
use kube::ResourceExt;
use winpool_api::automation::HostKind;
use winpool_api::state::Autoscaled;

/// The room that a pool has, expects or could add. All pools share out the pods from the same offers in the same way, so no
/// two grow for one pod.
#[derive(Clone)]
pub struct Offer {
    pub(super) pool: String,
    pub(super) bins: Vec<Bin>,
    /// What a new node could be like, the preferred first.
    choices: Vec<Choice>,
    /// Machines that the pool's size includes, but that have yet to be created.
    unmade: usize,
    pub(super) growth_left: usize,
    /// The hosts that pods were given to, once they have been shared out.
    pub(super) chosen: Vec<HostKind>,
}

#[derive(Clone)]
struct Choice {
    bin: Bin,
    /// `None` for a VM.
    host: Option<HostKind>,
    left: usize,
}

impl Offer {
    pub(super) fn is_asked_for(&self, requirements: &PodRequirements) -> bool {
        self.bins.iter().any(|bin| bin.is_asked_for(requirements)) || self.would_admit(requirements)
    }

    /// Whether the pod asks for some new node, whatever its size.
    pub(super) fn would_admit(&self, requirements: &PodRequirements) -> bool {
        self.choices.iter().any(|choice| choice.bin.is_asked_for(requirements))
    }

    /// Puts the pod on a new node, if it fits one.
    fn add_node_for(&mut self, requirements: &PodRequirements) -> bool {
        let Some(choice) = self.choices.iter_mut().find(|choice| choice.left > 0 && choice.bin.fits(requirements))
        else {
            return false;
        };
        let mut bin = choice.bin.clone();
        bin.put(requirements);
        choice.left -= 1;
        self.chosen.extend(choice.host);
        self.bins.push(bin);
        true
    }
}

fn real_bin(member: &Member, survey: &Survey) -> Option<Bin> {
    let found = member.node.filter(|found| member.is_serving() && !node::is_cordoned(found))?;
    // These two lag behind a Node that has become Ready.
    let taints = node::taints(found).iter().filter(|taint| {
        !["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].contains(&taint.key.as_str())
    });
    let mut bin = Bin {
        machine: Some(member.machine.name_any()),
        labels: found.labels().clone(),
        taints: taints.cloned().collect(),
        free: amounts(found.status.iter().flat_map(|status| status.allocatable.iter().flatten())),
        pods: vec![],
    };
    survey.pods.get(&found.name_any())?.iter().for_each(|requirements| bin.put(requirements));
    Some(bin)
}

/// What a pool's nodes that do not serve yet will be like.
pub(super) struct ExpectedNodes<'a> {
    input: &'a PoolInput<'a>,
    autoscaled: &'a Autoscaled,
    survey: &'a Survey,
    /// `None` for a pool of VMs.
    pub stock: Option<Stock>,
    real: Vec<Bin>,
    /// Those of them that run only DaemonSets, with their kind of host.
    empty: Vec<(Option<HostKind>, Bin)>,
}

impl<'a> ExpectedNodes<'a> {
    pub fn new(input: &'a PoolInput<'a>, autoscaled: &'a Autoscaled) -> Option<Self> {
        let demand = input.cluster.demand.as_ref()?;
        let stock = demand.hosts.as_ref().map(|hosts| Stock::new(input, hosts));
        let mut expected = Self { input, autoscaled, survey: &demand.survey, stock, real: vec![], empty: vec![] };
        for member in by_name(input) {
            let Some(bin) = real_bin(member, expected.survey) else { continue };
            if idle::workload(&bin).next().is_none() {
                expected.empty.push((expected.host_of(member), Bin { machine: None, ..bin.clone() }));
            }
            expected.real.push(bin);
        }
        Some(expected)
    }

    fn host_of(&self, member: &Member) -> Option<HostKind> {
        self.stock.as_ref()?.kind_of(member)
    }

    fn node_on(&self, host: Option<HostKind>) -> Bin {
        // What an empty node cannot take, another of its kind cannot either.
        match self.empty.iter().find(|(kind, _)| *kind == host) {
            Some((_, bin)) => bin.clone(),
            None => shape::next_node(self.input, self.autoscaled.shape.as_ref(), self.survey, host),
        }
    }

    pub fn node_of(&self, member: &Member) -> Bin {
        self.node_on(self.host_of(member))
    }

    fn choices(&self) -> Vec<Choice> {
        let choice = |host, left| Choice { bin: self.node_on(host), host, left };
        match &self.stock {
            Some(stock) => stock.choices().into_iter().map(|(kind, count)| choice(Some(kind), count)).collect(),
            None => vec![choice(None, usize::MAX)],
        }
    }

    pub fn offer(&self) -> Option<Offer> {
        let (input, members) = (self.input, by_name(self.input));
        let is_coming = |member: &&&Member| {
            let is_unsurveyed = member.is_serving()
                && member.node.is_some_and(|found| !self.survey.pods.contains_key(&found.name_any()));
            let is_on_its_way =
                !member.has_joined() || member.is_changing() || member.node.is_some_and(node::awaits_last_check);
            is_unsurveyed || (is_on_its_way && !member.needs_attention())
        };
        let coming = members.iter().filter(is_coming).map(|member| self.node_of(member));
        let can_grow = input.can_grow();
        let is_stuck = members.iter().any(|member| !member.has_joined() && member.needs_attention());
        let is_known = self.stock.is_some() || shape::is_known(input, self.autoscaled.shape.as_ref(), self.survey);
        // One node first, to see what they are like.
        let most = if is_known { input.pool.spec.auto_scaling.as_ref()?.max } else { 1 };
        Some(Offer {
            pool: input.pool.name_any(),
            bins: self.real.iter().cloned().chain(coming).collect(),
            choices: self.choices(),
            unmade: if can_grow { usize::from(self.autoscaled.size).saturating_sub(members.len()) } else { 0 },
            growth_left: if can_grow && !is_stuck { most.saturating_sub(self.autoscaled.size).into() } else { 0 },
            chosen: vec![],
        })
    }
}

fn by_name<'a>(input: &'a PoolInput) -> Vec<&'a Member<'a>> {
    let mut members: Vec<_> = input.staying().collect();
    members.sort_by_key(|member| &member.machine.metadata.name);
    members
}

/// `state` has the size to count on.
pub fn offer(input: &PoolInput, autoscaled: &Autoscaled) -> Option<Offer> {
    ExpectedNodes::new(input, autoscaled)?.offer()
}

/// The largest first, into the first room that is there or on its way, and only then into a new node. Returns the pods that
/// went to a real node, by its machine.
pub(super) fn share_out<'a>(
    offers: &mut [Offer],
    pending_pods: &'a [PodRequirements],
) -> Vec<(String, &'a PodRequirements)> {
    let mut placed = vec![];
    for requirements in pending_pods {
        let mut asked: Vec<_> = offers.iter_mut().filter(|offer| offer.is_asked_for(requirements)).collect();
        if let Some(bin) = asked.iter_mut().flat_map(|offer| &mut offer.bins).find(|bin| bin.fits(requirements)) {
            bin.put(requirements);
            placed.extend(bin.machine.clone().map(|machine| (machine, requirements)));
        } else if let Some(index) =
            asked.iter_mut().position(|offer| offer.unmade > 0 && offer.add_node_for(requirements))
        {
            asked[index].unmade -= 1;
        } else if let Some(index) =
            asked.iter_mut().position(|offer| offer.growth_left > 0 && offer.add_node_for(requirements))
        {
            asked[index].growth_left -= 1;
        }
    }
    placed
}
