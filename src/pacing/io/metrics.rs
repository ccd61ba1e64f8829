//! The metrics of pacing. A replica that stands by reports zeros, so that replicas can be summed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use prometheus::{CounterVec, Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};
use strum::VariantNames;
use tracing_appender::non_blocking::ErrorCounter;

use crate::pacing::{
    LostWork, NodeUse, NominationOutcome, Plan, PodCounts, PodWrite, ReleaseReason, Resize,
    TimeoutReason,
};
use crate::runtime::registry::{Registry, as_gauge};

const WAIT_BUCKETS: [f64; 11] = [1., 2., 5., 10., 20., 40., 60., 120., 300., 600., 1800.];
const PLAN_BUCKETS: [f64; 7] = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.];
/// A burst can come and go between two scrapes.
const PEAK_LASTS: Duration = Duration::from_secs(60);

pub struct Metrics {
    pub registry: Registry,
    pub leader: IntGauge,
    pub paused: IntGauge,
    pub(super) slowed: IntGauge,
    pub(super) plan_duration: Histogram,

    waiting: IntGaugeVec,
    longest_wait: IntGauge,
    wait: Histogram,
    releases: IntCounterVec,
    resizes: IntCounterVec,
    nominations: IntCounterVec,
    timeouts: IntCounterVec,
    starting: IntGauge,
    peak_starts: IntGauge,
    placeholders: IntGauge,
    node_seconds: CounterVec,
    node_cpu_seconds: CounterVec,
    needed_cpu_seconds: CounterVec,
    reclaimed: IntCounter,
    lost_cpu_seconds: CounterVec,
}

impl Metrics {
    pub fn new(log_drops: ErrorCounter) -> prometheus::Result<Self> {
        let add = Registry::new(log_drops)?;
        let metrics = Self {
            leader: add.gauge("jobpack_controller_leader", "Whether this replica leads.")?,
            paused: add.gauge("jobpack_pace_paused", "Whether failures have paused pacing.")?,
            slowed: add.gauge("jobpack_pace_slowed", "Whether nominations are being ignored.")?,
            plan_duration: add.histogram(
                "jobpack_pace_plan_duration_seconds",
                &PLAN_BUCKETS,
                "The time that one plan takes.",
            )?,
            waiting: add.gauges(
                "jobpack_pace_waiting_pods",
                &["reason"],
                "Gated pods, by what they wait for.",
            )?,
            longest_wait: add
                .gauge("jobpack_pace_longest_wait_seconds", "The age of the oldest gated pod.")?,
            wait: add.histogram(
                "jobpack_pace_wait_seconds",
                &WAIT_BUCKETS,
                "The time from a pod's creation to its release.",
            )?,
            releases: add.counters("jobpack_pace_releases_total", &["reason"], "Gates removed.")?,
            resizes: add.counters(
                "jobpack_resizes_total",
                &["reason"],
                "Pods that the controller resized.",
            )?,
            nominations: add.counters(
                "jobpack_pace_nominations_total",
                &["outcome"],
                "What the scheduler made of nominations.",
            )?,
            timeouts: add.counters(
                "jobpack_pace_start_timeouts_total",
                &["reason"],
                "Starts that outlasted their time.",
            )?,
            starting: add
                .gauge("jobpack_pace_starting_pods", "Pods that some node is starting.")?,
            peak_starts: add.gauge(
                "jobpack_pace_peak_node_starts",
                "The most starts at once on one node in the last minute.",
            )?,
            placeholders: add
                .gauge("jobpack_pace_placeholders", "Placeholder pods that ask for nodes.")?,
            node_seconds: add.seconds(
                "jobpack_job_node_seconds_total",
                &["state"],
                "The time of the nodes that have had a job and run no service.",
            )?,
            node_cpu_seconds: add.seconds(
                "jobpack_job_node_cpu_seconds_total",
                &["state"],
                "The CPU time that those nodes offered.",
            )?,
            needed_cpu_seconds: add.seconds(
                "jobpack_job_needed_cpu_seconds_total",
                &[],
                "The CPU time that the jobs on those nodes needed.",
            )?,
            reclaimed: add.counter(
                "jobpack_spot_reclaimed_jobs_total",
                "Job pods that lost their spot node.",
            )?,
            lost_cpu_seconds: add.seconds(
                "jobpack_spot_lost_cpu_seconds_total",
                &[],
                "The CPU time for which those pods had run.",
            )?,

            registry: add,
        };
        // A series that appears at 1 shows no increase.
        for why in ReleaseReason::by_the_plan() {
            metrics.releases.with_label_values(&[why.into_str()]);
        }
        Resize::VARIANTS
            .iter()
            .for_each(|reason| drop(metrics.resizes.with_label_values(&[reason])));
        NominationOutcome::VARIANTS
            .iter()
            .for_each(|outcome| drop(metrics.nominations.with_label_values(&[outcome])));
        TimeoutReason::VARIANTS
            .iter()
            .for_each(|reason| drop(metrics.timeouts.with_label_values(&[reason])));
        metrics.note_plan(&Plan::default(), &mut Peaks::default());
        metrics.note_node_use(&NodeUse::default(), Duration::ZERO);
        metrics.note_lost_work(LostWork::default());
        Ok(metrics)
    }

    pub fn note_lost_work(&self, lost: LostWork) {
        self.reclaimed.inc_by(lost.jobs);
        self.lost_cpu_seconds.with_label_values(&[""; 0]).inc_by(lost.cpu_seconds);
    }

    pub fn note_node_use(&self, current: &NodeUse, passed: Duration) {
        for (counters, labels, amount) in [
            (&self.node_seconds, &["busy"][..], current.busy_nodes),
            (&self.node_seconds, &["empty"], current.empty_nodes),
            (&self.node_cpu_seconds, &["busy"], current.busy_cpu),
            (&self.node_cpu_seconds, &["empty"], current.empty_cpu),
            (&self.needed_cpu_seconds, &[], current.needed_cpu),
        ] {
            counters.with_label_values(labels).inc_by(amount * passed.as_secs_f64());
        }
    }

    pub(super) fn note_plan(&self, plan: &Plan, peaks: &mut Peaks) {
        let PodCounts { for_a_start, for_a_node, for_other_gates, in_a_window, refused, .. } =
            plan.counts;
        // On a large cluster, thousands can be due and not yet written.
        let due = plan.steps.iter().filter(|step| matches!(step.order, PodWrite::Release { .. }));
        for (reason, count) in [
            ("start", for_a_start + due.count()),
            ("node", for_a_node),
            ("other_gates", for_other_gates),
            ("window", in_a_window),
            ("refused", refused),
        ] {
            self.waiting.with_label_values(&[reason]).set(as_gauge(count));
        }
        for (_, timeout) in &plan.timeouts {
            self.timeouts.with_label_values(&[timeout.into_str()]).inc();
        }
        self.longest_wait.set(as_gauge(plan.counts.longest_wait.as_secs()));
        self.starting.set(as_gauge(plan.counts.starting));
        self.peak_starts
            .set(as_gauge(peaks.add(plan.counts.most_starting_on_a_node, Instant::now())));
        self.placeholders.set(as_gauge(plan.placeholders.len()));
    }

    pub(super) fn note_release(&self, why: ReleaseReason, waited: Duration) {
        self.releases.with_label_values(&[why.into_str()]).inc();
        self.wait.observe(waited.as_secs_f64());
    }

    pub(super) fn note_resize(&self, resize: &Resize) {
        self.resizes.with_label_values(&[<&str>::from(resize)]).inc();
    }

    pub fn note_nomination(&self, outcome: NominationOutcome) {
        self.nominations.with_label_values(&[outcome.into_str()]).inc();
    }
}

/// The recent values that no later one has reached, so the highest is first.
#[derive(Default)]
pub struct Peaks(VecDeque<(usize, Instant)>);

impl Peaks {
    fn add(&mut self, value: usize, now: Instant) -> usize {
        self.0.retain(|&(peak, at)| peak > value && now.duration_since(at) < PEAK_LASTS);
        self.0.push_back((value, now));
        self.0[0].0
    }
}

#[test]
fn a_peak_stands_for_a_minute() {
    let (start, mut peaks) = (Instant::now(), Peaks::default());
    let seen = [(0, 8), (10, 3), (59, 0), (60, 0), (70, 0)]
        .map(|(second, value)| peaks.add(value, start + Duration::from_secs(second)));
    assert_eq!(seen, [8, 8, 8, 3, 0]);
}
