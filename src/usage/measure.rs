//! Measures runs from metrics that arrive slice by slice, in order of time.
//!
//! Only the pods of the current slice are held in detail. A run that has ended is one number.

mod counter;
mod estimate;
mod identity;
mod pod;
mod pod_run;
mod sample;
mod source;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

pub use self::estimate::{Rules, RunStatistics, WELL_SEEN_SECONDS, nearest_rank};
use self::identity::Nameless;
use self::pod::Pod;
pub use self::pod_run::PodRun;
pub use self::sample::{IdentityHint, PodName, Reading, Sample};
use super::document::{Key, Record, Records, Updated};
use crate::k8s::{duration, names};

#[derive(Debug, Default)]
pub struct Measurements {
    pub containers: BTreeMap<Key, RunStatistics>,
    /// Each pod's, if the tracker was asked to keep them.
    pub runs: Option<Vec<PodRun>>,
    pub pods: usize,
    pub pods_without_owner_series: usize,
    pub pods_not_batch: usize,
    pub pods_lacking_labels: usize,
    pub has_start_times: bool,
    /// Counters that count from their first scrape, for which start times are of no use.
    pub has_offset_counters: bool,
    pub has_memory: bool,
    pub has_requests: bool,
}

impl Measurements {
    /// The rows, and those that the containers with too few runs would have had.
    pub fn rows(&self, rules: Rules) -> (Records, Records) {
        let (mut rows, mut too_few) = (Records::new(), Records::new());
        for (key, statistics) in &self.containers {
            let record = Record {
                amounts: statistics.amounts(rules),
                runs: statistics.measured_runs().to_string(),
                updated: Updated::At(day_of(statistics.last_seen)),
                duration: statistics.duration(rules).map(duration::format).unwrap_or_default(),
                ..Record::default()
            };
            let has_enough = statistics.measured_runs() >= rules.min_runs;
            if has_enough { &mut rows } else { &mut too_few }.insert(key.clone(), record);
        }
        (rows, too_few)
    }

    /// The containers of whose runs too little was seen to lower a row.
    pub fn barely_seen(&self) -> BTreeSet<Key> {
        let found = self.containers.iter().filter(|(_, statistics)| statistics.is_barely_seen());
        found.map(|(key, _)| key.clone()).collect()
    }
}

/// So that two builds on one day agree.
pub(super) fn day_of(unix_seconds: f64) -> Timestamp {
    const DAY: i64 = 24 * 60 * 60;
    Timestamp::from_second(unix_seconds as i64 / DAY * DAY).unwrap_or_default()
}

#[derive(Debug, Default)]
pub struct RunTracker {
    open: HashMap<PodName, Pod>,
    closed: Measurements,
}

impl RunTracker {
    /// One that also keeps each pod's run, which takes far more memory.
    pub fn keeping_runs() -> Self {
        let closed = Measurements { runs: Some(Vec::new()), ..Measurements::default() };
        Self { closed, ..Self::default() }
    }

    pub fn keeps_runs(&self) -> bool {
        self.closed.runs.is_some()
    }

    pub fn note_creation(&mut self, name: &PodName, time: f64) {
        self.open.get_mut(name).into_iter().for_each(|pod| pod.created = Some(time));
    }

    /// Takes the pods that ran in the next slice. All others have ended.
    pub fn begin_slice(&mut self, running: impl IntoIterator<Item = PodName>) {
        let mut earlier = std::mem::take(&mut self.open);
        for name in running {
            self.open
                .entry(name)
                .or_insert_with_key(|name| earlier.remove(name).unwrap_or_default());
        }
        let mut ended: Vec<_> = earlier.into_iter().collect();
        ended.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        ended.into_iter().for_each(|(name, pod)| self.close(&name, &pod));
    }

    /// Returns whether that pod is one of this slice.
    pub fn identify(&mut self, name: &PodName, hint: IdentityHint<'_>) -> bool {
        let Some(pod) = self.open.get_mut(name) else { return false };
        pod.identity.add(&name.name, hint);
        true
    }

    /// The pods of this slice that can have a row, in order.
    pub fn identified(&self) -> Vec<PodName> {
        let identified = self.open.iter().filter(|(_, pod)| pod.identity.workload().is_ok());
        let mut names: Vec<_> = identified.map(|(name, _)| name.clone()).collect();
        names.sort_unstable();
        names
    }

    pub fn note(&mut self, name: &PodName, container: &str, reading: Reading<'_>) {
        let pod = self.open.get_mut(name).filter(|pod| pod.identity.workload().is_ok());
        let Some(pod) = pod else { return };
        if names::is_dns_label(container) && names::is_dns_label(&name.namespace) {
            self.closed.has_start_times |= matches!(reading, Reading::Created { .. });
            self.closed.has_memory |= matches!(reading, Reading::Memory { .. });
            self.closed.has_requests |= matches!(reading, Reading::Request(..));
            pod.containers.entry(container.to_owned()).or_default().note(reading);
        }
    }

    pub fn note_success(&mut self, name: &PodName, time: f64) {
        self.open.get_mut(name).into_iter().for_each(|pod| pod.succeeded = Some(time));
    }

    pub fn finish(mut self) -> Measurements {
        self.begin_slice([]);
        self.closed
    }

    fn close(&mut self, name: &PodName, pod: &Pod) {
        self.closed.pods += 1;
        let workload = match pod.identity.workload() {
            Ok(workload) => workload,
            Err(Nameless::NoOwnerSeries) => return self.closed.pods_without_owner_series += 1,
            Err(Nameless::NotBatch) => return self.closed.pods_not_batch += 1,
            Err(Nameless::LacksLabels) => return self.closed.pods_lacking_labels += 1,
        };
        if let Some(runs) = &mut self.closed.runs {
            runs.extend(PodRun::all_of(pod, &name.namespace, workload));
        }
        for (container_name, container) in &pod.containers {
            self.closed.has_offset_counters |= container.has_offset_counter();
            let runs = container.runs();
            if runs.is_empty() {
                continue;
            }
            let key = Key {
                namespace: name.namespace.clone(),
                workload: workload.to_owned(),
                container: pod.identity.container_in_a_row(container_name).to_owned(),
            };
            let statistics = self.closed.containers.entry(key).or_default();
            runs.into_iter().for_each(|run| statistics.add(container, run));
            if let Some((end, start)) = pod.succeeded.zip(container.last_start()) {
                statistics.add_duration(end - start);
            }
        }
    }
}

#[cfg(test)]
mod tests;
