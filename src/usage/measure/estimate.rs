//! From the runs of one workload's container to the amounts of its row.

use std::time::Duration;

use super::pod::{Container, Run};
use super::source::{LEAST_WEIGHT, Use};
use crate::k8s::quantity::{Quantity, Resource};

/// A run counts as throttled if it hit its limit in more than this share of scheduler periods.
const THROTTLED_PERIODS: f64 = 0.25;
/// A container is flagged if one in this many of its runs was.
const THROTTLED_ONE_IN: usize = 10;
/// One run that is barely long enough can be a third too low. The busiest of three hardly is.
const LEAST_TOTAL_WEIGHT: f64 = 3.0 * LEAST_WEIGHT;
/// A run's end is never seen: up to a scrape and a refresh, which is 50 s. So of a run that was
/// watched for less than this, most may be missing.
pub const WELL_SEEN_SECONDS: f64 = 60.0;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// From 0 to 100.
    pub percentile: f64,
    /// A share, which is added.
    pub headroom: f64,
    pub min_runs: usize,
}

impl Rules {
    pub const DEFAULT: Self = Self { percentile: 90.0, headroom: 0.15, min_runs: 3 };
}

#[derive(Debug, Default)]
pub struct RunStatistics {
    /// In seconds, of the runs that succeeded.
    durations: Vec<f64>,
    /// Of each run that could be measured.
    cores: Vec<f64>,
    weight: f64,
    /// What the others used at the least, where that is known.
    least_cores: Vec<f64>,
    runs: usize,
    well_seen_runs: usize,
    pub throttled_runs: usize,
    peak_bytes: Option<f64>,
    pub last_seen: f64,
    /// By resource, each with when its run was last seen.
    requests: [Option<(f64, f64)>; 2],
}

impl RunStatistics {
    pub(super) fn add(&mut self, container: &Container, run: Run) {
        self.runs += 1;
        match run.used {
            Some(used) if used.is_enough() => {
                self.cores.push(used.cores());
                self.weight += used.weight();
                self.well_seen_runs += usize::from(run.watched_seconds >= WELL_SEEN_SECONDS);
                self.throttled_runs += usize::from(container.throttled_share > THROTTLED_PERIODS);
            }
            glimpse => self.least_cores.extend(glimpse.map(Use::least_cores)),
        }
        self.peak_bytes = self.peak_bytes.into_iter().chain(container.peak_bytes).reduce(f64::max);
        self.last_seen = self.last_seen.max(run.last_seen);
        for (latest, request) in self.requests.iter_mut().zip(container.requests) {
            // A run that has just begun may not have been scraped for its requests yet.
            if request.is_some() && latest.is_none_or(|(seen, _)| seen <= run.last_seen) {
                *latest = request.map(|request| (run.last_seen, request));
            }
        }
    }

    pub fn add_duration(&mut self, seconds: f64) {
        self.durations.extend((seconds >= 0.0).then_some(seconds));
    }

    /// Without headroom, since nothing runs short of it.
    pub fn duration(&self, rules: Rules) -> Option<Duration> {
        Duration::try_from_secs_f64(nearest_rank(self.durations.clone(), rules.percentile)?).ok()
    }

    /// In cores or bytes, of the latest run that has one.
    pub fn request(&self, resource: Resource) -> Option<f64> {
        self.requests[resource as usize].map(|(_, request)| request)
    }

    pub fn measured_runs(&self) -> usize {
        if self.weight >= LEAST_TOTAL_WEIGHT { self.cores.len() } else { 0 }
    }

    pub fn glimpsed_runs(&self) -> usize {
        self.runs - self.measured_runs()
    }

    pub fn is_barely_seen(&self) -> bool {
        self.well_seen_runs * 2 < self.runs
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled_runs * THROTTLED_ONE_IN >= self.measured_runs().max(1)
    }

    /// By resource.
    pub fn amounts(&self, rules: Rules) -> [Option<Quantity>; 2] {
        // The few runs that hang for long enough to be measured must not speak for busier short
        // ones. So those can raise the amount, though never lower it.
        let cores = [self.cores.clone(), [&self.cores[..], &self.least_cores].concat()]
            .into_iter()
            .filter_map(|cores| nearest_rank(cores, rules.percentile));
        let used = [cores.reduce(f64::max), self.peak_bytes.filter(|bytes| *bytes > 0.0)];
        Resource::ALL.map(|resource| {
            Some(resource.rounded(used[resource as usize]? * (1.0 + rules.headroom)))
        })
    }
}

/// A run that happened, and with few runs the busiest.
pub fn nearest_rank(mut cores: Vec<f64>, percentile: f64) -> Option<f64> {
    cores.sort_by(f64::total_cmp);
    let rank = (percentile * cores.len() as f64 / 100.0).ceil() as usize;
    cores.get(rank.saturating_sub(1)).copied()
}
