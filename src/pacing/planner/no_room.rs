//! Sends some of the pods that no node has room for to the scheduler, where they would be without jobpack.
//!
//! Released pods may all land on the first node that gets room, so we release only a few. They are:
//!
//! - the next in line for room that jobs give back, so that pods with no gate do not overtake them;
//! - those that can preempt, since only the scheduler picks victims;
//! - one trial pod of each kind that is overdue, in case the plan is wrong about the room.
//!
//! Beyond those, a pod goes only if it can wait no longer, and to stay gated could cost it a node.

use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use super::released::AtTheScheduler;
use super::take_back::take_back;
use super::victims::Victims;
use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;
use crate::pacing::plan::{Plan, PodWrite};
use crate::pacing::pod::{PodsPerNodeCap, RuleCoverage};
use crate::pacing::release::ReleaseReason;

/// Leaves in `pods` those that stay gated.
pub fn send_to_scheduler<'a>(
    pods: &mut Vec<&QueuedPod<'a>>,
    mut already_there: Vec<AtTheScheduler<'_, 'a>>,
    nodes: &mut Nodes<'a>,
    now: SystemTime,
    plan: &mut Plan,
) {
    let Some(first) = pods.first() else { return };
    let mut sender = Sender {
        victims: Victims::new(nodes, first.pod.priority),
        in_line: vec![0; nodes.all.len()],
        preempting: 0,
        trials: Trials::default(),
        cannot_queue: HashSet::default(),
        nodes,
    };
    for &AtTheScheduler { pod, lacks_room, is_recent } in &already_there {
        if lacks_room && pod.unbound.nominated.is_none() {
            sender.victims.make_room(pod);
        }
        sender.trials.add(pod, is_recent);
        let preempts = pod.release_reason(now) == Some(ReleaseReason::Preempts);
        sender.preempting += usize::from(preempts);
    }
    already_there.retain(|it| it.lacks_room);
    already_there.sort_by_key(|it| it.pod.pod.priority);
    let mut sent = HashSet::default();
    let mut send = |sender: &mut Sender<'_, 'a>, pod: &QueuedPod<'a>, why| {
        // Before letting a pod preempt, undo any raise of its requests. At its original size it may fit without
        // evicting anything.
        if !(why == ReleaseReason::Preempts && take_back(pod, plan)) && sent.insert(pod.uid) {
            sender.trials.add(pod, true);
            sender.preempting += usize::from(why == ReleaseReason::Preempts);
            sender.join_line(pod);
            sender.nodes.unpredictable_pods += 1;
            plan.steps.push(pod.step(PodWrite::Release { node: None, why }));
        }
    };
    let mut may_be_tried = Vec::new();
    for &pod in pods.iter().filter(|pod| !pod.is_write_blocked) {
        // Pods of lower priority are behind it in the scheduler's queue, however many there are.
        while let Some(ahead) = already_there.pop_if(|it| it.pod.pod.priority >= pod.pod.priority) {
            sender.join_line(ahead.pod);
        }
        match sender.reason_to_go(pod, now) {
            Some(why) => send(&mut sender, pod, why),
            None => may_be_tried.extend(reason_to_try(pod, now).map(|why| (pod, why))),
        }
    }
    // Try the smallest pod. If it does not fit, larger ones will not.
    may_be_tried
        .sort_by_cached_key(|(it, _)| Resource::ALL.map(|resource| it.pod.requests.get(resource)));
    // If the plan is wrong, a trial pod can land on any node.
    let most_starts =
        sender.nodes.all.iter().map(|it| it.starts.under_way).max().unwrap_or_default();
    let mut is_worth_a_trial = HashMap::default();
    for (pod, why) in may_be_tried {
        if sender.nodes.unpredictable_pods < pod.max_starting
            && !sender.trials.already_cover(pod)
            && *is_worth_a_trial
                .entry(pod.group.number)
                .or_insert_with(|| !fits_only_by_requests(pod, sender.nodes))
            && sender.nodes.unpredictable_pods + most_starts < 2 * pod.max_starting
        {
            send(&mut sender, pod, why);
        }
    }
    pods.retain(|pod| !sent.contains(pod.uid));
}

fn is_held_on_purpose(pod: &QueuedPod<'_>) -> bool {
    pod.avoids_spot || pod.preferred_node_rules.is_some() || !pod.window_left.is_zero()
}

/// Whether the pod fits some node by its requests, and only our usage estimates keep it off. A trial release would
/// teach us nothing, because the scheduler would simply bind it there.
fn fits_only_by_requests(pod: &QueuedPod<'_>, nodes: &Nodes<'_>) -> bool {
    let is_unsafe = |node| {
        nodes.room.fits(pod.pod, &pod.pod.requests, node) && !nodes.room.admits(pod.pod, node)
    };
    pod.group.nodes().any(is_unsafe)
}

fn reason_to_try(pod: &QueuedPod<'_>, now: SystemTime) -> Option<ReleaseReason> {
    // A device that DRA provides is in no node's allocatable, so such pods do not wait to be overdue.
    let may_use_dra = pod.pod.requests.extended().next().is_some() && !is_held_on_purpose(pod);
    pod.overdue(now).or(may_use_dra.then_some(ReleaseReason::Unmodelled))
}

struct Sender<'n, 'a> {
    nodes: &'n mut Nodes<'a>,
    /// By node, the pods at the scheduler that could land on it once its jobs end.
    in_line: Vec<usize>,
    preempting: usize,
    victims: Victims,
    trials: Trials<'a>,
    /// The groups of which no more pods can be next in line.
    cannot_queue: HashSet<usize>,
}

impl<'a> Sender<'_, 'a> {
    fn reason_to_go(&mut self, pod: &QueuedPod<'a>, now: SystemTime) -> Option<ReleaseReason> {
        // Autoscalers cannot see such a pod for as long as it is gated.
        if let Some(why) = pod.overdue(now).filter(|_| pod.tracked.is_unmarkable()) {
            return Some(why);
        }
        // The plan has promised any free room to other pods. If we released this pod while it fits that room, the
        // scheduler would give the room to it instead.
        let fits_free_room = |nodes: &Nodes<'_>| {
            pod.group.nodes().any(|it| nodes.room.free[it].covers(&pod.pod.requests))
        };
        let overdue = pod.overdue(now);
        if overdue == Some(ReleaseReason::Deadline) && fits_free_room(self.nodes) {
            return overdue;
        }
        if !pod.avoids_spot && self.victims.has_any_for(pod) {
            // A victim's room counts as room, so the pod waits for it no longer than its patience.
            let may_go = now >= pod.limits.release_by(pod.unbound.created, pod.start_time)
                || self.preempting < pod.max_starting && !fits_free_room(self.nodes);
            if self.victims.could_make_room(pod) {
                return (may_go && self.victims.make_room(pod)).then_some(ReleaseReason::Preempts);
            }
        }
        if is_held_on_purpose(pod) {
            return None;
        }
        let is_overtaken = self.nodes.newest_unpaced_arrival > Some(pod.tracked.arrival);
        if is_overtaken
            && (pod.limits.is_urgent(now) || now >= pod.limits.late)
            && !fits_free_room(self.nodes)
        {
            return Some(ReleaseReason::NoRoom);
        }
        if pod.pod.needs_steering() || self.cannot_queue.contains(&pod.group.number) {
            return None;
        }
        let longest_line =
            nodes_that_fit_after_jobs(pod, self.nodes).map(|node| self.in_line[node]).max();
        let is_next =
            longest_line.is_some_and(|line| line < pod.max_starting) && !fits_free_room(self.nodes);
        self.cannot_queue.extend((!is_next).then_some(pod.group.number));
        is_next.then_some(ReleaseReason::NoRoom)
    }

    fn join_line(&mut self, pod: &QueuedPod<'a>) {
        nodes_that_fit_after_jobs(pod, self.nodes).for_each(|node| self.in_line[node] += 1);
    }
}

/// Those that would have room for the pod once their jobs have ended.
fn nodes_that_fit_after_jobs<'n>(
    pod: &'n QueuedPod<'_>,
    nodes: &'n Nodes<'_>,
) -> impl Iterator<Item = usize> + 'n {
    pod.group.nodes().filter(|node| nodes.all[*node].after_jobs.covers(&pod.pod.requests))
}

/// The requests of the pods at the scheduler, by the pods that they speak for.
#[derive(Default)]
struct Trials<'a>(HashMap<TrialKey<'a>, Vec<&'a Resources>>);

/// The node rules, the cap on pods, and the namespace of a pod that the plan does not fully model.
type TrialKey<'a> = (&'a str, Option<&'a PodsPerNodeCap>, Option<&'a str>);

impl<'a> Trials<'a> {
    fn key(pod: &QueuedPod<'a>) -> TrialKey<'a> {
        let namespace =
            (pod.unbound.coverage != RuleCoverage::Whole).then_some(&*pod.pod.namespace);
        (&pod.unbound.placement, pod.unbound.cap.as_ref(), namespace)
    }

    /// Records the pod as the trial for others like it. A pod whose rules we do not fully model may be unschedulable
    /// because of its own volume claim or label. It counts only just after its release, so that it cannot keep the
    /// others gated for ever.
    fn add(&mut self, pod: &QueuedPod<'a>, is_recent: bool) {
        if (is_recent || pod.unbound.coverage == RuleCoverage::Whole) && !self.already_cover(pod) {
            self.0.entry(Self::key(pod)).or_default().push(&pod.pod.requests);
        }
    }

    /// Whether a pod that asks for no more is at the scheduler already.
    fn already_cover(&self, pod: &QueuedPod<'a>) -> bool {
        self.0
            .get(&Self::key(pod))
            .into_iter()
            .flatten()
            .any(|trial| pod.pod.requests.covers(trial))
    }
}
