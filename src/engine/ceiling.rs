//! `max: auto`: the most that a pod can ask for and still fit a node that it can run on.

use super::actions::requests::Plan;
use super::draft::Draft;
use crate::k8s::node::Taint;
use crate::k8s::node_shapes::NodeShape;
use crate::k8s::pod::{NodeTerm, Requirement, items};
use crate::k8s::quantity::{Quantity, Resource};
use crate::workload::start_timeouts::StartTimeout;

/// By resource. `shapes` has the largest first. `None` if the pod can run on none of them.
pub fn of(draft: &Draft<'_>, shapes: &[NodeShape]) -> Option<[Quantity; 2]> {
    shapes.first()?;
    let memory = Plan::new(draft, Resource::Memory).ok()?.charge();
    let uses_accelerator = draft.pod.uses_accelerator();
    // A pod that needs no GPU must not come to depend on a GPU node for its size.
    let mut open = shapes.iter().filter(|shape| {
        shape.has_accelerator == uses_accelerator
            && shape.memory() >= memory
            && is_selected(draft, shape)
    });
    // The largest nodes may be of a pool that cannot grow, and some pods cannot wait to find that out.
    if draft.pod.may_be_tied_to_nodes() || StartTimeout::of(draft.pod).is_some() {
        open.next_back()
    } else {
        open.next()
    }
    .map(|shape| [shape.cpu(), shape.memory()])
}

fn is_selected(draft: &Draft<'_>, shape: &NodeShape) -> bool {
    let label = |key: &str| shape.labels.get(key).map(String::as_str);
    let is_met = |requirement: &Requirement<'_>| requirement.accepts(label(&requirement.key));
    let takes_it = |term: &NodeTerm<'_>| {
        !term.is_empty()
            && items(&term.match_fields).is_empty()
            && term.expressions().iter().all(is_met)
    };
    let tolerates = |taint: &Taint| {
        draft.all_tolerations().any(|it| taint.is_tolerated(std::slice::from_ref(it)))
    };
    draft.node_selector.iter().all(|(key, value)| label(key) == Some(value))
        && draft.required.iter().copied().all(is_met)
        && draft.own_required_terms().is_none_or(|terms| terms.iter().any(takes_it))
        && shape.taints.iter().all(tolerates)
}
