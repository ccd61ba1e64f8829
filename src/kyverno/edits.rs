//! What a rule does to a pod, however it was written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::scope::extend_distinct;
use crate::k8s::pod::{Requirement, satisfiable};

pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub value: String,
    /// Whether Kyverno puts it in place of a value that is there.
    pub replaces: bool,
}

/// Lists hold their items as in a pod. The policy compiler checks them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Edits {
    pub labels: Entries,
    pub annotations: Entries,
    pub node_selector: Entries,
    /// By resource.
    pub default_requests: Entries,
    pub init_default_requests: Entries,
    pub tolerations: Vec<Value>,
    pub required_nodes: Vec<Value>,
    pub replaces_required_nodes: bool,
    pub preferred_nodes: Vec<Value>,
    pub packing: Option<Packing>,
}

/// A preferred pod affinity.
#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    pub labels: BTreeMap<String, String>,
    pub weight: Value,
    pub topology_key: String,
    pub across_namespaces: bool,
}

impl Edits {
    fn maps(&self) -> [&Entries; 5] {
        let Self {
            labels,
            annotations,
            node_selector,
            default_requests,
            init_default_requests,
            ..
        } = self;
        [labels, annotations, node_selector, default_requests, init_default_requests]
    }

    /// What `overwrite` must be. `None` if it has no bearing.
    pub fn overwrite(&self) -> Option<bool> {
        self.annotations.values().chain(self.node_selector.values()).map(|e| e.replaces).max()
    }

    /// `overwrite` is for a whole policy, so entries that do and do not replace need one each.
    pub fn split_by_overwrite(mut self) -> Vec<Self> {
        let mut keeping = Self::default();
        if self.overwrite() == Some(true) {
            let take = |map: &mut Entries| map.extract_if(.., |_, entry| !entry.replaces).collect();
            keeping.annotations = take(&mut self.annotations);
            keeping.node_selector = take(&mut self.node_selector);
        }
        [self, keeping].into_iter().filter(|edits| *edits != Self::default()).collect()
    }

    /// The keys for which an earlier rule has another value, and whether this one replaces it.
    pub fn conflicts(&self, earlier: &Self) -> Vec<(String, bool)> {
        let mut conflicts = Vec::new();
        for (ours, theirs) in self.maps().into_iter().zip(earlier.maps()) {
            let differs = |(key, our): &(&String, &Entry)| {
                theirs.get(*key).is_some_and(|their| their.value != our.value)
            };
            conflicts
                .extend(ours.iter().filter(differs).map(|(key, our)| (key.clone(), our.replaces)));
        }
        let required = self.required_nodes.iter().chain(&earlier.required_nodes);
        let required: Vec<_> = required.filter_map(|e| Requirement::deserialize(e).ok()).collect();
        if !satisfiable(&required) {
            conflicts.push(("nodeAffinity".to_owned(), self.replaces_required_nodes));
        }
        conflicts
    }

    pub fn steers_by(&self, key: &str) -> bool {
        let preferred = self
            .preferred_nodes
            .iter()
            .filter_map(|p| p["preference"]["matchExpressions"].as_array());
        self.node_selector.contains_key(key)
            || preferred
                .flatten()
                .chain(&self.required_nodes)
                .any(|expression| expression["key"] == key)
    }

    /// `None` if one policy cannot do both.
    pub fn merged(&self, other: &Self) -> Option<Self> {
        fn clash<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        if !self.conflicts(other).is_empty()
            || clash(self.overwrite(), other.overwrite())
            || clash(self.packing.as_ref(), other.packing.as_ref())
        {
            return None;
        }
        let (mut both, other) = (self.clone(), other.clone());
        both.labels.extend(other.labels);
        both.annotations.extend(other.annotations);
        both.node_selector.extend(other.node_selector);
        both.default_requests.extend(other.default_requests);
        both.init_default_requests.extend(other.init_default_requests);
        extend_distinct(&mut both.tolerations, other.tolerations);
        extend_distinct(&mut both.required_nodes, other.required_nodes);
        extend_distinct(&mut both.preferred_nodes, other.preferred_nodes);
        both.packing = both.packing.or(other.packing);
        Some(both)
    }
}
