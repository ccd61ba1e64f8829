//! How the runs that have just ended change their row. It rises at once, and falls within a few runs.

use std::time::Duration;

use super::pod::Outcome;
use super::run::{ContainerRun, Sampled};
use crate::k8s::duration;
use crate::k8s::quantity::{CPU, MEMORY, Quantity, Resource};
use crate::usage::document::Record;
use crate::usage::evidence::{ABOUT, Evidence, HEADROOM};
use crate::usage::measure::{Rules, nearest_rank};

/// By resource, the power to which each run brings the ratio of the row to what was measured. So a row of
/// sixty times the CPU is within a third of it after four runs.
const FADE: [f64; 2] = [0.5, 0.8];
/// The same for the extremes on which lowering rests.
const SLOW_FADE: f64 = 0.97;
const DURATION_FALL: f64 = 0.3;
/// A starved run shows only what it got. The next is given this many times that.
const STARVED_STEP: f64 = 1.25;

pub fn teach(record: &mut Record, evidence: &mut Evidence, runs: &[&ContainerRun]) {
    // A run that failed may have spun or leaked, so it shows nothing of what a good one needs.
    let good = runs.iter().filter(|run| run.outcome != Outcome::Failed);
    let sampled = Vec::from_iter(good.filter_map(|run| Some((*run, run.sampled?))));
    let mut used = record.amounts.map(|amount| amount.map(|it| it.units() / HEADROOM));
    used[CPU] = cores(used[CPU], evidence, &sampled, runs);
    used[MEMORY] = bytes(used[MEMORY], evidence, &sampled);
    for run in runs {
        let Some(kill) = &run.kill else { continue };
        let need = kill.need(run.sampled.map_or(0.0, |it| it.peak_bytes));
        used[MEMORY] = Some(need.max(used[MEMORY].unwrap_or_default())).filter(|it| *it > 0.0);
        evidence.highest[MEMORY] = evidence.highest[MEMORY].max(need);
        (evidence.whole_runs, evidence.killed_at) = (0, evidence.killed_at.max(kill.limit));
    }
    evidence.killed_at.take_if(|limit| evidence.highest[MEMORY] * HEADROOM < limit.units());
    record.amounts = Resource::ALL
        .map(|it| -> Option<Quantity> { Some(it.rounded(used[it as usize]? * HEADROOM)) });
    record.runs = record.runs.parse().unwrap_or(0_usize).saturating_add(runs.len()).to_string();

    if let Some(new) =
        high_percentile(runs.iter().filter_map(|run| run.seconds).filter(|it| *it >= 0.0))
    {
        let old = duration::parse(&record.duration).map_or(new, |it| it.as_secs_f64());
        let seconds = new.max(old - (old - new) * DURATION_FALL);
        record.duration =
            duration::format(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    }
}

fn cores(
    old: Option<f64>,
    evidence: &mut Evidence,
    sampled: &[(&ContainerRun, Sampled)],
    all: &[&ContainerRun],
) -> Option<f64> {
    let unstarved = Vec::from_iter(sampled.iter().filter(|(_, it)| !it.is_starved));
    let had_no_unstarved_run = evidence.free_runs == 0;
    let succeeded = unstarved.iter().filter(|(run, _)| run.outcome == Outcome::Succeeded).count();
    evidence.free_runs = evidence.free_runs.saturating_add(succeeded as u32);
    if let Some(most) = sampled.iter().map(|(_, it)| it.cores).reduce(f64::max) {
        evidence.highest[CPU] = fade(Some(evidence.highest[CPU]), most, SLOW_FADE, unstarved.len());
    }

    // A run that used no more than it asks for may only have shared its node with a busy pod.
    let starved = sampled.iter().filter(|(_, it)| it.is_starved).map(|(run, it)| {
        let wants_more =
            had_no_unstarved_run && unstarved.is_empty() && it.cores > run.own_cores * ABOUT;
        it.cores * if wants_more { STARVED_STEP } else { 1.0 }
    });
    let (measured, at_least) =
        (high_percentile(unstarved.iter().map(|(_, it)| it.cores)), high_percentile(starved));
    let unseen =
        all.iter().filter(|run| run.outcome == Outcome::Succeeded && run.sampled.is_none());
    let estimate = match (measured, high_percentile(unseen.clone().map(|run| run.own_cores))) {
        (Some(new), _) => {
            Some(fade(old.filter(|_| !had_no_unstarved_run), new, FADE[CPU], unstarved.len()))
        }
        // Nothing else would ever correct the row of a job whose good runs are too short to be sampled.
        (None, Some(own)) if had_no_unstarved_run && sampled.is_empty() => {
            old.map(|old| old.min(fade(Some(old), own, FADE[CPU], unseen.count())))
        }
        (None, _) => old,
    };
    estimate.into_iter().chain(at_least).reduce(f64::max)
}

fn bytes(
    old: Option<f64>,
    evidence: &mut Evidence,
    sampled: &[(&ContainerRun, Sampled)],
) -> Option<f64> {
    let peaks = || sampled.iter().map(|(_, it)| it.peak_bytes);
    let Some(new) = high_percentile(peaks()) else { return old };
    let whole =
        Vec::from_iter(sampled.iter().filter(|(_, it)| it.is_whole).map(|(_, it)| it.peak_bytes));
    evidence.highest[MEMORY] =
        fade(Some(evidence.highest[MEMORY]), peaks().fold(0.0, f64::max), SLOW_FADE, whole.len());
    if let Some(lowest) = whole.iter().copied().reduce(f64::min) {
        // It fades upwards.
        let old = Some(evidence.lowest_peak).filter(|it| *it > 0.0).map(f64::recip);
        evidence.lowest_peak = fade(old, lowest.recip(), SLOW_FADE, whole.len()).recip();
    }
    evidence.whole_runs = evidence.whole_runs.saturating_add(whole.len() as u32);
    Some(fade(old, new, FADE[MEMORY], sampled.len()))
}

fn high_percentile(values: impl Iterator<Item = f64>) -> Option<f64> {
    nearest_rank(values.collect(), Rules::DEFAULT.percentile)
}

/// Moves an estimate towards a new measurement. A higher measurement replaces it at once. With a lower one, the ratio
/// of old to new is raised to `power` once for each run. At most four runs count, because runs that end together are
/// not independent evidence.
fn fade(old: Option<f64>, new: f64, power: f64, runs: usize) -> f64 {
    let new = new.max(f64::EPSILON);
    new * old.map_or(1.0, |old| (old / new).max(1.0).powf(power.powi(runs.min(4) as i32)))
}
