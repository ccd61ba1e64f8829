//! `pace`: a scheduling gate, and the settings for the controller that removes it.

use crate::engine::draft::Draft;
use crate::engine::pass::ActionContext;
use crate::engine::step::{Item, Reason};
use crate::k8s::names;
use crate::k8s::pod::Text;
use crate::policy::Pace;
use crate::policy::pace::PaceSettings;
use crate::workload::recognition::is_in_a_gang;
use crate::workload::start_timeouts::StartTimeout;

pub fn apply<'a>(context: &mut ActionContext<'a, '_>, pace: &'a Pace) {
    if std::mem::replace(&mut context.pass.decided_pace, true) {
        return context.record(Item::Gate(pace.settings, None), Err(Reason::EarlierPolicy));
    }
    let own_window = context.pass.draft.annotations.get(names::START_WITHIN);
    let own = own_window.map(|window| pace.settings.starting_within(window));
    // A pod that wanted another window than its policy's may have wanted a shorter one.
    let without_window = PaceSettings { start_within_seconds: None, ..pace.settings };
    let (settings, annotation) = match own.map(|own| own.unwrap_or(without_window)) {
        Some(own) => (own, own.annotation().into()),
        None => (pace.settings, pace.annotation.as_str().into()),
    };
    let outcome = add_gate(&mut context.pass.draft, annotation);
    let timeout = StartTimeout::of(context.pass.draft.pod).filter(|it| !it.after.is_zero());
    context.record(Item::Gate(settings, timeout), outcome);
    if let Some(Err(_)) = own {
        context.record(Item::OwnWindow, Err(Reason::UnreadableWindow));
    }
}

fn add_gate<'a>(draft: &mut Draft<'a>, annotation: Text<'a>) -> Result<(), Reason> {
    let is_gated = draft.is_gated();
    if is_gated && draft.annotations.get(names::PACE) == Some(&annotation) {
        return Err(Reason::AlreadySet);
    }
    if let Some(reason) = why_it_cannot_wait(draft).or(draft.bar_to_gating) {
        return Err(reason);
    }
    draft.adds_gate |= !is_gated;
    draft.annotations.insert(names::PACE, annotation);
    Ok(())
}

pub fn why_it_cannot_wait(draft: &Draft<'_>) -> Option<Reason> {
    let has_subdomain = draft.pod.spec.subdomain.as_deref().is_some_and(|it| !it.is_empty());
    // Two gangs that took turns could each get half of the room, and neither would ever run.
    if is_in_a_gang(draft.pod, has_subdomain) {
        return Some(Reason::Gang);
    }
    fails_at_a_gate(draft).then_some(Reason::FailsAtGate)
}

pub fn fails_at_a_gate(draft: &Draft<'_>) -> bool {
    StartTimeout::of(draft.pod).is_some_and(|timeout| timeout.after.is_zero())
}
