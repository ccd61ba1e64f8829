//! The order of the queue, which decides who gets the room when there is too little for all.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use super::run_times::RunTimes;
use crate::pacing::{Stage, State};

/// Start windows are compared in steps of `maxWait` divided by this number, and of a minute at most. Windows that end
/// within the same step count as ending together.
const BATCHES_IN_A_WAIT: u32 = 10;

/// A pod's place among those of its namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Seniority {
    /// The oldest pod goes first. This applies to urgent pods, to all pods while no run time is known, and to any pod
    /// that has used half of its wait, so that younger pods cannot overtake it for ever.
    ByAge(SystemTime),
    /// The longest job goes first, so that it gets a node that will stay up anyway.
    ByRunTime(Reverse<Duration>, SystemTime),
    /// The pod whose start window ends first goes first. Among equals the shortest job goes first, because it frees its
    /// room in time for the others.
    InAWindow(u64, Duration, SystemTime),
}

impl Seniority {
    fn of(pod: &QueuedPod<'_>, run_times: &RunTimes<'_>, now: SystemTime) -> Self {
        let (run_time, created) = (run_times.of_pod(pod.pod), pod.unbound.created);
        if !pod.window_left.is_zero() {
            let end = pod.limits.held_until.duration_since(SystemTime::UNIX_EPOCH);
            let second = end.unwrap_or_default().as_secs();
            let batch = (pod.settings.max_wait_seconds / BATCHES_IN_A_WAIT).clamp(1, 60);
            Self::InAWindow(second - second % u64::from(batch), run_time, created)
        } else if now >= pod.limits.late || pod.limits.is_urgent(now) || !run_times.are_known() {
            Self::ByAge(created)
        } else {
            Self::ByRunTime(Reverse(run_time), created)
        }
    }
}

/// By priority; then those that may not wait in a window; then the namespace with the fewest starts under
/// way, and of those the one that was served longest ago; then by seniority.
///
/// The exception is a pod that is close to a deadline. It stays ahead of all younger pods of its priority, as it would
/// in the scheduler's queue.
pub fn sort(
    pods: &mut [QueuedPod<'_>],
    released: &[QueuedPod<'_>],
    nodes: &Nodes<'_>,
    state: &State,
    run_times: &RunTimes<'_>,
    now: SystemTime,
) {
    let bound =
        nodes.all.iter().filter(|it| it.starts.under_way > 0).flat_map(|it| &it.pods).copied();
    let starting =
        bound.filter(|it| it.run.is_some() && matches!(it.stage, Stage::Starting { .. }));
    let mut starts = HashMap::<&str, usize>::default();
    for pod in starting.chain(released.iter().map(|it| it.pod).filter(|it| !it.is_refused())) {
        *starts.entry(&pod.namespace).or_default() += 1;
    }
    let class = |pod: &QueuedPod<'_>| (Reverse(pod.pod.priority), !pod.window_left.is_zero());
    let age = |pod: &QueuedPod<'_>| (pod.unbound.created, pod.tracked.arrival);

    // Queued pods are large, so their indexes are sorted.
    let (mut urgent, mut others): (Vec<_>, Vec<_>) =
        (0..pods.len()).partition(|index| pods[*index].limits.is_urgent(now));
    others.sort_by_cached_key(|&index| {
        let pod = &pods[index];
        (class(pod), Seniority::of(pod, run_times, now), pod.tracked.arrival)
    });
    let mut turns = Vec::from_iter(others.into_iter().enumerate().map(|(seniority, index)| {
        let namespace = &*pods[index].pod.namespace;
        let turn = starts.entry(namespace).or_default();
        *turn += 1;
        let served = state.namespaces.get(namespace).and_then(|it| it.served);
        (class(&pods[index]), *turn, served, seniority, index)
    }));
    turns.sort_unstable();

    let scheduler_rank = |index: usize| (class(&pods[index]), age(&pods[index]));
    urgent.sort_by_cached_key(|index| Reverse(scheduler_rank(*index)));
    let mut order = Vec::with_capacity(pods.len());
    for (.., index) in turns {
        while let Some(older) = urgent.pop_if(|it| scheduler_rank(*it) < scheduler_rank(index)) {
            order.push(older);
        }
        order.push(index);
    }
    order.extend(urgent.into_iter().rev());
    rearrange(pods, order);
}

/// Puts the item at `order[n]` in place `n`. It swaps, since a copy of a long queue would take megabytes.
fn rearrange<T>(items: &mut [T], mut order: Vec<usize>) {
    for first in 0..items.len() {
        let mut place = first;
        while order[place] != first {
            let source = std::mem::replace(&mut order[place], place);
            items.swap(place, source);
            place = source;
        }
        order[place] = place;
    }
}

#[test]
fn items_are_rearranged_in_any_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for length in 0..50 {
        let (mut items, mut order) = (Vec::from_iter(0..length), Vec::from_iter(0..length));
        rng.shuffle(&mut order);
        rearrange(&mut items, order.clone());
        assert_eq!(items, order);
    }
}
