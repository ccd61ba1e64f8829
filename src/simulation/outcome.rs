//! What one play of a trace came to.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::model::{Model, hours};
use super::nodes::{Node, Nodes};
use crate::k8s::resources::Resources;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub node_hours: f64,
    /// Of those, the hours of nodes on their way, and of nodes with no pod.
    pub booting_node_hours: f64,
    pub empty_node_hours: f64,
    /// Those that would cost the same without a discount.
    pub billed_node_hours: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Until a pod has its node.
    pub wait_p50_seconds: u64,
    pub wait_p99_seconds: u64,
    pub wait_max_seconds: u64,
    /// That had a window, and began to run after its end.
    pub late_runs: usize,
    /// The CPU that its pods wanted.
    pub fullest_node_percent: f64,
    /// The same for memory.
    pub fullest_node_memory_percent: f64,
    /// Jobs that a node killed as it ran out of memory.
    pub kills: usize,
    /// If any node was spot.
    #[serde(flatten)]
    pub spot: Option<SpotOutcome>,
    #[serde(skip)]
    pub(super) log: Log,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpotOutcome {
    pub spot_node_hours: f64,
    /// This and what follows are expected values.
    pub reclaimed_runs: f64,
    /// Or more often.
    pub runs_reclaimed_twice: f64,
    /// That used up their retries.
    pub failed_runs: f64,
    pub lost_cpu_hours: f64,
}

/// What is noted as the trace plays.
#[derive(Debug, Default)]
pub struct Log {
    pub stays: Vec<Stay>,
    /// Each node's launch and removal.
    pub nodes: Vec<[SystemTime; 2]>,
    pub kills: usize,
    pub waits: Vec<Duration>,
    pub late_runs: usize,
    pub unpatched_runs: usize,
    pub spot: SpotOutcome,
}

/// A pod's time on a node.
#[derive(Debug)]
pub struct Stay {
    pub run: usize,
    pub node: usize,
    pub time: [SystemTime; 2],
    pub requests: Resources,
    #[cfg_attr(not(test), expect(dead_code, reason = "the twin test reads it"))]
    pub history: StayHistory,
    /// Its share of them.
    pub node_hours: f64,
}

#[derive(Debug)]
#[cfg_attr(not(test), expect(dead_code, reason = "the twin test reads it"))]
pub struct StayHistory {
    pub created: SystemTime,
    pub running_since: Option<SystemTime>,
    pub has_succeeded: bool,
}

/// To the hundredth, which is more than a model can claim.
pub fn rounded(figure: f64) -> f64 {
    (figure * 100.0).round() / 100.0
}

impl Outcome {
    /// Once the last node has gone.
    pub(super) fn new(mut log: Log, nodes: &Nodes, model: &Model) -> Self {
        log.nodes = nodes.all.iter().map(|node| [node.launched, node.counted_until]).collect();
        let paid = |[from, to]: &[SystemTime; 2]| to.duration_since(*from).unwrap_or_default();
        let node_hours = hours(log.nodes.iter().map(paid).sum());
        let on_spot = log.nodes.iter().zip(&nodes.all).filter(|(_, node)| node.is_spot);
        let spot_hours = hours(on_spot.map(|(life, _)| paid(life)).sum());
        let billed = node_hours - spot_hours * model.spot.map_or(0.0, |it| it.discount);
        let mut waits = std::mem::take(&mut log.waits);
        waits.sort_unstable();
        let wait = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100).saturating_sub(1);
            waits.get(rank).map_or(0, Duration::as_secs)
        };
        let fullest = |load: fn(&Node) -> f64| {
            rounded(100.0 * nodes.all.iter().map(load).fold(0.0, f64::max))
        };
        Self {
            node_hours: rounded(node_hours),
            booting_node_hours: rounded(hours(
                nodes.all.iter().map(|it| paid(&[it.launched, it.arrived])).sum(),
            )),
            empty_node_hours: rounded(hours(nodes.all.iter().map(|node| node.empty_for).sum())),
            billed_node_hours: rounded(billed),
            cost: model.price.map(|price| rounded(price * billed)),
            spot: (spot_hours > 0.0).then_some(SpotOutcome {
                spot_node_hours: rounded(spot_hours),
                reclaimed_runs: rounded(log.spot.reclaimed_runs),
                runs_reclaimed_twice: rounded(log.spot.runs_reclaimed_twice),
                failed_runs: rounded(log.spot.failed_runs),
                lost_cpu_hours: rounded(log.spot.lost_cpu_hours),
            }),
            wait_p50_seconds: wait(50),
            wait_p99_seconds: wait(99),
            wait_max_seconds: wait(100),
            late_runs: log.late_runs,
            fullest_node_percent: fullest(|it| it.highest_cpu_load),
            fullest_node_memory_percent: fullest(|it| it.highest_memory_load),
            kills: log.kills,
            log,
        }
    }
}
