//! Carries out a hold, or follows the controller as it does.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};

use super::{ClusterSchedules, ControllerState, failures};
use crate::cli::terminal::{say, tell};
use crate::input::words::count;
use crate::off_hours::io::events::EventRecorder;
use crate::off_hours::io::round::{Outcome, Writes};
use crate::off_hours::{ManualOverrides, PoolReport, PoolState, Step, UnscheduledPools};
use crate::policy::schedule::calendar::SleepState;

/// Also lets the scheduler see a cordon before the node's pods are read again.
const PAUSE: Duration = Duration::from_secs(1);
/// Without --wait, for objects that others write to at the same moment.
const MOST_ROUNDS: usize = 10;

pub struct Goal<'a> {
    pub state: SleepState,
    pub only: Option<&'a str>,
    /// A hold that is stored is read anew in each round, so that a later one ends this command.
    pub unstored: ManualOverrides,
    pub unscheduled: UnscheduledPools,
    pub wait: bool,
    pub timeout: Option<Duration>,
}

impl Goal<'_> {
    /// Gives the pools as they stood last.
    pub async fn reach(&self, cluster: &ClusterSchedules) -> anyhow::Result<Vec<PoolReport>> {
        let has_controller = cluster.controller == ControllerState::Live;
        // Whoever wakes a pool wants it at once. A sleep is the controller's, if there is one.
        let mut acts = self.state == SleepState::Awake || !has_controller;
        let (started, mut recorder) = (Instant::now(), EventRecorder::new(&cluster.client));
        let (mut told, mut round) = (HashSet::new(), 0);
        loop {
            round += 1;
            let outcomes = match self.round(cluster, acts).await {
                // A wait can take hours, and outlast an upgrade of the control plane.
                Err(error) if self.wait && round > 1 && !self.is_late(started) => {
                    say(format_args!("Trying again: {error:#}"));
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                outcomes => outcomes?,
            };
            let works = || outcomes.iter().map(|outcome| &outcome.work);
            if works().any(|work| !work.taken.is_empty()) {
                recorder.record(&outcomes).await;
            }
            let mut faults = works().flat_map(|work| &work.failures);
            if acts && has_controller && faults.clone().any(|fault| fault.error.is_forbidden()) {
                say("This account may not do it itself, so the controller will.");
                acts = false;
            } else if faults.any(|fault| fault.error.is_refusal() || !self.wait) {
                failures(&outcomes).iter().for_each(tell);
                ensure!(
                    acts,
                    "cannot follow every pool; the controller carries out the hold anyway"
                );
                bail!("not every pool could {}; the hold stays", self.state.verb());
            }
            let is_busy = |work: &Writes| !work.taken.is_empty() || !work.left.is_empty();
            let is_busy = acts && works().any(is_busy);
            let reports: Vec<_> = outcomes.iter().map(|outcome| &outcome.report).collect();
            let mut left = works().flat_map(|work| &work.left);
            let owes_copy = acts && left.any(|step| matches!(step, Step::Hold(_)));
            let is_reached = self.is_reached(&reports)? && !owes_copy;
            if is_reached || self.wait || !is_busy {
                let event = reports.iter().filter_map(|report| progress(report));
                event.filter(|line| told.insert(line.clone())).for_each(say);
            }
            if is_reached || !self.wait && !is_busy {
                return Ok(outcomes.into_iter().map(|outcome| outcome.report).collect());
            }
            ensure!(self.wait || round < MOST_ROUNDS, "the pools keep changing; try --wait");
            ensure!(
                !self.is_late(started),
                "gave up waiting; the hold stays, and `jobpack status` follows it"
            );
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn round(&self, cluster: &ClusterSchedules, acts: bool) -> anyhow::Result<Vec<Outcome>> {
        let (mut survey, _) = cluster.pools.survey(!cluster.schedules.is_empty()).await?;
        survey.holds.extend(self.unstored.clone());
        survey.unscheduled = self.unscheduled;
        let round = cluster.round(self.only);
        let mut outcomes = if acts { round.act(&survey).await } else { round.look(&survey).await };
        // A hold takes no right to write pools: the controller copies it from the ConfigMap.
        for Outcome { work, .. } in &mut outcomes {
            work.failures.retain(|fault| !(fault.is_of_hold && fault.error.is_forbidden()));
        }
        Ok(outcomes)
    }

    fn is_late(&self, started: Instant) -> bool {
        self.timeout.is_some_and(|timeout| started.elapsed() > timeout)
    }

    fn is_reached(&self, reports: &[&PoolReport]) -> anyhow::Result<bool> {
        let (under_way, reached) = match self.state {
            SleepState::Awake => (PoolState::Waking, PoolState::Awake),
            SleepState::Asleep => (PoolState::Draining, PoolState::Asleep),
        };
        for report in reports.iter().filter(|report| report.refusal.is_none()) {
            let is_on_course = [under_way, reached].contains(&report.state);
            ensure!(is_on_course, "the hold has ended or was replaced: {}", report.cause);
        }
        Ok(reports.iter().all(|report| report.state != under_way))
    }
}

fn progress(report: &PoolReport) -> Option<String> {
    let state = match report.state {
        PoolState::Refused => return None,
        PoolState::Draining => {
            let left = count(report.node_claims.len(), "node", "nodes");
            let held = report.waiting().map(|held| format!("; {held}")).unwrap_or_default();
            format!("draining, with {left} left{held}")
        }
        state => state.into_str().into(),
    };
    Some(format!("{}: {state}", report.node_pool))
}
