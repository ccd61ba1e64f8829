//! `spot`: the provider's toleration, with a preference or a requirement.

use std::time::Duration;

use super::{node_affinity, tolerations};
use crate::engine::draft::Draft;
use crate::engine::pass::ActionContext;
use crate::engine::step::{Item, Reason};
use crate::k8s::names;
use crate::k8s::pod::Preference;
use crate::policy::{OffSpot, Spot, SpotMode};
use crate::usage::PodRows;
use crate::workload::framework::Lifetime;

pub fn apply<'a>(
    context: &mut ActionContext<'a, '_>,
    spot: &'a Spot,
    rows: Option<&PodRows<'_>>,
    may_gate: bool,
) {
    // Two modes do not add up: one policy's `avoid` must not meet another's `prefer`.
    if std::mem::replace(&mut context.pass.decided_spot, true) {
        return context.record(Item::Whole, Err(Reason::EarlierPolicy));
    }
    let too_long = is_too_long(&context.pass.draft, spot, rows);
    match spot.mode {
        SpotMode::Prefer => match prefer(context, spot, too_long) {
            Ok(()) => note_for_the_controller(&mut context.pass.draft, spot, may_gate),
            Err(Reason::AlreadySet) => {}
            Err(_) => return,
        },
        SpotMode::Tolerate if too_long.is_some() => _ = prefer(context, spot, too_long),
        SpotMode::Require | SpotMode::Avoid => {
            if !node_affinity::require(context, &spot.nodes.preference) {
                return;
            }
        }
        SpotMode::Tolerate if spot.toleration.is_none() => {
            context.record(Item::Whole, Err(Reason::NoTaint))
        }
        SpotMode::Tolerate => {}
    }
    if let Some(toleration) = &spot.toleration {
        tolerations::add(context, toleration);
    }
}

/// `None` also if the pod can run only on spot.
fn is_too_long(draft: &Draft<'_>, spot: &Spot, rows: Option<&PodRows<'_>>) -> Option<OffSpot> {
    let limit = spot.max_run_time.filter(|_| may_leave_spot(draft, spot))?;
    let deadline = draft.pod.spec.active_deadline_seconds.as_ref().and_then(|it| it.as_u64());
    OffSpot::for_length(
        limit,
        rows.and_then(|it| draft.run_time(it)),
        deadline.map(Duration::from_secs),
    )
}

fn may_leave_spot(draft: &Draft<'_>, spot: &Spot) -> bool {
    draft.allows(spot.other_nodes.preference.expressions(), None)
}

fn note_for_the_controller(draft: &mut Draft<'_>, spot: &Spot, may_gate: bool) {
    if draft.lifetime != Lifetime::Endless && may_leave_spot(draft, spot) {
        draft.spot = Some(spot.settings());
        // Only the controller can tell a retry after a reclaim: its watch shows the failed pod before
        // the new one, however soon that follows. So a job passes the gate even if it is not paced.
        draft.adds_gate |= may_gate
            && draft.may_gate_for_spot
            && !draft.is_gated()
            && !super::pace::fails_at_a_gate(draft);
    }
}

/// Spot nodes or, with a reason, the others.
fn prefer<'a>(
    context: &mut ActionContext<'a, '_>,
    spot: &'a Spot,
    off_spot: Option<OffSpot>,
) -> Result<(), Reason> {
    let nodes = if off_spot.is_some() { &spot.other_nodes } else { &spot.nodes };
    let refusal = may_prefer(&context.pass.draft, spot, nodes);
    refusal.inspect_err(|reason| context.record(Item::Preferred(nodes), Err(*reason)))?;
    node_affinity::prefer(context, nodes)?;
    if let Some(why) = off_spot {
        context.pass.draft.annotations.insert(names::OFF_SPOT, why.to_string().into());
        context.record(Item::OffSpot(why), Ok(()));
    }
    Ok(())
}

fn may_prefer(draft: &Draft<'_>, spot: &Spot, nodes: &Preference<'_>) -> Result<(), Reason> {
    let ours = &nodes.preference;
    if !draft.allows(ours.expressions(), None) {
        return Err(Reason::Contradiction);
    }
    let mut others =
        draft.all_preferences().map(|other| &other.preference).filter(|other| *other != ours);
    if others.any(|other| other.expressions().iter().any(|e| *e.key == *spot.key)) {
        return Err(Reason::OwnValue);
    }
    Ok(())
}
