//! Turns a draft's edits into a JSON Patch.
//!
//! Every operation is an `add`, and its parent is known to exist: a patch that fails to apply
//! blocks the pod whatever the failure policy.

mod writer;

use self::writer::{Object, Writer};
use super::draft::Draft;
use crate::k8s::names;
use crate::k8s::quantity::Resource;

const NODE_AFFINITY: &str = "/spec/affinity/nodeAffinity";
const REQUIRED_NODES: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED_NODES: &str =
    "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";
const POD_AFFINITY: &str = "/spec/affinity/podAffinity";
const PREFERRED_PODS: &str =
    "/spec/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution";
const POD_ANTI_AFFINITY: &str = "/spec/affinity/podAntiAffinity";
const AVOIDED_PODS: &str =
    "/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution";

pub fn build(draft: &Draft<'_>) -> Option<Vec<u8>> {
    let spec = &draft.pod.spec;
    let mut patch = Writer::default();
    if !draft.labels.set.is_empty() || !draft.annotations.set.is_empty() {
        patch.ensure("/metadata", draft.pod.metadata.is_some());
    }
    for (path, map) in [
        ("/metadata/labels", &draft.labels),
        ("/metadata/annotations", &draft.annotations),
        ("/spec/nodeSelector", &draft.node_selector),
    ] {
        patch.merge(path, map.own.is_some(), &map.set);
    }
    patch.append("/spec/tolerations", spec.tolerations.is_some(), &draft.tolerations);
    affinity(&mut patch, draft);
    let cap = draft.cap.map(|cap| &cap.constraint);
    patch.append(
        "/spec/topologySpreadConstraints",
        spec.topology_spread_constraints.is_some(),
        cap.as_slice(),
    );
    let gate = draft.adds_gate.then_some(Object(&[("name", names::PACE)]));
    patch.append("/spec/schedulingGates", spec.scheduling_gates.is_some(), gate.as_slice());
    requests(&mut patch, draft);
    patch.finish()
}

fn affinity(patch: &mut Writer, draft: &Draft<'_>) {
    let own = draft.own_affinity();
    let edits_nodes = !draft.required.is_empty() || !draft.preferred.is_empty();
    if edits_nodes || !draft.packing.is_empty() || !draft.counterweights.is_empty() {
        patch.ensure("/spec/affinity", own.is_some());
    }
    if edits_nodes {
        let own = own.and_then(|own| own.node_affinity.as_ref());
        patch.ensure(NODE_AFFINITY, own.is_some());
        required_nodes(patch, draft);
        patch.append(
            PREFERRED_NODES,
            own.is_some_and(|own| own.preferred.is_some()),
            &draft.preferred,
        );
    }
    if !draft.packing.is_empty() {
        let own = own.and_then(|own| own.pod_affinity.as_ref());
        let may_cross = draft.namespace.allows_cross_namespace_affinity();
        let terms: Vec<_> =
            draft.packing.iter().map(|pack| pack.affinity.json(may_cross)).collect();
        patch.ensure(POD_AFFINITY, own.is_some());
        patch.append(PREFERRED_PODS, own.is_some_and(|own| own.preferred.is_some()), &terms);
    }
    if !draft.counterweights.is_empty() {
        let own = own.and_then(|own| own.pod_anti_affinity.as_ref());
        let may_cross = draft.namespace.allows_cross_namespace_affinity();
        let terms: Vec<_> =
            draft.counterweights.iter().map(|pack| pack.counterweight.json(may_cross)).collect();
        patch.ensure(POD_ANTI_AFFINITY, own.is_some());
        patch.append(AVOIDED_PODS, own.is_some_and(|own| own.preferred.is_some()), &terms);
    }
}

/// Terms are ORed, so narrowing the pod's choice means adding to each of them.
fn required_nodes(patch: &mut Writer, draft: &Draft<'_>) {
    let Some(terms) = draft.own_required_terms() else {
        if !draft.required.is_empty() {
            let term = [("matchExpressions", &draft.required)];
            patch.add(REQUIRED_NODES, &Object(&[("nodeSelectorTerms", [Object(&term)])]));
        }
        return;
    };
    for (index, term) in terms.iter().enumerate().filter(|(_, term)| !term.is_empty()) {
        let lacking: Vec<_> =
            draft.required.iter().filter(|r| !term.expressions().contains(r)).collect();
        let path = format!("{REQUIRED_NODES}/nodeSelectorTerms/{index}/matchExpressions");
        patch.append(&path, term.match_expressions.is_some(), &lacking);
    }
}

fn requests(patch: &mut Writer, draft: &Draft<'_>) {
    let init_count = draft.pod.init_containers().len();
    for (index, (container, edits)) in draft.pod.all_containers().zip(&draft.requests).enumerate() {
        if edits.iter().all(Option::is_none) {
            continue;
        }
        let edited = |r: Resource| Some((r.name(), r.format(edits[r as usize]?)));
        let amounts: Vec<_> = Resource::ALL.into_iter().filter_map(edited).collect();
        let mut path = match index.checked_sub(init_count) {
            Some(index) => format!("/spec/containers/{index}/resources"),
            None => format!("/spec/initContainers/{index}/resources"),
        };
        let own = container.resources.as_ref();
        patch.ensure(&path, own.is_some());
        if let Some((_, limit)) = draft.memory_limits.iter().find(|(edited, _)| *edited == index) {
            let has_limits = own.is_some_and(|own| own.limits.is_some());
            patch.merge(
                &format!("{path}/limits"),
                has_limits,
                &[("memory", Resource::Memory.format(*limit))],
            );
        }
        path.push_str("/requests");
        patch.merge(&path, own.is_some_and(|own| own.requests.is_some()), &amounts);
    }
}
