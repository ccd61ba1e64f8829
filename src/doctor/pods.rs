//! What is wrong with pods that exist. Findings are by workload, which is where the cure lies.

use std::time::{Duration, SystemTime};

use super::webhooks::UNREGISTERED;
use super::{Evidence, Extent, Fault, Finding};
use crate::inventory::{Assessment, Changes, Object, Pod, Role, Seen, grouped};
use crate::pace::Settings;
use crate::policy::Mode;
use crate::words::{age, count, some_of};

/// Past its `maxWait`, for a change of leader and for clocks that differ.
const GRACE: Duration = Duration::from_secs(120);

pub(super) fn by_workload<'a>(
    pods: impl IntoIterator<Item = &'a Pod>,
) -> impl Iterator<Item = (&'a Object, Vec<&'a Pod>)> {
    grouped(pods.into_iter().map(|pod| (&pod.workload, pod))).into_iter()
}

/// Such as "2 pods (a, b)".
pub(super) fn named(pods: &[&Pod]) -> String {
    let names = some_of(pods.iter().map(|pod| &pod.object.name));
    format!("{} ({names})", count(pods.len(), "pod", "pods"))
}

pub(super) fn listed(changes: &Changes) -> String {
    let each = changes.iter().map(|(policy, actions)| {
        format!("{} of policy {policy}", Vec::from_iter(actions.iter().cloned()).join(", "))
    });
    each.collect::<Vec<_>>().join("; ")
}

/// Whether a pod lacks something that the webhook would have given it.
pub(super) fn is_short(evidence: &Evidence, namespace: &str, pod: &Assessment) -> Seen<bool> {
    if pod.missed.is_empty() || pod.misses_more_than_requests() {
        return Ok(!pod.missed.is_empty());
    }
    evidence.inventory.limit_ranges.as_ref()?;
    let mut quotas = evidence.inventory.quotas.as_ref()?.iter();
    Ok(!quotas.any(|(quota, _)| quota.namespace == namespace))
}

pub fn unpatched(evidence: &Evidence, found: &mut Vec<Finding>) -> Seen<Extent> {
    let Some(own) = evidence.webhooks.as_ref()?.own() else { return Ok(UNREGISTERED) };
    evidence.setup.policies.as_ref()?;
    evidence.inventory.namespaces.as_ref()?;
    let facts = &evidence.inventory.facts;
    let (mut matched, mut short) = (0, Vec::new());
    for pod in evidence.inventory.live_pods()?.filter(|pod| pod.assessment.is_matched) {
        let namespace = &pod.object.namespace;
        if own.takes_namespace(facts.of(namespace)) && own.takes_labels(&pod.labels) {
            matched += 1;
            short.extend(is_short(evidence, namespace, &pod.assessment)?.then_some(pod));
        }
    }
    let extent = format!("{} of {matched} that policies match are patched", matched - short.len());
    for (workload, mut pods) in by_workload(short) {
        pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
        let problem = format!(
            "{}, the newest {} old, came without {}",
            named(&pods),
            age(pods[0].created, evidence.now),
            listed(&pods[0].assessment.missed),
        );
        let cure = "pods that are older than the policy only need to end or be replaced; for newer \
            ones, see the replicas' logs and restarts at that time";
        found.push(Fault::PodsUnpatched.on(workload, problem, cure));
    }
    Ok(Extent::Examined(extent))
}

pub fn gated(evidence: &Evidence, found: &mut Vec<Finding>) -> Seen<Extent> {
    let gated: Vec<_> = evidence.inventory.live_pods()?.filter(|it| it.gated.is_some()).collect();
    let then =
        SystemTime::UNIX_EPOCH + evidence.now.as_duration().unsigned_abs().saturating_sub(GRACE);
    let is_overdue = |pod: &&Pod| {
        let ticket = pod.gated.as_ref().and_then(|pod| pod.gated());
        ticket.is_some_and(|it| it.overdue(None, Settings::default(), then).is_some())
    };
    let namespace = &evidence.setup.namespace;
    for (workload, pods) in by_workload(gated.iter().copied().filter(is_overdue)) {
        let oldest = pods.iter().map(|pod| pod.created).min().unwrap_or(evidence.now);
        let problem =
            format!("{} gated for up to {}, past maxWait", named(&pods), age(oldest, evidence.now));
        let cure =
            "see the controller's pods; `jobpack release --all --context CONTEXT` frees every pod";
        found.push(Fault::GatedTooLong.on(workload, problem, cure));
    }
    let mut policies = evidence.setup.policies.as_ref()?.all().iter();
    let pacing = policies.find(|policy| policy.mode == Mode::Enforce && policy.pace.is_some());
    match pacing {
        None if gated.is_empty() => return Ok(Extent::Skipped("no policy paces")),
        Some(policy) if !evidence.has_controller.clone()? => {
            let problem = format!("it has `pace`, but no controller leads in {namespace}");
            let cure = "set the chart's controller.enabled, or see the controller's pods";
            found.push(Fault::NoController.on(
                &Object::global("Policy", &policy.name),
                problem,
                cure,
            ));
        }
        _ => {}
    }
    Ok(Extent::Examined(count(gated.len(), "pod is gated", "pods are gated")))
}

pub fn on_spot(evidence: &Evidence, found: &mut Vec<Finding>) -> Seen<Extent> {
    evidence.setup.policies.as_ref()?;
    let pods = evidence.inventory.live_pods()?.filter(|it| it.assessment.spot_policy.is_some());
    let workloads: Vec<_> = by_workload(pods).collect();
    for (workload, pods) in &workloads {
        let policy = pods[0].assessment.spot_policy.as_deref().unwrap_or_default();
        let steered = format!("policy {policy} steers it to spot, and it has");
        if let Some(claim) = pods.iter().find_map(|pod| pod.volume_claim.as_ref()) {
            let problem = format!("{steered} the volume claim {claim}");
            let cure = "exclude it from the policy, or annotate its pods `jobpack.dev/skip: spot`";
            found.push(Fault::SpotWithVolume.on(workload, problem, cure));
        }
        let replicas = pods.iter().filter(|pod| pod.role == Role::Service && !pod.is_deleted);
        if let replicas @ [first, _, ..] = &replicas.collect::<Vec<_>>()[..]
            && !evidence.inventory.budgets.as_ref()?.iter().any(|budget| budget.covers(first))
        {
            let problem = format!("{steered} {} replicas but no budget", replicas.len());
            let cure = "give it a PodDisruptionBudget with `maxUnavailable: 1`";
            found.push(Fault::SpotWithoutBudget.on(workload, problem, cure));
        }
    }
    Ok(Extent::Examined(count(workloads.len(), "workload is steered", "workloads are steered")))
}
