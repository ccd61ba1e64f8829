//! Prometheus metrics. Label values come from enums and policy names, never from a request.

use std::sync::Mutex;
use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};
use tracing_appender::non_blocking::ErrorCounter;

use crate::admission::{Event, Failure};
use crate::engine::{Reason, Snapshot, Step};
use crate::policy::Mode;

const DURATION_BUCKETS: [f64; 12] =
    [0.000_025, 0.000_05, 0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.05, 0.25, 1.0];

pub struct Metrics {
    registry: Registry,
    reviews: IntCounterVec,
    actions: IntCounterVec,
    duration: Histogram,
    policies: IntGauge,
    usage_rows: IntGauge,
    rejected_rows: IntGauge,
    dropped_log_lines: IntCounter,
    /// The log writer keeps its own count, which is copied at each scrape.
    log_drops: Mutex<ErrorCounter>,
}

impl Metrics {
    pub fn new(log_drops: ErrorCounter) -> prometheus::Result<Self> {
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
        let gauge = |name, help| add(&registry, IntGauge::new(name, help));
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
            policies: gauge("jobpack_policies", "Policies in use.")?,
            usage_rows: gauge("jobpack_usage_rows", "Rows of the usage table in use.")?,
            rejected_rows: gauge(
                "jobpack_usage_rejected_rows",
                "Bad or conflicting rows left out of the usage table.",
            )?,
            dropped_log_lines: add(
                &registry,
                IntCounter::new(
                    "jobpack_log_lines_dropped_total",
                    "Log lines dropped rather than delay a review.",
                ),
            )?,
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

    pub fn describe(&self, snapshot: &Snapshot, rejected_rows: usize) {
        let set = |gauge: &IntGauge, count: usize| gauge.set(count.try_into().unwrap_or(i64::MAX));
        set(&self.policies, snapshot.policies.all().len());
        set(&self.usage_rows, snapshot.usage.row_count());
        set(&self.rejected_rows, rejected_rows);
    }

    pub fn count(&self, event: &Event<'_>) {
        self.reviews.with_label_values(&event.labels()).inc();
        let Event::Decided { decision, .. } = event else { return };
        for steps in decision.steps.chunk_by(Step::is_same_action) {
            // Anything applied sorts first, and then the most telling reason.
            let Some(step) = steps.iter().min_by_key(|step| step.skipped) else { continue };
            let (outcome, reason) = match (step.skipped.map(Reason::words), step.policy.mode) {
                (Some((reason, _)), _) => ("skipped", reason),
                (None, Mode::Enforce) => ("applied", ""),
                (None, Mode::Shadow) => ("shadowed", ""),
            };
            self.actions
                .with_label_values(&[&step.policy.name, step.action.name(), outcome, reason])
                .inc();
        }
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
