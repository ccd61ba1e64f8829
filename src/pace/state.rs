//! The cluster as last seen, and the writes that it does not show yet.
//!
//! The limit rests only on what the cluster holds, so a new leader carries on where the last one stopped.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::steering::{Nomination, Steering};
use super::{Job, Node, Order, Pod, Settings, Stage, Step};

/// Before a write that failed is tried again.
const REST: Duration = Duration::from_secs(3);

pub type Uid = Arc<str>;

#[derive(Debug)]
pub struct State {
    /// For a gated pod that has no settings of its own.
    pub(super) fallback: Settings,
    pub(super) start_timeout: Duration,
    pub(super) pods: HashMap<Uid, Tracked>,
    pub(super) nodes: HashMap<Uid, Node>,
    pub(super) jobs: HashMap<Uid, Job>,
    pub(super) steering: Steering,
    /// When each namespace that has waiting pods last had one released, as a tick.
    pub(super) last_served: HashMap<Box<str>, u64>,
    ticks: u64,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub pod: Pod,
    /// A tick, to order pods that were created in the same second.
    pub arrival: u64,
    pub write: Option<Write>,
    /// Until the scheduler has had its say.
    pub sent_to: Option<Arc<str>>,
    /// When the pod was last seen to change.
    pub seen: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Write {
    Releasing,
    Status,
    Failed { failure: Failure, retry_at: SystemTime },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The pod had changed, as the watch is about to tell.
    Outdated,
    Refused,
    /// It may have been made, so the pod keeps its place on its node.
    Unanswered,
}

impl State {
    pub fn new(fallback: Settings, start_timeout: Duration) -> Self {
        Self {
            fallback,
            start_timeout,
            pods: HashMap::new(),
            nodes: HashMap::new(),
            jobs: HashMap::new(),
            steering: Steering::default(),
            last_served: HashMap::new(),
            ticks: 0,
        }
    }

    fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    /// Here and below, `None` is an object that is gone.
    pub fn set_node(&mut self, uid: Uid, node: Option<Node>) {
        match node {
            Some(node) => self.nodes.insert(uid, node),
            None => self.nodes.remove(&uid),
        };
    }

    pub fn set_job(&mut self, uid: Uid, job: Option<Job>) {
        match job {
            Some(job) => self.jobs.insert(uid, job),
            None => self.jobs.remove(&uid),
        };
    }

    /// Says what became of our nomination, once this shows it.
    pub fn set_pod(&mut self, uid: Uid, pod: Option<Pod>, now: SystemTime) -> Option<Nomination> {
        let earlier = self.pods.remove(&uid);
        let pod = pod?;
        let Some(mut tracked) = earlier else {
            let arrival = self.tick();
            self.pods.insert(uid, Tracked { pod, arrival, write: None, sent_to: None, seen: now });
            return None;
        };
        let version = |pod: &Pod| pod.gated().map(|ticket| ticket.version.clone());
        let is_newer = version(&pod) != version(&tracked.pod);
        tracked.write.take_if(|write| match write {
            _ if pod.stage != Stage::Gated => true,
            Write::Status | Write::Failed { failure: Failure::Outdated, .. } => is_newer,
            Write::Releasing | Write::Failed { .. } => false,
        });
        let outcome = tracked.sent_to.as_deref().and_then(|sent_to| match &pod.stage {
            Stage::Starting { node, .. } | Stage::Running { node } if **node == *sent_to => {
                Some(Nomination::Followed)
            }
            Stage::Starting { .. } | Stage::Running { .. } => Some(Nomination::Ignored),
            Stage::Unbound { is_refused, .. } => is_refused.then_some(Nomination::Ignored),
            _ => None,
        });
        if let Some((outcome, node)) = outcome.zip(tracked.sent_to.take_if(|_| outcome.is_some())) {
            self.steering.record(node, outcome, now);
        }
        self.pods.insert(uid, Tracked { pod, seen: now, ..tracked });
        outcome
    }

    /// Takes the step for done from now on. `None` if the pod has moved on since the plan.
    pub fn begin(&mut self, step: &Step) -> Option<&Pod> {
        let tick = self.tick();
        let tracked = self.pods.get_mut(&step.pod).filter(|tracked| match step.order {
            Order::Release { .. } | Order::Mark(_) => tracked.pod.stage == Stage::Gated,
            Order::Withdraw => tracked.pod.has_stale_nomination(),
        })?;
        (tracked.write, tracked.sent_to) = match &step.order {
            Order::Release { node, .. } => {
                self.last_served.insert(tracked.pod.namespace.clone(), tick);
                (Some(Write::Releasing), node.clone())
            }
            Order::Mark(_) | Order::Withdraw => (Some(Write::Status), None),
        };
        Some(&tracked.pod)
    }

    pub fn fail(&mut self, pod: &str, failure: Failure, now: SystemTime) {
        if let Some(tracked) = self.pods.get_mut(pod).filter(|tracked| tracked.write.is_some()) {
            tracked.write = Some(Write::Failed { failure, retry_at: now + REST });
            tracked.sent_to.take_if(|_| failure != Failure::Unanswered);
        }
    }

    /// Call it when no pod waits, since namespaces come and go.
    pub fn forget_turns(&mut self) {
        self.last_served.clear();
    }

    pub fn is_slowed(&self) -> bool {
        self.steering.is_slowed()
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

impl Tracked {
    /// A write that is under way or has just failed.
    pub fn current_write(&self, now: SystemTime) -> Option<Write> {
        self.write
            .filter(|write| !matches!(write, Write::Failed { retry_at, .. } if *retry_at <= now))
    }
}
