//! Prometheus metrics. Label values come from enums and policy names, never from a request.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};
use tracing_appender::non_blocking::ErrorCounter;

use crate::admission::{Event, Failure};
use crate::engine::{Reason, Snapshot, Step};
use crate::policy::{Action, Mode};

const DURATION_BUCKETS: [f64; 12] =
    [0.000_025, 0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.05, 0.25, 1.0];

/// Applied, and then each reason to skip. A series appears once it has something to count.
type OutcomeSeries = [OnceLock<IntCounter>; 1 + Reason::COUNT];

pub struct Metrics {
    registry: Registry,
    reviews: IntCounterVec,
    actions: IntCounterVec,
    /// The series of `actions` by policy, action and outcome, so that counting takes no lock.
    action_series: Vec<[OutcomeSeries; Action::ALL.len()]>,
    duration: Histogram,
    dropped_log_lines: IntCounter,
    /// The log writer keeps its own count, which is copied at each scrape.
    log_drops: Mutex<ErrorCounter>,
}

impl Metrics {
    pub fn new(
        snapshot: &Snapshot,
        rejected_rows: usize,
        log_drops: ErrorCounter,
    ) -> prometheus::Result<Self> {
        fn add<C: Collector + Clone + 'static>(
            to: &Registry,
            metric: prometheus::Result<C>,
        ) -> prometheus::Result<C> {
            let metric = metric?;
            to.register(Box::new(metric.clone()))?;
            Ok(metric)
        }
        let registry = Registry::new();
        let counters =
            |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels));
        for (name, help, count) in [
            ("jobpack_policies", "Policies in use.", snapshot.policies.all().len()),
            (
                "jobpack_usage_rows",
                "Rows of the usage table in use.",
                snapshot.usage.as_ref().map_or(0, |usage| usage.row_count()),
            ),
            ("jobpack_usage_rejected_rows", "Bad or conflicting rows left out.", rejected_rows),
        ] {
            add(&registry, IntGauge::new(name, help))?.set(count.try_into().unwrap_or(i64::MAX));
        }
        let duration = HistogramOpts::new(
            "jobpack_review_duration_seconds",
            "Time from a review's last byte to its answer.",
        );
        let metrics = Self {
            reviews: counters(
                "jobpack_reviews_total",
                "Reviews answered.",
                &["outcome", "reason"][..],
            )?,
            actions: counters(
                "jobpack_actions_total",
                "Actions of matching policies, once for each pod.",
                &["policy", "action", "outcome", "reason"],
            )?,
            duration: add(
                &registry,
                Histogram::with_opts(duration.buckets(DURATION_BUCKETS.into())),
            )?,
            dropped_log_lines: add(
                &registry,
                IntCounter::new(
                    "jobpack_log_lines_dropped_total",
                    "Log lines dropped rather than delay a review.",
                ),
            )?,
            action_series: snapshot.policies.all().iter().map(|_| Default::default()).collect(),
            log_drops: Mutex::new(log_drops),
            registry,
        };
        // `increase()` misses the first event of a series that does not start at zero.
        metrics.reviews.with_label_values(&["patched", ""]);
        for reason in Failure::LABELS {
            metrics.reviews.with_label_values(&["failed", reason]);
        }
        Ok(metrics)
    }

    pub fn count(&self, event: &Event<'_>) {
        self.reviews.with_label_values(&event.labels()).inc();
        let Event::Decided { decision, .. } = event else { return };
        for steps in decision.steps.chunk_by(Step::is_same_action) {
            // Anything applied sorts first, and then the most telling reason.
            if let Some(step) = steps.iter().min_by_key(|step| step.skipped) {
                self.series_of(step).inc();
            }
        }
    }

    fn series_of(&self, step: &Step<'_>) -> &IntCounter {
        let outcomes = &self.action_series[step.policy.rank][step.action as usize];
        outcomes[step.skipped.map_or(0, |reason| 1 + reason as usize)].get_or_init(|| {
            let (outcome, reason) = match (step.skipped.map(Reason::words), step.policy.mode) {
                (Some((reason, _)), _) => ("skipped", reason),
                (None, Mode::Enforce) => ("applied", ""),
                (None, Mode::Shadow) => ("shadowed", ""),
            };
            self.actions.with_label_values(&[
                &step.policy.name,
                step.action.name(),
                outcome,
                reason,
            ])
        })
    }

    pub fn observe_duration(&self, duration: Duration) {
        self.duration.observe(duration.as_secs_f64());
    }

    pub fn encode(&self) -> prometheus::Result<String> {
        if let Ok(drops) = self.log_drops.lock() {
            let counted = self.dropped_log_lines.get();
            self.dropped_log_lines.inc_by((drops.dropped_lines() as u64).saturating_sub(counted));
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}
