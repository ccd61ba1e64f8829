//! The nodes, the starts that they have, and the order in which each kind of pod tries them.

use std::rc::Rc;
use std::time::SystemTime;

use foldhash::{HashMap, HashMapExt, HashSet};

use super::capacity::FreeCapacity;
use super::equivalence::{EquivalenceGroup, NodeCandidate, NodeRank};
use super::placed::StartProgress;
use super::queue::{QueuedPod, SchedulingQueue};
use crate::k8s::names;
use crate::k8s::node::Node;
use crate::k8s::placement::Placement;
use crate::k8s::resources::Resources;
use crate::pacing::State;
use crate::pacing::plan::{PodWrite, Step};
use crate::pacing::pod::{PodsPerNodeCap, RulesHash};
use crate::pacing::release::ReleaseReason;
use crate::policy::Spot;

pub struct ClusterSnapshot<'a> {
    pub nodes: Vec<NodeInfo<'a>>,
    pub by_name: HashMap<&'a str, usize>,
    /// As the pods that have been released leave it.
    pub capacity: FreeCapacity<'a>,
    pub groups: Vec<EquivalenceGroup<'a>>,
    /// Pods that are on their way to a node that cannot be foreseen.
    pub unsteered: usize,
    /// Those of them that fit nowhere, as indexes into the pods in flight and `groups`.
    pub unplaceable: Vec<(usize, usize)>,
    /// By namespace, the most slow starts that came unsteered to one node, and the pods whose volumes
    /// may be in the making elsewhere. Those may never end, so they hold back no other namespace.
    slow_unsteered: HashMap<&'a str, usize>,
    avoided: HashMap<RulesHash, HashSet<&'a str>>,
    packing_order: Vec<usize>,
    candidates: HashMap<NodePreferences<'a>, Rc<[NodeCandidate]>>,
    group_numbers:
        HashMap<(NodePreferences<'a>, [&'a Resources; 2], Option<&'a PodsPerNodeCap>), usize>,
}

pub struct NodeInfo<'a> {
    pub node: &'a Node,
    /// The starts that are taken.
    pub starting: usize,
    /// Those of them that came here by the scheduler's own choice, and are not slow.
    pub unsteered: usize,
    slow: usize,
    /// The pods that the node is working on, whether or not they still take a start.
    creating: usize,
    replicas: usize,
    /// The higher, the later it is expected to fall empty.
    hold: f64,
}

/// What decides the order in which a pod tries the nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NodePreferences<'a> {
    placement: &'a str,
    limit: usize,
    wants_accelerator: bool,
    shuns_spot: bool,
    /// If some node has refused pods of its kind.
    avoids: Option<RulesHash>,
}

fn has_accelerator(resources: &Resources) -> bool {
    resources.extended().any(names::is_accelerator)
}

impl<'a> ClusterSnapshot<'a> {
    pub fn new(state: &'a State, queue: &SchedulingQueue<'a>, now: SystemTime) -> Self {
        let all_nodes: Vec<_> = state.nodes.values().collect();
        let queued_pods = || queue.in_turn.iter().chain(&queue.in_flight);
        let mut pods = queued_pods().map(|it| it.pod).chain(queue.placed.iter().map(|it| it.pod));
        let capacity = FreeCapacity::new(
            &all_nodes,
            pods.any(|pod| pod.is_undersized()),
            queued_pods().filter_map(|queued| Some(&queued.unbound.cap.as_ref()?.labels)),
        );
        let empty = |node| NodeInfo {
            node,
            starting: 0,
            unsteered: 0,
            slow: 0,
            creating: 0,
            replicas: 0,
            hold: 0.0,
        };
        let mut snapshot = Self {
            by_name: all_nodes
                .iter()
                .enumerate()
                .map(|(node_index, node)| (node.name(), node_index))
                .collect(),
            nodes: all_nodes.into_iter().map(empty).collect(),
            capacity,
            groups: Vec::new(),
            unsteered: queue.in_flight.len(),
            unplaceable: Vec::new(),
            slow_unsteered: HashMap::new(),
            avoided: state.nominations.avoided(now),
            packing_order: Vec::new(),
            candidates: HashMap::new(),
            group_numbers: HashMap::new(),
        };
        snapshot.count_placed(queue, now);
        snapshot.rank_nodes();
        // They will take room somewhere, and packing makes a full node the likeliest.
        let mut capacity = snapshot.capacity.clone();
        for (index, queued) in queue.in_flight.iter().enumerate() {
            let group = snapshot.group_of(queued);
            match snapshot.assign(group, queued, &mut capacity) {
                Some(candidate) => snapshot.nodes[candidate.node_index].starting += 1,
                None => snapshot.unplaceable.push((index, group)),
            }
        }
        Self { capacity, ..snapshot }
    }

    fn count_placed(&mut self, queue: &SchedulingQueue<'a>, now: SystemTime) {
        let mut slow_unsteered = HashMap::<_, usize>::new();
        let mut provisioning = HashMap::<_, usize>::new();
        for placed in &queue.placed {
            let Some(&index) = self.by_name.get(placed.node) else { continue };
            self.capacity.take(placed.pod, index);
            let (node, unsteered) = (&mut self.nodes[index], usize::from(placed.is_unsteered));
            node.hold += queue.run_times.hold_on_its_node(placed.pod, now);
            node.replicas += usize::from(placed.pod.is_replica);
            node.starting += usize::from(placed.progress.takes_a_start());
            match placed.progress {
                // A pod that preempts takes the first node that is cleared, wherever its own victims are.
                StartProgress::Nominated | StartProgress::Preempting => self.unsteered += unsteered,
                StartProgress::Provisioning => {
                    *provisioning.entry(&*placed.pod.namespace).or_default() += unsteered
                }
                StartProgress::Starting => {
                    node.unsteered += unsteered;
                    node.creating += 1;
                }
                StartProgress::Slow => {
                    *slow_unsteered.entry((&*placed.pod.namespace, index)).or_default() +=
                        unsteered;
                    node.slow += 1;
                    node.creating += 1;
                }
                StartProgress::Abandoned => node.creating += 1,
                StartProgress::Settled => {}
            }
        }
        for ((namespace, _), count) in slow_unsteered {
            let most = self.slow_unsteered.entry(namespace).or_default();
            *most = count.max(*most);
        }
        for (namespace, count) in provisioning {
            *self.slow_unsteered.entry(namespace).or_default() += count;
        }
    }

    /// The node that stays longest comes first, so that the others can drain; then the fullest. Of
    /// equal nodes, one that has refused some pod is likelier to refuse the next kind too.
    fn rank_nodes(&mut self) {
        let suspects: HashSet<_> = self.avoided.values().flatten().collect();
        let open = self.nodes.iter().enumerate().filter(|(_, info)| info.node.takes_pods());
        let mut ranked: Vec<_> = open
            .map(|(index, NodeInfo { node, hold, .. })| {
                let fullness = self.capacity.fullness(index, node.allocatable());
                (*hold, fullness, (suspects.contains(&node.name()), node.name()), index)
            })
            .collect();
        ranked.sort_unstable_by(|a, b| {
            b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(&b.2))
        });
        self.packing_order = ranked.into_iter().map(|(.., index)| index).collect();
    }

    /// In all, and on the busiest node.
    pub fn starts_under_way(&self) -> (usize, usize) {
        let counts = self.nodes.iter().map(|node| node.creating);
        (counts.clone().sum(), counts.max().unwrap_or_default())
    }

    /// The most unsteered starts on one of these nodes.
    pub fn busiest(&self, nodes: impl Iterator<Item = usize>) -> usize {
        nodes.map(|node_index| self.nodes[node_index].unsteered).max().unwrap_or_default()
    }

    /// The unsteered starts that one node would have, if all that are on their way landed on the
    /// busiest. Kept below the limit, it leaves no node with more than twice the limit, whatever the
    /// scheduler does.
    pub fn exposure(&self, queued: &QueuedPod<'_>, busiest: usize) -> usize {
        let slow = self.slow_unsteered.get(&*queued.pod.namespace).copied().unwrap_or_default();
        self.unsteered + busiest + slow
    }

    /// With no nomination. `candidate` is where it is likely to go.
    pub fn release_unsteered(
        &mut self,
        queued: &QueuedPod<'_>,
        candidate: Option<NodeCandidate>,
        why: ReleaseReason,
    ) -> Step {
        if let Some(NodeCandidate { node_index, .. }) = candidate {
            self.start(queued, node_index);
        }
        self.unsteered += 1;
        queued.step(PodWrite::Release { node: None, why })
    }

    pub fn start(&mut self, queued: &QueuedPod<'_>, node_index: usize) {
        self.capacity.take(queued.pod, node_index);
        self.nodes[node_index].starting += 1;
    }

    /// An index into `groups`.
    pub fn group_of(&mut self, queued: &QueuedPod<'a>) -> usize {
        let (requests, expected_use) = (&queued.pod.requests, queued.pod.expected_use());
        let cap = queued.unbound.cap.as_ref();
        let preferences = NodePreferences {
            placement: &queued.unbound.placement,
            limit: queued.limit,
            wants_accelerator: has_accelerator(requests),
            shuns_spot: queued.shuns_spot,
            avoids: Some(queued.unbound.kind).filter(|kind| self.avoided.contains_key(kind)),
        };
        let key = (preferences, [requests, expected_use], cap);
        if let Some(&number) = self.group_numbers.get(&key) {
            return number;
        }
        let candidates = self
            .candidates
            .get(&preferences)
            .cloned()
            .unwrap_or_else(|| self.candidates_for(preferences));
        self.candidates.insert(preferences, Rc::clone(&candidates));
        self.groups.push(EquivalenceGroup {
            candidates,
            requests,
            expected_use,
            cap: cap.and_then(|it| Some((self.capacity.cap_index_of(&it.labels)?, it.most))),
            first_unfilled: 0,
            first_admitting: 0,
        });
        self.group_numbers.insert(key, self.groups.len() - 1);
        self.groups.len() - 1
    }

    fn candidates_for(&self, preferences: NodePreferences<'_>) -> Rc<[NodeCandidate]> {
        let placement = Placement::read(preferences.placement);
        let avoided = preferences.avoids.and_then(|kind| self.avoided.get(&kind));
        let candidate = |&node_index: &usize| {
            let NodeInfo { node, slow, replicas, .. } = self.nodes[node_index];
            if preferences.shuns_spot && Spot::is_kind_of(node) {
                return None;
            }
            let rank = NodeRank {
                tier: placement.as_ref()?.tier_of(node)?,
                is_troubled: slow >= preferences.limit.div_ceil(2)
                    || avoided.is_some_and(|names| names.contains(node.name())),
                wastes_accelerator: !preferences.wants_accelerator
                    && has_accelerator(node.allocatable()),
                replicas,
            };
            Some(NodeCandidate { node_index, rank })
        };
        let mut candidates: Vec<_> = self.packing_order.iter().filter_map(candidate).collect();
        candidates.sort_by_key(|candidate| candidate.rank);
        candidates.into()
    }

    /// On the best node that has room. Where the pod would overload every node that admits it, it
    /// gets the least loaded: no autoscaler adds a node for a pod whose requests fit.
    pub fn assign(
        &mut self,
        group: usize,
        queued: &QueuedPod<'_>,
        capacity: &mut FreeCapacity<'_>,
    ) -> Option<NodeCandidate> {
        let group = &mut self.groups[group];
        let (mut unfilled, mut admitting) = (group.first_unfilled, group.first_admitting);
        let admits = |candidate: NodeCandidate| capacity.admits(group, candidate.node_index);
        let candidate = group
            .first(&mut unfilled, |candidate| capacity.fits(group, candidate.node_index))
            .or_else(|| {
                group.first(&mut admitting, |candidate| {
                    capacity.can_overload() && admits(candidate)
                })?;
                let load = |it: &NodeCandidate| {
                    capacity.fullness(it.node_index, self.nodes[it.node_index].node.allocatable())
                };
                let open = group.candidates[admitting..]
                    .iter()
                    .copied()
                    .filter(|candidate| admits(*candidate));
                open.min_by(|a, b| load(a).total_cmp(&load(b)))
            });
        (group.first_unfilled, group.first_admitting) = (unfilled, admitting);
        let candidate = candidate?;
        capacity.take(queued.pod, candidate.node_index);
        Some(candidate)
    }
}
