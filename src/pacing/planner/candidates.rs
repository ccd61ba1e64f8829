//! The nodes that a pod may use, in the order in which it tries them.

use std::rc::Rc;

use foldhash::HashMap;

use super::nodes::{NodeInfo, Nodes};
use crate::k8s::names;
use crate::k8s::placement::{Placement, Tier};
use crate::k8s::resources::Resources;
use crate::pacing::nominations::IgnoredNominations;
use crate::pacing::pod::{Estimate, PodsPerNodeCap, RulesHash};
use crate::pacing::{Pod, UnboundInfo};
use crate::policy::Spot;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub node: usize,
    pub preference: Preference,
}

/// Lower is better. A pod takes a worse node only if no better one has room, however long its queue is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Preference {
    has_refused_its_kind: bool,
    tier: Tier,
}

/// Pods with the same node rules and the same size. A node that fits one of them fits them all, so they share one list
/// of candidate nodes and one search position.
#[derive(Clone)]
pub struct Group {
    /// From zero up, in each round.
    pub number: usize,
    pub candidates: Rc<[Candidate]>,
}

/// What decides the order in which a pod tries the nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Rules<'a> {
    placement: &'a str,
    wants_accelerator: bool,
    avoids_spot: bool,
    /// It waits for the kind of node that it prefers.
    insists: bool,
    /// If some node has refused pods of its kind.
    refused_kind: Option<RulesHash>,
}

pub struct Groups<'a, 'n> {
    nodes: &'n Nodes<'a>,
    ignored: &'a IgnoredNominations,
    /// By node, how many of jobpack's own replicas it runs.
    replicas: Vec<usize>,
    candidates: HashMap<Rules<'a>, Rc<[Candidate]>>,
    groups: HashMap<(Rules<'a>, Size<'a>), Group>,
    /// By node rules, those that require what they prefer.
    preferred: HashMap<&'a str, Option<Rc<str>>>,
}

/// What decides whether a pod fits a node: its requests with and without raises, its use, and its cap.
type Size<'a> = ([&'a Resources; 2], Option<&'a Estimate>, Option<&'a PodsPerNodeCap>);

fn has_accelerator(resources: &Resources) -> bool {
    resources.extended().any(names::is_accelerator)
}

impl<'a, 'n> Groups<'a, 'n> {
    pub fn new(nodes: &'n Nodes<'a>, ignored: &'a IgnoredNominations) -> Self {
        let count = |info: &NodeInfo<'_>| info.pods.iter().filter(|pod| pod.is_replica).count();
        let replicas = nodes.all.iter().map(count).collect();
        Self {
            nodes,
            ignored,
            replicas,
            candidates: HashMap::default(),
            groups: HashMap::default(),
            preferred: HashMap::default(),
        }
    }

    pub fn count(&self) -> usize {
        self.groups.len()
    }

    pub fn requiring_preference(&mut self, placement: &'a str) -> Option<Rc<str>> {
        let rules = || Placement::requiring_preference(placement).map(Rc::from);
        self.preferred.entry(placement).or_insert_with(rules).clone()
    }

    pub fn of(
        &mut self,
        pod: &'a Pod,
        unbound: &'a UnboundInfo,
        avoids_spot: bool,
        insists: bool,
    ) -> Group {
        let rules = Rules {
            placement: &unbound.placement,
            wants_accelerator: has_accelerator(&pod.requests),
            avoids_spot,
            insists,
            refused_kind: Some(unbound.kind).filter(|kind| self.ignored.has_any_of(*kind)),
        };
        let key = (
            rules,
            ([&pod.requests, pod.least_requests()], pod.estimate.as_deref(), unbound.cap.as_ref()),
        );
        if let Some(group) = self.groups.get(&key) {
            return group.clone();
        }
        let candidates = self.candidates.get(&rules).cloned().unwrap_or_else(|| self.find(rules));
        self.candidates.insert(rules, Rc::clone(&candidates));
        let group = Group { number: self.groups.len(), candidates };
        self.groups.insert(key, group.clone());
        group
    }

    fn find(&self, rules: Rules<'_>) -> Rc<[Candidate]> {
        let placement = Placement::read(rules.placement);
        let preferred = self.preferred.get(rules.placement).filter(|_| rules.insists);
        let preferred = preferred.and_then(|it| Placement::read(it.as_ref()?));
        let candidate = |&index: &usize| {
            let node = self.nodes.all[index].node;
            let tier = placement.as_ref()?.tier_of(node)?;
            let has_refused_its_kind =
                rules.refused_kind.is_some_and(|kind| self.ignored.has(kind, node.name()));
            let is_preferred = preferred.as_ref().is_none_or(|it| it.tier_of(node).is_some());
            // A node that runs a service stays anyway, so its room is cheaper than any spot node.
            let NodeInfo { after_jobs, when_empty, .. } = &self.nodes.all[index];
            let is_open = match Spot::is_kind_of(node) {
                true => is_preferred && !rules.avoids_spot,
                false => is_preferred || after_jobs != when_empty,
            };
            is_open.then_some(Candidate {
                node: index,
                preference: Preference { has_refused_its_kind, tier },
            })
        };
        let mut candidates = Vec::from_iter(self.nodes.packing_order.iter().filter_map(candidate));
        candidates.sort_by_cached_key(|&Candidate { node, preference }| {
            // Try GPU nodes last for a pod that needs no GPU, because a job that cannot be evicted would keep an
            // expensive node up. Also avoid nodes that run jobpack itself, which a burst of starts would starve.
            let wastes_accelerator = !rules.wants_accelerator
                && has_accelerator(self.nodes.all[node].node.allocatable());
            (preference, wastes_accelerator, self.replicas[node])
        });
        candidates.into()
    }
}

impl Group {
    pub fn nodes(&self) -> impl Iterator<Item = usize> + Clone {
        self.candidates.iter().map(|candidate| candidate.node)
    }
}

/// Remembers how far each group has searched its candidates. Nodes only fill up during a search, so a node that did not
/// fit one pod of a group need not be checked for the next.
pub struct Cursors(Vec<usize>);

impl Cursors {
    pub fn new(groups: usize) -> Self {
        Self(vec![0; groups])
    }

    /// The group's candidates, from the first that will do.
    pub fn candidates_from<'g>(
        &mut self,
        group: &'g Group,
        will_do: impl Fn(usize) -> bool,
    ) -> &'g [Candidate] {
        let cursor = &mut self.0[group.number];
        *cursor += group.candidates[*cursor..].iter().take_while(|it| !will_do(it.node)).count();
        &group.candidates[*cursor..]
    }

    pub fn first(&mut self, group: &Group, will_do: impl Fn(usize) -> bool) -> Option<usize> {
        Some(self.candidates_from(group, will_do).first()?.node)
    }
}
