//! `rightSize`: moves each container's request towards its row.

use super::requests::{self, Plan, Slot};
use super::{memory_limit, pace};
use crate::engine::draft::Draft;
use crate::engine::pass::ActionContext;
use crate::engine::step::{Basis, Item, Reason, Target};
use crate::k8s::quantity::{Quantity, Resource};
use crate::policy::{Direction, Sizing};
use crate::usage::evidence::ABOUT;
use crate::usage::{Found, PodRows};

/// The VerticalPodAutoscaler's mark. It evicts a pod whose requests are outside its own bounds.
const VPA_UPDATES: &str = "vpaUpdates";

/// There are no `rows` while the usage table is unusable.
pub fn apply<'a>(context: &mut ActionContext<'a, '_>, sizing: &Sizing, rows: Option<&PodRows<'a>>) {
    let (resource, draft) = (sizing.resource, &context.pass.draft);
    let Some(rows) = rows else {
        return context.record(Item::Resource(resource), Err(Reason::NoTable));
    };
    if draft.pod.annotation(VPA_UPDATES).is_some() {
        return context.record(Item::Resource(resource), Err(Reason::VerticalPodAutoscaler));
    }
    let max =
        draft.ceiling.filter(|_| sizing.is_auto).map_or(sizing.max, |it| it[resource as usize]);
    let sizer = Sizer { sizing, rows, bar_to_raising: bar_to_learned_raises(draft) };
    if sizing.raises_limit {
        memory_limit::apply(context, max, sizing.uses_quota, rows);
    }
    let mut is_held_back = false;
    let fell_short = requests::change(context, resource, sizing.uses_quota, |plan, decided| {
        for (slot, decided) in plan.slots.iter_mut().zip(decided) {
            slot.target = if decided[resource as usize] {
                Err(Reason::EarlierPolicy)
            } else if slot.limit == Some(Quantity::ZERO) {
                Err(Reason::ZeroLimit)
            } else {
                sizer.target(slot)
            };
            decided[resource as usize] |= slot.target.is_ok();
            is_held_back |= slot.target.is_err_and(|reason| Some(reason) == sizer.bar_to_raising);
        }
        if sizing.direction == Direction::Both {
            plan.lower();
        }
        plan.raise(max);
    });
    context.pass.fell_short[resource as usize] |= fell_short || is_held_back;
}

/// A learned row is a bet. It raises a request only where the controller could take that back in time.
fn bar_to_learned_raises(draft: &Draft<'_>) -> Option<Reason> {
    draft.bar_to_resizing.or_else(|| {
        let is_left_alone =
            draft.bar_to_gating.is_some() || pace::why_it_cannot_wait(draft).is_some();
        is_left_alone.then_some(Reason::NoResize)
    })
}

/// What the rows say that the whole pod uses, if that is more than it now asks for.
pub fn expected_use(draft: &Draft<'_>, resource: Resource, rows: &PodRows<'_>) -> Option<Quantity> {
    let mut plan = Plan::new(draft, resource).ok()?;
    let shared =
        draft.pod.spec.resources.iter().flat_map(|it| it.requests.as_ref().or(it.limits.as_ref()));
    let asked =
        shared.filter_map(|amounts| amounts.get(resource).ok()?).fold(plan.charge(), Ord::max);
    plan.assume(|slot| Some(rows.find(slot.name, !slot.is_helper, resource)?.used(resource)));
    Some(plan.charge()).filter(|expected| *expected > asked)
}

struct Sizer<'s, 'a> {
    sizing: &'s Sizing,
    rows: &'s PodRows<'a>,
    bar_to_raising: Option<Reason>,
}

impl<'a> Sizer<'_, 'a> {
    /// `min` and `*` rows are meant for the job's own containers, so they pass over helpers.
    fn target(&self, slot: &Slot<'_>) -> Result<Target<'a>, Reason> {
        let min = self.sizing.min.filter(|_| !slot.is_helper);
        let no_row = if slot.is_helper { Reason::HelperContainer } else { Reason::NoRow };
        let found = self.rows.find(slot.name, !slot.is_helper, self.sizing.resource).ok_or(no_row);
        let (amount, basis) = match (found.and_then(|row| self.by_row(row, slot)), min) {
            (Ok((amount, basis)), _) if Some(amount) >= min => (amount, basis),
            (Ok(_), Some(min)) => (min, Basis::Min),
            // Without a row there is no evidence that a container needs less than it asks.
            (Err(_), Some(min)) if slot.asked <= Some(min) => (min, Basis::Min),
            (row, _) => row?,
        };
        Ok(Target { amount, basis, least: min.unwrap_or_default(), held_by: None })
    }

    fn by_row(
        &self,
        row: Found<'a, Quantity>,
        slot: &Slot<'_>,
    ) -> Result<(Quantity, Basis<'a>), Reason> {
        let Some(learned) = row.learned else { return Ok((row.value, Basis::Row(row.workload))) };
        let (resource, basis) = (self.sizing.resource, Basis::Learned(row.workload, learned.runs));
        let asked = slot.asked.unwrap_or_default();
        if row.used(resource).units() > asked.units() * ABOUT {
            return self.bar_to_raising.map_or(Ok((row.value, basis)), Err);
        }
        if self.bar_to_raising == Some(Reason::Kueue) || row.used(resource) >= asked {
            return Err(Reason::AboutRight);
        }
        if self.sizing.direction == Direction::Up {
            return Ok((row.value.min(asked), basis));
        }
        let least = learned.evidence.least_request(resource).ok_or(Reason::TooFewRuns)?;
        Ok((row.used(resource).max(least).min(asked), basis))
    }
}
