//! Where jobpack holds back and Kyverno does not. These follow from the actions and not from how a
//! rule is written, so they are told once for a whole import.

use super::actions::take_protect;
use super::edits::Edits;
use super::part::Part;
use super::scope::Clause;

type Safeguard = (fn(&Part) -> bool, &'static str);

const SAFEGUARDS: [Safeguard; 8] = [
    (
        |_| true,
        "pods of DaemonSets, of kube-system and of jobpack's own namespace are left alone, \
        and a pod that names its node gets only labels and annotations",
    ),
    (
        |part| part.matched.is_pod() && clauses(part).any(|clause| !clause.owners.is_empty()),
        "an owner `Job` is Kubernetes' own and a `Workflow` is Argo's; write another's as `Kind.group`",
    ),
    (
        |part| part.edits.packing.is_some(),
        "a pod is not packed if it has another value for the label, or several required node terms, \
        or prefers to spread; one that uses a GPU gets a label value of its own",
    ),
    (
        |part| protects(&part.edits) && part.edits.overwrite() != Some(true),
        "a pod that tells one autoscaler that it may be evicted gets neither's annotation",
    ),
    (
        |part| part.edits.packing.is_some() || protects(&part.edits),
        "on GKE Autopilot a pod is neither packed nor protected",
    ),
    (
        |part| steers(&part.edits),
        "a node selector, node affinity or `spot` is left off a pod whose own rules it out or has it already",
    ),
    (
        |part| !part.edits.tolerations.is_empty(),
        "a toleration is left off a pod that has one that covers it",
    ),
    (
        |part| {
            !part.edits.default_requests.is_empty() || !part.edits.init_default_requests.is_empty()
        },
        "a default request gives way to a quota, a LimitRange, Kueue and pod-level `resources`",
    ),
];

fn clauses(part: &Part) -> impl Iterator<Item = &Clause> {
    part.scope.include.iter().chain(&part.scope.exclude)
}

fn protects(edits: &Edits) -> bool {
    take_protect(&mut edits.annotations.clone()).is_some()
}

fn steers(edits: &Edits) -> bool {
    !(edits.node_selector.is_empty()
        && edits.required_nodes.is_empty()
        && edits.preferred_nodes.is_empty())
}

/// Those that bear on these parts.
pub fn of(parts: &[Part]) -> Vec<&'static str> {
    let bearing = SAFEGUARDS.into_iter().filter(|(bears_on, _)| parts.iter().any(bears_on));
    bearing.map(|(_, text)| text).collect()
}
