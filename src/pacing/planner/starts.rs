//! Releases the pods at the head of each node's queue.
//!
//! A node has `maxStartingPerNode` start slots. If its pods could not all start within their patience that
//! way, no other node has room for them, and it gets just as many more slots as that takes.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use super::assign::{Assigned, queues_by_node};
use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use crate::pacing::plan::{Plan, PodWrite};
use crate::pacing::pod::NodeChooser;
use crate::pacing::release::ReleaseReason;

/// However little patience it has, a pod whose node cannot be foreseen waits this long for others like it
/// to land. Where they land shows which nodes such pods can use.
const UNFORESEEN_WAIT: Duration = Duration::from_secs(30);

/// Leaves in `assigned` those that go on waiting.
pub fn release<'a>(
    assigned: &mut Vec<Assigned<'_, 'a>>,
    nodes: &mut Nodes<'a>,
    is_in_a_hurry: &[bool],
    now: SystemTime,
    plan: &mut Plan,
) {
    let (queues, mut in_turn) = (queues_by_node(assigned, nodes, now), Vec::new());
    for (node, queue) in queues.iter().enumerate() {
        in_turn.extend(queue.pods.iter().enumerate().map(|(place, pod)| (place, node, *pod)));
    }
    // All nodes start side by side. That also shows soonest which of them refuse some kind of pod.
    in_turn.sort_by_key(|(place, _, pod)| (Reverse(pod.pod.priority), *place));

    let (mut released, mut busiest) = (HashSet::default(), HashMap::default());
    for (_, node, pod) in in_turn.into_iter().filter(|(.., pod)| !pod.is_busy) {
        let starts = nodes.all[node].starts;
        let slots = starts.slots(pod.limit).max(queues[node].slots_needed);
        if starts.under_way >= slots && now < pod.release_by && !is_in_a_hurry[node] {
            continue;
        }
        let most_starts =
            || *busiest.entry(pod.group.number).or_insert_with(|| most_starts_for(pod, nodes));
        let steering = steering(pod, nodes.unforeseen, most_starts, queues[node].slots_needed, now);
        let why = match pod.overdue(now) {
            _ if steering == Steering::Wait => continue,
            _ if steering == Steering::Unnominated => ReleaseReason::Unmodelled,
            _ if starts.under_way < starts.slots(pod.limit) => ReleaseReason::Nominated,
            Some(ReleaseReason::Deadline) => ReleaseReason::Deadline,
            _ => ReleaseReason::Patience,
        };
        let is_nominated = steering == Steering::Nominated;
        nodes.start(pod.pod, node);
        nodes.unforeseen += usize::from(!is_nominated || !pod.follows_nomination);
        let node = is_nominated.then(|| nodes.all[node].node.name().into());
        plan.steps.push(pod.step(PodWrite::Release { node, why }));
        released.insert(pod.uid);
    }
    assigned.retain(|it| !released.contains(it.pod.uid));
}

/// On any node that the scheduler could choose for the pod.
fn most_starts_for(pod: &QueuedPod<'_>, nodes: &Nodes<'_>) -> usize {
    let open = pod.group.nodes().filter(|node| nodes.room.free[*node].covers(&pod.pod.requests));
    open.map(|node| nodes.all[node].starts.under_way).max().unwrap_or_default()
}

#[derive(PartialEq)]
enum Steering {
    Nominated,
    Unnominated,
    Wait,
}

/// The pods whose node cannot be foreseen might all land on the busiest node. So only as many of them are on
/// their way at once as would leave it with twice the limit.
fn steering(
    pod: &QueuedPod<'_>,
    unforeseen: usize,
    mut most_starts: impl FnMut() -> usize,
    slots: usize,
    now: SystemTime,
) -> Steering {
    let is_nominated = match pod.unbound.chooser {
        NodeChooser::Plan => true,
        NodeChooser::SchedulerFirst => unforeseen + most_starts() >= pod.limit.div_ceil(2),
        NodeChooser::Scheduler => false,
    };
    let room_since = pod.room_since.unwrap_or(now);
    let may_go = is_nominated && pod.follows_nomination
        || unforeseen < pod.limit && unforeseen + most_starts() < pod.limit + slots.max(pod.limit)
        || now >= pod.limits.end_of(pod.limits.patience.max(UNFORESEEN_WAIT), room_since);
    match (may_go, is_nominated) {
        (false, _) => Steering::Wait,
        (true, true) => Steering::Nominated,
        (true, false) => Steering::Unnominated,
    }
}
