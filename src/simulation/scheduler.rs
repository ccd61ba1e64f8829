//! kube-scheduler's choice of a node, much simplified. It does not preempt.

use std::collections::BTreeMap;

use super::nodes::{Node, Nodes};
use super::pod::{Pod, Scoring};
use crate::k8s::quantity::Resource;

/// By node, the numbers of the pods that are nominated to it.
pub type Nominations = BTreeMap<usize, Vec<usize>>;

pub fn choose(
    pod: &Pod,
    nodes: &Nodes,
    nominations: &Nominations,
    pods: &BTreeMap<usize, Pod>,
) -> Option<usize> {
    let has_room = |index: &usize| {
        let free = &nodes.all[*index].free;
        free.covers(&pod.requests)
            && nominations.get(index).is_none_or(|numbers| {
                // It keeps room for the nominated pods, unless their priority is lower.
                let others = numbers
                    .iter()
                    .filter_map(|it| pods.get(it))
                    .filter(|it| it.object.node().is_none());
                let ahead = others.filter(|it| {
                    it.uid != pod.uid && it.object.spec.priority >= pod.object.spec.priority
                });
                let mut free = free.clone();
                ahead.for_each(|other| free.subtract(&other.requests));
                free.covers(&pod.requests)
            })
    };
    let best_of_kind = |is_spot: &bool| {
        let open = nodes.of_kind(&nodes.ready, *is_spot).filter(has_room);
        open.min_by_key(|index| rank(&nodes.all[*index], pod.scoring))
    };
    let nominated = pod.nominated().filter(|index| nodes.ready.contains(index)).filter(has_room);
    nominated.or_else(|| pod.kinds.iter().find_map(best_of_kind))
}

/// Lower is better.
fn rank(node: &Node, scoring: Scoring) -> [i64; 2] {
    let share_free = |it| node.free.get(it).units() / node.size.get(it).units();
    let allocated = -(Resource::ALL.map(share_free).iter().sum::<f64>() * 1e4) as i64;
    let pods = node.tenants.len() as i64;
    match scoring {
        Scoring::LeastAllocated => [allocated, pods],
        Scoring::MostAllocated => [-allocated, -pods],
        Scoring::MostPods => [-pods, allocated],
    }
}
