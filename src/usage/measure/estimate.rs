//! From the runs of one workload's container to the amounts of its row.

use super::pod::{Container, Run};
use crate::quantity::{Quantity, Resource};

/// A run counts as throttled if it hit its limit in more than this share of scheduler periods.
const THROTTLED_PERIODS: f64 = 0.25;
/// A container is flagged if one in this many of its runs was.
const THROTTLED_ONE_IN: usize = 10;

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// From 0 to 100.
    pub percentile: f64,
    /// A share, which is added.
    pub headroom: f64,
    pub min_runs: usize,
}

#[derive(Debug, Default)]
pub struct Evidence {
    /// Of each run that could be measured.
    cores: Vec<f64>,
    pub glimpsed_runs: usize,
    pub throttled_runs: usize,
    peak_bytes: Option<f64>,
    pub last_seen: f64,
    /// By resource, each with when its run was last seen.
    requests: [Option<(f64, f64)>; 2],
}

impl Evidence {
    pub(super) fn add(&mut self, container: &Container, run: Run) {
        match run.cores {
            Some(cores) => {
                self.cores.push(cores);
                self.throttled_runs += usize::from(container.throttled_share > THROTTLED_PERIODS);
            }
            None => self.glimpsed_runs += 1,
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

    /// In cores or bytes, of the latest run that has one.
    pub fn request(&self, resource: Resource) -> Option<f64> {
        self.requests[resource as usize].map(|(_, request)| request)
    }

    pub fn measured_runs(&self) -> usize {
        self.cores.len()
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled_runs * THROTTLED_ONE_IN >= self.measured_runs().max(1)
    }

    /// By resource.
    pub fn amounts(&self, rules: Rules) -> [Option<Quantity>; 2] {
        let mut cores = self.cores.clone();
        cores.sort_by(f64::total_cmp);
        // The nearest rank is a run that happened, and with few runs it is the busiest.
        let rank = (rules.percentile * cores.len() as f64 / 100.0).ceil() as usize;
        let used = [
            cores.get(rank.saturating_sub(1)).copied(),
            self.peak_bytes.filter(|bytes| *bytes > 0.0),
        ];
        Resource::ALL.map(|resource| {
            Some(resource.rounded(used[resource as usize]? * (1.0 + rules.headroom)))
        })
    }
}
