//! Plays a trace in each way that is of interest, and sets the outcomes side by side.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::admission::Admission;
use super::cluster::Cluster;
use super::model::{Model, hours};
use super::outcome::{Outcome, rounded};
use super::scenario::Scenario;
use super::spot::{self, SpotComparison};
use super::trace::{Trace, Workload};
use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;
use crate::input::words::count;
use crate::k8s::duration;
use crate::k8s::quantity::Resource;
use crate::policy::{Direction, Policy, PolicySet};
use crate::usage::UsageTable;

const WINDOW_TO_TRY: Duration = Duration::from_mins(30);
const DELAY_TO_TRY: Duration = Duration::from_mins(1);
const WORKLOADS_LISTED: usize = 10;

pub struct Study {
    trace: Trace,
    /// Each scenario edits a set of its own.
    policies: Vec<Arc<Source>>,
    usage: UsageTable,
    model: Model,
    /// Each with what users would write, or with why it would change nothing.
    changes: Vec<(String, Result<Scenario, &'static str>)>,
    /// With the policies' own `maxRunTime`, if they have `spot`.
    spot: Option<Option<Duration>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub runs: usize,
    pub workloads: usize,
    /// The CPU that the runs used, on full nodes that cost nothing while empty.
    pub floor_node_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor_cost: Option<f64>,
    pub spread: Outcome,
    pub most_allocated: Outcome,
    pub packed: Outcome,
    pub jobpack: Outcome,
    /// What each would make of `jobpack`, by itself.
    pub changes: Vec<Change>,
    /// With no spot, the outcome is `jobpack`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spot: Option<SpotComparison>,
    /// Under `jobpack`, the dearest first.
    pub top_workloads: Vec<WorkloadShare>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub change: String,
    pub saved_node_hours: f64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadShare {
    #[serde(flatten)]
    pub workload: Workload,
    pub runs: usize,
    /// A node's hours are shared among the pods on it, by their CPU.
    pub node_hours: f64,
    pub floor_node_hours: f64,
}

impl Study {
    pub fn new(
        trace: Trace,
        policies: Vec<Arc<Source>>,
        usage: UsageTable,
        model: Model,
    ) -> Result<Self, Vec<Diagnostic>> {
        let set = PolicySet::parse(&policies)?;
        let any = |test: fn(&Policy) -> bool| set.all().iter().any(test);
        let window =
            match any(|it| it.pace.iter().any(|it| it.settings.start_within() < WINDOW_TO_TRY)) {
                true => Ok(Scenario::StartWithin(WINDOW_TO_TRY)),
                false if any(|it| it.pace.is_some()) => {
                    Err("the policies have that window, or a longer one")
                }
                false => Err("no policy has `pace`"),
            };
        let delay = match model.scale_down_delay > DELAY_TO_TRY {
            true => Ok(Scenario::ScaleDownDelay(DELAY_TO_TRY)),
            false => Err("it is no longer than that"),
        };
        let both = match any(|it| it.sizing.iter().any(|it| it.direction != Direction::Both)) {
            true if trace.has_requests() => Ok(Scenario::DirectionBoth),
            true => Err("the trace has no `requested`, so each run asks for what it uses"),
            false => Err("no policy only raises requests"),
        };
        let changes = vec![
            (format!("startWithin: {}", duration::format(WINDOW_TO_TRY)), window),
            (format!("scale-down delay {}", duration::format(DELAY_TO_TRY)), delay),
            ("direction: both".into(), both),
        ];
        let spot = set.all().iter().filter_map(|it| Some(it.spot.as_ref()?.max_run_time)).max();
        Ok(Self { trace, policies, usage, model, changes, spot })
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub fn model(&self) -> &Model {
        &self.model
    }

    fn scenarios(&self) -> Vec<Scenario> {
        let changes = self.changes.iter().filter_map(|(_, scenario)| scenario.ok());
        [Scenario::Spread, Scenario::MostAllocated, Scenario::Packed, Scenario::Jobpack]
            .into_iter()
            .chain(changes)
            .chain(self.spot_scenarios())
            .collect()
    }

    fn spot_scenarios(&self) -> Vec<Scenario> {
        let longest = self.trace.runs.iter().map(|run| run.duration).max().unwrap_or_default();
        self.model.spot.map(|_| spot::scenarios(self.spot.flatten(), longest)).unwrap_or_default()
    }

    /// How often [`Self::compare`] reports a run.
    pub fn runs_to_play(&self) -> usize {
        self.scenarios().len() * self.trace.len()
    }

    pub(super) fn play(&self, scenario: Scenario, on_run: &dyn Fn()) -> Result<Outcome> {
        let given =
            PolicySet::parse(&self.policies).map_err(|_| anyhow!("the policies are invalid"))?;
        let (model, inputs) =
            (scenario.model(&self.model), (scenario.policies(given), &self.usage));
        let admission = Admission::new(&self.trace, inputs, &model, scenario);
        Cluster::new(&self.trace, model, admission).play(on_run)
    }

    /// Each on a thread of its own.
    fn play_all(&self, scenarios: &[Scenario], on_run: &(dyn Fn() + Sync)) -> Result<Vec<Outcome>> {
        std::thread::scope(|scope| {
            let plays = scenarios.iter().map(|it| scope.spawn(|| self.play(*it, on_run)));
            let ended = Vec::from_iter(plays).into_iter().map(|play| play.join());
            ended.map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    pub fn compare(&self, on_run: &(dyn Fn() + Sync)) -> Result<Comparison> {
        let mut outcomes = self.play_all(&self.scenarios(), on_run)?.into_iter();
        let mut next = || outcomes.next().ok_or_else(|| anyhow!("a scenario was not played"));
        let (spread, most_allocated, packed, jobpack) = (next()?, next()?, next()?, next()?);
        let (mut changes, mut notes) = (Vec::new(), self.notes(&jobpack));
        for (change, scenario) in self.changes.iter().cloned() {
            match scenario {
                Ok(_) => {
                    let outcome = next()?;
                    let saved_node_hours = rounded(jobpack.node_hours - outcome.node_hours);
                    changes.push(Change { change, saved_node_hours, outcome });
                }
                Err(why) => notes.push(format!("Not tried: {change}, since {why}.")),
            }
        }
        let mut shares = self.shares(&jobpack);
        let floor: f64 = shares.iter().map(|it| it.floor_node_hours).sum();
        shares.truncate(WORKLOADS_LISTED);
        for share in &mut shares {
            [share.node_hours, share.floor_node_hours] =
                [share.node_hours, share.floor_node_hours].map(rounded);
        }
        Ok(Comparison {
            runs: self.trace.len(),
            workloads: self.trace.workloads.len(),
            floor_node_hours: rounded(floor),
            floor_cost: self.model.price.map(|price| rounded(price * floor)),
            spot: SpotComparison::of(&jobpack, self.spot_scenarios().into_iter().zip(outcomes)),
            spread,
            most_allocated,
            packed,
            jobpack,
            changes,
            top_workloads: shares,
            notes,
        })
    }

    fn notes(&self, jobpack: &Outcome) -> Vec<String> {
        let Model { node_cpu, node_memory, scale_up_delay, scale_down_delay, .. } = self.model;
        let [up, down] = [scale_up_delay, scale_down_delay].map(duration::format);
        let (cpus, memory) = (node_cpu.units(), Resource::Memory.format_amount(node_memory));
        let mut notes = vec![format!(
            "Simulated: nodes of {cpus} CPUs and {memory} arrive in {up}, and go once they have been \
             empty for {down}."
        )];
        if self.spot.is_some() && self.model.spot.is_none() {
            notes.push(
                "The policies' `spot` is left out; give --spot-discount and --reclaim-rate.".into(),
            );
        }
        if jobpack.log.unpatched_runs > 0 {
            notes.push(format!(
                "No policy changed {}. Each is played as the pod of a Job with no labels.",
                count(jobpack.log.unpatched_runs, "run", "runs")
            ));
        }
        if self.trace().cancelled > 0 {
            let runs = count(self.trace().cancelled, "run", "runs");
            notes.push(format!("Left out as cancelled: {runs} of a negative duration."));
        }
        notes
    }

    fn shares(&self, outcome: &Outcome) -> Vec<WorkloadShare> {
        let unplayed = |workload: &Workload| WorkloadShare {
            workload: workload.clone(),
            runs: 0,
            node_hours: 0.0,
            floor_node_hours: 0.0,
        };
        let mut shares = Vec::from_iter(self.trace.workloads.iter().map(unplayed));
        for run in &self.trace.runs {
            shares[run.workload].runs += 1;
            shares[run.workload].floor_node_hours +=
                hours(run.duration) * run.cpu.units() / self.model.node_cpu.units();
        }
        for stay in &outcome.log.stays {
            shares[self.trace.runs[stay.run].workload].node_hours += stay.node_hours;
        }
        shares.sort_by(|a, b| b.node_hours.total_cmp(&a.node_hours));
        shares
    }
}
