//! Counts the pods that stay gated, writes on them why they wait, and checks with dry runs that the API server would
//! let us remove their gates.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use super::queued_pod::QueuedPod;
use crate::pacing::plan::{Plan, PodWrite};
use crate::pacing::throttle::is_within;
use crate::pacing::{State, WaitReason};

/// Most pods go sooner, and cost no write.
const EXPLAIN_AFTER: Duration = Duration::from_secs(10);
const REVISE_AFTER: Duration = Duration::from_secs(30);
/// The API server keeps an Event for an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(30 * 60);

pub fn explain_and_dry_run<'q, 'a: 'q>(
    state: &State,
    waiting: impl Iterator<Item = (&'q QueuedPod<'a>, WaitReason)>,
    now: SystemTime,
    plan: &mut Plan,
) {
    let (mut to_try, mut to_explain) = (BTreeMap::new(), Vec::new());
    // Each namespace gets one dry run. Prefer a pod whose gate could not be removed, and of those the one that was
    // refused longest ago. Otherwise take the newest pod.
    let dry_run_rank = |(queued, wait): (&QueuedPod<'_>, WaitReason)| {
        let refused =
            queued.history().and_then(|it| it.refused).filter(|_| wait == WaitReason::Refused);
        (refused.map(std::cmp::Reverse), queued.unbound.created)
    };
    for (queued, wait) in waiting {
        plan.counts.count(wait);
        let patience_ends = queued.limits.end_of(queued.limits.patience, queued.unbound.created);
        let times =
            [queued.limits.held_until, queued.limits.start_limit, patience_ends].into_iter();
        let times = times.chain((wait == WaitReason::Start).then_some(queued.release_by));
        plan.next_due = times.filter(|time| *time > now).chain(plan.next_due).min();
        if queued.is_write_blocked {
            continue;
        }
        if state.namespaces.is_due_a_try(&queued.pod.namespace, wait == WaitReason::Refused, now) {
            let chosen = to_try.entry(&*queued.pod.namespace).or_insert((queued, wait));
            *chosen = std::cmp::max_by_key((queued, wait), *chosen, |it| dry_run_rank(*it));
        }
        to_explain.extend(needs_explanation(queued, wait, now).then_some((queued, wait)));
    }
    if to_try.is_empty() && to_explain.is_empty() {
        return;
    }

    let mut to_try: Vec<_> = to_try.into_values().collect();
    to_try.sort_by_key(|(it, _)| state.namespaces.get(&it.pod.namespace).and_then(|it| it.tried));
    let tries = to_try.iter().map(|&(queued, wait)| match queued.overdue(now) {
        // It may be only the dry run that is refused.
        Some(why) if wait == WaitReason::Refused => {
            queued.step(PodWrite::Release { node: None, why })
        }
        _ => queued.step(PodWrite::DryRun),
    });
    let tries: Vec<_> = tries.take(state.dry_runs.tokens(now)).collect();

    let writes = plan.steps.iter().chain(&tries).filter(|step| step.order != PodWrite::DryRun);
    let written: HashSet<_> = writes.map(|step| &step.pod).collect();
    let unwritten = to_explain.into_iter().filter(|(queued, _)| !written.contains(queued.uid));
    let explanations = unwritten.map(|(queued, wait)| {
        queued.step(PodWrite::Explain(queued.condition(queued.unbound.is_marked, wait, now)))
    });
    let explanations: Vec<_> = explanations.take(state.explanations.tokens(now)).collect();
    // Put the dry runs ahead of the marks, of which there can be thousands. A refused dry run is how we learn to stop
    // gating pods that we could not release.
    let first_mark = plan
        .steps
        .iter()
        .position(|step| matches!(step.order, PodWrite::Mark(_) | PodWrite::Reserve(_)));
    let at = first_mark.unwrap_or(plan.steps.len());
    plan.steps.splice(at..at, tries);
    plan.steps.extend(explanations);
}

fn needs_explanation(queued: &QueuedPod<'_>, wait: WaitReason, now: SystemTime) -> bool {
    let Some((said, at)) = queued.history().and_then(|history| history.explained) else {
        return wait == WaitReason::Refused || queued.unbound.waited(now) >= EXPLAIN_AFTER;
    };
    let is_current =
        said == wait && (queued.unbound.reported == Some(wait) || queued.tracked.is_unmarkable());
    wait == WaitReason::Refused && said != wait
        || !is_within(if is_current { REPEAT_AFTER } else { REVISE_AFTER }, Some(at), now)
}
