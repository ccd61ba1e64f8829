//! What is left on each node.

use crate::k8s::node::Node;
use crate::k8s::resources::Resources;
use crate::pacing::Pod;
use crate::pacing::pod::LabelSet;

/// Each list is by node.
#[derive(Clone)]
pub struct Room<'a> {
    /// By requests, as the scheduler counts.
    pub free: Vec<Resources>,
    /// By what the pods are expected to use.
    unused: Vec<Resources>,
    /// For the labels of each `maxPodsPerNode`, how many pods have them.
    capped: Vec<(&'a LabelSet, Vec<u32>)>,
}

impl<'a> Room<'a> {
    pub fn new(nodes: &[&Node], caps: impl Iterator<Item = &'a LabelSet>) -> Self {
        let mut capped: Vec<(&LabelSet, Vec<u32>)> = Vec::new();
        for labels in caps {
            if capped.iter().all(|(known, _)| *known != labels) {
                capped.push((labels, vec![0; nodes.len()]));
            }
        }
        let free = Vec::from_iter(nodes.iter().map(|node| node.allocatable().clone()));
        Self { unused: free.clone(), free, capped }
    }

    /// Whether its requests fit, and its cap on pods allows it.
    #[inline]
    pub fn admits(&self, pod: &Pod, node: usize) -> bool {
        self.free[node].covers(&pod.requests)
            && pod.unbound.as_ref().and_then(|it| it.cap.as_ref()).is_none_or(|cap| {
                let mut lists = self.capped.iter().filter(|(labels, _)| **labels == cap.labels);
                lists.all(|(_, counts)| counts[node] < cap.most)
            })
    }

    #[inline]
    pub fn would_overload(&self, pod: &Pod, node: usize) -> bool {
        !self.unused[node].covers(pod.expected_use())
    }

    /// The share of a node of this size that is expected to be used. It can pass 1.
    pub fn load(&self, node: usize, allocatable: &Resources) -> f64 {
        allocatable.fullness(&self.unused[node])
    }

    pub fn take(&mut self, pod: &Pod, node: usize) {
        self.free[node].subtract(&pod.requests);
        self.unused[node].subtract(pod.expected_use());
        for (labels, counts) in &mut self.capped {
            counts[node] += u32::from(pod.labels.includes(labels));
        }
    }
}
