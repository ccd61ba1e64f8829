//! Takes from a pod what the planner needs.

use std::time::{Duration, SystemTime};

use super::rules::Rules;
use super::status::{SCHEDULED, activity, is_unschedulable_by_us};
use super::{
    Attempt, LabelSet, Pod, PodsPerNodeCap, Resizing, RuleCoverage, Run, Stage, UnboundInfo, spot,
};
use crate::k8s::duration::{self, system_time};
use crate::k8s::memory_kill::MemoryKill;
use crate::k8s::names;
use crate::k8s::object::{Metadata, from_json};
use crate::k8s::placement::Placement;
use crate::k8s::pod::SpreadConstraint;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::k8s::summary::{PodSummary, parse};
use crate::pacing::wait::WaitReason;
use crate::pacing::workloads::{WorkloadId, hash};
use crate::policy::Cap;
use crate::policy::pace::PaceSettings;
use crate::workload::frameworks;
use crate::workload::recognition::is_in_a_gang;
use crate::workload::start_timeouts::StartTimeout;

/// Anyone may have edited the annotation, and times are added to it.
const LONGEST_RUN: Duration = Duration::from_secs(365 * 24 * 3600);

impl Pod {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        Ok(Self::of(&from_json(json)?))
    }

    pub fn of(pod: &PodSummary) -> Self {
        let (stage, requests) = (stage(pod), pod.requests());
        let (attempt, has_settings) = (Attempt::of(pod), pod.annotation(names::PACE).is_some());
        let is_paced = stage == Stage::Gated || has_settings || attempt.is_steered;
        let is_waiting = is_paced && matches!(stage, Stage::Gated | Stage::Unbound { .. })
            || stage == Stage::Unbound { is_refused: true };
        // A pod that was gated only for `spot` is planned only if it must be kept off spot.
        let is_in_a_gang = || is_in_a_gang(&pod.metadata, !pod.spec.subdomain.is_empty());
        let only_passes =
            attempt.is_steered && !has_settings && (!attempt.follows_a_reclaim || is_in_a_gang());
        let unbound = is_waiting.then(|| {
            Box::new(UnboundInfo { is_paced, ..unbound(pod, &requests, only_passes || !is_paced) })
        });
        let Metadata { namespace, labels, .. } = &pod.metadata;
        Self {
            namespace: namespace.as_str().into(),
            run: run(pod, &stage),
            stage,
            attempt,
            unbound,
            preempts_on: pod
                .nominated_node()
                .filter(|_| !is_paced && pod.node().is_none())
                .map(Box::from),
            limits: Resource::ALL.map(|resource| limit(pod, resource)),
            estimate: None,
            claim: claim(pod, &requests).map(Box::new),
            resizing: Resizing::of(pod, &requests).map(Box::new),
            kill: MemoryKill::of(pod).map(Box::new),
            name_hash: hash((namespace, &pod.metadata.name)),
            requests,
            priority: pod.spec.priority,
            is_patched: pod.annotation(names::POLICIES).is_some(),
            is_daemon: pod.is_daemon(),
            is_replica: labels.get("app.kubernetes.io/name") == Some("jobpack")
                && matches!(
                    labels.get("app.kubernetes.io/component"),
                    Some("webhook" | "controller")
                ),
            labels: LabelSet::of(labels),
        }
    }
}

fn limit(pod: &PodSummary, resource: Resource) -> f32 {
    let limits = pod.lasting_containers().map(|it| it.resources.limits.get(resource).units());
    limits.map(|limit| if limit > 0.0 { limit as f32 } else { f32::INFINITY }).sum()
}

/// By its row, and by the size of its emptyDirs, which the scheduler does not count.
fn claim(pod: &PodSummary, requests: &Resources) -> Option<Resources> {
    let size_of_dirs = |is_in_memory: bool| -> Quantity {
        let dirs = pod.spec.volumes.iter().filter_map(|volume| volume.empty_dir.as_ref());
        let wanted = dirs.filter(|dir| (dir.medium.as_deref() == Some("Memory")) == is_in_memory);
        wanted.filter_map(|dir| dir.size_limit.as_ref()?.0.parse::<Quantity>().ok()).sum()
    };
    let mut claim = Resources::default()
        .with(Resource::Memory, size_of_dirs(true))
        .with_storage(size_of_dirs(false));
    claim.raise_to(requests);
    if let Some(by_its_row) = pod.annotation(names::EXPECTED_USE).and_then(|it| from_json(it).ok())
    {
        claim.raise_to(&by_its_row);
    }
    (claim != *requests).then_some(claim)
}

fn run(pod: &PodSummary, stage: &Stage) -> Option<Run> {
    let noted = pod.annotation(names::EXPECTED_DURATION).and_then(|it| duration::parse(it).ok());
    let bound = || pod.condition(SCHEDULED)?.last_transition_time;
    let since = pod.status.start_time.or_else(bound).and_then(system_time);
    (pod.runs_to_an_end() || noted.is_some()).then(|| Run {
        workload: WorkloadId::of(pod),
        expected: noted.map(|it| it.min(LONGEST_RUN)),
        since: matches!(stage, Stage::Running { .. }).then(|| since.unwrap_or(created(pod))),
    })
}

fn created(pod: &PodSummary) -> SystemTime {
    pod.metadata.creation_timestamp.and_then(system_time).unwrap_or(SystemTime::UNIX_EPOCH)
}

fn stage(pod: &PodSummary) -> Stage {
    let is_deleted = pod.metadata.is_deleted();
    match pod.node().map(Box::from) {
        node if pod.status.phase == "Failed" => Stage::Failed { node },
        _ if pod.status.phase == "Succeeded" => Stage::Succeeded,
        Some(node) if pod.status.phase != "Pending" || is_deleted => Stage::Running { node },
        Some(node) => {
            let (activity, since) = activity(pod);
            Stage::Starting { node, activity, since: since.unwrap_or_else(|| created(pod)) }
        }
        None if is_deleted => Stage::Aside,
        None if pod.has_gate(names::PACE) => Stage::Gated,
        None if pod.has_gate(names::PLACEHOLDER) => {
            let is_marked = is_unschedulable_by_us(pod).is_some();
            Stage::Placeholder { name: pod.metadata.name.clone(), is_marked }
        }
        None if pod.spec.scheduling_gates.is_empty() => {
            Stage::Unbound { is_refused: is_unschedulable_by_us(pod) == Some(false) }
        }
        None => Stage::Aside,
    }
}

fn unbound(pod: &PodSummary, requests: &Resources, only_passes: bool) -> UnboundInfo {
    let (PodSummary { metadata, spec, .. }, created) = (pod, created(pod));
    // A pod whose rules cannot be read is still released.
    let rules = Rules::read(pod, requests).unwrap_or(Rules::UNREADABLE);
    let placement = pod.placement();
    let is_planned = !only_passes && Placement::read(&placement).is_some();
    UnboundInfo {
        spot: spot::settings(pod, &placement),
        name: metadata.name.clone(),
        version: metadata.resource_version.clone(),
        created,
        job: metadata.owner("Job").map(|job| job.uid.as_str().into()),
        nominated: pod.nominated_node().map(Box::from),
        is_paced: true,
        is_marked: is_unschedulable_by_us(pod).is_some(),
        reported: pod.condition(SCHEDULED).and_then(|it| WaitReason::read(&it.message)),
        release: pod.annotation(names::RELEASED).and_then(|why| why.parse().ok()),
        coverage: if is_planned { rules.coverage } else { RuleCoverage::Foreign },
        kind: rules.kind,
        chooser: rules.chooser,
        has_claim: rules.has_claim,
        settings: pod.annotation(names::PACE).and_then(PaceSettings::read),
        time_left: frameworks::time_left(pod, created),
        framework_limit: StartTimeout::of(metadata).map(StartTimeout::start_limit),
        has_other_gate: spec.scheduling_gates.iter().any(|gate| gate.name != names::PACE),
        may_preempt: pod.may_preempt(),
        placement: placement.into(),
        cap: cap(pod),
    }
}

fn cap(pod: &PodSummary) -> Option<PodsPerNodeCap> {
    let constraints: Vec<SpreadConstraint<'_>> =
        parse(&pod.spec.topology_spread_constraints).ok()??;
    let (most, labels) =
        constraints.iter().find_map(|it| Some((it.max_skew, Cap::labels_of(it)?)))?;
    let selector = serde_json::json!({"matchLabels": labels}).to_string().into();
    Some(PodsPerNodeCap { most: most.unsigned_abs(), labels: LabelSet::of(labels), selector })
}
