//! Which jobs have lost their spot nodes, and are owed a retry elsewhere.
//!
//! Every replica keeps this from its own watches. One that has just started reads what it can from
//! the failed pods that are still there.
//!
//! How a reclaim shows, by the providers' sources and manuals. None of it was run on a cloud.
//!
//! - Karpenter deletes the node and taints it `karpenter.sh/disrupted`. It evicts the pods, but one with
//!   `do-not-disrupt` stays until the node vanishes.
//! - EKS cordons a managed group's node and evicts the pods. AWS's termination handler may add a taint.
//! - GKE shuts the node down, and it may return under the same name. Its pods fail as `Terminated`, or are
//!   removed with `DeletionByGCPControllerManager`.
//! - AKS sets the condition `VMEventScheduled` for `Preempt`, cordons the node and evicts the pods.
//! - With no notice, the pods are removed with `DeletionByTaintManager` or `DeletionByPodGC`.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, SystemTime};

use super::pod::{Ending, Pod};
use super::throttle::is_within;
use crate::k8s::node::Node;
use crate::k8s::object::Uid;
use crate::k8s::placement::Placement;
use crate::k8s::quantity::Resource;
use crate::policy::Spot;
use crate::workload::retry::RetryKey;

/// The beginnings of the taints with which AWS's termination handler, GKE and AKS give notice.
const NOTICE_TAINTS: [&str; 5] = [
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "remediator.kubernetes.azure.com/",
    "remediator.aks.microsoft.com/",
    "node.cloudprovider.kubernetes.io/shutdown",
];
/// Nodes have a watch of their own, which may show a drain after its first eviction. A retry waits this
/// long for that, and a drain is taken for the cause for this long.
const RETRY_AWAITS_NODE: Duration = Duration::from_secs(1);
const DOUBT_LASTS: Duration = Duration::from_secs(10);
/// A framework may wait for hours before it retries.
const RETRY_COMES_WITHIN: Duration = Duration::from_hours(24);
/// A vanished node's pods are failed within minutes.
const MOST_DEPARTED_NODES: usize = 5000;
const MOST_OTHER_KINDS: usize = 64;

#[derive(Debug, Default)]
pub struct Reclaims {
    /// By name, with whether each is going or gone.
    spot_nodes: HashMap<Box<str>, bool>,
    departed: VecDeque<Box<str>>,
    /// One of each kind of node that is not spot, the last seen first. Its pool may be at zero now.
    other_kinds: VecDeque<Node>,
    /// The pods that are ending and still there. Only the first sign counts.
    judged: HashSet<Uid>,
    /// Removed from a spot node that seemed sound.
    doubtful: Vec<Loss>,
    /// For each retry that is to come, the tick after which it arrives, and the time.
    owed: HashMap<RetryKey, VecDeque<(u64, SystemTime)>>,
    lost: LostWork,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LostWork {
    pub jobs: u64,
    pub cpu_seconds: f64,
}

#[derive(Debug)]
struct Loss {
    node: Box<str>,
    key: Option<RetryKey>,
    cpu_seconds: f64,
    tick: u64,
    time: SystemTime,
}

fn is_going(node: &Node) -> bool {
    let has_notice = |key: &str| NOTICE_TAINTS.iter().any(|it| key.starts_with(it));
    let mut events = node.status.conditions.iter().filter(|it| it.r#type == "VMEventScheduled");
    !node.takes_pods()
        || node.is_leaving()
        || node.spec.taints.iter().any(|it| has_notice(&it.key))
        || events.any(|it| it.status == "True" && it.message.contains("Preempt"))
}

impl Reclaims {
    pub fn note_node(&mut self, node: &Node, is_gone: bool) {
        let (name, is_going) = (node.name(), is_gone || is_going(node));
        if !Spot::is_kind_of(node) {
            self.spot_nodes.remove(name);
            if !is_going {
                let is_alike = |it: &Node| {
                    it.spec.taints == node.spec.taints
                        && it.shared_labels().eq(node.shared_labels())
                };
                self.other_kinds.retain(|it| !is_alike(it));
                self.other_kinds.push_front(node.clone());
                self.other_kinds.truncate(MOST_OTHER_KINDS);
            }
            return;
        }
        // A node can get its spot label after it has joined.
        self.other_kinds.retain(|it| it.name() != name);
        self.spot_nodes.insert(name.into(), is_going);
        for loss in Vec::from_iter(self.doubtful.extract_if(.., |it| is_going && *it.node == *name))
        {
            self.confirm(loss);
        }
        self.departed.extend(is_gone.then(|| name.into()));
        if self.departed.len() > MOST_DEPARTED_NODES
            && let Some(oldest) = self.departed.pop_front()
            && self.spot_nodes.get(&oldest) == Some(&true)
        {
            self.spot_nodes.remove(&oldest);
        }
    }

    /// `earlier` is the pod as last seen.
    pub fn note_pod(
        &mut self,
        uid: &Uid,
        pod: &Pod,
        earlier: Option<&Pod>,
        tick: u64,
        now: SystemTime,
    ) {
        let attempt = pod.attempt;
        if attempt.follows_a_reclaim
            && attempt.ending.is_none()
            && earlier.is_none_or(|it| !it.attempt.follows_a_reclaim)
        {
            attempt.key.and_then(|key| self.owed.get_mut(&key)?.pop_front());
        }
        let Some(ending) = attempt.ending.filter(|_| pod.run.is_some() || attempt.key.is_some())
        else {
            return;
        };
        if !self.judged.insert(uid.clone()) {
            return;
        }
        let Some(earlier) = earlier else {
            // It ended before this replica began. Its node is forgotten, and its retry may be listed already.
            let has_lost_spot = attempt.is_steered && ending == Ending::WithItsNode;
            return self.owe(
                attempt.key.filter(|_| has_lost_spot || attempt.follows_a_reclaim),
                0,
                now,
            );
        };
        let on_spot = pod.node().and_then(|node| Some((node, *self.spot_nodes.get(node)?)));
        let Some((node, is_going)) = on_spot.filter(|_| ending != Ending::Otherwise) else {
            // Once reclaimed, a job keeps off spot for all its attempts.
            return self.owe(attempt.key.filter(|_| attempt.follows_a_reclaim), tick, now);
        };
        let ran =
            earlier.run.and_then(|run| now.duration_since(run.since?).ok()).unwrap_or_default();
        let cpu_seconds = pod.expected_use().get(Resource::Cpu).units() * ran.as_secs_f64();
        let loss = Loss { node: node.into(), key: attempt.key, cpu_seconds, tick, time: now };
        if is_going || ending == Ending::WithItsNode {
            self.confirm(loss)
        } else {
            self.doubtful.push(loss)
        }
    }

    pub fn forget_pod(&mut self, uid: &Uid) {
        self.judged.remove(uid);
    }

    fn confirm(&mut self, loss: Loss) {
        self.lost.jobs += 1;
        self.lost.cpu_seconds += loss.cpu_seconds;
        self.owe(loss.key, loss.tick, loss.time);
    }

    fn owe(&mut self, key: Option<RetryKey>, tick: u64, time: SystemTime) {
        key.into_iter().for_each(|key| self.owed.entry(key).or_default().push_back((tick, time)));
    }

    /// Since the last call. This also forgets what is too old to matter.
    pub fn take_lost_work(&mut self, now: SystemTime) -> LostWork {
        self.doubtful.retain(|loss| is_within(DOUBT_LASTS, Some(loss.time), now));
        self.owed.retain(|_, retries| {
            retries.retain(|(_, time)| *time + RETRY_COMES_WITHIN > now);
            !retries.is_empty()
        });
        std::mem::take(&mut self.lost)
    }

    /// How many retries are owed that a pod which arrived at this tick could be.
    pub fn owed_to(&self, key: RetryKey, arrival: u64) -> usize {
        self.owed.get(&key).into_iter().flatten().filter(|(tick, _)| *tick < arrival).count()
    }

    pub fn is_in_doubt(&self, key: RetryKey, now: SystemTime) -> bool {
        self.doubtful
            .iter()
            .any(|it| it.key == Some(key) && is_within(RETRY_AWAITS_NODE, Some(it.time), now))
    }

    /// Whether a pod with these node rules could run on a node that is not spot, as far as was ever seen.
    pub fn knows_other_nodes_for(&self, placement: &str) -> bool {
        Placement::read(placement)
            .is_some_and(|it| self.other_kinds.iter().any(|node| it.tier_of(node).is_some()))
    }
}
