//! How full the nodes are, and what keeps each from being scaled in. No I/O.

mod blockers;
pub mod html;
mod node;
mod packing;
mod reason;
mod waiting;

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use self::blockers::Rules;
use self::node::by_table;
pub use self::node::{NodeReport, PodReport, cores};
use self::reason::Reason;
pub use self::waiting::WaitingPods;
use super::inventory::{Changes, ClusterCapacity, Inventory, Pod, Role, Setup, grouped};
use crate::input::unavailable::{Observed, Unavailable};
use crate::input::words::{count, some_of};
use crate::k8s::object::ObjectRef;

/// CPU is in millicores throughout.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub as_of: Timestamp,
    /// Those with a pod that is no daemon.
    pub nodes_in_use: usize,
    pub starting_nodes: usize,
    /// The jobs that have no node, and that no figure here counts.
    pub pods_without_a_node: usize,
    pub fewest_nodes: usize,
    /// If the pods asked for what the table says. `None` without a table, as are the others.
    pub fewest_nodes_by_table: Option<usize>,
    /// By group, and then by name.
    pub nodes: Vec<NodeReport>,
    pub waiting_pods: Vec<WaitingPods>,
    pub workloads_without_row: Option<Vec<Unmeasured>>,
    pub shadow: Vec<ShadowChange>,
    pub not_checked: Vec<Omission>,
}

#[derive(Debug, Serialize)]
pub struct Unmeasured {
    pub namespace: String,
    pub workload: String,
    pub pods: usize,
}

#[derive(Debug, Serialize)]
pub struct ShadowChange {
    pub policy: String,
    pub actions: BTreeSet<String>,
    pub pods: usize,
    pub workloads: BTreeSet<ObjectRef>,
}

#[derive(Debug, Serialize)]
pub struct Omission {
    pub what: &'static str,
    pub why: Unavailable,
}

impl Report {
    /// Fails without nodes or pods. Whatever else is missing is said in the report.
    pub fn of(inventory: &Inventory, setup: &Setup, as_of: Timestamp) -> Observed<Self> {
        let pods = inventory.pods.as_ref()?;
        let capacity = ClusterCapacity::new(inventory.nodes.as_ref()?, pods);
        let has_table = matches!(setup.usage, Ok(Some(_)));
        let rules = Rules::new(inventory, &capacity, as_of)?;
        let mut nodes: Vec<_> = (0..capacity.nodes.len())
            .map(|at| NodeReport::of(&capacity, at, &rules, has_table))
            .collect();
        nodes.sort_by(|a, b| (&a.group, &a.name).cmp(&(&b.group, &b.name)));
        let is_in_use = |node: &&NodeReport| node.pods.iter().any(|pod| pod.role != Role::Daemon);
        let nodes_in_use = nodes.iter().filter(is_in_use).count();
        let knows_policies = setup.policies.is_ok() && !setup.are_policies_assumed;
        Ok(Self {
            as_of,
            nodes_in_use,
            starting_nodes: capacity.nodes.iter().filter(|node| node.is_booting(as_of)).count(),
            pods_without_a_node: capacity.waiting.len(),
            // The nodes in use will do, even where the heuristic finds no way as good.
            fewest_nodes: packing::fewest(&capacity, |pod| &pod.requests).min(nodes_in_use),
            fewest_nodes_by_table: has_table.then(|| packing::fewest(&capacity, by_table)),
            nodes,
            waiting_pods: WaitingPods::of(pods.iter().filter_map(|it| it.gated.as_deref()), |_| {
                false
            }),
            workloads_without_row: has_table.then(|| unmeasured(pods)),
            shadow: shadow(pods, |pod| match knows_policies {
                true => &pod.assessment.shadow,
                false => &pod.assessment.recorded_shadow,
            }),
            not_checked: omissions(inventory, setup),
        })
    }

    /// One sentence.
    pub fn headline(&self) -> String {
        let Self { nodes_in_use, fewest_nodes, .. } = self;
        let by_table = self.fewest_nodes_by_table.filter(|by_table| by_table != fewest_nodes);
        let by_table = by_table.map(|nodes| format!(", or {nodes} by the table"));
        let all = count(self.nodes.len(), "node", "nodes");
        let starting =
            Some(self.starting_nodes).filter(|it| *it > 0).map(|it| format!(", and {it} starting"));
        let outlook = match self.pods_without_a_node {
            0 => format!("{fewest_nodes} would do{}", by_table.unwrap_or_default()),
            waiting => format!("{} for a node", count(waiting, "job waits", "jobs wait")),
        };
        format!("{nodes_in_use} of {all} in use{}; {outlook}.", starting.unwrap_or_default())
    }

    /// Those that hold some node.
    pub fn reasons(&self) -> BTreeSet<Reason> {
        self.nodes.iter().flat_map(|node| &node.blockers).map(|blocker| blocker.reason).collect()
    }
}

impl fmt::Display for ShadowChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (policy, pods) = (&self.policy, count(self.pods, "pod", "pods"));
        let actions = Vec::from_iter(self.actions.iter().cloned()).join(", ");
        write!(
            f,
            "Shadow policy {policy} would change {pods} ({actions}): {}.",
            some_of(&self.workloads)
        )
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Not checked: {}, as {}.", self.what, self.why.0)
    }
}

/// Those with the most pods first. Ended pods count, since most jobs are not running just now.
fn unmeasured(pods: &[Pod]) -> Vec<Unmeasured> {
    let keyed = pods.iter().filter_map(|pod| {
        Some(((&pod.object.namespace, pod.assessment.missing_row.as_ref()?), ()))
    });
    let all = grouped(keyed).into_iter().map(|((namespace, workload), pods)| Unmeasured {
        namespace: namespace.clone(),
        workload: workload.clone(),
        pods: pods.len(),
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|workload| std::cmp::Reverse(workload.pods));
    all
}

fn shadow(pods: &[Pod], changes: impl Fn(&Pod) -> &Changes) -> Vec<ShadowChange> {
    let keyed = pods
        .iter()
        .flat_map(|pod| changes(pod).iter().map(move |(policy, actions)| (policy, (pod, actions))));
    let all = grouped(keyed).into_iter().map(|(policy, all)| ShadowChange {
        policy: policy.clone(),
        actions: all.iter().flat_map(|(_, actions)| *actions).cloned().collect(),
        pods: all.len(),
        workloads: all.iter().map(|(pod, _)| pod.workload.clone()).collect(),
    });
    all.collect()
}

fn omissions(inventory: &Inventory, setup: &Setup) -> Vec<Omission> {
    let nodes = BTreeSet::from_iter(inventory.nodes.iter().flatten().map(|node| node.name()));
    let live = inventory.pods.iter().flatten().filter(|pod| !pod.has_ended);
    let absent = BTreeSet::from_iter(
        live.filter_map(|pod| pod.node.as_deref()).filter(|it| !nodes.contains(it)),
    );
    let absent = (!absent.is_empty())
        .then(|| Unavailable(format!("their nodes are not in the input: {}", some_of(absent))));
    let gaps = [
        ("some pods", absent.as_ref()),
        ("disruption budgets", inventory.budgets.as_ref().err()),
        ("the NodePools' settings", inventory.pools.as_ref().err()),
        ("the table's CPU and missing rows", setup.usage.as_ref().err()),
        ("shadow policies, beyond what pods' annotations say", setup.policies.as_ref().err()),
        ("namespace selectors", inventory.namespaces.as_ref().err()),
        ("LimitRanges", inventory.limit_ranges.as_ref().err()),
    ];
    gaps.into_iter().filter_map(|(what, why)| Some(Omission { what, why: why?.clone() })).collect()
}
