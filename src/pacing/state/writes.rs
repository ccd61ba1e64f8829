//! What the state keeps of a write, from its beginning until the watch shows it.

use std::time::{Duration, SystemTime};

use super::{State, TrackedPod};
use crate::pacing::write::{NamespaceVerdict, WriteFailure, WriteState};
use crate::pacing::{Pod, PodWrite, Resize, Stage, Step};

/// Before a write that failed is tried again.
const RETRY_DELAY: Duration = Duration::from_secs(3);
/// After this, a write that the watch has not shown has changed nothing, as when a webhook undid it.
const WATCH_LAG: Duration = Duration::from_secs(10);

impl State {
    /// Records that the write has begun, so that later plans treat it as made unless [`Self::finish`] reports a
    /// failure. Returns the pod and, if its gate could not be removed earlier, the API server's answer. Returns `None`
    /// if the step no longer applies, or its namespace takes no write now.
    pub fn begin(&mut self, step: &Step, now: SystemTime) -> Option<(&Pod, Option<&str>)> {
        let tick = self.tick();
        let tracked = self.pods.get_mut(&step.pod).filter(|tracked| {
            self.namespaces.takes_writes(&tracked.pod.namespace, now)
                && match step.order {
                    PodWrite::Withdraw => tracked.pod.is_refused(),
                    PodWrite::Resize(_) => tracked.pod.resizing.is_some(),
                    _ => tracked.pod.stage == Stage::Gated,
                }
        })?;
        let namespace = self.namespaces.entry(&tracked.pod.namespace);
        namespace.writes_under_way += 1;
        tracked.write_ends.take_if(|_| step.order != PodWrite::DryRun);
        match &step.order {
            PodWrite::Release { node, why } => {
                (namespace.served, namespace.tried) = (Some(tick), Some(now));
                (tracked.write, tracked.sent_to) =
                    (Some(WriteState::Releasing(*why)), node.clone());
            }
            PodWrite::DryRun => {
                namespace.tried = Some(now);
                self.dry_runs.spend(now);
            }
            PodWrite::Reserve(node) => {
                (tracked.write, tracked.sent_to) =
                    (Some(WriteState::Reserving(node.clone())), None);
            }
            PodWrite::Mark(_)
            | PodWrite::Explain(_)
            | PodWrite::KeepOffSpot(_)
            | PodWrite::Resize(_)
            | PodWrite::Withdraw => {
                (tracked.write, tracked.sent_to) = (Some(WriteState::Status), None);
            }
        }
        if let PodWrite::Explain(condition) = step.order {
            tracked.history.get_or_insert_default().explained = Some((condition.wait, now));
            self.explanations.spend(now);
        }
        Some((&tracked.pod, tracked.refusal()))
    }

    /// For each step that was begun. A failure comes with the API server's answer.
    pub fn finish(
        &mut self,
        step: &Step,
        namespace: &str,
        result: Result<(), (WriteFailure, &str)>,
        now: SystemTime,
    ) -> Option<NamespaceVerdict> {
        let entry = self.namespaces.entry(namespace);
        entry.writes_under_way = entry.writes_under_way.saturating_sub(1);
        let had_failed = entry.has_just_failed(now);
        // It is tried once. A pod that cannot be kept off spot must still run.
        if matches!(step.order, PodWrite::KeepOffSpot(_))
            && !matches!(result, Err((WriteFailure::Outdated, _)))
            && let Some(tracked) = self.pods.get_mut(&step.pod)
        {
            tracked.history.get_or_insert_default().is_spot_settled = true;
        }
        if let PodWrite::Resize(resize) = &step.order {
            let failure = result.err().map(|(failure, _)| failure);
            if failure == Some(WriteFailure::Unanswered) {
                entry.failed = Some(now);
            }
            let tracked = self.pods.get_mut(&step.pod)?;
            // A take-back is tried until it is made or refused, since the pod has no other way to a node.
            if *resize != Resize::TakeBack || failure.is_none_or(|it| it == WriteFailure::Refused) {
                tracked.resize = Some(resize.clone().into());
            }
            tracked.write_ends = Some(now + RETRY_DELAY);
            return None;
        }
        let Err((failure, answer)) = result else {
            return self.succeed(step, namespace, had_failed, now);
        };
        if failure != WriteFailure::Outdated {
            entry.failed = Some(now);
        }
        let tracked = self.pods.get_mut(&step.pod)?;
        if tracked.write.is_some() && step.order != PodWrite::DryRun {
            (tracked.write, tracked.write_ends) =
                (Some(WriteState::Failed(failure)), Some(now + RETRY_DELAY));
            tracked.sent_to.take_if(|_| failure != WriteFailure::Unanswered);
        }
        if failure == WriteFailure::Outdated || tracked.pod.stage != Stage::Gated {
            return None;
        }
        let history = tracked.history.get_or_insert_default();
        if !step.order.tries_the_gate() {
            history.is_unmarkable |=
                failure == WriteFailure::Refused && !matches!(step.order, PodWrite::KeepOffSpot(_));
            return None;
        }
        // One lost answer is an accident.
        let verdict = match failure {
            WriteFailure::Refused => NamespaceVerdict::Refuses,
            _ => had_failed.then_some(NamespaceVerdict::Fails)?,
        };
        (history.refusal, history.refused) = (Some(answer.into()), Some(now));
        Some(verdict)
    }

    /// For when the lead has ended. Any write that was under way may or may not have been made.
    pub fn abandon_writes(&mut self, now: SystemTime) {
        self.namespaces = Default::default();
        let under_way = |it: &&mut Box<TrackedPod>| it.write.is_some() && it.write_ends.is_none();
        for tracked in self.pods.values_mut().filter(under_way) {
            tracked.write = Some(WriteState::Failed(WriteFailure::Unanswered));
            tracked.write_ends = Some(now + RETRY_DELAY);
        }
    }

    fn succeed(
        &mut self,
        step: &Step,
        namespace: &str,
        had_failed: bool,
        now: SystemTime,
    ) -> Option<NamespaceVerdict> {
        let is_there = |tracked: &&mut Box<TrackedPod>| *tracked.pod.namespace == *namespace;
        let mut has_stuck_pods = false;
        if let Some(tracked) =
            self.pods.get_mut(&step.pod).filter(|_| step.order != PodWrite::DryRun)
        {
            tracked.write_ends = Some(now + WATCH_LAG);
        }
        if had_failed && step.order.tries_the_gate() {
            // If a stuck pod gets through, the cause is likely gone for the others too.
            let is_mended = self.pods.get(&step.pod).is_some_and(|it| it.refusal().is_some());
            let pods = self.pods.values_mut().filter(is_there);
            for history in pods.filter_map(|tracked| tracked.history.as_mut()) {
                history.refusal.take_if(|_| is_mended);
                has_stuck_pods |= history.refusal.is_some();
            }
            self.namespaces.entry(namespace).failed.take_if(|_| !has_stuck_pods);
        }
        // Admission webhooks often let any dry run pass.
        (matches!(step.order, PodWrite::Release { .. }) && !has_stuck_pods)
            .then_some(NamespaceVerdict::Allows)
    }
}
