//! Brings the runs that have ended into the table, and keeps that within its ConfigMap.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{EndedRun, row};
use crate::k8s::quantity::{CPU, MEMORY, Quantity, Resource};
use crate::usage::document::{Document, Key, Record, Updated};
use crate::usage::evidence::{Evidence, HEADROOM, without_headroom};
use crate::usage::measure::day_of;
use crate::usage::size_class::{SEPARATOR, SizeClass};

/// Long enough for a monthly job to run again.
const KEEP_AFTER_ONE_RUN: SignedDuration = SignedDuration::from_hours(35 * 24);
const KEEP: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Beside the three names in a row.
const ROW_BYTES: usize = 112;

/// In format version 2, `runs` was 0 for a row that had three times what a starved run had shown.
const FORMER_GUESS: f64 = 3.0;

/// What one container of a workload has been seen to use.
pub struct LearnedUse<'a> {
    pub namespace: &'a str,
    pub workload: &'a str,
    pub container: &'a str,
    /// By resource, in cores and bytes.
    pub used: [f64; 2],
    pub runs: usize,
    pub evidence: Evidence,
}

impl Document {
    /// Gives the rows of format version 2 their evidence. Says whether there were any.
    pub fn migrate(&mut self) -> bool {
        let former =
            self.records.values_mut().filter(|it| it.learned.is_empty() && last_run(it).is_some());
        let migrate = |record: &mut Record| {
            let runs = record.runs.parse().unwrap_or_default();
            if record.runs == "0" {
                let shown = |guess: Quantity| Resource::Cpu.rounded(guess.units() / FORMER_GUESS);
                (record.amounts[CPU], record.runs) = (record.amounts[CPU].map(shown), "1".into());
            }
            let highest = record.amounts.map(|it| it.unwrap_or_default().units() / HEADROOM);
            let [free_runs, whole_runs] = record.amounts.map(|it| it.map_or(0, |_| runs));
            let evidence = Evidence {
                free_runs,
                whole_runs,
                highest,
                lowest_peak: highest[MEMORY],
                ..Evidence::default()
            };
            record.learned = evidence.to_string();
        };
        former.map(migrate).count() > 0
    }

    pub fn learned_uses(&self) -> impl Iterator<Item = LearnedUse<'_>> {
        self.records.iter().filter_map(|(Key { namespace, workload, container }, record)| {
            let evidence = Evidence::read(&record.learned)?;
            let suffix = evidence.asks.map(|asks| format!("{SEPARATOR}{asks}")).unwrap_or_default();
            let workload = workload.strip_suffix(&suffix).unwrap_or(workload);
            let used =
                |it: Resource| Some(without_headroom(it, record.amounts[it as usize]?).units());
            let mut used = Resource::ALL.map(|it| used(it).unwrap_or_default());
            // The row of a starved job is a step above what it has shown.
            used[CPU] = used[CPU].min(evidence.highest[CPU]);
            Some(LearnedUse {
                namespace,
                workload,
                container,
                used,
                runs: record.runs.parse().unwrap_or_default(),
                evidence,
            })
        })
    }

    /// The first size that is seen has the workload's plain name.
    fn key_for(&self, key: &Key, class: SizeClass) -> Key {
        let evidence = self.records.get(key).and_then(|it| Evidence::read(&it.learned));
        match evidence.is_none_or(|it| it.is_for(class)) {
            true => key.clone(),
            false => Key { workload: class.in_name(&key.workload), ..key.clone() },
        }
    }

    pub fn learn(&mut self, ended: &[EndedRun], now: Timestamp) {
        let mut by_row = BTreeMap::<_, Vec<_>>::new();
        ended.iter().for_each(|it| by_row.entry((&it.key, it.class)).or_default().push(&it.run));
        for ((key, class), runs) in by_row {
            let record = self.records.entry(self.key_for(key, class)).or_default();
            let mut evidence = Evidence::read(&record.learned).unwrap_or_default();
            row::teach(record, &mut evidence, &runs);
            record.learned = Evidence { asks: Some(class), ..evidence }.to_string();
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
    record.runs != "1"
}

/// A row with no date was written by a person.
fn last_run(record: &Record) -> Option<Timestamp> {
    match record.updated {
        Updated::At(time) => Some(time),
        Updated::Text(_) => None,
    }
}
