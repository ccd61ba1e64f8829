//! Cluster Autoscaler's rules, much simplified. The benchmarks run this against the real scheduler.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;

/// `--scale-down-utilization-threshold`.
const THRESHOLD: f64 = 0.5;

/// The name by which the benchmarks know it.
pub type Amounts = Resources;

/// Nodes go by number.
pub struct Autoscaler {
    /// For how long a node must be unneeded, and for how long no node goes after one was added. A node that
    /// a protected pod has kept is looked at again only after half as long. That is how the defaults relate.
    delay: Duration,
    last_scale_up: Option<SystemTime>,
    underused: HashMap<usize, Underused>,
}

#[derive(Clone, Copy)]
enum Underused {
    KeptSince(SystemTime),
    UnneededSince(SystemTime),
}

impl Autoscaler {
    pub fn new(scale_down_delay: Duration) -> Self {
        Self { delay: scale_down_delay, last_scale_up: None, underused: HashMap::new() }
    }

    /// How many nodes of this size to add for the unschedulable pods. `free` is the room on the nodes that
    /// are there or on their way. It fits the largest pods first.
    pub fn nodes_to_add(
        mut free: Vec<Resources>,
        size: &Resources,
        mut pods: Vec<&Resources>,
    ) -> usize {
        pods.sort_by_key(|it| std::cmp::Reverse(Resource::ALL.map(|resource| it.get(resource))));
        let before = free.len();
        for alike in pods.chunk_by(|a, b| a == b).filter(|alike| size.covers(alike[0])) {
            let mut node = 0;
            for requests in alike {
                node += free[node..].iter().take_while(|room| !room.covers(requests)).count();
                free.extend((node == free.len()).then(|| size.clone()));
                free[node].subtract(requests);
            }
        }
        free.len() - before
    }

    pub fn note_scale_up(&mut self, now: SystemTime) {
        self.last_scale_up = Some(now);
    }

    /// Call it when a node arrives, and whenever its pods change. `share` is what they request of it.
    pub fn note_node(&mut self, node: usize, share: f64, can_be_drained: bool, now: SystemTime) {
        let next = match (self.underused.remove(&node), can_be_drained) {
            _ if share >= THRESHOLD => return,
            (Some(kept @ Underused::KeptSince(_)), false) => kept,
            (_, false) => Underused::KeptSince(now),
            (None, true) => Underused::UnneededSince(now),
            (Some(unneeded @ Underused::UnneededSince(_)), true) => unneeded,
            (Some(Underused::KeptSince(since)), true) => {
                let recheck = (self.delay / 2).as_secs().max(1);
                let kept = now.duration_since(since).unwrap_or_default().as_secs();
                Underused::UnneededSince(
                    now.max(since + Duration::from_secs(kept.next_multiple_of(recheck))),
                )
            }
        };
        self.underused.insert(node, next);
    }

    /// When the node goes, if nothing changes.
    pub fn removal_time(&self, node: usize) -> Option<SystemTime> {
        let Underused::UnneededSince(since) = *self.underused.get(&node)? else { return None };
        Some(self.last_scale_up.map_or(since, |scale_up| since.max(scale_up)) + self.delay)
    }
}

#[test]
fn the_three_delays_before_a_node_goes_add_up() {
    let at = |minute| SystemTime::UNIX_EPOCH + Duration::from_mins(minute);
    let mut autoscaler = Autoscaler::new(Duration::from_mins(10));
    for (node, share) in [(0, 0.9), (1, 0.2)] {
        autoscaler.note_node(node, share, false, at(0));
        assert_eq!(autoscaler.removal_time(node), None);
        autoscaler.note_node(node, 0.0, true, at(6));
    }
    assert_eq!([0, 1].map(|node| autoscaler.removal_time(node)), [Some(at(16)), Some(at(20))]);
    autoscaler.note_scale_up(at(8));
    assert_eq!([0, 1].map(|node| autoscaler.removal_time(node)), [Some(at(18)), Some(at(20))]);
}
