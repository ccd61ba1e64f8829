//! Sorts the paced pods that have no node: into those that have been released, those that must go now, those
//! that wait for something else than a node, and a queue of the rest.

use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use super::candidates::Groups;
use super::nodes::Nodes;
use super::off_spot::{Retries, SpotVerdict};
use super::order;
use super::queued_pod::QueuedPod;
use super::run_times::RunTimes;
use crate::k8s::resources::Resources;
use crate::pacing::plan::{Plan, PodWrite, Step};
use crate::pacing::pod::{RuleCoverage, RulesHash};
use crate::pacing::release::ReleaseReason;
use crate::pacing::state::{TrackedPod, WriteState};
use crate::pacing::{Resize, Stage, State, WaitReason, WriteFailure};

/// A retry that has no gate runs before it can be resized.
const JUST_STARTED: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Queue<'a> {
    /// Their gates are gone, or are being removed.
    pub released: Vec<QueuedPod<'a>>,
    /// The gated pods that need a node, in the order in which they get room.
    pub gated: Vec<QueuedPod<'a>>,
    /// The gated pods that get no node in this round, each with the reason why it waits.
    pub set_aside: Vec<(QueuedPod<'a>, WaitReason)>,
    /// The number of groups that the pods are in.
    pub groups: usize,
    /// How many pods the scheduler refuses for rules that the plan does not model.
    refused: HashMap<(RulesHash, &'a Resources), usize>,
}

impl<'a> Queue<'a> {
    pub fn new(
        state: &'a State,
        nodes: &Nodes<'a>,
        run_times: &RunTimes<'_>,
        now: SystemTime,
        plan: &mut Plan,
    ) -> Self {
        let (mut queue, mut retries) = (Self::default(), Retries::default());
        queue
            .gated
            .reserve_exact(state.pods.values().filter(|it| it.pod.stage == Stage::Gated).count());
        let mut groups = Groups::new(nodes, &state.ignored_nominations);
        let disabled = HashSet::from_iter(state.disabled_namespaces());
        for (uid, tracked) in &state.pods {
            let more_memory = more_memory_for(tracked, state, now);
            let is_resized = more_memory.is_some();
            let has_no_pending_write = tracked.current_write(now).is_none();
            plan.steps.extend(
                more_memory
                    .filter(|_| has_no_pending_write)
                    .map(|it| Step { pod: uid.clone(), order: PodWrite::Resize(it) }),
            );
            let Some(pod) = QueuedPod::new(uid, tracked, state, &mut groups, now) else { continue };
            let release_may_be_in_flight = match tracked.current_write(now) {
                Some(WriteState::Releasing(_)) => true,
                Some(WriteState::Failed(WriteFailure::Unanswered)) => tracked.sent_to.is_some(),
                _ => false,
            };
            if pod.pod.stage == Stage::Gated
                && !release_may_be_in_flight
                && disabled.contains(&*pod.pod.namespace)
            {
                let write = match pod.pod.is_raised() && !tracked.has_tried(&Resize::TakeBack) {
                    true => PodWrite::Resize(Resize::TakeBack),
                    false => PodWrite::Release { node: None, why: ReleaseReason::Disabled },
                };
                plan.steps.extend((!pod.is_write_blocked).then(|| pod.step(write)));
                continue;
            } else if pod.pod.stage == Stage::Gated && !release_may_be_in_flight && is_resized {
                queue.set_aside.push((pod, WaitReason::Start));
                continue;
            } else if pod.pod.stage == Stage::Gated && !release_may_be_in_flight {
                queue.add_gated(pod, retries.judge(tracked, state, now), now, plan);
                continue;
            }
            if pod.pod.is_refused() && pod.unbound.coverage == RuleCoverage::Partial {
                *queue.refused.entry((pod.unbound.kind, &pod.pod.requests)).or_default() += 1;
            }
            queue.released.push(pod);
        }
        queue.groups = groups.count();
        order::sort(&mut queue.gated, &queue.released, nodes, state, run_times, now);
        queue
    }

    fn add_gated(
        &mut self,
        pod: QueuedPod<'a>,
        spot: Option<SpotVerdict>,
        now: SystemTime,
        plan: &mut Plan,
    ) {
        plan.counts.longest_wait = plan.counts.longest_wait.max(pod.unbound.waited(now));
        if pod.history().is_some_and(|history| history.refusal.is_some()) {
            return self.set_aside.push((pod, WaitReason::Refused));
        }
        if let Some(verdict) = spot.filter(|_| now < pod.limits.start_limit) {
            if let (SpotVerdict::KeepOff(why), false) = (verdict, pod.is_write_blocked) {
                plan.steps.push(pod.step(PodWrite::KeepOffSpot(why)));
            }
            return self.set_aside.push((pod, WaitReason::Start));
        }
        let release_reason = if pod.unbound.coverage == RuleCoverage::Foreign {
            pod.overdue(now).or(Some(ReleaseReason::Unmodelled))
        } else if pod.unbound.has_other_gate {
            pod.overdue(now)
        } else {
            return self.gated.push(pod);
        };
        match release_reason {
            Some(_) if pod.is_write_blocked => self.set_aside.push((pod, WaitReason::Start)),
            Some(why) => plan.steps.push(pod.step(PodWrite::Release { node: None, why })),
            None => {
                // Its patience is not spent while another controller holds it.
                plan.room_changes.extend(pod.room_since.map(|_| (pod.uid.clone(), false)));
                self.set_aside.push((pod, WaitReason::OtherGates));
            }
        }
    }

    /// Whether at least `maxStartingPerNode` released pods with this pod's rules and requests are unschedulable. If we
    /// released more, they would all land together on the first node that suits them.
    pub fn has_refused_equivalents(&self, pod: &QueuedPod<'a>) -> bool {
        !self.refused.is_empty()
            && self.refused.get(&(pod.unbound.kind, &pod.pod.requests)) >= Some(&pod.max_starting)
    }
}

/// The memory increase to give this pod after an OOM kill in its workload. A pod that has been running for a while is
/// left alone, unless it was killed itself.
fn more_memory_for(tracked: &TrackedPod, state: &State, now: SystemTime) -> Option<Resize> {
    let pod = Some(&tracked.pod).filter(|it| it.resizing.is_some())?;
    let is_at_work =
        pod.kill.is_none() && pod.run?.since.is_some_and(|since| now >= since + JUST_STARTED);
    // A raise that was just taken back would keep it from its node again.
    let is_taken_back = pod.kill.is_none() && tracked.has_tried(&Resize::TakeBack);
    state
        .known_use
        .resize_for(pod)
        .filter(|it| !is_at_work && !is_taken_back && !tracked.has_tried(it))
}
