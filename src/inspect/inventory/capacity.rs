//! The pods of each node, and which other nodes each could go to.

use std::collections::HashMap;

use super::{Pod, Role};
use crate::k8s::capacity::Capacity;
use crate::k8s::node::Node;
use crate::k8s::placement::Placement;

/// Nodes go by their index.
pub struct ClusterCapacity<'a> {
    pub nodes: &'a [Node],
    /// Those that have not ended.
    pub pods: Vec<Vec<&'a Pod>>,
    /// The jobs that have no node.
    pub waiting: Vec<&'a Pod>,
    pub capacity: Vec<Capacity>,
    /// By placement, since like pods are many. Rules about other pods and volumes are left out.
    allowed: HashMap<&'a str, Vec<usize>>,
}

impl<'a> ClusterCapacity<'a> {
    pub fn new(nodes: &'a [Node], all_pods: &'a [Pod]) -> Self {
        let index: HashMap<_, _> = nodes.iter().map(Node::name).zip(0..).collect();
        let (mut pods, mut allowed) = (vec![Vec::new(); nodes.len()], HashMap::new());
        let mut capacity: Vec<_> = nodes.iter().map(Capacity::of).collect();
        for pod in all_pods.iter().filter(|pod| !pod.has_ended) {
            if let Some(&at) = pod.node.as_deref().and_then(|node| index.get(node)) {
                pods[at].push(pod);
                capacity[at].add_pod(&pod.requests, pod.role == Role::Daemon);
            }
            if pod.role != Role::Daemon {
                allowed.entry(&*pod.placement).or_insert_with(|| allowed_nodes(pod, nodes));
            }
        }
        let is_waiting = |pod: &&Pod| {
            pod.role == Role::Job && pod.node.is_none() && !pod.has_ended && !pod.is_deleted
        };
        Self {
            nodes,
            pods,
            waiting: all_pods.iter().filter(is_waiting).collect(),
            capacity,
            allowed,
        }
    }

    /// In order, and whatever room they have.
    pub fn allowed_for(&self, pod: &Pod) -> &[usize] {
        self.allowed.get(&*pod.placement).map_or(&[], Vec::as_slice)
    }
}

fn allowed_nodes(pod: &Pod, nodes: &[Node]) -> Vec<usize> {
    let Some(placement) = Placement::read(&pod.placement) else { return Vec::new() };
    let takes = |node: &Node| node.takes_pods() && placement.tier_of(node).is_some();
    (0..nodes.len()).filter(|&index| takes(&nodes[index])).collect()
}
