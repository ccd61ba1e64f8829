//! Why the autoscaler leaves a node where it is: Karpenter's rules for its nodes, and Cluster
//! Autoscaler's for all others.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Reason, packing};
use crate::input::unavailable::Observed;
use crate::inspect::inventory::{
    Autoscaler, Budget, ClusterCapacity, Inventory, Pod, Product, Role, Stall, grouped,
};
use crate::k8s::duration;
use crate::k8s::karpenter::{Disruption, NodePool};
use crate::k8s::node::Node;
use crate::k8s::placement::Placement;
use crate::k8s::quantity::Resource;

const SYSTEM_POD_TIMEOUT: SignedDuration = SignedDuration::from_hours(1);
/// A large image is pulled, and Argo has saved a step's artifacts, well within this.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(10);
const OVERDUE_RUN_TIMES: u32 = 5;
const GPU: &str = "nvidia.com/gpu";
const KNOWN_CONTROLLERS: [&str; 4] = ["ReplicationController", "Job", "ReplicaSet", "StatefulSet"];

#[derive(Debug, Serialize)]
pub struct Blocker {
    pub reason: Reason,
    /// With its namespace.
    pub pod: Option<String>,
    /// When that pod started. Nothing records the age of the other reasons.
    pub since: Option<Timestamp>,
}

pub struct Rules<'a> {
    capacity: &'a ClusterCapacity<'a>,

    autoscaler: Option<&'a Autoscaler>,
    assumed: Autoscaler,
    karpenter: Option<&'a Autoscaler>,
    has_pool_nodes: bool,
    pools: &'a [NodePool],
    /// By namespace.
    budgets: BTreeMap<&'a str, Vec<&'a Budget>>,
    now: Timestamp,
}

impl<'a> Rules<'a> {
    pub fn new(
        inventory: &'a Inventory,
        capacity: &'a ClusterCapacity<'a>,
        now: Timestamp,
    ) -> Observed<Self> {
        let budgets = inventory.budgets.iter().flatten();
        Ok(Self {
            capacity,

            autoscaler: inventory.autoscalers(Product::ClusterAutoscaler)?.first().map(|it| it.1),
            assumed: Autoscaler::assumed(capacity.nodes.iter().any(Node::is_on_aks)),
            karpenter: inventory.autoscalers(Product::Karpenter)?.first().map(|it| it.1),
            has_pool_nodes: capacity.nodes.iter().any(|node| node.pool().is_some()),
            pools: inventory.pools.as_deref().unwrap_or_default(),
            budgets: grouped(budgets.map(|budget| (&*budget.object.namespace, budget))),
            now,
        })
    }

    fn autoscaler(&self) -> &Autoscaler {
        self.autoscaler.unwrap_or(&self.assumed)
    }

    fn number(&self, flag: &str, default: f64) -> f64 {
        self.autoscaler().flags.get(flag).and_then(|text| text.parse().ok()).unwrap_or(default)
    }

    pub fn blockers(&self, at: usize) -> Vec<Blocker> {
        let node = &self.capacity.nodes[at];
        let ageless = |reason| Blocker { reason, pod: None, since: None };
        if !self.is_looked_after(node) {
            return vec![ageless(Reason::NoAutoscaler)];
        }
        if node.is_booting(self.now) {
            return vec![ageless(Reason::Starting)];
        }
        let pods: Vec<_> =
            self.capacity.pods[at].iter().copied().filter(|it| !it.is_deleted).collect();
        let to_move: Vec<_> =
            pods.iter().copied().filter(|pod| self.must_move(node, pod)).collect();
        let of_pods = pods.iter().filter_map(|pod| {
            let reason = match node.pool() {
                Some(_) => self.for_karpenter(pod),
                None => self.for_cluster_autoscaler(pod).filter(|_| self.must_move(node, pod)),
            };
            let stall =
                pod.stall.filter(|(_, since)| self.now.duration_since(*since) > STUCK_AFTER);
            Some(Blocker {
                reason: match (reason?, stall) {
                    (Reason::Protected, Some((Stall::NeverStarted, _))) => Reason::NeverStarted,
                    (Reason::Protected, Some((Stall::OnlySidecars, _))) => Reason::SidecarRunsOn,
                    (Reason::Protected, _) if pod.is_crash_looping => Reason::CrashLoop,
                    (Reason::Protected, _) if self.is_overdue(pod) => Reason::Overdue,
                    (reason, _) => reason,
                },
                pod: Some(pod.object.path()),
                since: Some(pod.running_since()),
            })
        });
        let mut blockers: Vec<_> = of_pods.collect();
        blockers.sort_by_key(|blocker| blocker.since);
        let mut of_node = self.of_node(at, !to_move.is_empty());
        if blockers.is_empty() && of_node.is_none() && !node.is_leaving() {
            of_node =
                (!packing::fit_elsewhere(self.capacity, at, to_move)).then_some(Reason::NoRoom);
            let fits = |pod: &&Pod| {
                self.capacity.allowed_for(pod).binary_search(&at).is_ok()
                    && self.capacity.capacity[at].free.covers(&pod.requests)
            };
            of_node = of_node.or(self.capacity.waiting.iter().any(fits).then_some(Reason::Awaited));
        }
        blockers.extend(of_node.map(ageless));
        blockers
    }

    fn is_overdue(&self, pod: &Pod) -> bool {
        let age = self.now.duration_since(pod.running_since());
        let run_time = pod.assessment.run_time.filter(|_| age > STUCK_AFTER);
        run_time.is_some_and(|it| age.unsigned_abs() > it * OVERDUE_RUN_TIMES)
    }

    /// Where Karpenter runs, Cluster Autoscaler is not assumed to run too.
    fn is_looked_after(&self, node: &Node) -> bool {
        let is_seen_or_likely =
            self.autoscaler.is_some() || self.karpenter.is_none() && !self.has_pool_nodes;
        node.pool().is_some()
            || is_seen_or_likely
                && !node.is_control_plane_or_serverless()
                && self.autoscaler().flags.is_on("scale-down-enabled", true)
    }

    fn must_move(&self, node: &Node, pod: &Pod) -> bool {
        let is_expendable = node.pool().is_none()
            && f64::from(pod.priority) < self.number("expendable-pods-priority-cutoff", -10.0);
        pod.role != Role::Daemon && !is_expendable
    }

    fn of_node(&self, at: usize, has_pods: bool) -> Option<Reason> {
        let node = &self.capacity.nodes[at];
        if node.is_kept() {
            return Some(Reason::Pinned);
        }
        if let Some(name) = node.pool() {
            let pool = self.pools.iter().find(|pool| pool.name() == name)?;
            let Disruption { consolidation_policy, consolidate_after, .. } = &pool.spec.disruption;
            return (pool.is_static()
                || consolidate_after == "Never"
                || consolidation_policy == "WhenEmpty" && has_pods)
                .then_some(Reason::PoolPolicy);
        }
        (!node.is_leaving() && self.is_busy(at)).then_some(Reason::Busy)
    }

    fn is_busy(&self, at: usize) -> bool {
        let (whole, free) =
            (self.capacity.nodes[at].allocatable(), &self.capacity.capacity[at].free);
        let is_above =
            |size: f64, free: f64, flag| size > 0.0 && 1.0 - free / size > self.number(flag, 0.5);
        if let gpus @ 1.. = whole.other(GPU) {
            return is_above(
                gpus as f64,
                free.other(GPU) as f64,
                "scale-down-gpu-utilization-threshold",
            );
        }
        let ignores_daemons = self.autoscaler().flags.is_on("ignore-daemonsets-utilization", false);
        let size = if ignores_daemons { &self.capacity.capacity[at].when_empty } else { whole };
        Resource::ALL.into_iter().any(|it| {
            is_above(
                size.get(it).as_f64(),
                free.get(it).as_f64(),
                "scale-down-utilization-threshold",
            )
        })
    }

    fn budgets_of(&self, pod: &'a Pod) -> impl Iterator<Item = &&'a Budget> {
        self.budgets.get(&*pod.object.namespace).into_iter().flatten().filter(|it| it.covers(pod))
    }

    fn by_budget(&self, pod: &'a Pod, forbids: impl Fn(&Budget) -> bool) -> Option<Reason> {
        // The API server refuses to evict a pod that has two.
        let is_held = self.budgets_of(pod).enumerate().any(|(index, it)| index > 0 || forbids(it));
        is_held.then_some(Reason::Budget)
    }

    fn for_karpenter(&self, pod: &'a Pod) -> Option<Reason> {
        let knows_durations = self.karpenter.is_none_or(Autoscaler::knows_durations);
        let value = pod.do_not_disrupt.as_deref().filter(|it| knows_durations || *it == "true");
        let end = value.and_then(|value| duration::end_of_protection(value, pod.started));
        if end > Some(self.now) {
            return Some(Reason::Protected);
        }
        // Unlike Cluster Autoscaler, it heeds the budgets of DaemonSets' pods.
        let forbids = |it: &Budget| it.is_spent && !(it.lets_unready_pods_go && pod.is_unready);
        self.by_budget(pod, forbids).filter(|_| {
            let is_static = pod.controller.as_deref() == Some("Node");
            !is_static
                && !Placement::read(&pod.placement).is_some_and(|it| it.tolerates_disruption())
        })
    }

    fn for_cluster_autoscaler(&self, pod: &'a Pod) -> Option<Reason> {
        let autoscaler = self.autoscaler();
        let is_replaced = pod.controller.as_deref().is_some_and(|kind| {
            KNOWN_CONTROLLERS.contains(&kind)
                || !autoscaler.skips_nodes_with("custom-controller-pods")
        });
        let is_system_pod = pod.object.namespace == "kube-system"
            && autoscaler.skips_nodes_with("system-pods")
            && self.budgets_of(pod).next().is_none();
        let has_had_its_time = autoscaler.has_better_defaults()
            && self.now.duration_since(pod.created) > SYSTEM_POD_TIMEOUT;
        match pod.safe_to_evict.as_deref() {
            Some("true") => self.by_budget(pod, |it| it.is_spent),
            Some("on-completion") if autoscaler.knows_on_completion() => Some(Reason::Protected),
            // This rule ends the autoscaler's chain, before protection and storage are looked at.
            _ if is_system_pod && has_had_its_time && is_replaced => None,
            Some("false") => Some(Reason::Protected),
            _ if !is_replaced => Some(Reason::Unmanaged),
            _ if is_system_pod => Some(Reason::SystemPod),
            _ if pod.has_local_storage && autoscaler.skips_nodes_with("local-storage") => {
                Some(Reason::LocalStorage)
            }
            _ => self.by_budget(pod, |it| it.is_spent),
        }
    }
}
