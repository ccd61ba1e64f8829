//! The annotations in which a changed pod says why.
//!
//! People copy them, so none can keep a pod from being patched.

use std::collections::BTreeMap;

use serde::Serialize;

use super::draft::Draft;
use super::step::{Reason, Step};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resizable::{Bound, Resizable};
use crate::k8s::{duration, names};
use crate::usage::PodRows;
use crate::usage::size_class::OriginalRequests;

/// Records the applied steps. Returns false if the pod's annotations would then be refused.
pub fn write_changes(draft: &mut Draft<'_>, steps: &[Step<'_>]) -> bool {
    if !steps.iter().any(Step::is_applied) {
        return true;
    }
    if let Some(spot) = draft.spot.filter(|_| draft.is_gated()) {
        draft.annotations.insert(names::SPOT, spot.annotation().into());
    }
    let policies = policy_names(draft, steps);
    draft.annotations.insert(names::POLICIES, policies.into());
    if let Some(requests) = original_requests(draft) {
        draft.annotations.insert(names::ORIGINAL_REQUESTS, requests.into());
    }
    if !draft.resizable.0.is_empty() {
        // Those of an earlier call stay, since this one saw the pod as that had left it.
        let mut all = Resizable::read(draft.annotations.get(names::RESIZABLE).unwrap_or_default());
        let new = draft.resizable.0.iter().filter(|it| all.get(&it.container, it.bound).is_none());
        let new = Vec::from_iter(new.cloned());
        all.0.extend(new);
        draft.annotations.insert(names::RESIZABLE, all.to_string().into());
    }
    let has = |key| draft.pod.annotation(key).is_some();
    if (has(names::SAFE_TO_EVICT) || has(names::DO_NOT_DISRUPT)) && !has(names::POLICIES) {
        draft.annotations.insert(names::OWN_PROTECTION, "true".into());
    }
    fits(draft)
}

/// Records what shadow policies would do, unless there is no room for it.
pub fn write_shadow(draft: &mut Draft<'_>, steps: &[Step<'_>]) {
    let mut changes: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for step in steps.iter().filter(|step| step.is_applied()) {
        let actions = changes.entry(&step.policy.name).or_default();
        actions.entry(step.action.into_str()).or_default().push(step.to_string());
    }
    write_map(draft, names::SHADOW, &changes);
}

/// Tells the planner what a pod that is left below its row will use, by resource.
pub fn write_expected_use(
    draft: &mut Draft<'_>,
    steps: &[Step<'_>],
    expected: [Option<Quantity>; Resource::ALL.len()],
) {
    if !may_change(steps) {
        return;
    }
    let mut amounts = BTreeMap::new();
    for (resource, amount) in Resource::ALL.into_iter().zip(expected) {
        amounts.extend(amount.map(|amount| (resource.name(), resource.format(amount))));
    }
    write_map(draft, names::EXPECTED_USE, &amounts);
}

/// Tells the planner how long a gated pod will run.
pub fn write_expected_duration(
    draft: &mut Draft<'_>,
    steps: &[Step<'_>],
    rows: Option<&PodRows<'_>>,
) {
    let rows = rows.filter(|_| draft.is_gated() && may_change(steps));
    if let Some(run_time) = rows.and_then(|rows| draft.run_time(rows)) {
        write_if_room(draft, names::EXPECTED_DURATION, duration::format(run_time));
    }
}

fn may_change(steps: &[Step<'_>]) -> bool {
    steps.iter().any(|step| !matches!(step.skipped, Some(Reason::OptedOut | Reason::Bound)))
}

fn write_map(
    draft: &mut Draft<'_>,
    key: &'static str,
    record: &BTreeMap<impl Serialize, impl Serialize>,
) {
    // A copied annotation is corrected, but an empty one is not added.
    if !record.is_empty() || draft.annotations.get(key).is_some() {
        write_if_room(draft, key, json(record));
    }
}

fn write_if_room(draft: &mut Draft<'_>, key: &'static str, value: String) {
    let without = draft.annotations.clone();
    draft.annotations.insert(key, value.into());
    if !fits(draft) {
        draft.annotations = without;
    }
}

fn fits(draft: &Draft<'_>) -> bool {
    let bytes = draft.annotations.iter().map(|(key, value)| key.len() + value.len());
    bytes.sum::<usize>() <= names::MAX_ANNOTATION_BYTES
}

/// When another webhook's change brings a pod back, the policies of the first call stay listed.
fn policy_names(draft: &Draft<'_>, steps: &[Step<'_>]) -> String {
    let listed = draft.annotations.get(names::POLICIES).unwrap_or_default();
    let mut names = String::with_capacity(64);
    for of_policy in steps.chunk_by(|a, b| a.is_of(b.policy)) {
        let name = &of_policy[0].policy.name;
        if of_policy.iter().any(Step::is_applied) || listed.split(',').any(|own| own == name) {
            names.extend([if names.is_empty() { "" } else { "," }, name]);
        }
    }
    names
}

/// By container and resource; `null` where there was no request. Entries from an earlier call stay.
fn original_requests(draft: &Draft<'_>) -> Option<String> {
    let may_grow = |container: &str| draft.resizable.get(container, Bound::MemoryLimit).is_some();
    if draft.requests.iter().flatten().all(Option::is_none) && draft.resizable.0.is_empty() {
        return None;
    }
    let earlier = draft.annotations.get(names::ORIGINAL_REQUESTS);
    let mut earlier: OriginalRequests<'_> =
        earlier.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let mut originals = OriginalRequests::new();
    for (container, edits) in draft.pod.all_containers().zip(&draft.requests) {
        let mut asked = earlier.remove(&*container.name).unwrap_or_default();
        for resource in Resource::ALL.into_iter().filter(|r| edits[*r as usize].is_some()) {
            asked.insert(resource.name(), container.request_text(resource));
        }
        // The controller may yet change it, and the pod must still learn into the same row.
        if may_grow(&container.name) {
            asked
                .entry(Resource::Memory.name())
                .or_insert(container.request_text(Resource::Memory));
        }
        if !asked.is_empty() {
            originals.insert(&container.name, asked);
        }
    }
    Some(json(&originals))
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("maps with string keys always serialise")
}
