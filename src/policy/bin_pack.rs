//! What packing adds to a pod. It is the same for every pod, so it is encoded once.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::names::HOSTNAME;
use crate::pod::{Pairs, SpreadConstraint};

/// While there are fewer domains than `minDomains`, the scheduler takes the emptiest to hold no
/// pods. That turns `maxSkew` into a cap.
const MORE_DOMAINS_THAN_NODES: i32 = 1_000_000;
const HARD: &str = "DoNotSchedule";

#[derive(Debug)]
pub struct BinPack {
    pub labels: Pairs<'static>,
    pub topology_key: String,
    /// An entry of the pod's preferred pod affinity that sees the pod's own namespace only.
    own_namespace_term: Box<RawValue>,
    /// The same for all namespaces, unless the policy is not for that.
    all_namespaces_term: Option<Box<RawValue>>,
    pub cap: Option<Cap>,
}

/// The most packed pods of one namespace on a node.
#[derive(Debug)]
pub struct Cap {
    pub most: i32,
    /// An entry of the pod's topology spread constraints.
    pub constraint: Box<RawValue>,
}

impl BinPack {
    pub const DEFAULT_LABEL: (&str, &str) = ("group", "job");

    pub fn new(
        labels: Pairs<'static>,
        topology_key: &str,
        weight: i32,
        across_namespaces: bool,
        max_pods_per_node: Option<i32>,
    ) -> Self {
        let selector = json!({"matchLabels": labels});
        let mut term = json!({"labelSelector": selector, "topologyKey": topology_key});
        let weighted = |term: &Value| encode(&json!({"weight": weight, "podAffinityTerm": term}));
        let own_namespace_term = weighted(&term);
        term["namespaceSelector"] = json!({});
        let all_namespaces_term = across_namespaces.then(|| weighted(&term));
        let cap = max_pods_per_node.map(|most| Cap {
            most,
            constraint: encode(&json!({
                "maxSkew": most,
                "minDomains": MORE_DOMAINS_THAN_NODES,
                "topologyKey": HOSTNAME,
                "whenUnsatisfiable": HARD,
                "labelSelector": selector,
            })),
        });
        let topology_key = topology_key.to_owned();
        Self { labels, topology_key, own_namespace_term, all_namespaces_term, cap }
    }

    pub fn is_across_namespaces(&self) -> bool {
        self.all_namespaces_term.is_some()
    }

    pub fn affinity_term(&self, may_cross_namespaces: bool) -> &RawValue {
        let crossing = self.all_namespaces_term.as_ref().filter(|_| may_cross_namespaces);
        crossing.unwrap_or(&self.own_namespace_term)
    }
}

impl Cap {
    /// The API server allows one constraint for each pair of these two fields.
    pub fn collides_with(own: &SpreadConstraint<'_>) -> bool {
        *own.topology_key == *HOSTNAME && *own.when_unsatisfiable == *HARD
    }

    /// The labels that a constraint counts, if it is a cap.
    pub fn labels_of<'c, 'a>(own: &'c SpreadConstraint<'a>) -> Option<&'c Pairs<'a>> {
        let is_cap = Self::collides_with(own) && own.min_domains == Some(MORE_DOMAINS_THAN_NODES);
        own.label_selector.as_ref().filter(|_| is_cap)?.plain_labels()
    }

    pub fn is(&self, own: &SpreadConstraint<'_>) -> bool {
        (own.max_skew, own.min_domains) == (self.most, Some(MORE_DOMAINS_THAN_NODES))
    }
}

fn encode(value: &Value) -> Box<RawValue> {
    to_raw_value(value).expect("a JSON value always serialises")
}
