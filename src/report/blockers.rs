//! Why the autoscaler leaves a node where it is: Karpenter's rules for its nodes, and Cluster
//! Autoscaler's for all others.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};

use super::packing;
use crate::duration;
use crate::inventory::{
    Autoscaler, Budget, Inventory, Node, Pod, Pool, Product, Role, Room, Seen, grouped,
};
use crate::quantity::Resource;
use crate::scheduling::Resources;

const SYSTEM_POD_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);
const KNOWN_CONTROLLERS: [&str; 4] = ["ReplicationController", "Job", "ReplicaSet", "StatefulSet"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    ControlPlane,
    Pinned,
    PoolPolicy,
    Protected,
    Budget,
    Unmanaged,
    LocalStorage,
    SystemPod,
    Busy,
    NoRoom,
}

#[derive(Debug, Serialize)]
pub struct Blocker {
    pub reason: Reason,
    /// With its namespace.
    pub pod: Option<String>,
    /// When that pod started. Nothing records the age of the other reasons.
    pub since: Option<Timestamp>,
}

impl Reason {
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What it means, and the cure.
    pub fn advice(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::ControlPlane => ("control-plane", "no autoscaler removes such a node"),
            Self::Pinned => (
                "pinned",
                "the node is annotated scale-down-disabled or do-not-disrupt; remove that to let it go",
            ),
            Self::PoolPolicy => (
                "pool-policy",
                "its NodePool is static, or consolidates never or only empty nodes; see its `disruption`",
            ),
            Self::Protected => (
                "protected",
                "the node stays until the pod ends; end a stuck job, and give it activeDeadlineSeconds",
            ),
            Self::Budget => (
                "budget",
                "the pod's PodDisruptionBudget allows no eviction; add a replica, or loosen it",
            ),
            Self::Unmanaged => (
                "unmanaged",
                "no controller that Cluster Autoscaler knows would replace the pod; annotate it safe-to-evict",
            ),
            Self::LocalStorage => (
                "local-storage",
                "the pod has an emptyDir or a hostPath; annotate it safe-to-evict if its data may go",
            ),
            Self::SystemPod => {
                ("system-pod", "a pod of kube-system has no PodDisruptionBudget; give it one")
            }
            Self::Busy => (
                "busy",
                "its requests are above Cluster Autoscaler's threshold, as packing intends",
            ),
            Self::NoRoom => ("no-room", "its pods do not all fit on the other nodes"),
        }
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

pub struct Rules<'a> {
    room: &'a Room<'a>,
    free: Vec<Resources>,
    autoscaler: Option<&'a Autoscaler>,
    defaults: Autoscaler,
    pools: &'a [Pool],
    /// By namespace.
    budgets: BTreeMap<&'a str, Vec<&'a Budget>>,
    now: Timestamp,
}

impl<'a> Rules<'a> {
    pub fn new(inventory: &'a Inventory, room: &'a Room<'a>, now: Timestamp) -> Seen<Self> {
        let budgets = inventory.budgets.iter().flatten();
        Ok(Self {
            room,
            free: (0..room.nodes.len()).map(|node| room.free(node)).collect(),
            autoscaler: inventory.autoscalers(Product::ClusterAutoscaler)?.first().map(|it| it.1),
            defaults: Autoscaler::with_defaults(),
            pools: inventory.pools.as_deref().unwrap_or_default(),
            budgets: grouped(budgets.map(|budget| (&*budget.object.namespace, budget))),
            now,
        })
    }

    fn autoscaler(&self) -> &Autoscaler {
        self.autoscaler.unwrap_or(&self.defaults)
    }

    fn number(&self, flag: &str, default: f64) -> f64 {
        self.autoscaler().flags.get(flag).and_then(|text| text.parse().ok()).unwrap_or(default)
    }

    pub fn blockers(&self, at: usize) -> Vec<Blocker> {
        let node = &self.room.nodes[at];
        let pods: Vec<_> = self.room.pods[at].iter().copied().filter(|it| !it.is_deleted).collect();
        let to_move: Vec<_> =
            pods.iter().copied().filter(|pod| self.must_move(node, pod)).collect();
        let of_pods = pods.iter().filter_map(|pod| {
            let reason = match node.pool() {
                Some(_) => self.for_karpenter(pod),
                None => self.for_cluster_autoscaler(pod).filter(|_| self.must_move(node, pod)),
            };
            Some(Blocker {
                reason: reason?,
                pod: Some(pod.object.path()),
                since: Some(pod.running_since()),
            })
        });
        let mut blockers: Vec<_> = of_pods.collect();
        blockers.sort_by_key(|blocker| blocker.since);
        let mut of_node = self.of_node(at, !to_move.is_empty());
        if blockers.is_empty() && of_node.is_none() && !node.is_leaving {
            of_node = (!packing::fit_elsewhere(self.room, &self.free, at, to_move))
                .then_some(Reason::NoRoom);
        }
        blockers.extend(of_node.map(|reason| Blocker { reason, pod: None, since: None }));
        blockers
    }

    fn must_move(&self, node: &Node, pod: &Pod) -> bool {
        let is_expendable = node.pool().is_none()
            && f64::from(pod.priority) < self.number("expendable-pods-priority-cutoff", -10.0);
        pod.role != Role::Daemon && !is_expendable
    }

    fn of_node(&self, at: usize, has_pods: bool) -> Option<Reason> {
        let node = &self.room.nodes[at];
        if node.is_control_plane() {
            return Some(Reason::ControlPlane);
        }
        if node.is_kept {
            return Some(Reason::Pinned);
        }
        if let Some(name) = node.pool() {
            let pool = self.pools.iter().find(|pool| pool.name == name)?;
            return (pool.never_consolidates || pool.consolidates_only_empty_nodes && has_pods)
                .then_some(Reason::PoolPolicy);
        }
        let ignores_daemons = self.autoscaler().flags.is_on("ignore-daemonsets-utilization", false);
        let size =
            if ignores_daemons { self.room.when_empty(at) } else { node.shape.allocatable.clone() };
        let threshold = self.number("scale-down-utilization-threshold", 0.5);
        let is_above = |resource| {
            let [size, free] = [&size, &self.free[at]].map(|it| it.get(resource).as_f64());
            size > 0.0 && 1.0 - free / size > threshold
        };
        (!node.is_leaving && Resource::ALL.into_iter().any(is_above)).then_some(Reason::Busy)
    }

    fn budgets_of(&self, pod: &'a Pod) -> impl Iterator<Item = &&'a Budget> {
        self.budgets.get(&*pod.object.namespace).into_iter().flatten().filter(|it| it.covers(pod))
    }

    fn by_budget(&self, pod: &'a Pod) -> Option<Reason> {
        let is_held = pod.role != Role::Daemon && self.budgets_of(pod).any(|it| it.is_spent);
        is_held.then_some(Reason::Budget)
    }

    fn for_karpenter(&self, pod: &'a Pod) -> Option<Reason> {
        let is_protected = pod.do_not_disrupt.as_deref().is_some_and(|value| {
            let end = |length| pod.started?.checked_add(length).ok();
            value == "true"
                || duration::parse_go(value)
                    .is_some_and(|it| end(it).is_none_or(|end| self.now < end))
        });
        is_protected.then_some(Reason::Protected).or_else(|| self.by_budget(pod))
    }

    fn for_cluster_autoscaler(&self, pod: &'a Pod) -> Option<Reason> {
        let autoscaler = self.autoscaler();
        let is_replaced = pod.controller.as_deref().is_some_and(|kind| {
            KNOWN_CONTROLLERS.contains(&kind)
                || !autoscaler.skips_nodes_with("custom-controller-pods")
        });
        let is_system_pod = || {
            pod.object.namespace == "kube-system"
                && autoscaler.skips_nodes_with("system-pods")
                && self.budgets_of(pod).next().is_none()
                && !(autoscaler.has_better_defaults()
                    && self.now.duration_since(pod.created) > SYSTEM_POD_TIMEOUT)
        };
        match pod.safe_to_evict.as_deref() {
            Some("true") => self.by_budget(pod),
            Some("false") => Some(Reason::Protected),
            Some("on-completion") if autoscaler.knows_on_completion() => Some(Reason::Protected),
            _ if !is_replaced => Some(Reason::Unmanaged),
            _ if is_system_pod() => Some(Reason::SystemPod),
            _ if pod.has_local_storage && autoscaler.skips_nodes_with("local-storage") => {
                Some(Reason::LocalStorage)
            }
            _ => self.by_budget(pod),
        }
    }
}
