//! Brings the runs that have ended into the table, and keeps that within its ConfigMap.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::EndedRun;
use super::run::ContainerRun;
use crate::k8s::duration;
use crate::k8s::quantity::{Quantity, Resource};
use crate::usage::document::{Document, Key, Record, Updated};
use crate::usage::measure::{Rules, RunStatistics, day_of};

/// The share of the way that a row goes down towards a lower measurement, by resource.
const FALL: [f64; 2] = [0.1, 0.05];
const DURATION_FALL: f64 = 0.3;
/// A starved run shows only the share that it got. Its row would rise by the headroom alone, and
/// packing would overload nodes for many runs. So the next run gets room to show what it needs.
const STARVED_FACTOR: f64 = 3.0;
/// In `runs`, marks a row that is such a guess.
const GUESSED: &str = "0";
/// Long enough for a monthly job to run again.
const KEEP_AFTER_ONE_RUN: SignedDuration = SignedDuration::from_hours(35 * 24);
const KEEP: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Beside the three names in a row.
const ROW_BYTES: usize = 48;

/// Those of one container since the table was last written.
#[derive(Debug, Default)]
struct EndedRuns {
    count: usize,
    all: RunStatistics,
    starved: RunStatistics,
    has_free_run: bool,
    /// The highest, by resource.
    requests: [f64; 2],
}

impl EndedRuns {
    fn add(&mut self, run: ContainerRun) {
        self.count += 1;
        self.has_free_run |= run.ran_freely;
        self.requests = [0, 1].map(|index| self.requests[index].max(run.requests[index]));
        run.seconds.into_iter().for_each(|seconds| self.all.add_duration(seconds));
        if let Some(sampled) = run.sampled {
            self.all.add_sampled(sampled);
            if run.is_starved {
                self.starved.add_sampled(sampled);
            }
        }
    }

    fn teach(&self, record: &mut Record) {
        let has_typical_run = self.all.measured_runs() > 0;
        let ends_a_guess = record.runs == GUESSED && self.has_free_run;
        let may_lower = has_typical_run && !self.all.is_barely_seen();
        let share = |usual: f64| if ends_a_guess { 1.0 } else { usual };

        // The runs that got the most were the least starved, and a multiple of those is far too much.
        let [starved_cpu, _] = self.starved.amounts(Rules { percentile: 50.0, ..Rules::DEFAULT });
        if ends_a_guess {
            // Back to what the starved run showed, which a glimpse must not lower.
            let shown = |guess: Quantity| Resource::Cpu.rounded(guess.units() / STARVED_FACTOR);
            record.amounts[0] = record.amounts[0].map(shown);
        }
        let [cpu, _] = record.amounts;
        let guess = starved_cpu.filter(|seen| !self.has_free_run && Some(*seen) > cpu);
        for (resource, new) in Resource::ALL.into_iter().zip(self.all.amounts(Rules::DEFAULT)) {
            let fall = match resource {
                Resource::Cpu if ends_a_guess && has_typical_run => 1.0,
                _ if may_lower => FALL[resource as usize],
                _ => 0.0,
            };
            let cell = &mut record.amounts[resource as usize];
            // A policy may lower a request to its row, and these runs do not show that less is enough.
            let is_sure = cell.is_some() || may_lower;
            let new = new.filter(|new| is_sure || new.units() > self.requests[resource as usize]);
            let followed = new.map(|new| follow(cell.map(Quantity::units), new.units(), fall));
            *cell = followed.map(|units| resource.rounded(units)).or(*cell);
        }
        if let Some(seen) = guess {
            let guess = Resource::Cpu.rounded(seen.units() * STARVED_FACTOR);
            record.amounts[0] = record.amounts[0].max(Some(guess));
            record.runs = GUESSED.into();
        } else if record.runs != GUESSED || ends_a_guess {
            let before: usize = record.runs.parse().unwrap_or_default();
            record.runs = before.saturating_add(self.count).to_string();
        }
        if let Some(new) = self.all.duration(Rules::DEFAULT) {
            let old = duration::parse(&record.duration).ok().map(|it| it.as_secs_f64());
            let seconds = follow(old, new.as_secs_f64(), share(DURATION_FALL));
            record.duration = duration::format(Duration::try_from_secs_f64(seconds).unwrap_or(new));
        }
    }
}

/// Up at once, and down by a share of the way.
fn follow(old: Option<f64>, new: f64, fall: f64) -> f64 {
    old.map_or(new, |old| new.max(old - (old - new) * fall))
}

impl Document {
    pub fn learn(&mut self, ended: &[EndedRun], now: Timestamp) {
        let mut by_key = BTreeMap::<_, EndedRuns>::new();
        ended.iter().for_each(|it| by_key.entry(&it.key).or_default().add(it.run.clone()));
        for (key, runs) in by_key {
            let record = self.records.entry(key.clone()).or_default();
            runs.teach(record);
            record.updated = Updated::At(day_of(now.as_second() as f64));
        }
        self.records.retain(|_, record| {
            let keep = if has_recurred(record) { KEEP } else { KEEP_AFTER_ONE_RUN };
            record.has_a_value()
                && last_run(record).is_none_or(|time| now.duration_since(time) <= keep)
        });
    }

    /// Drops about a tenth of the table, from the namespaces that take the most of it. So a namespace
    /// loses no row while another has more. Comments go before any row does. Says whether anything was left to drop.
    pub fn shrink(&mut self) -> bool {
        if self.drop_comments() {
            return true;
        }
        let had_rows = !self.records.is_empty();
        let bytes =
            |key: &Key| key.namespace.len() + key.workload.len() + key.container.len() + ROW_BYTES;
        let mut ranked = Vec::from_iter(&self.records);
        ranked.sort_by_key(|(_, record)| {
            std::cmp::Reverse((has_recurred(record), last_run(record).unwrap_or(Timestamp::MAX)))
        });
        let mut taken = BTreeMap::<&str, usize>::new();
        let mut by_depth = Vec::from_iter(ranked.into_iter().map(|(key, _)| {
            let depth = taken.entry(&key.namespace).or_default();
            *depth += bytes(key);
            (*depth, key.clone())
        }));
        by_depth.sort_unstable();
        for (_, key) in by_depth.split_off(by_depth.len() * 9 / 10) {
            self.records.remove(&key);
        }
        had_rows
    }
}

fn has_recurred(record: &Record) -> bool {
    ![GUESSED, "1"].contains(&&*record.runs)
}

/// A row with no date was written by a person.
fn last_run(record: &Record) -> Option<Timestamp> {
    match record.updated {
        Updated::At(time) => Some(time),
        Updated::Text(_) => None,
    }
}
