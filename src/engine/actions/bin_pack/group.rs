//! Whether a pod is in a packing group, and whether it can take a term for one.
//!
//! The rule on several required terms was observed with Karpenter 1.14.1 on its kwok provider. A pod with two
//! terms, of which only the first could be met, got a node without the packing affinity and none with it.

use crate::engine::draft::Draft;
use crate::engine::step::Reason;
use crate::policy::BinPack;

pub(super) fn has_labels(draft: &Draft<'_>, pack: &BinPack) -> bool {
    pack.labels.iter().all(|(key, value)| draft.labels.get(key) == Some(value))
}

pub(super) fn is_same_group(a: &BinPack, b: &BinPack) -> bool {
    a.topology_key == b.topology_key && a.labels == b.labels
}

/// Karpenter drops required terms before it drops a preference, so ours could cost the pod the
/// only term that a node pool meets.
pub(super) fn takes_a_preference(draft: &Draft<'_>) -> Result<(), Reason> {
    let has_several = draft.own_required_terms().is_some_and(|terms| terms.len() > 1);
    if has_several { Err(Reason::SeveralTerms) } else { Ok(()) }
}
