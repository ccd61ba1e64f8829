//! Adds up the samples of one pod, and judges whether they show what it needs.

use jiff::Timestamp;

use super::metrics::PodMetrics;
use super::pod::{Container, JobPod};
use crate::k8s::quantity::Resource;
use crate::usage::document::Key;
use crate::usage::measure::Sampled;

/// A container that uses this share of its limit, or of its request on a full node, may want more.
const NEAR: f64 = 0.9;
/// A run is held back if it was so for more than this share of the time.
const HELD_BACK: f64 = 0.1;
/// A run of which more than this was not sampled, as across a change of leader, may have had its peak then.
const MOST_UNSEEN_SECONDS: f64 = 180.0;

pub struct Run {
    pub pod: JobPod,
    last_sample: Option<Timestamp>,
    /// In the order of the pod's containers.
    totals: Vec<Totals>,
}

#[derive(Clone, Default)]
struct Totals {
    seconds: f64,
    cpu_seconds: f64,
    peak_bytes: f64,
    seconds_on_a_full_node: f64,
    seconds_at_its_limit: f64,
}

/// One container's part of a run that has ended.
#[derive(Clone)]
pub struct ContainerRun {
    pub sampled: Option<Sampled>,
    /// It took all the CPU that a full node would give it.
    pub is_starved: bool,
    /// It was sampled and ran through, and neither its node nor its limit held it back.
    pub ran_freely: bool,
    pub requests: [f64; 2],
    /// If the pod succeeded.
    pub seconds: Option<f64>,
}

impl Run {
    pub fn new(pod: JobPod) -> Self {
        Self { totals: vec![Totals::default(); pod.containers.len()], last_sample: None, pod }
    }

    pub fn add(&mut self, metrics: &PodMetrics, is_node_full: bool) {
        let window = metrics.window;
        // A sample is served until the next is taken, and some providers' windows overlap.
        let is_new_for = self.last_sample.map(|last| metrics.timestamp.duration_since(last));
        let seconds =
            is_new_for.iter().map(|it| it.as_secs_f64()).fold(window.as_secs_f64(), f64::min);
        if seconds <= 0.0 {
            return;
        }
        self.last_sample = Some(metrics.timestamp);
        for (container, totals) in self.pod.containers.iter().zip(&mut self.totals) {
            let Some(sample) = metrics.containers.iter().find(|it| it.name == container.name)
            else {
                continue;
            };
            let [cores, bytes] = Resource::ALL.map(|resource| sample.usage.get(resource).units());
            // prometheus-adapter reports the same long window, however young the container is.
            let age = container.started.map(|it| metrics.timestamp.duration_since(it));
            let seconds = age.map_or(seconds, |age| age.as_secs_f64().clamp(0.0, seconds));
            let is_young = age.is_some_and(|age| age.as_secs_f64() < window.as_secs_f64());
            // The kubelet reports zeros as a container exits.
            if bytes == 0.0 {
                continue;
            }
            totals.peak_bytes = totals.peak_bytes.max(bytes);
            // prometheus-adapter reports no CPU until it has two scrapes.
            if cores == 0.0 && totals.seconds == 0.0 && is_young {
                continue;
            }
            totals.seconds += seconds;
            totals.cpu_seconds += cores * seconds;
            if is_node_full {
                totals.seconds_on_a_full_node += seconds;
            }
            if container.limit_cores.is_some_and(|limit| cores >= NEAR * limit) {
                totals.seconds_at_its_limit += seconds;
            }
        }
    }

    /// Leaves out the containers of which nothing was learned.
    pub fn finish(self) -> Vec<(Key, ContainerRun)> {
        let JobPod { namespace, workload, containers, has_succeeded, .. } = self.pod;
        let each = containers.into_iter().zip(self.totals).filter_map(|(container, totals)| {
            let run = totals.judge(&container, has_succeeded);
            let [namespace, workload, container] =
                [&namespace, &workload, &container.in_a_row].map(ToString::to_string);
            (run.sampled.is_some() || run.seconds.is_some())
                .then_some((Key { namespace, workload, container }, run))
        });
        each.collect()
    }
}

impl Totals {
    fn judge(&self, container: &Container, has_succeeded: bool) -> ContainerRun {
        let [was_crowded, was_throttled] = [self.seconds_on_a_full_node, self.seconds_at_its_limit]
            .map(|seconds| seconds > HELD_BACK * self.seconds);
        let unseen = container.seconds.map_or(0.0, |all| all - self.seconds);
        let is_mostly_seen = unseen <= self.seconds.min(MOST_UNSEEN_SECONDS);
        let ran_freely =
            has_succeeded && !container.has_restarted && !was_crowded && !was_throttled;
        let [requested_cores, _] = container.requests;
        let sampled = (self.seconds > 0.0).then(|| Sampled {
            cores: self.cpu_seconds / self.seconds,
            seconds: self.seconds,
            peak_bytes: self.peak_bytes,
            is_typical: ran_freely && is_mostly_seen,
        });
        let took_its_share = sampled.is_some_and(|it| it.cores >= NEAR * requested_cores);
        ContainerRun {
            sampled,
            ran_freely: ran_freely && sampled.is_some(),
            requests: container.requests,
            is_starved: was_crowded && !was_throttled && took_its_share && requested_cores > 0.0,
            seconds: container.seconds.filter(|_| has_succeeded),
        }
    }
}
