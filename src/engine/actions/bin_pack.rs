//! `binPack`: a label, an affinity for pods that have it, and an optional cap for each node.

use super::entries::{self, Map};
use super::{Item, Reason, Turn};
use crate::engine::draft::Draft;
use crate::facts::Link;
use crate::pod::{Affinity, PodTerm, items};
use crate::policy::{BinPack, Cap};

pub fn apply<'a>(turn: &mut Turn<'a, '_>, pack: &'a BinPack) {
    // A pod that cannot carry the label would follow the group without being counted in it.
    for (key, value) in pack.labels.iter() {
        match entries::check(turn, Map::Labels, (key, value)) {
            Ok(()) | Err(Reason::AlreadySet) => {}
            refusal => return turn.record(Item::Label(key, value), refusal),
        }
    }
    entries::apply(turn, Map::Labels, &pack.labels);

    let outcome = add_affinity(&mut turn.pass.draft, pack);
    turn.record(Item::Packing(pack), outcome);
    let namespace = turn.pass.draft.namespace;
    if outcome.is_ok()
        && pack.is_across_namespaces()
        && !namespace.allows_cross_namespace_affinity()
    {
        let is_syncing = namespace.link == Link::Syncing;
        let reason = if is_syncing { Reason::NotSynced } else { Reason::CrossNamespaceQuota };
        turn.record(Item::OtherNamespaces, Err(reason));
    }

    if let Some(cap) = &pack.cap {
        let outcome = add_cap(&mut turn.pass.draft, cap);
        turn.record(Item::PodsPerNode(cap.most), outcome);
    }
}

fn add_affinity<'a>(draft: &mut Draft<'a>, pack: &'a BinPack) -> Result<(), Reason> {
    let is_ours = |term: &PodTerm<'_>| {
        *term.topology_key == *pack.topology_key
            && term
                .label_selector
                .as_ref()
                .is_some_and(|selector| selector.is_exactly(&pack.labels))
    };
    let is_same = |earlier: &&BinPack| {
        earlier.topology_key == pack.topology_key && earlier.labels == pack.labels
    };
    if draft.own_affinity().into_iter().flat_map(Affinity::preferred_pod_terms).any(is_ours) {
        return Err(Reason::AlreadySet);
    }
    if draft.packing.iter().any(is_same) {
        return Err(Reason::EarlierPolicy);
    }
    // Karpenter drops required terms before it drops a preference, so ours could cost the pod the
    // only term that a node pool meets.
    if draft.own_required_terms().is_some_and(|terms| terms.len() > 1) {
        return Err(Reason::SeveralTerms);
    }
    draft.packing.push(pack);
    Ok(())
}

fn add_cap<'a>(draft: &mut Draft<'a>, cap: &'a Cap) -> Result<(), Reason> {
    match items(&draft.pod.spec.topology_spread_constraints)
        .iter()
        .find(|own| Cap::collides_with(own))
    {
        Some(own) if cap.is(own) => Err(Reason::AlreadySet),
        Some(_) => Err(Reason::OwnValue),
        None if draft.cap.is_some() => Err(Reason::EarlierPolicy),
        None => {
            draft.cap = Some(cap);
            Ok(())
        }
    }
}
