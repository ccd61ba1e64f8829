//! Whether the namespace's quotas allow a pod's requests to be raised.

use super::plan::{Plan, Slot};
use crate::engine::draft::Draft;
use crate::engine::step::Reason;
use crate::k8s::namespace_cache::{Quota, QuotaScopes};
use crate::k8s::pod::{Affinity, PodTerm};
use crate::k8s::quantity::{ParseError, Quantity, Resource};

pub fn objection(
    draft: &Draft<'_>,
    plan: &Plan<'_>,
    uses_quota: bool,
) -> Result<Option<Reason>, ParseError> {
    if draft.namespace.quotas().next().is_none() || !plan.slots.iter().any(Slot::is_raised) {
        return Ok(None);
    }
    let other = Plan::new(draft, plan.resource.other())?;
    let plans = [plan, &other];
    let unpatched = profile(draft)?;
    let raised = QuotaScopes { is_best_effort: false, ..unpatched };
    let objection = |quota: &Quota| {
        // Whatever a raise takes is missing for the next pod, which the quota then refuses.
        if !uses_quota && (quota.left(plan.resource).is_some() || !quota.counts(unpatched)) {
            return Some(Reason::QuotaCounts);
        }
        if !quota.counts(unpatched) && !takes_newcomer(quota, plans) {
            return Some(Reason::QuotaScope);
        }
        quota.left(plan.resource).is_some_and(|left| plan.charge() > left).then_some(Reason::Quota)
    };
    Ok(draft.namespace.quotas().filter(|quota| quota.counts(raised)).find_map(objection))
}

/// Whether the plan gives a container a request without which a quota would refuse the pod.
pub fn demands_a_raise(draft: &Draft<'_>, plan: &Plan<'_>) -> Result<bool, ParseError> {
    let mut counting =
        draft.namespace.quotas().filter(|it| it.left(plan.resource).is_some()).peekable();
    if counting.peek().is_none()
        || !plan.slots.iter().any(|it| it.asked.is_none() && it.is_raised())
    {
        return Ok(false);
    }
    let unpatched = profile(draft)?;
    Ok(counting.any(|quota| quota.counts(unpatched)))
}

fn profile<'a>(draft: &Draft<'a>) -> Result<QuotaScopes<'a>, ParseError> {
    let spec = &draft.pod.spec;
    let mut own_terms = spec.affinity.iter().flat_map(Affinity::pod_terms);
    Ok(QuotaScopes {
        is_best_effort: is_best_effort(draft)?,
        has_deadline: spec.active_deadline_seconds.is_some(),
        // Packing never adds such a term where a quota would count it.
        has_cross_namespace_affinity: own_terms.any(PodTerm::crosses_namespaces),
        priority_class: spec.priority_class_name.as_deref().filter(|name| !name.is_empty()),
    })
}

/// As the pod arrived, so that no edit is taken to have made it meet a scope's demands already.
pub fn is_best_effort(draft: &Draft<'_>) -> Result<bool, ParseError> {
    for container in draft.pod.all_containers() {
        for resource in Resource::ALL {
            if container.request(resource)?.max(container.limit(resource)?) > Some(Quantity::ZERO) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// A quota refuses a pod in which any container lacks a request that it counts.
fn takes_newcomer(quota: &Quota, plans: [&Plan<'_>; 2]) -> bool {
    let has_request = |slot: &Slot<'_>| slot.asked.is_some() || slot.is_changed();
    let meets = |plan: &Plan<'_>| {
        let fits = |left| plan.slots.iter().all(has_request) && plan.charge() <= left;
        quota.left(plan.resource).is_none_or(fits)
    };
    quota.takes_a_pod_without_limits() && plans.into_iter().all(meets)
}
