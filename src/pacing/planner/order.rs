//! The order of the queue, which decides who gets the room when there is too little for all.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use super::run_times::RunTimes;
use crate::pacing::{Stage, State};

/// Windows that end in the same such part of `maxWait`, a minute at most, count as equally short.
const BATCHES_IN_A_WAIT: u32 = 10;

/// A pod's place among those of its namespace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Seniority {
    /// So no pod is overtaken for more than half of its wait.
    ByAge(SystemTime),
    /// The longest lead, to get the nodes that stay anyway.
    ByRunTime(Reverse<Duration>, SystemTime),
    /// By the window's end. Then the shortest lead, since they give their room back in time for others.
    InAWindow(u64, Duration, SystemTime),
}

impl Seniority {
    fn of(pod: &QueuedPod<'_>, run_times: &RunTimes<'_>, now: SystemTime) -> Self {
        let (run_time, created) = (run_times.of_pod(pod.pod), pod.unbound.created);
        if !pod.slack.is_zero() {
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
/// But a pod that something is about to give up on stays ahead of all younger ones, as it would in the
/// scheduler's queue.
pub fn sort(
    pods: &mut Vec<QueuedPod<'_>>,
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
    let class = |pod: &QueuedPod<'_>| (Reverse(pod.pod.priority), !pod.slack.is_zero());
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

    let in_the_scheduler = |index: usize| (class(&pods[index]), age(&pods[index]));
    urgent.sort_by_cached_key(|index| Reverse(in_the_scheduler(*index)));
    let mut order = Vec::with_capacity(pods.len());
    for (.., index) in turns {
        while let Some(older) = urgent.pop_if(|it| in_the_scheduler(*it) < in_the_scheduler(index))
        {
            order.push(older);
        }
        order.push(index);
    }
    order.extend(urgent.into_iter().rev());
    let mut unsorted = Vec::from_iter(pods.drain(..).map(Some));
    pods.extend(order.into_iter().filter_map(|index| unsorted[index].take()));
}
