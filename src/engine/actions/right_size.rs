//! `rightSize`: moves each container's request towards its row, within every bound.

mod plan;
mod quota;

use self::plan::{Plan, Slot};
use super::{Item, Reason, Turn};
use crate::engine::draft::Draft;
use crate::engine::step::Target;
use crate::facts::Link;
use crate::pod::Resources;
use crate::policy::{Direction, Sizing};
use crate::quantity::{ParseError, Quantity, Resource};
use crate::usage::PodRows;

pub fn is_guaranteed(draft: &Draft<'_>) -> bool {
    Resource::ALL.into_iter().all(|resource| {
        let mut containers = draft.pod.all_containers().zip(draft.all_requests(resource));
        containers.all(|(container, request)| {
            request.is_ok_and(|request| request > Some(Quantity::ZERO))
                && request == container.limit(resource)
        })
    })
}

/// There are no `rows` while the usage table is unusable.
pub fn apply<'a>(turn: &mut Turn<'a, '_>, sizing: &Sizing, rows: Option<&PodRows<'a>>) {
    let (resource, draft) = (sizing.resource, &turn.pass.draft);
    let plan = match rows {
        None => Err(Reason::NoTable),
        _ if draft.pod.spec.resources.as_ref().is_some_and(Resources::is_set) => {
            Err(Reason::PodResources)
        }
        _ if turn.pass.started_guaranteed => Err(Reason::Guaranteed),
        _ if draft.namespace.link == Link::Syncing => Err(Reason::NotSynced),
        Some(rows) => plan(turn, sizing, rows).map_err(|_| Reason::UnreadableQuantity),
    };
    let plan = match plan {
        Ok(plan) => plan,
        Err(reason) => return turn.record(Item::Resource(resource), Err(reason)),
    };

    for (index, slot) in plan.slots.iter().enumerate() {
        let to = slot.is_changed().then_some(slot.planned);
        let target = slot.target.map(|target| Target { held_by: plan.held_by(slot), ..target });
        let outcome = match (to, target) {
            (Some(_), _) => Ok(()),
            (None, Err(reason) | Ok(Target { held_by: Some(reason), .. })) => Err(reason),
            (None, Ok(target)) if target.amount < slot.planned => Err(Reason::AsksMore),
            (None, Ok(_)) => Err(Reason::AlreadySet),
        };
        turn.pass.decided_requests[index][resource as usize] |= target.is_ok();
        if to.is_some() {
            turn.pass.draft.requests[index][resource as usize] = to;
        }
        let (container, from, target) = (slot.name, slot.asked, target.ok());
        turn.record(Item::Request { container, resource, from, to, target }, outcome);
    }
}

fn plan<'a>(
    turn: &Turn<'a, '_>,
    sizing: &Sizing,
    rows: &PodRows<'a>,
) -> Result<Plan<'a>, ParseError> {
    let (draft, resource) = (&turn.pass.draft, sizing.resource);
    let mut plan = Plan::new(draft, resource)?;
    for (slot, decided) in plan.slots.iter_mut().zip(&turn.pass.decided_requests) {
        slot.target = if decided[resource as usize] {
            Err(Reason::EarlierPolicy)
        } else if slot.limit == Some(Quantity::ZERO) {
            Err(Reason::ZeroLimit)
        } else {
            target(sizing, rows, slot)
        };
    }
    if sizing.direction == Direction::Both {
        plan.lower();
    }
    plan.raise(sizing.max);
    if let Some(reason) = quota::objection(draft, &plan)? {
        plan.withdraw_raises(reason);
    }
    plan.keep_pod_floor();
    Ok(plan)
}

/// `min` and `*` rows are meant for the job's own containers, so they pass over helpers.
fn target<'a>(sizing: &Sizing, rows: &PodRows<'a>, slot: &Slot<'_>) -> Result<Target<'a>, Reason> {
    let min = sizing.min.filter(|_| !slot.is_helper);
    let (amount, row) = match (rows.find(slot.name, !slot.is_helper, sizing.resource), min) {
        (Some((amount, workload)), _) if Some(amount) >= min => (amount, Some(workload)),
        (Some(_), Some(min)) => (min, None),
        // Without a row there is no evidence that a container needs less than it asks.
        (None, Some(min)) if slot.asked <= Some(min) => (min, None),
        _ if slot.is_helper => return Err(Reason::HelperContainer),
        _ => return Err(Reason::NoRow),
    };
    Ok(Target { amount, row, held_by: None })
}
