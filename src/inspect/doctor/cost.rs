//! Whether the autoscaler's wait before it removes an empty node is worth shortening.

use std::time::Duration;

use jiff::ToSpan;
use jiff::tz::Offset;

use super::observations::Extent;
use super::{Finding, FindingKind, Observations};
use crate::cost::{self, Charge};
use crate::input::unavailable::Observed;
use crate::inspect::inventory::Product;
use crate::k8s::duration;
use crate::k8s::object::ObjectRef;

/// Fewer than this many node-hours could be one odd job's.
const LEAST_NODE_HOURS: f64 = 5.0;
/// Of what is paid for. Less is not worth a change.
const LEAST_EMPTY_SHARE: f64 = 0.1;
/// With a delay this short, something else keeps the empty nodes, such as a group's minimum.
const SHORT_DELAY: Duration = Duration::from_secs(120);
/// Cluster Autoscaler's flags that add up to that wait, with their defaults.
const DELAYS: [(&str, &str); 3] = [
    ("scale-down-unneeded-time", "10m"),
    ("scale-down-delay-after-add", "10m"),
    ("unremovable-node-recheck-timeout", "5m"),
];

pub fn check(observed: &Observations, found: &mut Vec<Finding>) -> Observed<Extent> {
    let yesterday = Offset::UTC.to_datetime(observed.now).date().saturating_sub(1.day());
    let recent = observed.ledger.as_ref()?.rows().filter(|(day, ..)| *day >= yesterday);
    let charge = Charge::from_iter(recent.map(|(.., charge)| charge));
    if charge.total() < LEAST_NODE_HOURS * 3600.0 {
        return Ok(Extent::Skipped(
            "no controller has counted 5 hours of job nodes since yesterday",
        ));
    }
    let Charge { used, empty, .. } = charge.map(|seconds| seconds / charge.total());
    if empty >= LEAST_EMPTY_SHARE {
        let problem = format!("empty nodes are {:.0}% of what jobs cost", 100.0 * empty);
        let findings = long_delays(observed)?.into_iter();
        found.extend(
            findings.map(|(object, cure)| FindingKind::ScaleDownDelay.on(&object, &problem, cure)),
        );
    }
    Ok(Extent::Examined(format!("jobs used {:.0}% of their nodes", 100.0 * used)))
}

/// Each object that has settings worth shortening, with its cure.
fn long_delays(observed: &Observations) -> Observed<Vec<(ObjectRef, String)>> {
    let is_long = |delay: &str| delay == "Never" || duration::parse_go(delay) > Some(SHORT_DELAY);
    let mut settings = Vec::new();
    for (pod, autoscaler) in observed.inventory.autoscalers(Product::ClusterAutoscaler)? {
        let delays = DELAYS
            .iter()
            .map(|(flag, default)| (flag, autoscaler.flags.get(flag).unwrap_or(default)));
        let long = delays.filter(|(_, delay)| is_long(delay));
        settings.push((
            pod.workload.clone(),
            Vec::from_iter(long.map(|(flag, delay)| format!("--{flag}=1m (now {delay})"))),
        ));
    }
    for pool in observed.inventory.pools.as_ref()?.iter().filter(|pool| !pool.is_static()) {
        let (disruption, delay) = (&pool.spec.disruption, &pool.spec.disruption.consolidate_after);
        let wait =
            is_long(delay).then(|| format!("spec.disruption.consolidateAfter to 1m (now {delay})"));
        let budget = disruption.limit_on_empty_nodes().map(|limit| {
            format!("spec.disruption.budgets to nodes: 100% for the reason Empty (now {limit})")
        });
        settings.push((
            ObjectRef::global("NodePool", pool.name()),
            wait.into_iter().chain(budget).collect(),
        ));
    }
    if settings.is_empty() {
        let cure = "shorten the time for which your cloud's autoscaler keeps an unneeded node";
        let object = ObjectRef::new("ConfigMap", &observed.setup.namespace, cost::CONFIG_MAP);
        return Ok(vec![(object, cure.into())]);
    }
    settings.retain(|(_, long)| !long.is_empty());
    Ok(settings
        .into_iter()
        .map(|(object, long)| (object, format!("set {}", long.join(", and "))))
        .collect())
}
