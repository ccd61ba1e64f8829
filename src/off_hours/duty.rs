//! Decides which pools should sleep. Whatever is in doubt stays awake.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::pool::LIMITS;
use super::{Holds, Phase, Pool, Schedule, Selection, State, Step};

/// The cluster as a whole.
#[derive(Debug, Default)]
pub struct Survey {
    /// `None` without Karpenter's CRDs.
    pub pools: Option<Vec<Pool>>,
    pub holds: Holds,
    /// The pools that jobpack runs on, each with one of its pods there.
    pub hosts: BTreeMap<String, String>,
    /// The pools that have a node with our cordon.
    pub cordoned: BTreeSet<String>,
}

/// What one pool should be.
#[derive(Debug)]
pub struct Duty<'a> {
    /// Empty for a selector that matches no pool.
    pub name: String,
    /// `None` if it does not exist.
    pub pool: Option<&'a Pool>,
    /// `None` for one that no schedule has any more.
    pub rule: Option<(&'a Schedule, Phase)>,
    pub refusal: Option<String>,
    pub has_our_cordons: bool,
}

impl Schedule {
    fn has(&self, pool: &Pool) -> bool {
        match &self.pools {
            Selection::Named(names) => names.contains(&pool.name),
            Selection::Labelled(conditions) => conditions.iter().all(|condition| {
                condition.accepts(pool.labels.get(&*condition.key).map(String::as_str))
            }),
        }
    }
}

impl Survey {
    /// For every pool that a schedule has, or that still bears a mark of ours.
    pub fn duties<'a>(&'a self, schedules: &'a [Schedule], now: Timestamp) -> Vec<Duty<'a>> {
        let mut duties = Vec::new();
        for schedule in schedules {
            let hold = self.holds.get(&schedule.name).copied().flatten();
            let rule = Some((schedule, Phase::of(&schedule.calendar, hold, now)));
            duties.extend(self.names_in(schedule).into_iter().map(|name| {
                let duty = self.duty_to_wake(name);
                Duty { refusal: self.refusal(&duty, schedule, schedules), rule, ..duty }
            }));
        }
        let marked = self.all_pools().filter(|pool| pool.is_marked()).map(|pool| &pool.name);
        let mut dropped: BTreeSet<_> = marked.chain(&self.cordoned).collect();
        dropped.retain(|name| duties.iter().all(|duty| duty.name != **name));
        duties.extend(dropped.into_iter().map(|name| self.duty_to_wake(name)));
        duties
    }

    /// They would come back to life if their schedule were edited, or a new one took its name.
    pub fn stale_holds(&self, schedules: &[Schedule], now: Timestamp) -> Vec<&str> {
        let stale = self.holds.iter().filter(|(name, hold)| {
            let schedule = schedules.iter().find(|schedule| schedule.name == **name);
            schedule.is_none_or(|s| hold.is_some_and(|hold| hold.is_over(&s.calendar, now)))
        });
        stale.map(|(name, _)| name.as_str()).collect()
    }

    fn all_pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.iter().flatten()
    }

    fn names_in<'a>(&'a self, schedule: &'a Schedule) -> Vec<&'a str> {
        if let Selection::Named(names) = &schedule.pools {
            return names.iter().map(String::as_str).collect();
        }
        let matching = self.all_pools().filter(|pool| schedule.has(pool));
        let names: Vec<_> = matching.map(|pool| pool.name.as_str()).collect();
        if names.is_empty() { vec![""] } else { names }
    }

    fn duty_to_wake(&self, name: &str) -> Duty<'_> {
        Duty {
            name: name.into(),
            pool: self.all_pools().find(|pool| pool.name == name),
            rule: None,
            refusal: None,
            has_our_cordons: self.cordoned.contains(name),
        }
    }

    fn refusal(&self, duty: &Duty<'_>, schedule: &Schedule, all: &[Schedule]) -> Option<String> {
        let Some(pool) = duty.pool else {
            let why = match (&self.pools, &schedule.pools) {
                (None, _) => {
                    "the cluster has no karpenter.sh/v1 NodePools; install Karpenter 1.0 or later"
                }
                (_, Selection::Named(_)) => "there is no such NodePool; mend `nodePools`",
                (_, Selection::Labelled(_)) => {
                    "no NodePool has these labels in its own metadata; mend `nodePoolSelector`"
                }
            };
            return Some(why.into());
        };
        Some(if pool.is_static {
            "it is static, so Karpenter would replace its nodes; set its `replicas` to 0 instead"
                .into()
        } else if let Some(pod) = self.hosts.get(&pool.name) {
            format!(
                "jobpack runs on it ({pod}), so nothing would wake it; move jobpack to other nodes"
            )
        } else if let Some(other) = all.iter().find(|s| s.name != schedule.name && s.has(pool)) {
            format!("the schedule `{}` has it too; leave it to one of them", other.name)
        } else if pool.spare_limit().is_none() {
            format!("it uses every limit that could block it; free one of {}", LIMITS.join(", "))
        } else if self.holds.get(&schedule.name) == Some(&None) {
            format!("its hold cannot be read; replace that with `jobpack wake {}`", schedule.name)
        } else {
            return None;
        })
    }
}

impl Duty<'_> {
    pub fn schedule_name(&self) -> Option<&str> {
        self.rule.map(|(schedule, _)| schedule.name.as_str())
    }

    pub fn is_to_sleep(&self) -> bool {
        self.refusal.is_none() && self.rule.is_some_and(|(_, phase)| phase.state == State::Asleep)
    }

    pub fn pool_step(&self, now: Timestamp) -> Option<Step> {
        let pool = self.pool?;
        match self.is_to_sleep() {
            true if pool.block().is_none() => Some(Step::Block(pool.clone(), pool.new_block(now)?)),
            false if pool.is_marked() => Some(Step::Unblock(pool.clone())),
            _ => None,
        }
    }

    /// When protected pods are ended, if ever. It counts from the block and not from the window, so
    /// that jobs get their full time after a late start too.
    pub(super) fn force_at(&self, now: Timestamp) -> Option<Timestamp> {
        let (schedule, _) = self.rule.filter(|_| self.is_to_sleep())?;
        let since = self.pool?.block().map_or(now, |block| block.since.min(now));
        since.checked_add(schedule.patience?).ok()
    }
}
