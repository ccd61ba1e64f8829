//! What jobpack did to one pod, in sentences. No I/O.

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::{Decision, Item, Reason};
use crate::input::words::{age, count};
use crate::k8s::pod::Pod;
use crate::k8s::quantity::Resource;
use crate::k8s::summary::PodSummary;
use crate::k8s::{duration, names};
use crate::pacing::{self, ReleaseReason, WaitReason, timestamp};
use crate::policy::pace::PaceSettings;
use crate::usage::UsageTable;
use crate::usage::size_class::{OriginalRequests, SizeClass};
use crate::workload::recognition::Recognition;

fn original_requests(pod: &PodSummary) -> OriginalRequests<'_> {
    pod.annotation(names::ORIGINAL_REQUESTS)
        .and_then(|it| serde_json::from_str(it).ok())
        .unwrap_or_default()
}

/// With the requests that it asked for, and no node, so that the policies can judge it again.
pub fn as_created(mut json: Value, pod: &PodSummary) -> Value {
    let originals = original_requests(pod);
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in json.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
        {
            let own = container["name"].as_str().and_then(|name| originals.get(name));
            json_patch::merge(
                container,
                &serde_json::json!({"resources": {"requests": own.cloned().unwrap_or_default()}}),
            );
        }
    }
    json_patch::merge(&mut json, &serde_json::json!({"spec": {"nodeName": null}}));
    json
}

/// What is already so on a pod that a policy has changed, that policy did.
pub fn credit_policies(decision: &mut Decision<'_>, pod: &PodSummary) {
    let patched_by = pod.annotation(names::POLICIES).unwrap_or_default();
    for step in &mut decision.steps {
        let is_its_work = patched_by.split(',').any(|name| name == step.policy.name);
        step.skipped.take_if(|it| {
            *it == Reason::AlreadySet && is_its_work && !matches!(step.item, Item::Request { .. })
        });
    }
}

/// By what was written on the pod, since policies and rows may have changed since.
pub fn changes(pod: &PodSummary) -> Vec<String> {
    let mut all = vec![match (pod.annotation(names::POLICIES), pod.annotation(names::PROTECTED_LATE)) {
        (Some(policies), _) => format!("jobpack changed it under the policy {}.", policies.replace(',', ", and the policy ")),
        (None, Some(_)) => "The webhook missed it, so jobpack has only protected it.".into(),
        (None, None) => "jobpack did not change it. Either no enforcing policy had anything to do, or its namespace \
            is left out, or the webhook did not answer.".into(),
    }];
    let originals = original_requests(pod);
    for container in pod.spec.init_containers.iter().chain(&pod.spec.containers) {
        for resource in Resource::ALL {
            let Some(own) = originals.get(&*container.name).and_then(|it| it.get(resource.name()))
            else {
                continue;
            };
            let now = resource.format(container.resources.requests.get(resource));
            all.push(format!(
                "{} asked for {} {resource}, and has {now}.",
                container.name,
                own.unwrap_or("no")
            ));
        }
    }
    all.extend(
        pod.annotation(names::OFF_SPOT)
            .map(|why| format!("It prefers other nodes than spot, since {why}.")),
    );
    all
}

pub fn rows(pod: &Pod<'_>, table: &UsageTable) -> Vec<String> {
    let recognition = Recognition::of(pod);
    let workloads = recognition.workloads(pod);
    let rows =
        table.for_pod(pod.namespace().unwrap_or_default(), &workloads, SizeClass::of_pod(pod));
    let mut all = Vec::new();
    for name in pod.spec.containers.iter().map(|it| &*it.name) {
        for resource in Resource::ALL {
            let Some(row) = rows.find(name, !recognition.is_helper(pod, name), resource) else {
                continue;
            };
            let basis = row.learned.map_or("That is from your own table".into(), |it| {
                let is_a_bound = resource == Resource::Cpu && it.evidence.free_runs == 0;
                let bound = if is_a_bound { ", and is only a lower bound" } else { "" };
                format!(
                    "That rests on {}, with 15% of headroom{bound}",
                    count(it.runs, "run", "runs")
                )
            });
            all.push(format!(
                "The row {} gives {name} {} of {resource}. {basis}.",
                row.workload,
                resource.format(row.value)
            ));
        }
    }
    let run_time = pod.spec.containers.iter().filter_map(|it| rows.duration(&it.name)).max();
    all.extend(run_time.map(|it| format!("A run is expected to take {}.", duration::format(it))));
    if all.is_empty() {
        all.push(
            "It has no row in the usage table. jobpack learns one from a job's first run.".into(),
        );
    }
    all
}

/// With whether it still lacks a node with room.
pub fn wait(pod: &PodSummary, now: Timestamp) -> (Vec<String>, bool) {
    let (created, scheduled) =
        (pod.metadata.creation_timestamp.unwrap_or(now), pod.condition("PodScheduled"));
    let mut all = vec![match pod.node() {
        Some(node) => format!(
            "It waited {} for the node {node}.",
            age(created, scheduled.and_then(|it| it.last_transition_time).unwrap_or(created))
        ),
        None => format!("It has waited {} for a node.", age(created, now)),
    }];
    let released = pod.annotation(names::RELEASED).and_then(|it| it.parse::<ReleaseReason>().ok());
    all.extend(released.map(|why| format!("jobpack released it, since {}.", why.in_words())));
    let message = scheduled.map(|it| it.message.trim_end_matches('.')).filter(|it| !it.is_empty());
    let planned = pacing::Pod::of(pod);
    let Some(gated) = planned.gated() else {
        all.extend(message.map(|it| format!("The scheduler said: {it}.")));
        return (all, pod.node().is_none());
    };
    all.extend(message.filter(|it| it.starts_with("jobpack")).map(|it| format!("{it}.")));
    if gated.wait() == WaitReason::Node {
        let limit =
            gated.limits(None, None, None, gated.settings_or(PaceSettings::default())).start_limit;
        all.push(format!(
            "It keeps its turn until a node has room. After {} it takes any such node.",
            timestamp(limit)
        ));
    }
    (all, gated.wait() == WaitReason::Node)
}
