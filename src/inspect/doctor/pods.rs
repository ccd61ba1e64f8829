//! What is wrong with pods that exist. Findings are by workload, which is where the cure lies.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::observations::{self, Extent};
use super::webhooks::UNREGISTERED;
use super::{Finding, FindingKind, Observations};
use crate::input::unavailable::Observed;
use crate::input::words::{age, count, some_of};
use crate::inspect::inventory::Product;
use crate::inspect::inventory::{Assessment, Changes, Pod, Role, grouped};
use crate::k8s::object::ObjectRef;
use crate::policy::SpotMode;

/// A patched pod this close in time to a missed one shows that the webhook was at work.
const SAME_BURST: SignedDuration = SignedDuration::from_secs(60);

pub(super) fn by_workload<'a>(
    pods: impl IntoIterator<Item = &'a Pod>,
) -> impl Iterator<Item = (&'a ObjectRef, Vec<&'a Pod>)> {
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
pub(super) fn is_short(
    observed: &Observations,
    namespace: &str,
    pod: &Assessment,
) -> Observed<bool> {
    if pod.missed.is_empty() || pod.misses_more_than_requests() {
        return Ok(!pod.missed.is_empty());
    }
    observed.inventory.limit_ranges.as_ref()?;
    let mut quotas = observed.inventory.quotas.as_ref()?.iter();
    Ok(!quotas.any(|(quota, _)| quota.namespace == namespace))
}

pub fn unpatched(observed: &Observations, found: &mut Vec<Finding>) -> Observed<Extent> {
    let Some(own) = observed.webhooks.as_ref()?.own() else { return Ok(UNREGISTERED) };
    observed.setup.policies.as_ref()?;
    observed.inventory.namespaces.as_ref()?;
    let facts = &observed.inventory.facts;
    let (mut matched, mut short) = (0, Vec::new());
    for pod in observed.inventory.live_pods()?.filter(|pod| pod.assessment.is_matched) {
        let namespace = &pod.object.namespace;
        if own.takes_namespace(facts.of(namespace)) && own.takes_labels(&pod.labels) {
            matched += 1;
            short.extend(is_short(observed, namespace, &pod.assessment)?.then_some(pod));
        }
    }
    let extent = format!("{} of {matched} that policies match are patched", matched - short.len());
    for (workload, mut pods) in by_workload(short) {
        pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
        let problem = format!(
            "{}, the newest {} old, came without {}",
            named(&pods),
            age(pods[0].created, observed.now),
            listed(&pods[0].assessment.missed),
        );
        let finding = if was_at_work(observed, pods[0])? {
            let problem = format!(
                "{problem}, while others were patched: the API server's calls timed out after {:?}, \
                 which leaves nothing in jobpack's logs",
                observed.webhooks.as_ref()?.timeout().unwrap_or_default(),
            );
            FindingKind::PodsUnpatched.on(workload, problem, cure_for_timeouts(observed)?)
        } else {
            let cure = "pods that are older than the policy only need to end or be replaced; for \
                newer ones, a call timed out or no replica was up, so see the load on the replicas' \
                nodes and their restarts at that time";
            FindingKind::PodsUnpatched.on(workload, problem, cure)
        };
        found.push(finding.only_a_note_if(observations::pending_edit(observed).is_some()));
    }
    Ok(Extent::Examined(extent))
}

fn replicas(observed: &Observations) -> Observed<impl Iterator<Item = &Pod>> {
    let own = observed.setup.deployment.as_ref()?.as_ref().map(|deployment| &deployment.object);
    Ok(observed.inventory.live_pods()?.filter(move |pod| Some(&pod.workload) == own))
}

/// Whether the webhook missed this pod altogether, soon after it had patched another in that namespace
/// under the same policy. An edit or an outage would have affected both.
fn was_at_work(observed: &Observations, missed: &Pod) -> Observed<bool> {
    let is_witness = |pod: &Pod| {
        (SignedDuration::ZERO..SAME_BURST).contains(&missed.created.duration_since(pod.created))
            && pod.object.namespace == missed.object.namespace
            && pod.assessment.patched_by.iter().any(|it| missed.assessment.missed.contains_key(it))
    };
    Ok(missed.assessment.patched_by.is_empty()
        && observed.inventory.pods.as_ref()?.iter().any(is_witness)
        && replicas(observed)?.any(|replica| replica.running_since() <= missed.created))
}

pub(super) fn cure_for_timeouts(observed: &Observations) -> Observed<String> {
    let hosts: BTreeSet<_> = replicas(observed)?.filter_map(|pod| pod.node.as_ref()).collect();
    let jobs = observed.inventory.pods.as_ref()?.iter().filter(|pod| pod.role == Role::Job);
    let shared: BTreeSet<_> =
        jobs.filter_map(|pod| pod.node.as_ref()).filter(|node| hosts.contains(node)).collect();
    let cure = "raise the chart's resources.requests.cpu or webhook.timeoutSeconds";
    Ok(match shared.is_empty() {
        true => format!("see the load on the replicas' nodes; {cure}"),
        false => format!(
            "jobs run beside the replicas on {}; give the replicas other nodes, or {cure}",
            some_of(shared)
        ),
    })
}

pub fn on_spot(observed: &Observations, found: &mut Vec<Finding>) -> Observed<Extent> {
    observed.setup.policies.as_ref()?;
    let policies = observed.setup.policies.as_ref()?.all();
    let has_cluster_autoscaler =
        !observed.inventory.autoscalers(Product::ClusterAutoscaler)?.is_empty();
    if has_cluster_autoscaler && policies.iter().all(|it| it.pace.is_none()) {
        for policy in policies
            .iter()
            .filter(|it| it.spot.as_ref().is_some_and(|it| it.mode == SpotMode::Prefer))
        {
            let problem = "it prefers spot, which Cluster Autoscaler ignores, and no policy paces";
            let cure = "add `pace: {}`, with which jobpack asks for the kind of node that each pod prefers";
            found.push(FindingKind::PreferenceIgnored.on(
                &ObjectRef::global("Policy", &policy.name),
                problem,
                cure,
            ));
        }
    }
    let pods = observed.inventory.live_pods()?.filter(|it| it.assessment.spot_policy.is_some());
    let workloads: Vec<_> = by_workload(pods).collect();
    for (workload, pods) in &workloads {
        let policy = pods[0].assessment.spot_policy.as_deref().unwrap_or_default();
        let steered = format!("policy {policy} steers it to spot, and it has");
        if let Some(claim) = pods.iter().find_map(|pod| pod.volume_claim.as_ref()) {
            let problem = format!("{steered} the volume claim {claim}");
            let cure = "exclude it from the policy, or annotate its pods `jobpack.dev/skip: spot`";
            found.push(FindingKind::SpotWithVolume.on(workload, problem, cure));
        }
        let replicas = pods.iter().filter(|pod| pod.role == Role::Service && !pod.is_deleted);
        if let replicas @ [first, _, ..] = &replicas.collect::<Vec<_>>()[..]
            && !observed.inventory.budgets.as_ref()?.iter().any(|budget| budget.covers(first))
        {
            let problem = format!("{steered} {} replicas but no budget", replicas.len());
            let cure = "give it a PodDisruptionBudget with `maxUnavailable: 1`";
            found.push(FindingKind::SpotWithoutBudget.on(workload, problem, cure));
        }
    }
    Ok(Extent::Examined(count(workloads.len(), "workload is steered", "workloads are steered")))
}
