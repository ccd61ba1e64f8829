//! Prometheus metrics. Label values come from enums and policy names, never from a request.

mod reviews;
mod state;

use std::sync::Mutex;

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};
use tracing_appender::non_blocking::ErrorCounter;

pub use self::reviews::ActionSeries;
use self::reviews::ReviewMetrics;
use self::state::StateMetrics;

pub struct Metrics {
    registry: Registry,
    pub reviews: ReviewMetrics,
    pub state: StateMetrics,
    dropped_log_lines: IntCounter,
    /// The log writer keeps its own count, which is copied at each scrape.
    log_drops: Mutex<ErrorCounter>,
}

impl Metrics {
    pub fn new(log_drops: ErrorCounter) -> prometheus::Result<Self> {
        let add = Adder(Registry::new());
        Ok(Self {
            reviews: ReviewMetrics::new(&add)?,
            state: StateMetrics::new(&add)?,
            dropped_log_lines: add.counter(
                "jobpack_log_lines_dropped_total",
                "Log lines dropped rather than delay a review.",
            )?,
            log_drops: Mutex::new(log_drops),
            registry: add.0,
        })
    }

    pub fn encode(&self) -> prometheus::Result<String> {
        if let Ok(drops) = self.log_drops.lock() {
            let counted = self.dropped_log_lines.get();
            self.dropped_log_lines.inc_by((drops.dropped_lines() as u64).saturating_sub(counted));
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

/// Makes a metric and registers it.
struct Adder(Registry);

impl Adder {
    fn any<C: Collector + Clone + 'static>(&self, metric: C) -> prometheus::Result<C> {
        self.0.register(Box::new(metric.clone()))?;
        Ok(metric)
    }

    fn counter(&self, name: &str, help: &str) -> prometheus::Result<IntCounter> {
        self.any(IntCounter::new(name, help)?)
    }

    fn counters(
        &self,
        name: &str,
        labels: &[&str],
        help: &str,
    ) -> prometheus::Result<IntCounterVec> {
        self.any(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    fn gauge(&self, name: &str, help: &str) -> prometheus::Result<IntGauge> {
        self.any(IntGauge::new(name, help)?)
    }

    fn gauges(&self, name: &str, labels: &[&str], help: &str) -> prometheus::Result<IntGaugeVec> {
        self.any(IntGaugeVec::new(Opts::new(name, help), labels)?)
    }
}
