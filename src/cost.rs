//! The ledger of node-hours, by day, namespace and workload. No I/O and no clock.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

/// In jobpack's namespace.
pub const CONFIG_MAP: &str = "jobpack-cost";
pub const KEY: &str = "cost.csv";
const HEADER: [&str; 9] =
    ["day", "namespace", "workload", "enforced", "used", "unused", "spare", "empty", "cpu"];
pub const KEPT_DAYS: i64 = 90;
/// Today has more, so that a workload can grow into one of the largest.
const ROWS_OF_TODAY: usize = 1000;
const ROWS_OF_A_DAY: usize = 100;

/// An empty name stands for all others, and for the nodes that never had a job.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Payer {
    pub namespace: Box<str>,
    pub workload: Box<str>,
    /// A policy has changed its pods.
    pub is_enforced: bool,
}

/// In node-seconds, but for `cpu`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Charge {
    pub used: f64,
    /// Requested, and not used.
    pub unused: f64,
    /// The room beside the jobs on a node.
    pub spare: f64,
    /// Before a node's first job, and after its last.
    pub empty: f64,
    /// The CPU-seconds that the jobs used.
    pub cpu: f64,
}

impl Charge {
    pub fn idle(&self) -> f64 {
        self.spare + self.empty
    }

    pub fn total(&self) -> f64 {
        self.used + self.unused + self.idle()
    }

    pub fn map(self, each: impl Fn(f64) -> f64) -> Self {
        let [used, unused, spare, empty, cpu] =
            [self.used, self.unused, self.spare, self.empty, self.cpu].map(each);
        Self { used, unused, spare, empty, cpu }
    }
}

impl AddAssign for Charge {
    fn add_assign(&mut self, other: Self) {
        self.used += other.used;
        self.unused += other.unused;
        self.spare += other.spare;
        self.empty += other.empty;
        self.cpu += other.cpu;
    }
}

impl FromIterator<Charge> for Charge {
    fn from_iter<I: IntoIterator<Item = Self>>(charges: I) -> Self {
        let mut sum = Self::default();
        charges.into_iter().for_each(|charge| sum += charge);
        sum
    }
}

/// Days are in UTC.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger(BTreeMap<Date, BTreeMap<Payer, Charge>>);

impl Ledger {
    /// A line that cannot be read costs only itself.
    pub fn read(csv: &[u8]) -> Self {
        let mut reader =
            csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(csv);
        let mut ledger = Self::default();
        ledger.extend(
            reader
                .deserialize::<(Date, Payer, Charge)>()
                .flatten()
                .filter(|row| row.2.total().is_finite()),
        );
        ledger
    }

    pub fn to_csv(&self) -> anyhow::Result<Vec<u8>> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        writer.write_record(HEADER)?;
        for (day, payer, charge) in self.rows() {
            writer.serialize((day, payer, charge.map(|it| (it * 10.0).round() / 10.0)))?;
        }
        Ok(writer.into_inner()?)
    }

    pub fn rows(&self) -> impl Iterator<Item = (Date, &Payer, Charge)> + Clone {
        self.0
            .iter()
            .flat_map(|(day, rows)| rows.iter().map(|(payer, charge)| (*day, payer, *charge)))
    }

    /// Those of pods that no policy changed, up to the day on which enforcement began.
    pub fn before_enforcement(&self) -> Charge {
        let first =
            self.rows().find(|(_, payer, _)| payer.is_enforced).map_or(Date::MAX, |row| row.0);
        self.rows()
            .filter(|(day, payer, _)| *day <= first && !payer.is_enforced)
            .map(|row| row.2)
            .collect()
    }

    /// Bounds its size. Of the days that are too old, only the sum from before enforcement stays.
    pub fn trim(&mut self, today: Date) {
        let oldest = today.saturating_sub(KEPT_DAYS.days());
        let kept = self.0.split_off(&oldest.saturating_add(1.day()));
        let expired = Self(std::mem::replace(&mut self.0, kept));
        if !expired.0.is_empty() {
            // The mark tells the next trim that enforcement has begun.
            let mark = expired
                .rows()
                .any(|row| row.1.is_enforced)
                .then(|| Payer { is_enforced: true, ..Payer::default() });
            let day = expired.0.keys().copied().next().unwrap_or(oldest);
            self.extend([(day, Payer::default(), expired.before_enforcement())]);
            self.extend(mark.map(|mark| (day, mark, Charge::default())));
        }
        for (day, rows) in &mut self.0 {
            let most = if *day < today { ROWS_OF_A_DAY } else { ROWS_OF_TODAY };
            fold_smallest(rows, most / 4, |payer| {
                (!payer.workload.is_empty()).then(|| Payer { workload: "".into(), ..payer.clone() })
            });
            let other =
                |payer: &Payer| Payer { is_enforced: payer.is_enforced, ..Payer::default() };
            fold_smallest(rows, most * 3 / 4, |payer| {
                (payer.workload.is_empty() && !payer.namespace.is_empty()).then(|| other(payer))
            });
        }
    }
}

/// Of the rows that have a parent, all but the `most` largest are added to that.
fn fold_smallest(
    rows: &mut BTreeMap<Payer, Charge>,
    most: usize,
    parent: impl Fn(&Payer) -> Option<Payer>,
) {
    let mut ranked = Vec::from_iter(
        rows.iter().filter_map(|(payer, charge)| Some((*charge, payer.clone(), parent(payer)?))),
    );
    ranked.sort_by(|a, b| b.0.total().total_cmp(&a.0.total()));
    for (charge, payer, parent) in ranked.into_iter().skip(most) {
        rows.remove(&payer);
        *rows.entry(parent).or_default() += charge;
    }
}

impl Extend<(Date, Payer, Charge)> for Ledger {
    fn extend<I: IntoIterator<Item = (Date, Payer, Charge)>>(&mut self, rows: I) {
        for (day, payer, charge) in rows {
            *self.0.entry(day).or_default().entry(payer).or_default() += charge;
        }
    }
}

#[test]
fn the_ledger_stays_small_loses_no_hour_and_keeps_the_time_before_enforcement() {
    let (mut ledger, first) = (Ledger::default(), Date::constant(2027, 1, 1));
    let charge = Charge { used: 1.0, empty: 2.0, cpu: 16.0, ..Charge::default() };
    for (number, day) in (0..120).map(|number| (number, first + number.days())) {
        // The pods of one namespace opt out for good.
        let payers = (0..400).map(|it| Payer {
            namespace: format!("team,\"{}", it % 200).into(),
            workload: format!("job-{it}").into(),
            is_enforced: number >= 3 && it > 0,
        });
        ledger.extend(payers.map(|payer| (day, payer, charge)));
        ledger.trim(day);
    }
    assert_eq!(Ledger::read(&ledger.to_csv().unwrap()), ledger);
    assert!(ledger.rows().count() <= 90 * 102 + ROWS_OF_TODAY);
    let recent = ledger.rows().filter(|row| row.0 > first + 29.days());
    assert_eq!(Charge::from_iter(recent.map(|row| row.2)).total(), 90.0 * 400.0 * 3.0);
    assert_eq!(ledger.before_enforcement().cpu, (3.0 * 400.0 + 1.0) * 16.0);
}
