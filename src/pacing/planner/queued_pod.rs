//! A paced pod that has no node, with all that a round needs to know of it.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use super::candidates::{Group, Groups};
use crate::k8s::object::Uid;
use crate::pacing::plan::{PodWrite, Step};
use crate::pacing::pod::{RuleCoverage, WaitLimits};
use crate::pacing::release::ReleaseReason;
use crate::pacing::state::{GateHistory, TrackedPod, WriteState};
use crate::pacing::{Condition, Pod, State, UnboundInfo, WaitReason};
use crate::policy::pace::PaceSettings;

/// By default, Cluster Autoscaler adds no node for a pod of a lower priority.
const LOWEST_PRIORITY_FOR_A_NODE: i32 = -10;

pub struct QueuedPod<'a> {
    pub uid: &'a Uid,
    pub tracked: &'a TrackedPod,
    pub pod: &'a Pod,
    pub unbound: &'a UnboundInfo,
    pub group: Group,
    pub settings: PaceSettings,
    /// `maxStartingPerNode`.
    pub max_starting: usize,
    pub limits: WaitLimits,
    /// Since when a node has had room for it, as of the last round.
    pub room_since: Option<SystemTime>,
    /// When its patience ends, if a node has room for it in this round.
    pub patience_ends: SystemTime,
    /// When it goes even if its node has no free start slot.
    pub release_by: SystemTime,
    /// How much longer its start window lets it wait before we ask for a new node. It is zero without a window.
    pub window_left: Duration,
    /// How long it is expected to hold a start slot.
    pub start_time: Duration,
    /// An earlier write to the pod has not settled yet, or its namespace is throttled after a failed write. The pod
    /// keeps its place in the queue, but gets no write in this round.
    pub is_write_blocked: bool,
    /// The node on which the scheduler keeps room for it, or will once a write that is under way arrives.
    pub reserved_node: Option<&'a str>,
    /// Whether it is all but certain to go where it is nominated.
    pub follows_nomination: bool,
    /// The pod retries a job whose spot node was reclaimed. It stays off spot nodes until `limits.late`, so that the
    /// autoscaler adds another kind of node.
    pub avoids_spot: bool,
    /// The pod's node rules with its preference turned into a requirement. This is set only while a placeholder pod may
    /// ask Cluster Autoscaler for that kind of node.
    pub preferred_node_rules: Option<Rc<str>>,
}

impl<'a> QueuedPod<'a> {
    /// `None` unless the pod is paced and has no node.
    pub fn new(
        uid: &'a Uid,
        tracked: &'a TrackedPod,
        state: &State,
        groups: &mut Groups<'a, '_>,
        now: SystemTime,
    ) -> Option<Self> {
        let (pod, unbound) = (&tracked.pod, tracked.pod.unbound.as_deref()?);
        let mut settings = unbound.settings_or(state.fallback);
        // Two kinds of pod get no start window. Autoscalers see a pod that cannot be marked only once it is released,
        // and the end of a window would be too late for that. A retry after a spot reclaim has already waited once.
        if tracked.is_unmarkable() || pod.attempt.follows_a_reclaim {
            settings.start_within_seconds = None;
        }
        let job = unbound.job.as_deref().and_then(|job| state.jobs.get(job));
        let limits =
            unbound.limits(job, state.recent_pods.run_time_of(pod), state.next_sleep, settings);
        let has_window = limits.held_until > unbound.created;
        let window_left = limits.held_until.duration_since(now).ok().filter(|_| has_window);
        let avoids_spot = pod.attempt.follows_a_reclaim
            && now < limits.late
            && state.reclaims.knows_other_nodes_for(&unbound.placement);
        let is_steered = pod.attempt.is_steered;
        let may_ask =
            state.preferences.has_cluster_autoscaler && can_use_a_placeholder(pod, &limits, now);
        let preferred_node_rules =
            may_ask.then(|| groups.requiring_preference(&unbound.placement)).flatten();
        let preferred_node_rules = preferred_node_rules
            .filter(|rules| state.preferences.may_ask_for(rules, &pod.footprint(), now));
        let room_since = tracked.room_since.unwrap_or(now);
        let start_time = state.recent_pods.start_time_in(&pod.namespace);
        Some(Self {
            uid,
            tracked,
            pod,
            unbound,
            group: groups.of(
                pod,
                unbound,
                avoids_spot,
                is_steered && preferred_node_rules.is_some(),
            ),
            preferred_node_rules,
            settings,
            max_starting: settings.max_starting_per_node as usize,
            limits,
            room_since: tracked.room_since,
            patience_ends: limits.end_of(limits.patience, room_since),
            release_by: limits.release_by(room_since, start_time),
            window_left: window_left.unwrap_or_default(),
            start_time,
            is_write_blocked: tracked.current_write(now).is_some()
                || !state.namespaces.takes_writes(&pod.namespace, now),
            reserved_node: match tracked.current_write(now) {
                Some(WriteState::Reserving(node)) => Some(node),
                _ => unbound.nominated.as_deref(),
            },
            follows_nomination: state.ignored_nominations.will_be_followed(unbound),
            avoids_spot,
        })
    }

    /// Only jobpack's own preference, for spot or against it, keeps a pod from other nodes' room.
    pub fn insists_on_its_preference(&self) -> bool {
        self.pod.attempt.is_steered && self.preferred_node_rules.is_some()
    }

    pub fn history(&self) -> Option<&'a GateHistory> {
        self.tracked.history.as_deref()
    }

    /// Why its gate was removed, or is being removed.
    pub fn release_reason(&self, now: SystemTime) -> Option<ReleaseReason> {
        match self.tracked.current_write(now) {
            Some(WriteState::Releasing(why)) => Some(*why),
            _ => self.unbound.release,
        }
    }

    /// Which limit it has passed, if any.
    pub fn overdue(&self, now: SystemTime) -> Option<ReleaseReason> {
        let is_past_deadline = self.limits.deadline.is_some_and(|deadline| now >= deadline);
        let why = if is_past_deadline { ReleaseReason::Deadline } else { ReleaseReason::MaxWait };
        (now >= self.limits.start_limit).then_some(why)
    }

    pub fn step(&self, order: PodWrite) -> Step {
        Step { pod: self.uid.clone(), order }
    }

    /// What to say on the pod. It names only a time by which the pod is released, or is told something else.
    pub fn condition(
        &self,
        is_unschedulable: bool,
        wait: WaitReason,
        now: SystemTime,
    ) -> Condition {
        let due = match wait {
            WaitReason::Start => Some(self.limits.latest_release(self.room_since.unwrap_or(now))),
            WaitReason::Window | WaitReason::OtherGates => Some(self.limits.start_limit),
            WaitReason::Node | WaitReason::Refused => None,
        };
        Condition { is_unschedulable, wait, due }
    }
}

/// Whether a placeholder may ask for the kind of node that the pod prefers, in its place.
fn can_use_a_placeholder(pod: &Pod, limits: &WaitLimits, now: SystemTime) -> bool {
    let Some(gated) = pod.gated() else { return false };
    // A placeholder has no priority, volumes, ports or pod affinity. For a pod that has any of these, it could bring up
    // an unsuitable node or cost the pod its chance to preempt. We accept that risk only when the preference comes from
    // a jobpack policy.
    let is_like_a_placeholder = pod.priority <= 0 && gated.coverage == RuleCoverage::Whole;
    now < limits.late
        && !limits.is_urgent(now)
        && pod.priority >= LOWEST_PRIORITY_FOR_A_NODE
        && (is_like_a_placeholder || pod.attempt.is_steered)
}
