//! Adds up the samples of one pod, and judges whether they show what it needs.

use jiff::Timestamp;

use super::metrics::PodMetrics;
use super::pod::{Container, JobPod, Outcome};
use crate::k8s::memory_kill::MemoryKill;
use crate::k8s::quantity::Resource;
use crate::usage::document::Key;
use crate::usage::measure::WELL_SEEN_SECONDS;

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
    pub(super) outcome: Outcome,
    pub sampled: Option<Sampled>,
    pub own_cores: f64,
    /// If the pod succeeded.
    pub seconds: Option<f64>,
    pub kill: Option<MemoryKill>,
}

#[derive(Clone, Copy)]
pub struct Sampled {
    pub cores: f64,
    pub peak_bytes: f64,
    /// It took all the CPU that a full node would give it, so it may want more.
    pub is_starved: bool,
    /// It succeeded, and samples cover enough of it to show its peak.
    pub is_whole: bool,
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
    pub fn finish(&self) -> impl Iterator<Item = (Key, ContainerRun)> {
        let each = self.pod.containers.iter().zip(&self.totals).map(|(container, totals)| {
            let run = ContainerRun {
                outcome: self.pod.outcome,
                sampled: totals.judge(container, self.pod.outcome),
                own_cores: container.own_cores,
                seconds: container.seconds.filter(|_| self.pod.outcome == Outcome::Succeeded),
                kill: None,
            };
            (self.key_of(container), run)
        });
        each.filter(|(_, run)| {
            run.sampled.is_some() && run.outcome != Outcome::Failed || run.seconds.is_some()
        })
    }

    /// A kill counts at once, since the pod may run on.
    pub fn killed(&self) -> Option<(Key, ContainerRun)> {
        let kill = self.pod.kill.clone()?;
        let mut containers = self.pod.containers.iter().zip(&self.totals);
        let (container, totals) = containers.find(|(it, _)| it.name == kill.container)?;
        let (outcome, own_cores) = (Outcome::Failed, container.own_cores);
        let sampled = totals.judge(container, outcome);
        Some((
            self.key_of(container),
            ContainerRun { outcome, sampled, own_cores, seconds: None, kill: Some(kill) },
        ))
    }

    fn key_of(&self, container: &Container) -> Key {
        let [namespace, workload, container] =
            [&self.pod.namespace, &self.pod.workload, &container.in_a_row].map(ToString::to_string);
        Key { namespace, workload, container }
    }
}

impl Totals {
    fn judge(&self, container: &Container, outcome: Outcome) -> Option<Sampled> {
        let cores = (self.seconds > 0.0).then(|| self.cpu_seconds / self.seconds)?;
        let [was_crowded, was_throttled] = [self.seconds_on_a_full_node, self.seconds_at_its_limit]
            .map(|seconds| seconds > HELD_BACK * self.seconds);
        let unseen = container.seconds.map_or(0.0, |all| all - self.seconds);
        Some(Sampled {
            cores,
            peak_bytes: self.peak_bytes,
            is_starved: was_crowded && !was_throttled && cores >= NEAR * container.requested_cores,
            is_whole: outcome == Outcome::Succeeded
                && !container.has_restarted
                && self.seconds >= WELL_SEEN_SECONDS
                && unseen <= self.seconds.min(MOST_UNSEEN_SECONDS),
        })
    }
}
