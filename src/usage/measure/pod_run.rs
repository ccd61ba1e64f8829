//! A whole pod's run, as a trace has it.

use std::time::{Duration, SystemTime};

use super::pod::{Container, Pod, Run};
use crate::k8s::quantity::{Quantity, Resource};

#[derive(Clone, Debug)]
pub struct PodRun {
    pub namespace: String,
    pub workload: String,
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

impl PodRun {
    /// More than one if the pod's name was used again. Its own times are then those of the last.
    pub(super) fn all_of(pod: &Pod, namespace: &str, workload: &str) -> Vec<Self> {
        let containers = Vec::from_iter(pod.containers.values().map(|it| (it, it.runs())));
        let count = containers.iter().map(|(_, runs)| runs.len()).max().unwrap_or_default();
        let nth_last = |back: usize| {
            let runs = containers
                .iter()
                .filter_map(|(it, runs)| Some((*it, *runs.iter().nth_back(back)?)));
            Self::of(Vec::from_iter(runs), (back == 0).then_some(pod), namespace, workload)
        };
        (0..count).filter_map(nth_last).collect()
    }

    fn of(
        mut containers: Vec<(&Container, Run)>,
        pod: Option<&Pod>,
        namespace: &str,
        workload: &str,
    ) -> Option<Self> {
        let start_of = |(container, run): &(&Container, Run)| {
            pod.and(container.last_start()).unwrap_or(run.first_seen).min(run.first_seen)
        };
        let start = containers.iter().map(start_of).reduce(f64::min)?;
        let last_seen = containers.iter().map(|(_, run)| run.last_seen).reduce(f64::max)?;
        let end =
            pod.and_then(|pod| pod.succeeded).filter(|end| *end >= start).unwrap_or(last_seen);
        let created = pod.and_then(|pod| pod.created).unwrap_or(start).min(start);
        // Init containers have ended by then, and hold nothing beside the others.
        let all_started = containers.iter().map(start_of).reduce(f64::max)?;
        containers.retain(|(_, run)| run.last_seen >= all_started);
        let total = |of: &dyn Fn(&Container, &Run) -> Option<f64>| {
            let units = containers.iter().filter_map(|(it, run)| of(it, run)).reduce(|a, b| a + b);
            units.map(|units| Quantity::from_thousandths((units * 1000.0).round() as u64))
        };
        let [cpu_request, memory_request] =
            Resource::ALL.map(|resource| move |it: &Container| it.requests[resource as usize]);
        Some(Self {
            namespace: namespace.into(),
            workload: workload.into(),
            submitted: SystemTime::UNIX_EPOCH
                .checked_add(Duration::try_from_secs_f64(created).ok()?)?,
            duration: Duration::try_from_secs_f64(end - start).ok()?,
            // A run that was too short to measure is taken at its word.
            cpu: total(&|it, run| run.used.map(|used| used.cores()).or(cpu_request(it)))
                .unwrap_or_default(),
            requested: Some(total(&|it, _| cpu_request(it)).unwrap_or_default()),
            memory: total(&|it, _| it.peak_bytes.or(memory_request(it))).unwrap_or_default(),
            requested_memory: Some(total(&|it, _| memory_request(it)).unwrap_or_default()),
        })
    }
}
