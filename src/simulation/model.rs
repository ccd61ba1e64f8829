//! What is assumed of the cluster.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use crate::k8s::node::Node;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::policy::SpotProvider;

pub const PROVIDER: SpotProvider = SpotProvider::Karpenter;
const PODS_PER_NODE: u64 = 110;

#[derive(Clone, Debug)]
pub struct Model {
    /// Of a node that the autoscaler adds.
    pub node_cpu: Quantity,
    pub node_memory: Quantity,
    /// From the autoscaler's decision until the node takes pods.
    pub scale_up_delay: Duration,
    /// For which a node stays once it is found to be empty.
    pub scale_down_delay: Duration,
    /// From a pod's binding until it runs.
    pub start_time: Duration,
    /// Of a node-hour.
    pub price: Option<f64>,
    pub spot: Option<SpotMarket>,
    /// The sizes of the nodes that are there from the start, and that never go.
    pub standing_nodes: Vec<Resources>,
    pub has_autoscaler: bool,
}

/// Both are shares, from 0 to 1.
#[derive(Clone, Copy, Debug)]
pub struct SpotMarket {
    pub discount: f64,
    /// Of the spot nodes.
    pub reclaims_per_hour: f64,
}

impl SpotMarket {
    /// Drawn by the node's number, so that it is the same each time. `None` if it is never reclaimed.
    pub(super) fn lifetime(self, node: usize) -> Option<Duration> {
        let draw = BuildHasherDefault::<DefaultHasher>::new().hash_one(node as u64) as f64
            / u64::MAX as f64;
        let lifetime = Duration::try_from_secs_f64(-draw.ln() / self.reclaims_per_hour * 3600.0);
        lifetime.ok().filter(|it| *it < Duration::from_hours(1_000_000))
    }
}

impl Model {
    pub(super) fn allocatable(&self) -> Resources {
        allocatable(self.node_cpu, self.node_memory)
    }
}

pub fn allocatable(cpu: Quantity, memory: Quantity) -> Resources {
    let pods = Quantity::from_thousandths(PODS_PER_NODE * 1000);
    Resources::from_iter([("cpu", cpu), ("memory", memory), ("pods", pods)])
}

pub fn node(name: &str, size: Resources, is_spot: bool) -> Node {
    let mut node = Node::default();
    let kind = size.get(Resource::Cpu).units().to_string();
    let labels = is_spot
        .then(|| PROVIDER.label())
        .into_iter()
        .chain([("node.kubernetes.io/instance-type", &*kind)]);
    node.metadata.labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
    (node.metadata.name, node.status.allocatable) = (name.into(), size);
    node
}

pub fn hours(time: Duration) -> f64 {
    time.as_secs_f64() / 3600.0
}
