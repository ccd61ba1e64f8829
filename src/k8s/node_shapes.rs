//! The kinds of node that a cluster has or has lately had, with the room that each offers one pod.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::names;
use super::node::{Node, Taint};
use super::quantity::{Quantity, Resource};
use super::resources::Resources;

/// So that the pool of a weekly job is still known when it is next needed.
const REMEMBERED_DAYS: i32 = 8;
/// The webhook may try them all for a pod, and they share a ConfigMap with the table.
const MAX_SHAPES: usize = 64;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeShape {
    pub millicores: u64,
    pub memory_bytes: u64,
    pub has_accelerator: bool,
    /// Without those that name one node.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pool: Option<String>,
    last_seen: Date,
}

/// The requests of the pods on a node that do not end.
#[derive(Clone, Default)]
pub struct StandingPods {
    pub daemons: Resources,
    pub services: Resources,
}

impl NodeShape {
    pub fn cpu(&self) -> Quantity {
        Quantity::from_thousandths(self.millicores)
    }

    pub fn memory(&self) -> Quantity {
        Quantity::from_thousandths((self.memory_bytes >> 20 << 20).saturating_mul(1000))
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.labels, &self.taints) == (&other.labels, &other.taints)
    }
}

/// Of the nodes that take pods. Each comes with its pool, if it has one.
///
/// A node may not have all of its DaemonSet pods yet, so the most on any like node count. Services
/// count too, on the node that has the least, since there may never be another node.
pub fn of_nodes<'a>(
    nodes: impl Iterator<Item = (&'a Node, Option<&'a str>, StandingPods)>,
    today: Date,
) -> Vec<NodeShape> {
    let mut kinds = BTreeMap::new();
    for (node, pool, pods) in nodes {
        // The DaemonSet pods of a node that is leaving may be gone already.
        if !node.takes_pods() || node.is_leaving() {
            continue;
        }
        let labels = BTreeMap::from_iter(node.shared_labels());
        let taints = Vec::from_iter(node.spec.taints.iter().filter(|it| !it.is_soft()));
        let mut room = node.allocatable().clone();
        room.subtract(&pods.services);
        let (most_room, daemons, _) =
            kinds.entry((labels, taints)).or_insert((room.clone(), Resources::default(), pool));
        if room.get(Resource::Cpu) > most_room.get(Resource::Cpu) {
            *most_room = room;
        }
        daemons.raise_to(&pods.daemons);
    }
    let shapes = kinds.into_iter().map(|((labels, taints), (mut room, daemons, pool))| {
        room.subtract(&daemons);
        NodeShape {
            millicores: room.get(Resource::Cpu).as_f64() as u64,
            memory_bytes: room.get(Resource::Memory).units() as u64,
            has_accelerator: room.extended().any(names::is_accelerator),
            labels: labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            taints: taints.into_iter().cloned().collect(),
            pool: pool.map(str::to_owned),
            last_seen: today,
        }
    });
    shapes.collect()
}

/// The present shapes, and the earlier ones of the pools that have no node now. The largest come first.
pub fn with_remembered(
    present: Vec<NodeShape>,
    earlier: Vec<NodeShape>,
    today: Date,
) -> Vec<NodeShape> {
    let is_remembered = |old: &NodeShape| {
        let replaces_it =
            |new: &NodeShape| new.is_like(old) || new.pool.is_some() && new.pool == old.pool;
        (today - old.last_seen).get_days() <= REMEMBERED_DAYS && !present.iter().any(replaces_it)
    };
    let remembered = Vec::from_iter(earlier.into_iter().filter(is_remembered));
    let mut all = [present, remembered].concat();
    all.sort_by_key(|shape| std::cmp::Reverse(shape.millicores));
    // The smallest stay too. A pod that can run only on those would get more than fits otherwise.
    all.drain(MAX_SHAPES.min(all.len()) / 2..all.len() - MAX_SHAPES.min(all.len()).div_ceil(2));
    all
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use serde_json::json;

    use super::*;

    const TODAY: Date = Date::constant(2027, 1, 20);

    /// Each node is its pool, and the CPU of itself, of its daemons and of its services.
    fn present(nodes: &[(&str, [&str; 3])], today: Date) -> Vec<NodeShape> {
        let cpu = |amount: &str| Resources::default().with(Resource::Cpu, amount.parse().unwrap());
        let nodes = Vec::from_iter(nodes.iter().enumerate().map(|(index, (pool, [size, daemons, services]))| {
            let labels = json!({"pool": pool, "size": size, names::HOSTNAME: index.to_string()});
            let node = json!({"metadata": {"labels": labels}, "status": {"allocatable": {"cpu": size}}});
            let node: Node = serde_json::from_str(&node.to_string()).unwrap();
            (node, *pool, StandingPods { daemons: cpu(daemons), services: cpu(services) })
        }));
        of_nodes(nodes.iter().map(|(node, pool, pods)| (node, Some(*pool), pods.clone())), today)
    }

    fn sizes(shapes: &[NodeShape]) -> Vec<u64> {
        shapes.iter().map(|shape| shape.millicores).collect()
    }

    #[test]
    fn like_nodes_are_one_shape_with_the_room_that_a_pod_can_count_on() {
        let nodes = [("a", ["8", "300m", "2"]), ("a", ["8", "0", "1"]), ("b", ["2", "100m", "0"])];
        assert_eq!(sizes(&present(&nodes, TODAY)), [6700, 1900]);
    }

    #[test]
    fn a_pool_at_zero_is_remembered_for_a_week_and_one_that_has_other_nodes_is_not() {
        let earlier = |days: i32| present(&[("jobs", ["16", "0", "0"])], TODAY - days.days());
        let after = |pool, days| {
            sizes(&with_remembered(
                present(&[(pool, ["4", "0", "0"])], TODAY),
                earlier(days),
                TODAY,
            ))
        };
        assert_eq!(after("base", 8), [16_000, 4000]);
        assert_eq!([after("base", 9), after("jobs", 0)], [[4000], [4000]]);
    }
}
