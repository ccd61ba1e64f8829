//! Gives each queued pod a node: the first in packing order on which it would start within its patience.
//! That is the fewest nodes on which all of them do. Where there is none, it gets the least busy.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use super::candidates::{Candidate, Cursors};
use super::nodes::{Nodes, Starts};
use super::queue::Queue;
use super::queued_pod::QueuedPod;
use super::room::Room;
use super::run_times::RunTimes;

/// No start is taken to be quicker, so that a queue is never endless.
const SHORTEST_START: Duration = Duration::from_millis(100);

/// Both lists are in the order of the queue.
pub struct Assignment<'q, 'a> {
    pub assigned: Vec<Assigned<'q, 'a>>,
    pub without_room: Vec<&'q QueuedPod<'a>>,
    pub room_left: Room<'a>,
}

#[derive(Clone, Copy)]
pub struct Assigned<'q, 'a> {
    pub pod: &'q QueuedPod<'a>,
    pub node: usize,
}

pub fn to_nodes<'q, 'a>(
    queue: &'q Queue<'a>,
    nodes: &Nodes<'a>,
    run_times: &RunTimes<'_>,
    now: SystemTime,
) -> Assignment<'q, 'a> {
    let pods = &queue.gated;
    // The first pass goes in queue order, and only finds out which pods get room. The second pass picks their nodes,
    // and may take them in another order.
    let (mut room, mut cursors) = (nodes.room.clone(), Cursors::new(queue.groups));
    let open = (0..pods.len()).filter(|index| !queue.has_refused_equivalents(&pods[*index]));
    let (mut with_room, left_over): (Vec<_>, Vec<_>) = open.partition(|index| {
        let pod = &pods[*index];
        let node = reserved_node(pod, nodes, &room)
            .or_else(|| cursors.first(&pod.group, |node| room.admits(pod.pod, node)));
        node.inspect(|node| room.take(pod.pod, *node)).is_some()
    });

    // The longest choose first, so that jobs that end together share a node.
    with_room.sort_by_cached_key(|&index| {
        let QueuedPod { pod, limits, .. } = &pods[index];
        (Reverse(pod.priority), (!limits.is_urgent(now)).then(|| Reverse(run_times.of_pod(pod))))
    });
    let by_run_time =
        Chooser::new(queue, nodes, now).choose_all(&[&with_room[..], &left_over].concat());
    let peak_slots_needed = by_run_time.peak_slots_needed(nodes, now);
    if pods.iter().all(|pod| peak_slots_needed <= 2 * pod.max_starting) {
        return by_run_time;
    }
    // Choosing by run time would make some node start more than twice `maxStartingPerNode` pods at once. Try again with
    // the pods that must be released soonest choosing first, and keep the plan with the lower peak.
    with_room.sort_by_key(|&index| (Reverse(pods[index].pod.priority), pods[index].release_by));
    let by_patience = Chooser::new(queue, nodes, now).choose_all(&[with_room, left_over].concat());
    if by_patience.peak_slots_needed(nodes, now) < peak_slots_needed {
        by_patience
    } else {
        by_run_time
    }
}

impl Assignment<'_, '_> {
    fn peak_slots_needed(&self, nodes: &Nodes<'_>, now: SystemTime) -> usize {
        let queues = queues_by_node(&self.assigned, nodes, now).into_iter();
        queues.map(|queue| queue.slots_needed).max().unwrap_or_default()
    }
}

/// The pods that are assigned to one node, in the order in which they start.
#[derive(Clone, Default)]
pub struct NodeQueue<'q, 'a> {
    pub pods: Vec<&'q QueuedPod<'a>>,
    /// The fewest starts at once with which each starts within its patience.
    pub slots_needed: usize,
}

pub fn queues_by_node<'q, 'a>(
    assigned: &[Assigned<'q, 'a>],
    nodes: &Nodes<'_>,
    now: SystemTime,
) -> Vec<NodeQueue<'q, 'a>> {
    let mut queues = vec![NodeQueue::default(); nodes.all.len()];
    assigned.iter().for_each(|it| queues[it.node].pods.push(it.pod));
    for (NodeQueue { pods, slots_needed }, node) in queues.iter_mut().zip(&nodes.all) {
        let slots_for = |pods: &[&QueuedPod<'_>]| {
            let places = pods.iter().zip(node.starts.under_way + 1..);
            let needs = places.map(|(pod, place)| {
                place.div_ceil(starts_per_slot_until(pod.release_by, pod, node.starts, now))
            });
            needs.max().unwrap_or_default()
        };
        *slots_needed = slots_for(pods);
        // They keep the order of the queue, unless that would take more slots than the node has.
        if pods.first().is_some_and(|pod| *slots_needed > node.starts.slots(pod.max_starting)) {
            pods.sort_by_key(|pod| pod.release_by);
            *slots_needed = slots_for(pods);
        }
    }
    queues
}

fn reserved_node(pod: &QueuedPod<'_>, nodes: &Nodes<'_>, room: &Room<'_>) -> Option<usize> {
    let node = *nodes.by_name.get(pod.reserved_node?)?;
    let is_open = room.admits(pod.pod, node) && !room.would_overload(pod.pod, node);
    (is_open && pod.group.nodes().any(|it| it == node)).then_some(node)
}

/// How many pods each start slot of a node can take before this time, counting the one that
/// has the slot now. The starts that are under way will end the sooner, the older they are.
fn starts_per_slot_until(
    end: SystemTime,
    pod: &QueuedPod<'_>,
    starts: Starts,
    now: SystemTime,
) -> usize {
    let start_time = pod.start_time.max(starts.oldest).max(SHORTEST_START);
    let time_left = end.duration_since(now).unwrap_or_default();
    let credit = starts.oldest.min(start_time - SHORTEST_START);
    1 + (time_left + credit).div_duration_f32(start_time) as usize
}

struct Chooser<'q, 'n, 'a> {
    pods: &'q [QueuedPod<'a>],
    nodes: &'n Nodes<'a>,
    room: Room<'a>,
    /// By node, the pods that have been assigned to it.
    queued: Vec<usize>,
    cursors: Cursors,
    now: SystemTime,
}

/// Why a node is a poor choice for a pod. The variants go from best to worst, and are compared in that order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Drawback {
    None,
    /// Pods of unknown usage might overload the node, but it is expected to be at most half full. The number is its
    /// expected load with this pod, in thousandths.
    Crowded(u32),
    /// The pod would wait beyond its patience, behind this many others.
    Queue(usize),
    /// The same as `Crowded`, but the node is expected to be more than half full.
    Risky(u32),
    /// Its pods would use more than it has. This is its load, in thousandths. No autoscaler adds a node
    /// for a pod whose requests fit, so the pod takes it if there is no other.
    Overload(u32),
}

impl<'q, 'n, 'a> Chooser<'q, 'n, 'a> {
    fn new(queue: &'q Queue<'a>, nodes: &'n Nodes<'a>, now: SystemTime) -> Self {
        let (room, queued) = (nodes.room.clone(), vec![0; nodes.all.len()]);
        Self { pods: &queue.gated, nodes, room, queued, cursors: Cursors::new(queue.groups), now }
    }

    /// `order` has indexes into the queue.
    fn choose_all(mut self, order: &[usize]) -> Assignment<'q, 'a> {
        let (pods, mut chosen) = (self.pods, vec![None; self.pods.len()]);
        for equals in order.chunk_by(|a, b| pods[*a].pod.priority == pods[*b].pod.priority) {
            // The scheduler keeps reserved room from all other pods of this priority.
            for &index in equals {
                chosen[index] = reserved_node(&pods[index], self.nodes, &self.room);
                chosen[index].inspect(|node| self.room.take(pods[index].pod, *node));
            }
            for &index in equals {
                chosen[index] = self.choose(&pods[index], chosen[index]);
            }
        }
        let (mut assigned, mut without_room) = (Vec::new(), Vec::new());
        for (pod, node) in pods.iter().zip(chosen) {
            match node {
                Some(node) => assigned.push(Assigned { pod, node }),
                None => without_room.push(pod),
            }
        }
        Assignment { assigned, without_room, room_left: self.room }
    }

    /// `reserved` has room for the pod already. The pod stays there, unless it would start too late.
    fn choose(&mut self, pod: &QueuedPod<'_>, reserved: Option<usize>) -> Option<usize> {
        let own = reserved.map(|node| (self.queue_drawback(pod, node), node));
        let best = match own {
            Some((Drawback::None, _)) => own,
            _ => own
                .into_iter()
                .chain(self.best_with_room(pod))
                .min_by_key(|(drawback, _)| *drawback),
        };
        let (_, node) = best?;
        // A pod that moves keeps its reserved room for this round, since the scheduler does too.
        if Some(node) != reserved {
            self.room.take(pod.pod, node);
        }
        self.queued[node] += 1;
        Some(node)
    }

    fn best_with_room(&mut self, pod: &QueuedPod<'_>) -> Option<(Drawback, usize)> {
        let candidates =
            self.cursors.candidates_from(&pod.group, |node| self.room.admits(pod.pod, node));
        let mut best: Option<(Drawback, Candidate)> = None;
        for &candidate in candidates.iter().filter(|it| self.room.admits(pod.pod, it.node)) {
            // Move on to less preferred nodes only if every preferred node with room would be overloaded. A long wait
            // for a start slot is not reason enough to ignore the pod's preference.
            if best.is_some_and(|(drawback, it)| {
                it.preference < candidate.preference && drawback < Drawback::Overload(0)
            }) {
                break;
            }
            let drawback = self.drawback_of(pod, candidate.node);
            if best.is_none_or(|(least, _)| drawback < least) {
                best = Some((drawback, candidate));
            }
            if drawback == Drawback::None {
                break;
            }
        }
        best.map(|(drawback, candidate)| (drawback, candidate.node))
    }

    fn drawback_of(&self, pod: &QueuedPod<'_>, node: usize) -> Drawback {
        let load = || (self.room.load_with(pod.pod, node) * 1000.0) as u32;
        if self.room.would_overload(pod.pod, node) {
            Drawback::Overload(load())
        } else if self.room.might_overload(pod.pod, node) {
            match load() {
                load @ ..=500 => Drawback::Crowded(load),
                load => Drawback::Risky(load),
            }
        } else {
            self.queue_drawback(pod, node)
        }
    }

    fn queue_drawback(&self, pod: &QueuedPod<'_>, node: usize) -> Drawback {
        let starts = self.nodes.all[node].starts;
        let (ahead, slots) = (starts.under_way + self.queued[node], starts.slots(pod.max_starting));
        let is_in_time = ahead < slots
            || ahead / slots < starts_per_slot_until(pod.patience_ends, pod, starts, self.now);
        if is_in_time { Drawback::None } else { Drawback::Queue(ahead + starts.slow) }
    }
}
