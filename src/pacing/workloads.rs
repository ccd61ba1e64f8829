//! What the latest pods have shown. It is known at once, where a learned row takes minutes to reach a pod.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::Pod;
use crate::k8s::summary::PodSummary;
use crate::usage::size_class::SizeClass;
use crate::workload::recognition::Recognition;

/// Long enough for a daily job to run again.
pub const REMEMBERED_FOR: Duration = Duration::from_hours(26);
/// Until a namespace's first pod has started. If it takes longer, the plan sees that as it goes.
const ASSUMED_START_TIME: Duration = Duration::from_secs(5);
/// The share of the way that an estimate moves towards the latest measurement.
const STEP: f64 = 0.3;

/// The same for the pods of one workload in one namespace that ask for about as much.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkloadId {
    name: u64,
    class: u64,
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

impl WorkloadId {
    pub fn new(namespace: &str, workload: &str, class: Option<SizeClass>) -> Self {
        Self { name: hash((namespace, workload)), class: class.map_or(0, hash) }
    }

    /// The attempts at a job that has no name still have something in common.
    pub fn of(pod: &PodSummary) -> Option<Self> {
        let (recognition, class) = (Recognition::of(&pod.metadata), SizeClass::of_summary(pod));
        let name = recognition.learned_workloads(&pod.metadata).next();
        let named = name.map(|name| Self::new(&pod.metadata.namespace, &name, Some(class)));
        named.or_else(|| {
            Some(Self { name: hash(recognition.retry_key(&pod.metadata)?), class: hash(class) })
        })
    }

    pub fn of_any_size(self) -> Self {
        Self { class: 0, ..self }
    }
}

#[derive(Debug, Default)]
pub struct RecentPods {
    run_times: HashMap<WorkloadId, Estimate>,
    /// From a pod's binding until it runs, by namespace.
    start_times: HashMap<Box<str>, Estimate>,
}

#[derive(Clone, Copy, Debug)]
struct Estimate {
    time: Duration,
    updated: SystemTime,
}

impl Estimate {
    fn move_towards(&mut self, latest: Self) {
        self.time = self.time.mul_f64(1.0 - STEP) + latest.time.mul_f64(STEP);
        self.updated = latest.updated;
    }
}

impl RecentPods {
    /// `pod` is as it was last seen running.
    pub fn note_success(&mut self, pod: &Pod, now: SystemTime) -> Option<()> {
        let run = pod.run?;
        let latest = Estimate { time: now.duration_since(run.since?).ok()?, updated: now };
        self.run_times.entry(run.workload?).or_insert(latest).move_towards(latest);
        Some(())
    }

    pub fn note_start(&mut self, namespace: &str, took: Duration, now: SystemTime) {
        let latest = Estimate { time: took, updated: now };
        self.start_times.entry(namespace.into()).or_insert(latest).move_towards(latest);
    }

    pub fn forget_old(&mut self, now: SystemTime) {
        self.run_times.retain(|_, it| it.updated + REMEMBERED_FOR > now);
        self.start_times.retain(|_, it| it.updated + REMEMBERED_FOR > now);
    }

    /// By its row, or else by its siblings that have ended.
    pub fn run_time_of(&self, pod: &Pod) -> Option<Duration> {
        let run = pod.run?;
        run.expected.or_else(|| Some(self.run_times.get(&run.workload?)?.time))
    }

    pub fn start_time_in(&self, namespace: &str) -> Duration {
        self.start_times.get(namespace).map_or(ASSUMED_START_TIME, |it| it.time)
    }
}
