//! `defaultRequests`: a request for each container that has none.

use super::requests;
use crate::engine::pass::ActionContext;
use crate::engine::step::{Basis, Reason, Target};
use crate::k8s::quantity::Quantity;
use crate::policy::DefaultRequest;

/// A default decides nothing, so a later `rightSize` may still move it.
pub fn apply(context: &mut ActionContext<'_, '_>, default: &DefaultRequest) {
    // A quota that counts a request refuses a container without one.
    let uses_quota = true;
    requests::change(context, default.resource, uses_quota, |plan, _| {
        for slot in &mut plan.slots {
            let amount = if slot.is_init() { default.of_init_containers } else { default.amount };
            slot.target = match amount {
                None => Err(Reason::NoDefault),
                Some(_) if slot.asked.is_some() => Err(Reason::HasRequest),
                Some(amount) => {
                    Ok(Target { amount, basis: Basis::Default, least: amount, held_by: None })
                }
            };
        }
        plan.raise(Quantity::MAX);
    });
}
