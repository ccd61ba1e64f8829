//! Brings new rows into a table, changing as few of its lines as possible.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use jiff::{SignedDuration, Timestamp};

use super::document::{Document, Key, Record, Records, Updated};
use crate::quantity::{Quantity, Resource};

/// A row that keeps its amounts gets a new date this seldom. The shipped alert allows 30 days.
const RENEWAL: SignedDuration = SignedDuration::from_hours(14 * 24);

/// How many rows fared each way.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub added: usize,
    pub changed: usize,
    pub unchanged: usize,
    /// With no new amounts to compare them to.
    pub kept: usize,
    pub expired: usize,
}

pub struct Expiry {
    pub now: Timestamp,
    pub after: SignedDuration,
    /// When each container that was not measured last ran.
    pub still_running: BTreeMap<Key, Timestamp>,
}

impl Expiry {
    fn is_due_for_renewal(&self, updated: Timestamp, seen: Timestamp) -> bool {
        seen.duration_since(updated) >= RENEWAL.min(self.after / 3)
    }
}

/// Whether two amounts differ by more than a share of the first. Below a tenth of a CPU or 128Mi,
/// it is a share of those: from 1m to 2m is no news.
pub fn differs(resource: Resource, old: Quantity, new: Quantity, share: f64) -> bool {
    let least = match resource {
        Resource::Cpu => 0.1,
        Resource::Memory => f64::from(128 << 20),
    };
    (new.units() - old.units()).abs() > share * old.units().max(least)
}

impl Document {
    /// Amounts that differ by no more than the share `tolerance` stay as they are.
    pub fn merge(&mut self, new: Records, tolerance: f64, expiry: Option<&Expiry>) -> Changes {
        let mut changes = Changes::default();
        self.records.retain(|key, record| {
            if new.contains_key(key) {
                return true;
            }
            let stays = expiry.is_none_or(|expiry| renew_or_expire(key, record, expiry));
            *(if stays { &mut changes.kept } else { &mut changes.expired }) += 1;
            stays
        });
        for (key, record) in new {
            match self.records.entry(key) {
                Entry::Vacant(entry) => {
                    entry.insert(record);
                    changes.added += 1;
                }
                Entry::Occupied(old) => match update(old.into_mut(), record, tolerance, expiry) {
                    true => changes.changed += 1,
                    false => changes.unchanged += 1,
                },
            }
        }
        changes
    }
}

/// Returns whether the row stays. One that has no date was written by a person, and always does.
fn renew_or_expire(key: &Key, record: &mut Record, expiry: &Expiry) -> bool {
    let Updated::At(updated) = &mut record.updated else { return true };
    let Some(&seen) = expiry.still_running.get(key) else {
        return expiry.now.duration_since(*updated) <= expiry.after;
    };
    if expiry.is_due_for_renewal(*updated, seen) {
        *updated = seen;
    }
    true
}

/// Returns whether an amount changed.
fn update(old: &mut Record, new: Record, tolerance: f64, expiry: Option<&Expiry>) -> bool {
    let mut has_changed = false;
    for resource in Resource::ALL {
        let kept = &mut old.amounts[resource as usize];
        let Some(amount) = new.amounts[resource as usize] else { continue };
        if kept.is_none_or(|kept| differs(resource, kept, amount, tolerance)) {
            (*kept, has_changed) = (Some(amount), true);
        }
    }
    let is_due = match (&old.updated, &new.updated, expiry) {
        (Updated::At(updated), Updated::At(seen), Some(expiry)) => {
            expiry.is_due_for_renewal(*updated, *seen)
        }
        (_, new, _) => matches!(new, Updated::At(_)),
    };
    if has_changed || is_due {
        (old.runs, old.updated) = (new.runs, new.updated);
    }
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Source;

    const HEADER: &str = "namespace,workload,container,cpu,memory,runs,updated\n";

    /// Of one row, given from `cpu` on, on 25 December. Dates are without their time.
    fn merged(old: &str, new: &str, last_seen: Option<&str>) -> (String, Changes) {
        let table = |cells: &str| {
            let row = if cells.is_empty() { String::new() } else { format!("a,b,c,{cells}") };
            Document::parse(&Source::new("t.csv", format!("{HEADER}{row}"))).unwrap()
        };
        let day = |date: &str| format!("{date}T00:00:00Z").parse().unwrap();
        let mut document = table(old);
        let still_running = document.records.keys().cloned().zip(last_seen.map(day)).collect();
        let expiry = Expiry {
            now: day("2026-12-25"),
            after: SignedDuration::from_hours(90 * 24),
            still_running,
        };
        let changes = document.merge(table(new).records, 0.1, Some(&expiry));
        let text = String::from_utf8(document.to_csv().unwrap()).unwrap();
        (
            text.replace(HEADER, "").replace("a,b,c,", "").replace("T00:00:00Z", "").trim().into(),
            changes,
        )
    }

    #[test]
    fn a_line_changes_only_for_an_amount_that_matters_or_a_date_that_is_old() {
        for (old, new, expected, changed) in [
            ("1,1Gi,7,2026-12-20", "1090m,940Mi,8,2026-12-24", "1,1Gi,7,2026-12-20", 0),
            ("2m,8Mi,7,2026-12-20", "9m,16Mi,8,2026-12-24", "2m,8Mi,7,2026-12-20", 0),
            ("1,1Gi,7,2026-12-20", "1110m,940Mi,8,2026-12-24", "1110m,1Gi,8,2026-12-24", 1),
            ("1,1Gi,7,2026-12-20", "1,900Mi,8,2026-12-24", "1,900Mi,8,2026-12-24", 1),
            ("1,1Gi,7,2026-12-10", "1090m,1Gi,8,2026-12-24", "1,1Gi,8,2026-12-24", 0),
            ("1,1Gi,7,2026-12-20", "2,,8,2026-12-24", "2,1Gi,8,2026-12-24", 1),
            ("1,,,", "1,1Gi,8,2026-12-24", "1,1Gi,8,2026-12-24", 1),
            ("1,,,", "1,,8,2026-12-24", "1,,8,2026-12-24", 0),
        ] {
            let changes = Changes { changed, unchanged: 1 - changed, ..Changes::default() };
            assert_eq!(merged(old, new, None), (expected.into(), changes), "{old} and {new}");
        }
    }

    #[test]
    fn a_row_that_was_not_measured_stays_until_its_job_has_been_away_too_long() {
        for (old, last_seen, expected) in [
            ("1,,3,2026-11-01", None, "1,,3,2026-11-01"),
            ("1,,3,2026-09-01", None, ""),
            ("1,,3,2026-09-01", Some("2026-12-20"), "1,,3,2026-12-20"),
            ("1,,3,2026-12-19", Some("2026-12-20"), "1,,3,2026-12-19"),
            ("1,,,", None, "1,,,"),
        ] {
            let expired = usize::from(expected.is_empty());
            let changes = Changes { expired, kept: 1 - expired, ..Changes::default() };
            assert_eq!(merged(old, "", last_seen), (expected.into(), changes), "{old}");
        }
    }
}
