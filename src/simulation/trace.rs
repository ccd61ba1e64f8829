//! The runs to play.

mod csv;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::k8s::quantity::{Quantity, Resource};
use crate::usage::measure::PodRun;

#[derive(Debug)]
pub struct Trace {
    /// In order of time, and shuffled within an instant.
    pub(super) runs: Vec<Run>,
    pub(super) workloads: Vec<Workload>,
    /// By workload, where its pods are not those of a plain Job.
    pub(super) traits: BTreeMap<usize, Traits>,
    /// The runs that were left out, as their length was negative.
    pub(super) cancelled: usize,
}

#[derive(Debug, Default)]
pub struct Traits {
    /// Merged into each pod.
    pub fields: serde_json::Value,
    /// In place of the model's.
    pub start_time: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Workload {
    pub namespace: String,
    #[serde(rename = "workload")]
    pub name: String,
}

#[derive(Debug)]
pub struct Run {
    /// An index into the trace's workloads.
    pub workload: usize,
    pub submitted: SystemTime,
    pub duration: Duration,
    /// What it used.
    pub cpu: Quantity,
    /// Of CPU, if that is known.
    pub requested: Option<Quantity>,
    /// What it used at its peak.
    pub memory: Quantity,
    pub requested_memory: Option<Quantity>,
}

impl Trace {
    /// The order of the runs counts for nothing, since in an export it can give their lengths away.
    /// Nor do their names, so a trace that is made anonymous gives the same figures.
    pub fn new(mut runs: Vec<PodRun>) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        runs.sort_by(|a, b| (&a.namespace, &a.workload).cmp(&(&b.namespace, &b.workload)));
        runs.sort_by_cached_key(|run| {
            let amounts = [run.cpu, run.memory, run.requested.unwrap_or_default()];
            let figures = (run.submitted, run.duration, amounts.map(|it| it.as_f64().to_bits()));
            (run.submitted, hasher.hash_one(figures))
        });
        let (mut numbers, mut workloads) = (BTreeMap::new(), Vec::new());
        let numbered = |run: PodRun| {
            let PodRun {
                namespace,
                workload: name,
                submitted,
                duration,
                cpu,
                requested,
                memory,
                requested_memory,
            } = run;
            let workload = *numbers.entry(Workload { namespace, name }).or_insert_with_key(|it| {
                workloads.push(it.clone());
                workloads.len() - 1
            });
            Run { workload, submitted, duration, cpu, requested, memory, requested_memory }
        };
        Self {
            runs: runs.into_iter().map(numbered).collect(),
            workloads,
            traits: BTreeMap::new(),
            cancelled: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    /// If not, each run asks for what it uses, and there is nothing to size.
    pub(super) fn has_requests(&self) -> bool {
        self.runs.iter().any(|run| run.requested.or(run.requested_memory).is_some())
    }
}

impl Run {
    pub fn request(&self, resource: Resource) -> Quantity {
        match resource {
            Resource::Cpu => self.requested.unwrap_or(self.cpu),
            Resource::Memory => self.requested_memory.unwrap_or(self.memory),
        }
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
