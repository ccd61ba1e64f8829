//! What will become one jobpack policy.

use std::collections::HashSet;

use super::edits::Edits;
use super::matched_kind::MatchedKind;
use super::node::Difference;
use super::scope::{Scope, extend_distinct};
use crate::k8s::names;

/// Leaves room for a number within the 253 characters of a name.
const MAX_STEM: usize = 200;

#[derive(Clone, Debug)]
pub struct Origin {
    /// The place of the Kyverno policy among all that were read, and of the rule in it.
    pub document: usize,
    pub rule: usize,
    /// Its kind and name, for messages.
    pub policy: String,
    /// Its namespace and name.
    pub stem: String,
    /// A policy in CEL has none.
    pub rule_names: Vec<String>,
}

impl Origin {
    pub fn describe(&self) -> String {
        if self.rule_names.is_empty() {
            return self.policy.clone();
        }
        let rules = if self.rule_names.len() == 1 { "rule" } else { "rules" };
        format!("{rules} `{}` of {}", self.rule_names.join("`, `"), self.policy)
    }

    pub fn pointer(&self) -> String {
        if self.rule_names.is_empty() {
            "/spec".into()
        } else {
            format!("/spec/rules/{}", self.rule)
        }
    }
}

#[derive(Clone, Debug)]
pub struct Part {
    pub origin: Origin,
    pub matched: &'static MatchedKind,
    pub scope: Scope,
    pub edits: Edits,
    pub priority: i32,
    /// Only the first `spot` counts for a pod, so rules that disagree keep their plain fields.
    pub may_use_spot: bool,
    pub differences: Vec<Difference>,
}

impl Part {
    pub fn new(
        origin: Origin,
        matched: &'static MatchedKind,
        scope: Scope,
        edits: Edits,
        differences: Vec<Difference>,
    ) -> Self {
        let mut part = Self {
            origin,
            matched,
            scope,
            edits,
            priority: 0,
            may_use_spot: true,
            differences: Vec::new(),
        };
        differences.into_iter().for_each(|difference| part.note(difference));
        part
    }

    fn note(&mut self, difference: Difference) {
        if self.differences.iter().all(|known| known.text != difference.text) {
            self.differences.push(difference);
        }
    }

    /// Notes a difference of the rule as a whole.
    pub fn differs(&mut self, text: String) {
        self.note(Difference { pointer: self.origin.pointer(), text });
    }

    /// Takes over another's rules and differences, once its scope or edits are in this one's.
    pub fn credit(&mut self, other: &Self) {
        extend_distinct(&mut self.origin.rule_names, other.origin.rule_names.clone());
        other.differences.iter().for_each(|difference| self.note(difference.clone()));
    }

    /// Kyverno's name for it, made valid and unlike those that are `taken`.
    pub fn free_name(&self, has_siblings: bool, taken: &mut HashSet<String>) -> String {
        let mut stem = self.origin.stem.clone();
        if let Some(rule) = self.origin.rule_names.first().filter(|r| has_siblings && **r != stem) {
            stem = format!("{stem}-{rule}");
        }
        if stem.len() > MAX_STEM || !names::is_dns_subdomain(&stem) {
            let words = stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty());
            let mut plain = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
            plain.truncate(MAX_STEM);
            stem = Some(plain.trim_end_matches('-'))
                .filter(|s| !s.is_empty())
                .unwrap_or("imported")
                .into();
        }
        let mut name = stem.clone();
        for number in 2.. {
            if taken.insert(name.clone()) {
                break;
            }
            name = format!("{stem}-{number}");
        }
        name
    }
}
