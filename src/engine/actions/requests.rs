//! What `rightSize` and `defaultRequests` share: whose requests may change, and within which bounds.

mod plan;
mod quota;

pub use self::plan::{Plan, Slot};
pub use self::quota::is_best_effort;
use crate::engine::draft::Draft;
use crate::engine::pass::ActionContext;
use crate::engine::step::{Basis, Item, Reason, Target};
use crate::k8s::namespace_cache::SyncState;
use crate::k8s::pod::Resources;
use crate::k8s::quantity::{ParseError, Quantity, Resource};
use crate::k8s::resizable::Bound;
use crate::workload::frameworks::KUEUE_POD_SET;

pub fn is_guaranteed(draft: &Draft<'_>) -> bool {
    Resource::ALL.into_iter().all(|resource| {
        draft.all_requests(resource).zip(draft.all_limits(resource)).all(|(request, limit)| {
            request.is_ok_and(|request| request > Some(Quantity::ZERO)) && request == limit
        })
    })
}

/// Lets `aim` move one resource's requests, and keeps as much of that as the namespace allows.
/// Returns whether a request may be left below its target.
pub fn change<'a>(
    context: &mut ActionContext<'a, '_>,
    resource: Resource,
    uses_quota: bool,
    aim: impl FnOnce(&mut Plan<'a>, &mut [[bool; 2]]),
) -> bool {
    let draft = &context.pass.draft;
    let make_plan = || -> Result<_, ParseError> {
        let mut plan = Plan::new(draft, resource)?;
        aim(&mut plan, &mut context.pass.decided_requests);
        if plan.is_at_limits() && Plan::new(draft, resource.other())?.is_at_limits() {
            plan.stay_burstable();
        }
        let is_needed = quota::demands_a_raise(draft, &plan)?;
        // Kueue has counted the requests of the template, so a raise would escape its quota.
        let is_counted = draft.pod.label(KUEUE_POD_SET).is_some() && !is_needed;
        if is_counted && plan.slots.iter().any(Slot::is_raised) {
            plan.withdraw_raises(Reason::Kueue);
        } else if let Some(reason) = quota::objection(draft, &plan, uses_quota || is_needed)? {
            plan.withdraw_raises(reason);
        }
        plan.keep_pod_floor();
        Ok(plan)
    };
    let plan = if draft.pod.spec.resources.as_ref().is_some_and(Resources::is_set) {
        Err(Reason::PodResources)
    } else if context.pass.started_guaranteed {
        Err(Reason::Guaranteed)
    } else if draft.namespace.sync_state == SyncState::Syncing {
        Err(Reason::NotSynced)
    } else {
        make_plan().map_err(|_| Reason::UnreadableQuantity)
    };
    match &plan {
        Ok(plan) => carry_out(context, plan),
        Err(reason) => context.record(Item::Resource(resource), Err(*reason)),
    }
    plan.map_or_else(
        |reason| matches!(reason, Reason::NotSynced | Reason::PodResources),
        |plan| plan.falls_short(),
    )
}

fn carry_out<'a>(context: &mut ActionContext<'a, '_>, plan: &Plan<'a>) {
    let resource = plan.resource;
    let mut was_best_effort = is_best_effort(&context.pass.draft) == Ok(true);
    for (index, slot) in plan.slots.iter().enumerate() {
        let to = slot.is_changed().then_some(slot.planned);
        let target = slot.target.map(|target| Target { held_by: plan.held_by(slot), ..target });
        let outcome = match (to, target) {
            (Some(_), _) => Ok(()),
            (None, Err(reason) | Ok(Target { held_by: Some(reason), .. })) => Err(reason),
            (None, Ok(target)) if target.amount < slot.planned => Err(Reason::AsksMore),
            (None, Ok(_)) => Err(Reason::AlreadySet),
        };
        if to.is_some() {
            context.pass.draft.requests[index][resource as usize] = to;
        }
        if let Some(mut own) = own_request(slot).filter(|own| to.is_some_and(|to| to != *own)) {
            // A resize cannot make a pod BestEffort again, so one request must stay. A full node may not have a
            // millicore left, but it has a mebibyte.
            if std::mem::take(&mut was_best_effort) {
                match target {
                    Ok(Target { basis: Basis::Learned(..), .. }) if resource == Resource::Cpu => {
                        context.pass.draft.requests[index][Resource::Memory as usize] =
                            Some(plan::margin(Resource::Memory));
                    }
                    _ => own = own.max(plan::margin(resource)),
                }
            }
            context.pass.draft.allow_resize(slot.name, Bound::OwnRequest(resource), own);
        }
        let (container, from, target) = (slot.name, slot.asked, target.ok());
        context.record(Item::Request { container, resource, from, to, target }, outcome);
    }
}

/// What the controller may set the request back to, if a row has changed it.
fn own_request(slot: &Slot<'_>) -> Option<Quantity> {
    let Target { basis, least, .. } = slot.target.ok().filter(|_| slot.can_be_resized())?;
    let own = slot.least_request().max(least);
    matches!(basis, Basis::Row(_) | Basis::Learned(..)).then_some(if slot.is_raised() {
        own.min(slot.planned)
    } else {
        own
    })
}
