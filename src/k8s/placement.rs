//! Which nodes a pod may go to, and which it would rather.

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::node::Node;
use super::pod::{Affinity, NodeTerm, Operator, Pairs, Toleration, items};

/// Cluster Autoscaler's soft taint on a node that it may remove. That is no wish of a pod's, and the node is
/// paid for until it goes.
const UNNEEDED: &str = "DeletionCandidateOfClusterAutoscaler";

/// Those fields of a pod's spec. Pods keep them as JSON, by which like pods are found to be alike.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement<'a> {
    #[serde(borrow)]
    node_selector: Option<Pairs<'a>>,
    affinity: Option<Affinity<'a>>,
    tolerations: Option<Vec<Toleration<'a>>>,
}

/// Lower is better. As in the scheduler, a `PreferNoSchedule` taint outweighs any preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tier {
    untolerated_taints: usize,
    preference: Reverse<i64>,
}

impl<'a> Placement<'a> {
    /// From the spec's fields of these names, without what `affinity` says of other pods.
    pub fn json(
        node_selector: Option<&RawValue>,
        affinity: Option<&RawValue>,
        tolerations: Option<&RawValue>,
    ) -> String {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct NodeRules<'a> {
            #[serde(borrow)]
            node_affinity: Option<&'a RawValue>,
        }
        let rules = affinity.and_then(|raw| serde_json::from_str::<NodeRules<'_>>(raw.get()).ok());
        let [selector, affinity, tolerations] =
            [node_selector, rules.and_then(|rules| rules.node_affinity), tolerations]
                .map(|field| field.map_or("null", RawValue::get));
        format!(
            r#"{{"nodeSelector":{selector},"affinity":{{"nodeAffinity":{affinity}}},"tolerations":{tolerations}}}"#
        )
    }

    /// `None` if it has an operator whose meaning is not known here.
    pub fn read(json: &'a str) -> Option<Self> {
        let placement: Self = serde_json::from_str(json).ok()?;
        let mut operators = items(&placement.tolerations).iter().map(|t| t.operator.as_deref());
        let required = placement.required_terms().unwrap_or_default().iter();
        let is_known = operators.all(|o| matches!(o, None | Some("" | "Equal" | "Exists")))
            && required.flat_map(NodeTerm::expressions).all(|r| r.operator != Operator::Unknown);
        is_known.then_some(placement)
    }

    /// These rules with their weightiest preference made a requirement. `None` if they have no preference.
    pub fn requiring_preference(json: &str) -> Option<String> {
        let mut rules: Value = serde_json::from_str(json).ok()?;
        let affinity = rules.pointer_mut("/affinity/nodeAffinity")?.as_object_mut()?;
        let preferences = affinity.remove("preferredDuringSchedulingIgnoredDuringExecution")?;
        let weightiest = preferences.as_array()?.iter().max_by_key(|it| it["weight"].as_i64())?;
        let wanted = weightiest["preference"]["matchExpressions"].as_array()?;
        let required = affinity.entry("requiredDuringSchedulingIgnoredDuringExecution");
        let required = required.or_insert(json!({"nodeSelectorTerms": [{}]}));
        for term in required.get_mut("nodeSelectorTerms")?.as_array_mut()? {
            let expressions = term.as_object_mut()?.entry("matchExpressions").or_insert(json!([]));
            expressions.as_array_mut()?.extend(wanted.iter().cloned());
        }
        Some(rules.to_string())
    }

    pub fn tolerates_disruption(&self) -> bool {
        items(&self.tolerations).iter().any(Toleration::covers_disruption)
    }

    fn required_terms(&self) -> Option<&[NodeTerm<'a>]> {
        self.affinity.as_ref()?.required_node_terms()
    }

    /// `None` if the pod cannot go there, whatever room there is.
    pub fn tier_of(&self, node: &Node) -> Option<Tier> {
        let mut selector = self.node_selector.iter().flat_map(Pairs::iter);
        let is_selected = selector.all(|(key, value)| node.label(key) == Some(value))
            && self.required_terms().is_none_or(|terms| terms.iter().any(|t| matches(t, node)));
        if !is_selected {
            return None;
        }
        let mut untolerated_taints = 0;
        for taint in node.spec.taints.iter().filter(|t| !t.is_tolerated(items(&self.tolerations))) {
            untolerated_taints += taint.is_soft().then_some(usize::from(taint.key != UNNEEDED))?;
        }
        let preferences = self.affinity.iter().flat_map(Affinity::node_preferences);
        let met = preferences.filter(|preferred| matches(&preferred.preference, node));
        let preference = Reverse(met.map(|preferred| i64::from(preferred.weight)).sum());
        Some(Tier { untolerated_taints, preference })
    }
}

/// The only field that a term can name is the node's name.
fn matches(term: &NodeTerm<'_>, node: &Node) -> bool {
    !term.is_empty()
        && term.expressions().iter().all(|r| r.accepts(node.label(&r.key)))
        && items(&term.match_fields).iter().all(|r| r.accepts(Some(node.name())))
}
