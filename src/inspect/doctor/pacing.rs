//! The pods that have jobpack's gate, and the controller that is to remove it.

use std::time::Duration;

use super::observations::Extent;
use super::pods::{by_workload, named};
use super::{Finding, FindingKind, Observations, Severity};
use crate::input::unavailable::Observed;
use crate::input::words::{age, count};
use crate::inspect::inventory::Pod;
use crate::k8s::names;
use crate::k8s::object::ObjectRef;
use crate::pacing::io::refusals::Refusal;
use crate::pacing::{UnboundInfo, WaitReason, timestamp};
use crate::policy::pace::PaceSettings;
use crate::runtime::lease;

/// Past its `maxWait`, for a change of leader and for clocks that differ.
const GRACE: Duration = Duration::from_secs(120);

fn unbound(pod: &Pod) -> Option<&UnboundInfo> {
    pod.gated.as_ref()?.gated()
}

pub fn check(observed: &Observations, found: &mut Vec<Finding>) -> Observed<Extent> {
    let gated: Vec<_> = observed.inventory.live_pods()?.filter(|it| it.gated.is_some()).collect();
    let refusals = observed.controller.as_ref().ok().and_then(Option::as_ref);
    for (namespace, refusal) in refusals.iter().flat_map(|refusals| &refusals.0) {
        let stuck = gated.iter().copied().filter(|pod| pod.object.namespace == *namespace);
        found.push(refused(observed, namespace, refusal, &Vec::from_iter(stuck)));
    }
    let is_overdue = |pod: &&Pod| {
        // A controller that leads keeps these in turn on purpose, or has said why it cannot.
        let is_attended = refusals.is_some_and(|refusals| {
            refusals.0.contains_key(&pod.object.namespace)
                || unbound(pod).is_some_and(|it| it.wait() == WaitReason::Node)
        });
        let due = unbound(pod).map(|it| {
            it.limits(None, Some(Duration::ZERO), None, it.settings_or(PaceSettings::default()))
                .start_limit
        });
        !is_attended && due.is_some_and(|due| timestamp(due + GRACE) <= observed.now)
    };
    for (workload, pods) in by_workload(gated.iter().copied().filter(is_overdue)) {
        let oldest = pods.iter().map(|pod| pod.created).min().unwrap_or(observed.now);
        let problem =
            format!("{} gated for up to {}, past maxWait", named(&pods), age(oldest, observed.now));
        let cure =
            "see the controller's pods; `jobpack release --all --context CONTEXT` frees every pod";
        found.push(FindingKind::GatedTooLong.on(workload, problem, cure));
    }
    for (workload, answer) in observed.refused_nodes.as_ref()? {
        let waiting = observed
            .inventory
            .live_pods()?
            .filter(|it| it.workload == *workload && it.lacks_a_node());
        let problem = format!("{} without a node, and {answer}", named(&Vec::from_iter(waiting)));
        let cure = "raise the node group's maximum, or add a group that these pods can use";
        found.push(FindingKind::NoScaleUp.on(workload, problem, cure));
    }
    let policies = observed.setup.policies.as_ref()?.all().iter();
    match policies.filter(|it| it.may_gate()).min_by_key(|it| it.pace.is_none()) {
        None if gated.is_empty() && found.is_empty() => {
            return Ok(Extent::Skipped("no policy paces"));
        }
        // A policy that is only assumed shows no wish for a controller.
        Some(policy)
            if !observed.setup.are_policies_assumed && observed.controller.as_ref()?.is_none() =>
        {
            // Steering to spot does most of its work with no controller, so that is no fault.
            let (wish, severity) = match policy.pace {
                Some(_) => ("has `pace`", Severity::Warning),
                None => ("prefers spot", Severity::Note),
            };
            let problem =
                format!("it {wish}, but no controller leads in {}", observed.setup.namespace);
            let cure = "set the chart's controller.enabled, or see the controller's pods";
            let object = ObjectRef::global("Policy", &policy.name);
            found
                .push(Finding { severity, ..FindingKind::NoController.on(&object, problem, cure) });
        }
        _ => {}
    }
    Ok(Extent::Examined(count(gated.len(), "pod is gated", "pods are gated")))
}

fn refused(observed: &Observations, namespace: &str, refusal: &Refusal, stuck: &[&Pod]) -> Finding {
    let object = ObjectRef::global("Namespace", namespace);
    let answer =
        if refusal.answer.is_empty() { "see the controller's log" } else { &refusal.answer };
    let cure = "let jobpack's service accounts update pods there";
    if !stuck.is_empty() {
        let problem =
            format!("the controller cannot remove its gate from {}: {answer}", named(stuck));
        return FindingKind::ReleaseRefused.on(
            &object,
            problem,
            format!("{cure}; it keeps trying"),
        );
    }
    let problem = format!("the controller could not remove a gate there: {answer}");
    let cure = format!("{cure}; pacing resumes at {}, or once you run this", refusal.until);
    let forget = format!("{}-", names::REFUSING);
    let words = ["annotate", "lease", lease::NAME, "-n", &observed.setup.namespace, &forget];
    let finding =
        FindingKind::ReleaseRefused.on(&object, problem, cure).run(observed.kubectl(&words));
    Finding { severity: Severity::Warning, ..finding }
}
