//! Plans whenever a change could free a pod, and has the plan carried out.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::Client;
use tokio::time::Instant;

use super::health::Health;
use super::metrics::{Metrics, Peaks};
use super::placeholders::Placeholders;
use super::shared::SharedState;
use super::writer::{Writer, Written};
use crate::pacing::{self, Plan, PodWrite};
use crate::runtime::leadership::{Feature, Leadership};

/// Changes that arrive together are planned together, and planning takes at most a third of a core.
const SHORTEST_GAP: Duration = Duration::from_millis(25);
const GAP_PER_PLANNING_TIME: u32 = 2;
/// Deadlines pass, and stuck pods give up their places, with no change to show for it.
const LONGEST_GAP: Duration = Duration::from_millis(500);

pub struct PacingReconciler {
    state: Arc<SharedState>,
    health: Arc<Health>,
    metrics: Arc<Metrics>,
    writer: Writer,
    placeholders: Placeholders,
    peaks: Peaks,
    has_gated_pods: bool,
    earliest_plan: Instant,
    next_plan: Instant,
}

impl Feature for PacingReconciler {
    async fn lead(&mut self) {
        loop {
            tokio::select! {
                () = self.state.changed(self.has_gated_pods) => self.next_plan = self.earliest_plan,
                Some(written) = self.writer.next_result() => self.finish(written),
                () = tokio::time::sleep_until(self.next_plan) => self.plan(),
            }
            self.writer.begin_more(&mut self.state.lock());
        }
    }

    fn stand_down(&mut self) {
        self.writer.abandon();
        self.placeholders.abandon();
        self.state.lock().abandon_writes(SystemTime::now());
        self.peaks = Peaks::default();
        self.metrics.note_plan(&Plan::default(), &mut self.peaks);
        self.metrics.slowed.set(0);
    }

    /// The next leader must find every release of ours in the cluster.
    async fn hand_over(&mut self) {
        while self.writer.next_result().await.is_some() {}
    }
}

impl PacingReconciler {
    pub fn new(
        client: &Client,
        leadership: Leadership,
        state: Arc<SharedState>,
        placeholders: Placeholders,
        health: Arc<Health>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            state,
            writer: Writer::new(client, leadership, Arc::clone(&metrics)),
            health,
            metrics,
            placeholders,
            peaks: Peaks::default(),
            has_gated_pods: false,
            earliest_plan: Instant::now(),
            next_plan: Instant::now(),
        }
    }

    fn finish(&mut self, Written { step, namespace, failure }: Written) {
        let result =
            failure.as_ref().map_or(Ok(()), |(failure, answer)| Err((*failure, &**answer)));
        // A failed write or a dry run causes no watch event, so ask for the next plan here.
        if result.is_err() || step.order == PodWrite::DryRun {
            self.next_plan = self.earliest_plan;
        }
        let verdict = self.state.lock().finish(&step, &namespace, result, SystemTime::now());
        if let Some(verdict) = verdict {
            let answer = failure.map(|(_, answer)| answer).unwrap_or_default();
            self.health.note_verdict(namespace, verdict, answer);
        }
    }

    fn plan(&mut self) {
        let (mut state, metrics, started) = (self.state.lock(), &self.metrics, Instant::now());
        let now = SystemTime::now();
        let plan = pacing::make_plan(&state, now);
        let took = started.elapsed();
        self.earliest_plan = Instant::now() + SHORTEST_GAP.max(took * GAP_PER_PLANNING_TIME);
        self.next_plan = self.earliest_plan.max(started + LONGEST_GAP);

        self.health.note_plan();
        metrics.plan_duration.observe(took.as_secs_f64());
        metrics.note_plan(&plan, &mut self.peaks);
        state.note_plan(&plan, now);
        match (metrics.slowed.get() == 1, state.is_slowed()) {
            (false, true) => tracing::warn!("Slowing down, as the scheduler ignores nominations"),
            (true, false) => tracing::info!("The scheduler follows nominations again"),
            _ => {}
        }
        metrics.slowed.set(state.is_slowed().into());

        self.has_gated_pods = !plan.steps.is_empty() || plan.counts.waiting() > 0;
        if !self.has_gated_pods {
            state.forget_turns(now);
        }
        self.writer.queue = plan.steps.into();
        // The webhook deletes them while pacing is paused.
        let wanted = self.health.trouble().map_or(plan.placeholders, |_| Vec::new());
        self.placeholders.keep(wanted, &state);
    }
}
