//! `jobpack sleep` and `jobpack wake`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::settle::Goal;
use super::{ClusterSchedules, ControllerState, failures};
use crate::cli::config;
use crate::cli::terminal::{Verdict, say, tell};
use crate::input::diagnostic::Diagnostic;
use crate::k8s::duration;
use crate::off_hours::io::round::Outcome;
use crate::off_hours::{
    ClaimState, ClusterState, ManualOverride, Phase, PoolReport, Step, UnscheduledPools,
};
use crate::policy::schedule::Schedule;
use crate::policy::schedule::calendar::SleepState;
use crate::runtime::clock;
use crate::runtime::executor::single_threaded_runtime;

#[derive(Debug, clap::Args)]
pub struct Sleep {
    /// The name of an OffHours schedule
    name: String,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
pub struct Wake {
    /// The name of an OffHours schedule
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Every schedule, and every pool that jobpack has blocked, with or without a controller
    #[arg(long, conflicts_with = "name")]
    all: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
struct Options {
    /// Hold for this long, and not until the next scheduled transition; 0 goes back to the schedule
    #[arg(long = "for", value_name = "DURATION", value_parser = duration::parse)]
    lasting: Option<Duration>,
    /// Say what would happen, and write nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Return only when the pools are empty, or can launch again
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long, and exit with 1; the hold stays [default: never]
    #[arg(long, value_name = "DURATION", requires = "wait", value_parser = duration::parse)]
    timeout: Option<Duration>,
    #[command(flatten)]
    config: config::Args,
}

impl Sleep {
    pub fn run(self) -> anyhow::Result<Verdict> {
        single_threaded_runtime()?.block_on(self.options.hold(SleepState::Asleep, Some(&self.name)))
    }
}

impl Wake {
    pub fn run(self) -> anyhow::Result<Verdict> {
        single_threaded_runtime()?
            .block_on(self.options.hold(SleepState::Awake, self.name.as_deref()))
    }
}

impl Options {
    async fn hold(&self, state: SleepState, name: Option<&str>) -> anyhow::Result<Verdict> {
        let mut cluster =
            ClusterSchedules::open(self.config.cluster.required(state.verb()), &self.config)
                .await?;
        let since = clock::now();
        let until = self.lasting.map(|lasting| since.checked_add(lasting)).transpose();
        let hold = ManualOverride { state, since, until: until.context("--for is too long")? };
        let held = match name {
            Some(name) => vec![cluster.schedule(name)?.clone()],
            None => cluster.published.clone(),
        };
        let is_over = self.lasting.is_some_and(|lasting| lasting.is_zero());
        if name.is_none() && !is_over {
            // Then every pool counts as dropped.
            cluster.schedules.clear();
        }
        let is_to_sleep = state == SleepState::Asleep && !is_over;
        if self.dry_run {
            return rehearse(&cluster, &held, name, hold).await;
        }
        // A controller goes by its own schedules, and the two would undo each other's writes. Nor
        // may a file that was never deployed end jobs while the controller is away.
        if (is_to_sleep || cluster.controller == ControllerState::Live)
            && let Some(difference) = held.iter().find_map(|schedule| cluster.difference(schedule))
        {
            bail!(difference);
        }
        let mut refusals = Vec::new();
        if is_to_sleep {
            refusals = refusals_under(&cluster, &held, hold).await?;
        }

        // A wake makes no ConfigMap, which would stand in the chart's way. The pools keep its hold.
        let is_stored = is_to_sleep || cluster.with_holds.is_some();
        for schedule in &held {
            if is_stored {
                cluster.pools.config_map.hold(&schedule.name, hold).await?;
            }
            say(format_args!(
                "{}.",
                Phase::of(&schedule.calendar, Some(hold), since).show(schedule)
            ));
        }
        // A controller that comes later may know these schedules, and must not find them held asleep.
        for other in cluster.with_holds.iter().flatten().filter(|_| name.is_none()) {
            if held.iter().all(|schedule| schedule.name != *other) {
                cluster.pools.config_map.hold(other, hold).await?;
            }
        }
        if is_to_sleep {
            cluster.warn_unless_live("only `jobpack wake` or a controller will end this sleep");
        }
        if !is_over {
            let unstored = name.filter(|_| !is_stored).map(|name| (name.to_owned(), Some(hold)));
            let Self { wait, timeout, .. } = *self;
            let unscheduled = match name {
                Some(_) => UnscheduledPools::KeepWakes,
                None if is_stored => UnscheduledPools::Wake(hold),
                None => UnscheduledPools::Clear,
            };
            let unstored = unstored.into_iter().collect();
            let goal = Goal { state, only: name, unstored, unscheduled, wait, timeout };
            let reports = goal.reach(&cluster).await?;
            let mut late: Vec<_> = reports.iter().filter_map(refusal).collect();
            late.retain(|refusal| is_to_sleep && !refusals.contains(refusal));
            tell_refusals(&late);
            refusals.extend(late);
        } else if !is_stored {
            end_on_pools(&cluster, &held, hold).await?;
        }
        Ok(if refusals.is_empty() { Verdict::Fine } else { Verdict::Findings })
    }
}

async fn survey_under(
    cluster: &ClusterSchedules,
    held: &[Schedule],
    hold: ManualOverride,
) -> anyhow::Result<ClusterState> {
    let (mut survey, _) = cluster.pools.survey(!cluster.schedules.is_empty()).await?;
    survey.holds.extend(held.iter().map(|schedule| (schedule.name.clone(), Some(hold))));
    Ok(survey)
}

/// With no ConfigMap, a controller would never learn that the hold has ended.
async fn end_on_pools(
    cluster: &ClusterSchedules,
    held: &[Schedule],
    hold: ManualOverride,
) -> anyhow::Result<()> {
    let survey = survey_under(cluster, held, hold).await?;
    for desired in survey.desired_states(&cluster.schedules, hold.since) {
        let is_held = held.iter().any(|schedule| desired.schedule_name() == Some(&schedule.name));
        if let Some(step) = desired.hold_step().filter(|_| is_held) {
            let taken = cluster.pools.take(&step).await;
            taken.with_context(|| format!("{}: cannot {step}", desired.name))?;
        }
    }
    Ok(())
}

/// Tells them, and fails if no pool is left: a hold would lie in wait until the cause was mended.
async fn refusals_under(
    cluster: &ClusterSchedules,
    held: &[Schedule],
    hold: ManualOverride,
) -> anyhow::Result<Vec<String>> {
    let survey = survey_under(cluster, held, hold).await?;
    let mut desired_states = survey.desired_states(&cluster.schedules, hold.since);
    desired_states.retain(|desired| {
        held.iter().any(|schedule| desired.schedule_name() == Some(&schedule.name))
    });
    let reports = desired_states.iter().map(|desired| desired.report(None, hold.since));
    let refusals: Vec<_> = reports.filter_map(|report| refusal(&report)).collect();
    tell_refusals(&refusals);
    ensure!(refusals.len() < desired_states.len(), "no pool can sleep, so nothing was changed");
    Ok(refusals)
}

fn refusal(report: &PoolReport) -> Option<String> {
    Some(format!("{} will not sleep: {}", report.title(), report.refusal.as_ref()?))
}

fn tell_refusals(refusals: &[String]) {
    refusals.iter().for_each(|refusal| tell(&Diagnostic::error(refusal)));
}

async fn rehearse(
    cluster: &ClusterSchedules,
    held: &[Schedule],
    name: Option<&str>,
    hold: ManualOverride,
) -> anyhow::Result<Verdict> {
    let outcomes = cluster.round(name).look(&survey_under(cluster, held, hold).await?).await;
    for schedule in held {
        let phase = Phase::of(&schedule.calendar, Some(hold), hold.since);
        writeln!(io::stdout(), "{} (dry run)", phase.show(schedule))?;
    }
    for Outcome { report, work } in &outcomes {
        // The lines above have told of the hold.
        let steps = work.left.iter().filter(|step| !matches!(step, Step::Hold(_)));
        let steps = steps.map(|step| format!("would {step}"));
        let claim_reports =
            report.node_claims.iter().filter(|claim| claim.state != ClaimState::Stays);
        for line in steps.chain(claim_reports.map(ToString::to_string)) {
            writeln!(io::stdout(), "  {}: {line}", report.node_pool)?;
        }
    }
    let mut findings = failures(&outcomes);
    if hold.state == SleepState::Asleep {
        let refusals = outcomes.iter().filter_map(|outcome| refusal(&outcome.report));
        findings.extend(refusals.map(Diagnostic::error));
    }
    findings.iter().for_each(tell);
    Ok(if findings.is_empty() { Verdict::Fine } else { Verdict::Findings })
}
