//! What has been read of a patch so far, and the anchors in its keys.

use crate::kyverno::edits::Edits;
use crate::kyverno::matched_kind::MatchedKind;
use crate::kyverno::node::{Difference, Node, Refusal};
use crate::kyverno::scope::Clause;

/// The key, and whether it was written as `+(key)`.
pub fn anchored<'k>(key: &'k str, node: &Node<'_>) -> Result<(&'k str, bool), Refusal> {
    match key.strip_suffix(')').and_then(|key| key.split_once('(')) {
        None => Ok((key, false)),
        Some(("+", key)) => Ok((key, true)),
        Some(_) => Err(node.refuse(
            format!("`{key}` makes the patch depend on a field that jobpack cannot select by"),
            "select the pods by a label instead, or keep it in Kyverno",
        )),
    }
}

pub fn if_absent_differs(key: &str) -> String {
    format!("Kyverno passes over a pod that has any `{key}`, and jobpack adds to what it has")
}

pub struct Reader<'r> {
    pub matched: &'r MatchedKind,
    pub edits: Edits,
    pub differences: &'r mut Vec<Difference>,
    /// Inside a `foreach`, the lists of containers that it goes over.
    pub looped: Vec<&'r str>,
    /// What the patch's conditional anchors ask of a pod.
    pub(super) conditions: Clause,
    pub(super) is_merge: bool,
}
