//! The lists of a patch: tolerations and affinities.

use super::{PatchMode, Reader, is_index};
use crate::k8s::names;
use crate::kyverno::edits::Packing;
use crate::kyverno::filters;
use crate::kyverno::node::{KEEP_IT, Node, Refusal};
use crate::kyverno::scope::as_label;

impl Reader<'_> {
    /// What is put into a list, whole or at one `place`.
    pub(super) fn items<'a>(
        &mut self,
        what: &str,
        place: &[&str],
        node: &Node<'a>,
        mode: PatchMode,
    ) -> Result<Vec<Node<'a>>, Refusal> {
        node.allow_no_variable()?;
        match place {
            [] if mode != PatchMode::IfAbsent => {
                let text = format!("Kyverno replaces a pod's {what}, and jobpack appends");
                self.differences.push(node.differs(text));
                node.items()
            }
            [] => node.items(),
            [index] if is_index(index) => Ok(vec![node.clone()]),
            _ => Err(node.refuse(format!("it edits a pod's own {what}"), KEEP_IT)),
        }
    }

    pub(super) fn put_toleration(&mut self, toleration: &Node<'_>) -> Result<(), Refusal> {
        if names::NODE_TROUBLE.iter().any(|key| toleration.value["key"] == *key) {
            let reason =
                "every pod comes with a toleration for this taint, and jobpack replaces none";
            return Err(toleration.refuse(reason, KEEP_IT));
        }
        self.edits.tolerations.push(toleration.value.clone());
        Ok(())
    }

    pub(super) fn put_required(
        &mut self,
        place: &[&str],
        node: &Node<'_>,
        mode: PatchMode,
    ) -> Result<(), Refusal> {
        node.allow_no_variable()?;
        let of_term = |term: &Node<'_>| {
            term.allow_only(&["matchExpressions"])?;
            Ok(term.at("matchExpressions").items()?.iter().map(|e| e.value.clone()).collect())
        };
        let (expressions, kyverno): (Vec<_>, _) = match *place {
            [] => match &node.items()?[..] {
                [term] => (of_term(term)?, "replaces a pod's required node terms"),
                _ => {
                    let reason = "jobpack requires one node term, and no choice of several";
                    return Err(
                        node.refuse(reason, "join them into one, with several values under `In`")
                    );
                }
            },
            [index] if is_index(index) => {
                (of_term(node)?, "adds a node term as an alternative to a pod's own")
            }
            [index, "matchExpressions", ref place @ ..] if is_index(index) => {
                let items = self.items("required node expressions", place, node, mode)?;
                (
                    items.iter().map(|e| e.value.clone()).collect(),
                    "changes one of a pod's required node terms",
                )
            }
            _ => return Err(node.refuse("it edits a pod's own node terms", KEEP_IT)),
        };
        if mode != PatchMode::IfAbsent {
            let text = format!("Kyverno {kyverno}, and jobpack narrows each of them");
            self.differences.push(node.differs(text));
        }
        self.edits.replaces_required_nodes |= place.is_empty() && mode != PatchMode::IfAbsent;
        self.edits.required_nodes.extend(expressions);
        Ok(())
    }

    pub(super) fn put_packing(&mut self, weighted: &Node<'_>) -> Result<(), Refusal> {
        weighted.allow_only(&["weight", "podAffinityTerm"])?;
        let term = weighted.at("podAffinityTerm");
        term.allow_only(&["labelSelector", "topologyKey", "namespaceSelector"])?;
        let selector = filters::selector(&term.at("labelSelector"))?;
        let labels =
            selector.iter().map(|r| as_label(r).map(|(k, v)| (k.to_owned(), v.to_owned())));
        let is_simple = self.edits.packing.is_none() && term.filled("namespaceSelector").is_none();
        let Some(labels) = labels.collect::<Option<_>>().filter(|_| is_simple) else {
            let reason =
                "jobpack's only pod affinity is one term for plain labels, in one namespace or all";
            return Err(term.refuse(reason, KEEP_IT));
        };
        if let Some(expressions) = term.at("labelSelector").filled("matchExpressions") {
            let text =
                "jobpack writes the affinity's selector as `matchLabels`, to the same effect";
            self.differences.push(expressions.differs(text));
        }
        let namespaces = term.at("namespaceSelector");
        if self.is_merge && !namespaces.value.is_null() {
            let text = "Kyverno's strategic merge drops an empty `namespaceSelector`, and jobpack \
                keeps it: pods of all namespaces attract";
            self.differences.push(namespaces.differs(text));
        }
        self.edits.packing = Some(Packing {
            labels,
            weight: weighted.value["weight"].clone(),
            topology_key: term.at("topologyKey").text()?.to_owned(),
            across_namespaces: !namespaces.value.is_null(),
        });
        Ok(())
    }
}
