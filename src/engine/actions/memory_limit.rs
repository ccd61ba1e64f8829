//! `raiseLimit`: more memory for a container whose limit has killed an earlier run.
//!
//! A learned row takes a minute or two to get here. So the pod also says how far the controller may raise
//! its limits, which that does for the very next attempt.

use super::requests::Plan;
use crate::engine::pass::ActionContext;
use crate::engine::step::{Item, Reason};
use crate::k8s::namespace_cache::{Quota, SyncState};
use crate::k8s::pod::Resources;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resizable::Bound;
use crate::usage::PodRows;
use crate::usage::evidence::raised_memory;

const MEMORY: Resource = Resource::Memory;

pub fn apply<'a>(
    context: &mut ActionContext<'a, '_>,
    max: Quantity,
    uses_quota: bool,
    rows: &PodRows<'a>,
) {
    let draft = &context.pass.draft;
    let is_counted =
        |quota: &Quota| quota.left(MEMORY).is_some() || !quota.takes_a_pod_without_limits();
    let has_quota = draft.namespace.quotas().any(is_counted);
    if has_quota && !uses_quota {
        return context.record(Item::Resource(MEMORY), Err(Reason::QuotaCounts));
    }
    let is_left_alone = draft.bar_to_resizing == Some(Reason::Kueue)
        || draft.namespace.sync_state == SyncState::Syncing
        || draft.pod.spec.resources.as_ref().is_some_and(Resources::is_set);
    let Some(plan) = Plan::new(draft, MEMORY).ok().filter(|_| !is_left_alone) else { return };
    let bounds = draft.namespace.limits(MEMORY);
    let lasting = plan.slots.iter().enumerate().filter(|(_, it)| it.can_be_resized());
    let taken = lasting.clone().map(|(_, it)| it.limit.unwrap_or(it.planned)).sum();
    let limited = lasting
        .filter(|(_, it)| !it.is_helper)
        .filter_map(|(index, it)| Some((index, it, it.limit?)));
    let spare =
        max.min(bounds.pod.max).saturating_sub(taken).units() / limited.clone().count() as f64;
    for (index, slot, limit) in limited.filter(|(.., limit)| *limit > Quantity::ZERO) {
        let whole_mebibytes = ((limit.units() + spare) as u64 >> 20 << 20).saturating_mul(1000);
        let most = Quantity::from_thousandths(whole_mebibytes).min(bounds.container.max);
        let draft = &mut context.pass.draft;
        if most <= limit {
            continue;
        }
        draft.allow_resize(slot.name, Bound::MemoryLimit, most);
        draft.allow_resize(slot.name, Bound::OwnRequest(MEMORY), slot.least_request());
        // A quota may refuse a resize at no cost, but not the pod itself.
        let killed_at = rows.killed_at(slot.name).filter(|_| !has_quota).map(|it| it.value);
        let Some([request, to]) =
            killed_at.and_then(|it| raised_memory([slot.planned, limit], it, most))
        else {
            continue;
        };
        draft.requests[index][MEMORY as usize] = Some(request);
        draft.memory_limits.push((index, to));
        context.record(Item::MemoryLimit { container: slot.name, from: limit, to }, Ok(()));
    }
}
