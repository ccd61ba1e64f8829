//! Start windows: how few of the waiting pods need new nodes for all to start in time.
//!
//! An autoscaler adds nodes for the marked pods, and the pods behind them reuse that room as jobs end. So we simulate
//! the queue, and mark only as many pods at its head as it takes for no pod to start late. A pod with no start window
//! is also left unmarked if it would start before a new node could arrive. The simulation is repeated in each round,
//! and a pod that can wait no longer is never held here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::assign::Assigned;
use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use super::room::Room;
use super::run_times::RunTimes;
use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;
use crate::pacing::Pod;

/// The search stops within this part of the least number, since nodes come whole anyway.
const PRECISION: usize = 16;

/// From a pod's mark until a new node takes pods.
const NODE_ARRIVES_IN: Duration = Duration::from_secs(90);

#[derive(Clone, Copy)]
struct Ending<'a> {
    /// In seconds from now, as all times here.
    time: u64,
    node_index: usize,
    requests: &'a Resources,
}

/// The pods that compete for the same room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pool<'a> {
    Nodes(usize),
    /// No node could hold them, and these are their node rules.
    New(&'a str),
}

struct Waiting<'a> {
    requests: &'a Resources,
    run_time: u64,
    latest_start: u64,
}

/// Takes from `without_room` the pods for which no node need be asked.
pub fn hold<'q, 'a>(
    without_room: &mut Vec<&'q QueuedPod<'a>>,
    assigned: &[Assigned<'_, '_>],
    nodes: &Nodes<'_>,
    room_left: &Room<'_>,
    run_times: &RunTimes<'_>,
    now: SystemTime,
) -> Vec<&'q QueuedPod<'a>> {
    let seconds_it_can_wait = |pod: &QueuedPod<'_>| {
        // It is held only for so long, in case the forecast is wrong. And no pod may overtake it meanwhile.
        let may_wait_for_jobs_to_end = pod.unbound.waited(now)
            < NODE_ARRIVES_IN.min(pod.settings.node_lead_time())
            && run_times.is_known_for(pod.pod)
            && !(pod.limits.is_urgent(now)
                || pod.unbound.is_marked
                || pod.avoids_spot
                || nodes.newest_unpaced_arrival.is_some());
        pod.window_left
            .max(if may_wait_for_jobs_to_end { NODE_ARRIVES_IN } else { Duration::ZERO })
            .as_secs()
    };
    let slacks = without_room.iter().map(|pod| seconds_it_can_wait(pod));
    let Some(horizon) = slacks.max().filter(|it| *it > 0) else { return Vec::new() };
    let endings = endings(nodes, assigned, run_times, horizon, now);
    let pool_of_node = pools_of_nodes(nodes, without_room);
    let (mut pool_of_group, mut queues) = (HashMap::new(), BTreeMap::new());
    for (index, pod) in without_room.iter().enumerate() {
        let pool = pool_of_group.entry(pod.group.number).or_insert_with(|| {
            let roomy =
                pod.group.nodes().find(|it| nodes.all[*it].when_empty.covers(&pod.pod.requests));
            roomy.and_then(|node| pool_of_node[node]).unwrap_or(Pool::New(&pod.unbound.placement))
        });
        queues.entry(*pool).or_insert_with(Vec::new).push(index);
    }
    let mut is_held = vec![false; without_room.len()];
    for (pool, queue) in queues {
        let pods = queue.iter().map(|index| without_room[*index]);
        // Pods of higher priority would take the room that was meant for one that cannot wait.
        let urgent =
            pods.clone().rposition(|it| seconds_it_can_wait(it) == 0).map_or(0, |last| last + 1);
        let has_windows = pods.clone().any(|it| !it.window_left.is_zero());
        let waiting = Vec::from_iter(pods.map(|it| Waiting {
            requests: &it.pod.requests,
            run_time: run_times.of_pod(it.pod).as_secs(),
            latest_start: seconds_it_can_wait(it),
        }));
        let is_own = |it: &&Ending<'_>| pool_of_node[it.node_index] == Some(pool);
        let endings = Vec::from_iter(endings.iter().filter(is_own).copied());
        // A window keeps time for the node's arrival at its end.
        let arrival = if has_windows { 0 } else { NODE_ARRIVES_IN.as_secs() };
        let mut marked = fewest(urgent, waiting.len(), |it| {
            all_start(&waiting, it, arrival, &endings, &room_left.free)
        });
        let own_nodes = nodes.all.iter().zip(&pool_of_node).filter(|(_, it)| **it == Some(pool));
        let sizes = own_nodes.map(|(node, _)| &node.when_empty);
        if let Some(size) = sizes.min_by_key(|it| it.get(Resource::Cpu)).filter(|_| has_windows) {
            marked = in_whole_nodes(&waiting, marked, size).max(urgent);
        }
        queue[marked..].iter().for_each(|index| is_held[*index] = true);
    }
    let mut is_held = is_held.into_iter();
    without_room.extract_if(.., |_| is_held.next() == Some(true)).collect()
}

/// When the pods that have room will give it back, the soonest first, up to the horizon.
fn endings<'a>(
    nodes: &Nodes<'a>,
    assigned: &[Assigned<'_, 'a>],
    run_times: &RunTimes<'_>,
    horizon: u64,
    now: SystemTime,
) -> Vec<Ending<'a>> {
    let bound = nodes
        .all
        .iter()
        .zip(0..)
        .flat_map(|(it, node)| it.pods.iter().map(move |pod| (*pod, node)));
    let ending = |(pod, node_index): (&'a Pod, usize)| {
        let time = Some(run_times.seconds_left(pod, now)? as u64).filter(|it| *it <= horizon)?;
        Some(Ending { time, node_index, requests: &pod.requests })
    };
    let all = bound.chain(assigned.iter().map(|it| (it.pod.pod, it.node)));
    let mut endings = Vec::from_iter(all.filter_map(ending));
    endings.sort_unstable_by_key(|it| (it.time, it.node_index));
    endings
}

/// Nodes are in one pool if some waiting pod may use both. That can overrate the room of a pod that
/// is choosy, which then gets its node when its slack is used up.
fn pools_of_nodes(nodes: &Nodes<'_>, waiting: &[&QueuedPod<'_>]) -> Vec<Option<Pool<'static>>> {
    let (mut pools, mut seen) = (vec![None; nodes.all.len()], HashSet::new());
    for group in waiting.iter().map(|pod| &pod.group) {
        if seen.insert(Rc::as_ptr(&group.candidates)) {
            let mut joined = Vec::from_iter(group.nodes().filter_map(|node| pools[node]));
            joined.sort_unstable();
            joined.dedup();
            for pool in pools.iter_mut().flatten().filter(|pool| joined.contains(&**pool)) {
                *pool = Pool::Nodes(group.number);
            }
            group.nodes().for_each(|node| pools[node] = Some(Pool::Nodes(group.number)));
        }
    }
    pools
}

/// Binary search for about the smallest number from `least` to `most` that is enough. `most` must be enough.
fn fewest(mut least: usize, mut most: usize, is_enough: impl Fn(usize) -> bool) -> usize {
    if is_enough(least) {
        return least;
    }
    while most - least > 1 + least / PRECISION {
        let middle = least.midpoint(most);
        *(if is_enough(middle) { &mut most } else { &mut least }) = middle;
    }
    most
}

/// How many of the first `marked` fill whole nodes of this size. Forecasts run long, so a node for the rest may
/// well not be needed. If it is, a later round asks for it.
fn in_whole_nodes(pods: &[Waiting<'_>], marked: usize, size: &Resources) -> usize {
    let (mut free, mut on_whole_nodes) = (size.clone(), 0);
    for (index, pod) in pods.iter().enumerate().take(marked + 1) {
        if !free.covers(pod.requests) {
            (free, on_whole_nodes) = (size.clone(), index);
        }
        free.subtract(pod.requests);
    }
    on_whole_nodes
}

/// Whether all start in time, if new room comes for the first `marked` of them after `arrival` seconds.
fn all_start(
    waiting: &[Waiting<'_>],
    marked: usize,
    arrival: u64,
    endings: &[Ending<'_>],
    spare: &[Resources],
) -> bool {
    let (mut free, new_room) = ([spare, &[Resources::default()]].concat(), spare.len());
    let ending =
        |(index, pod): (usize, &Waiting<'_>)| Reverse((arrival + pod.run_time, new_room, index));
    let mut started = BinaryHeap::from_iter(waiting[..marked].iter().enumerate().map(ending));
    let (mut endings, mut time, mut node_index) = (endings.iter().peekable(), 0, new_room);
    for (index, pod) in waiting.iter().enumerate().skip(marked) {
        while !free[node_index].covers(pod.requests) {
            let next_own = started.peek().map_or(u64::MAX, |Reverse((time, ..))| *time);
            let next = endings.next_if(|it| it.time <= next_own).copied().or_else(|| {
                let Reverse((time, node_index, index)) = started.pop()?;
                Some(Ending { time, node_index, requests: waiting[index].requests })
            });
            let Some(next) = next else { return false };
            (time, node_index) = (next.time, next.node_index);
            free[node_index].add(next.requests);
        }
        if time > pod.latest_start {
            return false;
        }
        free[node_index].subtract(pod.requests);
        started.push(Reverse((time + pod.run_time, node_index, index)));
    }
    true
}
