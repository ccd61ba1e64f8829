//! The cluster as last seen, and the writes that it does not show yet.
//!
//! The limit rests only on what the cluster holds, so a new leader carries on where the last one stopped.

mod shapes;
mod usage;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::discriminant;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use self::usage::KilledPod;
use super::known_use::{KnownUse, Use};
use super::nominations::{IgnoredNominations, NominationOutcome};
use super::placeholder::NodeRequest;
use super::preferences::{Preferences, ScaleUp};
use super::reclaims::{LostWork, Reclaims};
use super::throttle::{Namespaces, RateLimiter};
use super::workloads::{REMEMBERED_FOR, RecentPods};
pub(super) use super::write::WriteState;
pub use super::write::{NamespaceVerdict, WriteFailure};
use super::{CronJob, Job, Plan, Pod, Resize, Stage, UnboundInfo, WaitReason};
use crate::k8s::node::Node;
use crate::k8s::object::Uid;
use crate::k8s::quantity::{Quantity, Resource};
use crate::policy::pace::PaceSettings;

#[derive(Debug)]
pub struct State {
    /// For a gated pod that has no settings of its own.
    pub(super) fallback: PaceSettings,
    pub(super) start_timeout: Duration,
    /// In order, so that the same cluster gives the same plan. Boxed, since a third of the map's slots are empty.
    pub(super) pods: BTreeMap<Uid, Box<TrackedPod>>,
    pub(super) nodes: BTreeMap<Uid, Node>,
    /// The CPU of every node that has been seen.
    pub(super) node_sizes: BTreeSet<Quantity>,
    pub(super) jobs: BTreeMap<Uid, Job>,
    cron_jobs: HashMap<Uid, CronJob>,
    /// The names of those that have turned jobpack off.
    disabled_namespaces: HashMap<Uid, Box<str>>,
    pub(crate) preferences: Preferences,
    /// Of any off-hours schedule.
    pub next_sleep: Option<SystemTime>,
    pub(super) ignored_nominations: IgnoredNominations,
    pub(super) recent_pods: RecentPods,
    pub(super) known_use: KnownUse,
    /// By node, when a job last gave its room back.
    pub(super) last_ends: HashMap<Box<str>, SystemTime>,
    pub(super) reclaims: Reclaims,
    pub(super) namespaces: Namespaces,
    pub(super) dry_runs: RateLimiter,
    pub(super) explanations: RateLimiter,
    ticks: u64,
}

#[derive(Debug)]
pub(super) struct TrackedPod {
    pub pod: Pod,
    /// A tick, to order pods that were created in the same second.
    pub arrival: u64,
    write: Option<WriteState>,
    /// `None` while it is under way.
    write_ends: Option<SystemTime>,
    /// The node that we nominated when we released the pod. It is cleared once the scheduler binds or rejects the pod.
    pub sent_to: Option<Arc<str>>,
    /// When the pod was first seen in its present stage.
    pub stage_since: SystemTime,
    /// While it has no node: since when one has had room for it.
    pub room_since: Option<SystemTime>,
    pub has_timed_out: bool,
    /// Its latest, with a peak that fades.
    pub sample: Option<Use>,
    /// The last that was made or refused, which is not tried again.
    pub resize: Option<Box<Resize>>,
    /// Few pods have one.
    pub history: Option<Box<GateHistory>>,
}

/// What a gated pod has been through, beyond what it says itself.
#[derive(Debug, Default)]
pub(super) struct GateHistory {
    /// The API server's answer, while the gate cannot be removed.
    pub refusal: Option<Box<str>>,
    pub refused: Option<SystemTime>,
    /// Then autoscalers cannot see it for as long as it is gated.
    pub is_unmarkable: bool,
    /// Its preference for spot was turned round, or cannot be.
    pub is_spot_settled: bool,
    pub explained: Option<(WaitReason, SystemTime)>,
}

impl State {
    pub fn new(fallback: PaceSettings, start_timeout: Duration) -> Self {
        Self {
            fallback,
            start_timeout,
            pods: BTreeMap::new(),
            nodes: BTreeMap::new(),
            node_sizes: BTreeSet::new(),
            jobs: BTreeMap::new(),
            cron_jobs: HashMap::new(),
            disabled_namespaces: HashMap::new(),
            preferences: Preferences::default(),
            next_sleep: None,
            ignored_nominations: IgnoredNominations::default(),
            recent_pods: RecentPods::default(),
            known_use: KnownUse::default(),
            last_ends: HashMap::new(),
            reclaims: Reclaims::default(),
            namespaces: Namespaces::default(),
            dry_runs: RateLimiter::default(),
            explanations: RateLimiter::default(),
            ticks: 0,
        }
    }

    fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    /// Here and below, `None` is an object that is gone.
    pub fn set_node(&mut self, uid: Uid, node: Option<Node>) {
        match (self.nodes.remove(&uid), node) {
            (_, Some(node)) => {
                self.reclaims.note_node(&node, false);
                self.node_sizes.insert(node.allocatable().get(Resource::Cpu));
                self.nodes.insert(uid, node);
            }
            (Some(gone), None) => {
                self.reclaims.note_node(&gone, true);
                self.last_ends.remove(gone.name());
            }
            (None, None) => {}
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    /// `None` is also one in which jobpack is on.
    pub fn set_disabled_namespace(&mut self, uid: Uid, name: Option<Box<str>>) {
        self.disabled_namespaces.remove(&uid);
        self.disabled_namespaces.extend(name.map(|name| (uid, name)));
    }

    pub(super) fn disabled_namespaces(&self) -> impl Iterator<Item = &str> {
        self.disabled_namespaces.values().map(|name| &**name)
    }

    pub fn set_job(&mut self, uid: Uid, job: Option<Job>) {
        let Some(mut job) = job else { return drop(self.jobs.remove(&uid)) };
        if let Some(cron_job) = job.cron_job().and_then(|uid| self.cron_jobs.get(uid)) {
            job.follow(cron_job);
        }
        self.jobs.insert(uid, job);
    }

    pub fn set_cron_job(&mut self, uid: Uid, cron_job: Option<CronJob>) {
        let earlier = self.cron_jobs.remove(&uid);
        let Some(cron_job) = cron_job else { return };
        // Its status changes with every run.
        if earlier.as_ref() != Some(&cron_job) {
            let own = self.jobs.values_mut().filter(|job| job.cron_job() == Some(&uid));
            own.for_each(|job| job.follow(&cron_job));
        }
        self.cron_jobs.insert(uid, cron_job);
    }

    /// Says what became of our nomination, once this shows it.
    pub fn set_pod(
        &mut self,
        uid: Uid,
        pod: Option<Pod>,
        now: SystemTime,
    ) -> Option<NominationOutcome> {
        let earlier = self.pods.remove(&uid);
        let has_ended = pod
            .as_ref()
            .is_none_or(|it| matches!(it.stage, Stage::Failed { .. } | Stage::Succeeded));
        if let Some(node) = earlier
            .as_ref()
            .filter(|it| has_ended && it.pod.run.is_some())
            .and_then(|it| it.pod.node())
        {
            self.last_ends.insert(node.into(), now);
        }
        let Some(mut pod) = pod else {
            self.reclaims.forget_pod(&uid);
            return None;
        };
        // A resize must not make it another workload's pod.
        if let (Some(run), Some(first)) = (&mut pod.run, earlier.as_ref().and_then(|it| it.pod.run))
        {
            run.workload = first.workload;
        }
        pod.estimate =
            self.known_use.estimate(&pod, earlier.as_ref().and_then(|it| it.sample), now);
        let arrival = self.tick();
        self.reclaims.note_pod(&uid, &pod, earlier.as_ref().map(|it| &it.pod), arrival, now);
        match (&pod.stage, earlier.as_ref().map(|it| (&it.pod, it.stage_since))) {
            (Stage::Succeeded, Some((running, _))) => {
                self.recent_pods.note_success(running, now);
            }
            (Stage::Running { .. }, Some((Pod { stage: Stage::Starting { .. }, .. }, since)))
                if pod.run.is_some() =>
            {
                let took = now.duration_since(since).unwrap_or_default();
                self.recent_pods.note_start(&pod.namespace, took.min(self.start_timeout), now);
            }
            _ => {}
        }
        if has_ended {
            return None;
        }
        let Some(mut tracked) = earlier else {
            self.pods.insert(uid, TrackedPod::new(pod, arrival, now).into());
            return None;
        };
        let version = |pod: &Pod| pod.gated().map(|unbound| unbound.version.clone());
        let is_newer = version(&pod) != version(&tracked.pod);
        tracked.write.take_if(|write| match write {
            _ if pod.stage != Stage::Gated => true,
            WriteState::Reserving(_)
            | WriteState::Status
            | WriteState::Failed(WriteFailure::Outdated) => is_newer,
            WriteState::Releasing(_) | WriteState::Failed(_) => false,
        });
        let outcome = tracked.sent_to.as_deref().and_then(|sent_to| match &pod.stage {
            Stage::Starting { node, .. } | Stage::Running { node } if **node == *sent_to => {
                Some(NominationOutcome::Followed)
            }
            Stage::Starting { .. } | Stage::Running { .. } => Some(NominationOutcome::Ignored),
            Stage::Unbound { is_refused, .. } => is_refused.then_some(NominationOutcome::Ignored),
            _ => None,
        });
        let sent_to = tracked.sent_to.take_if(|_| outcome.is_some());
        if let (Some(NominationOutcome::Ignored), Some(node), Some(unbound)) =
            (outcome, sent_to, &tracked.pod.unbound)
        {
            self.ignored_nominations.add(unbound, node, now);
        }
        tracked.history.take_if(|_| pod.stage != Stage::Gated);
        if discriminant(&pod.stage) != discriminant(&tracked.pod.stage) {
            tracked.stage_since = now;
        }
        tracked.pod = pod;
        self.pods.insert(uid, tracked);
        outcome
    }

    /// Returns and resets the work lost to spot reclaims.
    pub fn take_lost_work(&mut self, now: SystemTime) -> LostWork {
        self.reclaims.take_lost_work(now)
    }

    /// Keeps what the next plan must know of this one.
    pub fn note_plan(&mut self, plan: &Plan, now: SystemTime) {
        for (uid, _) in &plan.timeouts {
            self.pods.get_mut(uid).into_iter().for_each(|tracked| tracked.has_timed_out = true);
        }
        for (uid, has_room) in &plan.room_changes {
            self.pods
                .get_mut(uid)
                .into_iter()
                .for_each(|it| it.room_since = has_room.then_some(now));
        }
        self.ignored_nominations.forget_old(now);
    }

    /// Call it now and then.
    pub fn forget_old_pods(&mut self, now: SystemTime) {
        self.recent_pods.forget_old(now);
        self.known_use.forget_old(now);
        self.preferences.forget_old(now);
        self.last_ends.retain(|_, time| *time + REMEMBERED_FOR > now);
    }

    /// Call it when no pod waits, since namespaces come and go.
    pub fn forget_turns(&mut self, now: SystemTime) {
        self.namespaces.forget_idle(now);
    }

    /// In some namespace.
    pub fn is_slowed(&self) -> bool {
        self.ignored_nominations.slow_any_pods()
    }

    pub(crate) fn note_scale_up(&mut self, uid: &str, answer: ScaleUp, now: SystemTime) {
        if let Some(request) = self.pods.get(uid).and_then(|it| it.node_request()) {
            self.preferences.note(request, answer, now);
        }
    }

    /// Call it every few seconds, with the namespace of the placeholders.
    pub(crate) fn note_unanswered_placeholders(&mut self, namespace: &str, now: SystemTime) {
        for tracked in self.pods.values().filter(|it| *it.pod.namespace == *namespace) {
            if let Some(request) = tracked.node_request() {
                self.preferences.note_asked_since(request, tracked.stage_since, now);
            }
        }
    }

    /// Those in this namespace by name, each with whether autoscalers can see it yet.
    pub fn placeholders_in(&self, namespace: &str) -> HashMap<String, bool> {
        let pods = self.pods.values().map(|tracked| &tracked.pod);
        pods.filter_map(|pod| match &pod.stage {
            Stage::Placeholder { name, is_marked } if *pod.namespace == *namespace => {
                Some((name.clone(), *is_marked))
            }
            _ => None,
        })
        .collect()
    }
}

impl TrackedPod {
    fn new(pod: Pod, arrival: u64, now: SystemTime) -> Self {
        // A pod's patience runs from its creation, unless an earlier leader found no room for it.
        let was_held_up = |it: &&UnboundInfo| it.is_marked || it.wait() != WaitReason::Start;
        Self {
            room_since: pod.gated().filter(|it| !was_held_up(it)).map(|it| it.created.min(now)),
            pod,
            arrival,
            stage_since: now,
            write: None,
            write_ends: None,
            sent_to: None,
            has_timed_out: false,
            sample: None,
            resize: None,
            history: None,
        }
    }

    fn node_request(&self) -> Option<NodeRequest> {
        let Stage::Placeholder { name, .. } = &self.pod.stage else { return None };
        NodeRequest::of_placeholder(name)
    }

    pub fn is_unmarkable(&self) -> bool {
        self.history.as_ref().is_some_and(|history| history.is_unmarkable)
    }

    pub fn has_tried(&self, resize: &Resize) -> bool {
        self.resize.as_deref() == Some(resize)
    }

    pub fn refusal(&self) -> Option<&str> {
        self.history.as_ref()?.refusal.as_deref()
    }

    /// A write that is under way, has just failed, or is yet to be seen.
    pub fn current_write(&self, now: SystemTime) -> Option<&WriteState> {
        self.write.as_ref().filter(|_| self.write_ends.is_none_or(|end| now < end))
    }
}
