//! The kinds of node that `max: auto` may count on.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use super::State;
use crate::k8s::node_shapes::{self, NodeShape, StandingPods};
use crate::k8s::quantity::Resource;
use crate::pacing::timestamp;

/// Shortly before the raise is taken back, after which the pod would no longer show it.
const POOL_IS_GONE_AFTER: Duration = Duration::from_secs(210);

impl State {
    /// Those of the present nodes, and those of the `earlier` ones that may come back.
    pub fn node_shapes(&self, mut earlier: Vec<NodeShape>, now: SystemTime) -> Vec<NodeShape> {
        let pods = || self.pods.values().map(|tracked| &tracked.pod);
        let mut by_node = HashMap::<&str, StandingPods>::new();
        for pod in pods().filter(|pod| pod.run.is_none()) {
            let Some(node) = pod.node() else { continue };
            let StandingPods { daemons, services } = by_node.entry(node).or_default();
            if pod.is_daemon { daemons } else { services }.add(&pod.requests);
        }
        let today = jiff::tz::Offset::UTC.to_datetime(timestamp(now)).date();
        let nodes =
            self.nodes().map(|it| (it, it.group(), by_node.remove(it.name()).unwrap_or_default()));
        let present = node_shapes::of_nodes(nodes, today);

        // If a pod that was sized for a node has been pending for long, assume that its pool is gone.
        let ordinary = present.iter().filter(|it| !it.has_accelerator && it.taints.is_empty());
        let largest = ordinary.map(NodeShape::cpu).max();
        let stranded = pods()
            .filter(|pod| {
                pod.is_raised()
                    && pod.unbound.as_ref().is_some_and(|it| {
                        (it.is_marked || pod.is_refused()) && it.waited(now) > POOL_IS_GONE_AFTER
                    })
            })
            .map(|pod| pod.requests.get(Resource::Cpu));
        let smallest_stranded = stranded.filter(|cpu| Some(*cpu) > largest).min();
        earlier.retain(|shape| smallest_stranded.is_none_or(|cpu| shape.cpu() < cpu));
        node_shapes::with_remembered(present, earlier, today)
    }
}
