//! The pods that packing would harm. They are placed as if no pod were packed.

use super::group::{has_labels, is_same_group, takes_a_preference};
use crate::engine::actions::{entries, pace};
use crate::engine::draft::{Draft, Map};
use crate::engine::pass::ActionContext;
use crate::engine::step::{Item, Reason};
use crate::k8s::pod::{Affinity, PodTerm, UNPACKED};
use crate::k8s::quantity::{Quantity, Resource};
use crate::policy::{BinPack, Sizing};
use crate::usage::PodRows;

/// Why the pod must not be drawn onto full nodes.
pub fn bar(context: &ActionContext<'_, '_>, rows: Option<&PodRows<'_>>) -> Option<Reason> {
    let (sizing, pass) = (&context.policy.sizing, &*context.pass);
    let is_short = |sizing: &Sizing| pass.expected_use(sizing.resource, rows).is_some();
    if let Some(earlier) = pass.bar_to_packing {
        Some(earlier)
    } else if sizing.iter().any(is_short) {
        Some(Reason::Undersized)
    } else if context.policy.pace.is_some() && pace::why_it_cannot_wait(&pass.draft).is_some() {
        Some(Reason::Unpaced)
    } else if !sizing.is_empty() && !asks_for_cpu(&pass.draft) {
        Some(Reason::NoRequest)
    } else {
        let spreads = pass.draft.pod.prefers_to_spread() || !pass.draft.counterweights.is_empty();
        spreads.then_some(Reason::OwnSpread)
    }
}

/// What a helper asks for says nothing of the work.
fn asks_for_cpu(draft: &Draft<'_>) -> bool {
    let pod = draft.pod;
    let is_some = |amount| amount != Ok(None) && amount != Ok(Some(Quantity::ZERO));
    let shared = pod.spec.resources.iter().flat_map(|it| [&it.requests, &it.limits]).flatten();
    let is_work = |name| !draft.is_helper(name);
    let has_work = || pod.spec.containers.iter().any(|it| is_work(&it.name));
    let containers = pod.all_containers().zip(draft.all_requests(Resource::Cpu));
    let mut main = containers.skip(pod.init_containers().len());
    main.any(|(it, request)| is_some(request) && (is_work(&it.name) || !has_work()))
        || shared.map(|amounts| amounts.get(Resource::Cpu)).any(is_some)
}

/// To go without the label is enough, unless the pod has it already, or the cap or another policy needs it.
pub fn keep<'a>(context: &mut ActionContext<'a, '_>, pack: &'a BinPack, reason: Reason) {
    context.record(Item::Packing(pack), Err(reason));
    if pack.cap.is_some() || pack.is_selected_on {
        entries::apply(context, Map::Labels, &pack.labels);
    }
    if has_labels(&context.pass.draft, pack) {
        let outcome = add_counterweight(context, pack);
        context.record(Item::Counterweight(pack), outcome);
    }
    context.pass.bar_to_packing.get_or_insert(reason);
    context.pass.unpacked_since.get_or_insert(context.pass.steps.len());
}

fn add_counterweight<'a>(
    context: &mut ActionContext<'a, '_>,
    pack: &'a BinPack,
) -> Result<(), Reason> {
    let draft = &context.pass.draft;
    let is_ours = |term: &PodTerm<'_>| {
        *term.topology_key == *pack.topology_key && term.counterweight_to() == Some(&pack.labels)
    };
    if draft.own_affinity().into_iter().flat_map(Affinity::preferred_anti_terms).any(is_ours) {
        return Err(Reason::AlreadySet);
    }
    if draft.counterweights.iter().any(|earlier| is_same_group(earlier, pack)) {
        return Err(Reason::EarlierPolicy);
    }
    takes_a_preference(draft)?;
    // Without this label such pods would repel each other, and Karpenter would give each a node.
    if draft.labels.get(UNPACKED).is_none() {
        entries::check(context, Map::Labels, (UNPACKED, "true"))?;
        context.pass.draft.labels.insert(UNPACKED, "true".into());
        context.pass.may_match_anew = true;
        context.record(Item::Label(UNPACKED, "true"), Ok(()));
    }
    context.pass.draft.counterweights.push(pack);
    Ok(())
}
