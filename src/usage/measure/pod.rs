//! What has been seen of one pod's containers, until the pod has ended.

use std::collections::{BTreeMap, HashMap};

use super::counter::{Attempt, Counter, LONGEST_GAP_SECONDS, Use};
use super::{Reading, Sample};

/// One container of one pod, with all its restarts.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub last_seen: f64,
    /// The average, or `None` if too little of it was seen.
    pub cores: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Container {
    /// By series, each with its container's id. Scrapers sample at different times, so their series
    /// cannot be joined into one.
    counters: BTreeMap<u64, (String, Counter)>,
    /// By container id.
    starts: HashMap<String, Vec<f64>>,
    pub peak_bytes: Option<f64>,
    pub throttled_share: f64,
    /// By resource.
    pub requests: [Option<f64>; 2],
}

impl Container {
    pub fn note(&mut self, reading: Reading<'_>) {
        match reading {
            Reading::Cpu { series, id, samples } => {
                let new = || (id.to_owned(), Counter::default());
                let (_, counter) = self.counters.entry(series).or_insert_with(new);
                samples.iter().copied().filter(Sample::is_usable).for_each(|s| counter.add(s));
            }
            Reading::Start { id, time } => self.starts.entry(id.to_owned()).or_default().push(time),
            Reading::Memory(bytes) => {
                self.peak_bytes = Some(bytes.max(self.peak_bytes.unwrap_or(0.0)))
            }
            Reading::Throttled(share) => self.throttled_share = self.throttled_share.max(share),
            Reading::Request(resource, amount) => self.requests[resource as usize] = Some(amount),
        }
    }

    /// More than one if the pod's name was used again. A second scraper adds to the CPU seconds and
    /// to the elapsed time alike, so it does not move the average.
    pub fn runs(&self) -> Vec<Run> {
        let starts_of = |id| self.starts.get(id).map_or(&[][..], Vec::as_slice);
        let mut attempts: Vec<Attempt> = self
            .counters
            .values()
            .flat_map(|(id, counter)| counter.attempts(starts_of(id)))
            .collect();
        attempts.sort_by(|a, b| a.first_seen.total_cmp(&b.first_seen));

        let mut runs: Vec<(f64, Use)> = Vec::new();
        for attempt in attempts {
            let used = attempt.used.unwrap_or_default();
            match runs.last_mut() {
                Some((last_seen, total))
                    if attempt.first_seen - *last_seen <= LONGEST_GAP_SECONDS =>
                {
                    *last_seen = last_seen.max(attempt.last_seen);
                    *total =
                        Use { cpu: total.cpu + used.cpu, elapsed: total.elapsed + used.elapsed };
                }
                _ => runs.push((attempt.last_seen, used)),
            }
        }
        runs.into_iter().map(|(last_seen, total)| Run { last_seen, cores: total.cores() }).collect()
    }
}

/// Why a pod cannot have a row, from the least to the most that is known of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Nameless {
    #[default]
    NoOwnerSeries,
    /// Its owner is no Job or Workflow, or it is Argo's agent.
    NotBatch,
}

/// Ordered so that the better of two findings is the greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Identity {
    None(Nameless),
    Owner(String),
    Annotation(String),
    Label(String),
}

impl Identity {
    pub fn workload(&self) -> Result<&str, Nameless> {
        match self {
            Self::None(reason) => Err(*reason),
            Self::Owner(name) | Self::Annotation(name) | Self::Label(name) => Ok(name),
        }
    }
}

impl Default for Identity {
    fn default() -> Self {
        Self::None(Nameless::default())
    }
}

#[derive(Debug, Default)]
pub struct Pod {
    pub identity: Identity,
    pub containers: BTreeMap<String, Container>,
}
