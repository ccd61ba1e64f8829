//! One node's part of the report.

use jiff::Timestamp;
use serde::Serialize;

use super::blockers::{Blocker, Rules};
use crate::inspect::inventory::{ClusterCapacity, Pod, Role, grouped};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    pub group: Option<String>,
    pub job_pods: usize,
    pub allocatable_cpu: u64,
    pub requested_cpu: u64,
    /// The same, with the table's CPU for the containers that have a row.
    pub table_cpu: Option<u64>,
    /// In words, each resource of which its pods use more than it has, by the table.
    pub overloads: Vec<String>,
    pub is_leaving: bool,
    /// The oldest first, and then those of no known age.
    pub blockers: Vec<Blocker>,
    pub pods: Vec<PodReport>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    /// With its namespace.
    pub name: String,
    pub role: Role,
    pub requested_cpu: u64,
    pub table_cpu: Option<u64>,
    pub is_blocking: bool,
}

impl NodeReport {
    pub(super) fn of(
        capacity: &ClusterCapacity<'_>,
        at: usize,
        rules: &Rules<'_>,
        has_table: bool,
    ) -> Self {
        let (node, blockers) = (&capacity.nodes[at], rules.blockers(at));
        let mut pods: Vec<_> = (capacity.pods[at].iter())
            .map(|pod| {
                let name = pod.object.path();
                PodReport {
                    role: pod.role,
                    requested_cpu: millicores(&pod.requests),
                    table_cpu: pod.assessment.by_table.as_ref().map(millicores),
                    is_blocking: blockers.iter().any(|it| it.pod.as_ref() == Some(&name)),
                    name,
                }
            })
            .collect();
        pods.sort_by(|a, b| {
            (a.role, a.is_blocking, &a.name).cmp(&(b.role, b.is_blocking, &b.name))
        });
        let total = |cpu: fn(&PodReport) -> u64| pods.iter().map(cpu).fold(0, u64::saturating_add);
        let overload = |resource: Resource| {
            let used: Quantity =
                capacity.pods[at].iter().map(|pod| by_table(pod).get(resource)).sum();
            let size = node.allocatable().get(resource);
            (has_table && used > size).then(|| {
                let [used, size] = [used, size].map(|it| resource.format(it));
                format!(
                    "By the table, the pods of {} use {used} of {resource}, and it has {size}.",
                    node.name()
                )
            })
        };
        Self {
            overloads: Resource::ALL.into_iter().filter_map(overload).collect(),
            name: node.name().into(),
            group: node.group().map(str::to_owned),
            job_pods: pods.iter().filter(|pod| pod.role == Role::Job).count(),
            allocatable_cpu: millicores(node.allocatable()),
            requested_cpu: total(|pod| pod.requested_cpu),
            table_cpu: has_table.then(|| total(|pod| pod.table_cpu.unwrap_or(pod.requested_cpu))),
            is_leaving: node.is_leaving(),
            blockers,
            pods,
        }
    }

    /// In a few words, with a pod for each reason.
    pub fn held_by(&self) -> String {
        let by_reason = grouped(self.blockers.iter().map(|blocker| (blocker.reason, blocker)));
        let each = by_reason.iter().map(|(reason, all)| match (&all[0].pod, all.len() - 1) {
            (None, _) => reason.into_str().into(),
            (Some(pod), 0) => format!("{} {pod}", reason.into_str()),
            (Some(pod), more) => format!("{} {pod} +{more}", reason.into_str()),
        });
        let held_by = each.collect::<Vec<_>>().join(", ");
        match (self.is_leaving, held_by.is_empty()) {
            (true, true) => "nothing; leaving".into(),
            (true, false) => format!("{held_by}; leaving"),
            (false, true) => "nothing".into(),
            (false, false) => held_by,
        }
    }

    pub fn is_overloaded(&self) -> bool {
        !self.overloads.is_empty()
    }

    pub fn held_since(&self) -> Option<Timestamp> {
        self.blockers.first()?.since
    }
}

pub(super) fn by_table(pod: &Pod) -> &Resources {
    pod.assessment.by_table.as_ref().unwrap_or(&pod.requests)
}

fn millicores(resources: &Resources) -> u64 {
    resources.get(Resource::Cpu).as_f64() as u64
}

/// As cores, to a tenth.
pub fn cores(millicores: u64) -> String {
    format!("{:.1}", (millicores as f64 / 100.0).round() / 10.0)
}
