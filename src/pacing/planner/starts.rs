//! Releases the pods at the head of each node's queue.
//!
//! A node normally starts at most `maxStartingPerNode` pods at once. If that is too few for its assigned pods to start
//! within their patience, the limit is raised just far enough, since `assign` found them no better node.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use super::assign::{Assigned, queues_by_node};
use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use crate::pacing::plan::{Plan, PodWrite};
use crate::pacing::pod::NodeChooser;
use crate::pacing::release::ReleaseReason;

/// When we cannot predict a pod's node, it may be held this long for earlier such pods to be bound, even if its
/// patience is shorter. Where they land shows which nodes such pods can use.
const UNPREDICTABLE_POD_WAIT: Duration = Duration::from_secs(30);

/// Leaves in `assigned` those that go on waiting.
pub fn release<'a>(
    assigned: &mut Vec<Assigned<'_, 'a>>,
    nodes: &mut Nodes<'a>,
    is_in_a_hurry: &[bool],
    now: SystemTime,
    plan: &mut Plan,
) {
    let (queues, mut release_order) = (queues_by_node(assigned, nodes, now), Vec::new());
    for (node, queue) in queues.iter().enumerate() {
        release_order.extend(queue.pods.iter().enumerate().map(|(place, pod)| (place, node, *pod)));
    }
    // Within a priority, release the first pod of every node before the second pod of any. All nodes then start pods in
    // parallel, and we learn early if the scheduler rejects a node for some kind of pod.
    release_order.sort_by_key(|(place, _, pod)| (Reverse(pod.pod.priority), *place));

    let (mut released, mut busiest) = (HashSet::default(), HashMap::default());
    for (_, node, pod) in release_order.into_iter().filter(|(.., pod)| !pod.is_write_blocked) {
        let starts = nodes.all[node].starts;
        let slots = starts.slots(pod.max_starting).max(queues[node].slots_needed);
        if starts.under_way >= slots && now < pod.release_by && !is_in_a_hurry[node] {
            continue;
        }
        let most_starts =
            || *busiest.entry(pod.group.number).or_insert_with(|| most_starts_for(pod, nodes));
        let mode = release_mode(
            pod,
            nodes.unpredictable_pods,
            most_starts,
            queues[node].slots_needed,
            now,
        );
        let why = match pod.overdue(now) {
            _ if mode == ReleaseMode::Wait => continue,
            _ if mode == ReleaseMode::Unnominated => ReleaseReason::Unmodelled,
            _ if starts.under_way < starts.slots(pod.max_starting) => ReleaseReason::Nominated,
            Some(ReleaseReason::Deadline) => ReleaseReason::Deadline,
            _ => ReleaseReason::Patience,
        };
        let is_nominated = mode == ReleaseMode::Nominated;
        nodes.start(pod.pod, node);
        nodes.unpredictable_pods += usize::from(!is_nominated || !pod.follows_nomination);
        let node = is_nominated.then(|| nodes.all[node].node.name().into());
        plan.steps.push(pod.step(PodWrite::Release { node, why }));
        released.insert(pod.uid);
    }
    assigned.retain(|it| !released.contains(it.pod.uid));
}

/// The highest number of pods now starting on any node that the scheduler could choose for this pod.
fn most_starts_for(pod: &QueuedPod<'_>, nodes: &Nodes<'_>) -> usize {
    let open = pod.group.nodes().filter(|node| nodes.room.free[*node].covers(&pod.pod.requests));
    open.map(|node| nodes.all[node].starts.under_way).max().unwrap_or_default()
}

#[derive(PartialEq)]
enum ReleaseMode {
    Nominated,
    Unnominated,
    Wait,
}

/// Decides whether to release the pod with a nominated node, without one, or not yet. Pods whose node we cannot predict
/// might all land on the busiest node, so we release only as many as would take that node to `maxStartingPerNode`
/// starts above its slots.
fn release_mode(
    pod: &QueuedPod<'_>,
    unpredictable_pods: usize,
    mut most_starts: impl FnMut() -> usize,
    slots: usize,
    now: SystemTime,
) -> ReleaseMode {
    let is_nominated = match pod.unbound.chooser {
        NodeChooser::Plan => true,
        NodeChooser::SchedulerFirst => {
            unpredictable_pods + most_starts() >= pod.max_starting.div_ceil(2)
        }
        NodeChooser::Scheduler => false,
    };
    let room_since = pod.room_since.unwrap_or(now);
    let may_go = is_nominated && pod.follows_nomination
        || unpredictable_pods < pod.max_starting
            && unpredictable_pods + most_starts() < pod.max_starting + slots.max(pod.max_starting)
        || now >= pod.limits.end_of(pod.limits.patience.max(UNPREDICTABLE_POD_WAIT), room_since);
    match (may_go, is_nominated) {
        (false, _) => ReleaseMode::Wait,
        (true, true) => ReleaseMode::Nominated,
        (true, false) => ReleaseMode::Unnominated,
    }
}
