//! Sets of pods, which can be intersected and joined, in the shape of `match` and `exclude`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use wildmatch::WildMatch;

use crate::k8s::pod::{Operator, Requirement, items, satisfiable};

/// The result cannot be written as a `match` and an `exclude`.
#[derive(Debug)]
pub struct TooIntricate;

/// Beyond this a policy is no longer readable, and products grow fast.
const MAX_CLAUSES: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub include: Vec<Clause>,
    pub exclude: Vec<Clause>,
}

/// An empty field holds for every pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Clause {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_selector")]
    pub selector: Vec<Requirement<'static>>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_selector")]
    pub namespace_selector: Vec<Requirement<'static>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub toleration_keys: Vec<String>,
}

pub fn requirement(key: &str, operator: Operator, values: &[&str]) -> Requirement<'static> {
    let values = Some(values.iter().map(|&value| value.to_owned().into()).collect::<Vec<_>>());
    Requirement { key: key.to_owned().into(), operator, values: values.filter(|v| !v.is_empty()) }
}

/// The key and the value, if the requirement is for just one.
pub fn as_label<'r>(requirement: &'r Requirement<'_>) -> Option<(&'r str, &'r str)> {
    match (requirement.operator, items(&requirement.values)) {
        (Operator::In, [value]) => Some((&requirement.key, value)),
        _ => None,
    }
}

fn as_selector<S: Serializer>(all: &[Requirement<'_>], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Default, Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Selector<'a> {
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        match_labels: BTreeMap<&'a str, &'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        match_expressions: Vec<&'a Requirement<'a>>,
    }
    let mut selector = Selector::default();
    for requirement in all {
        match as_label(requirement) {
            // Two values for one key are unsatisfiable, and such clauses are gone by now.
            Some((key, value)) => drop(selector.match_labels.insert(key, value)),
            None => selector.match_expressions.push(requirement),
        }
    }
    selector.serialize(serializer)
}

pub fn extend_distinct<T: PartialEq>(list: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// What two lists of names or globs have in common. `None` is nothing.
fn common(a: &[String], b: &[String]) -> Result<Option<Vec<String>>, TooIntricate> {
    if a.is_empty() || b.is_empty() {
        return Ok(Some([a, b].concat()));
    }
    // A `?` would be taken to cover a `*`.
    let covers = |wide: &str, narrow: &str| {
        wide == narrow
            || !(wide.contains('?') && narrow.contains('*')) && WildMatch::new(wide).matches(narrow)
    };
    let start = |glob: &'_ str| glob.split(['*', '?']).next().unwrap_or_default().to_owned();
    let may_meet = |a: &str, b: &str| a.starts_with(&start(b)) || b.starts_with(&start(a));
    let mut both = Vec::new();
    for (a, b) in a.iter().flat_map(|a| b.iter().map(move |b| (a, b))) {
        if covers(a, b) || covers(b, a) {
            extend_distinct(&mut both, [if covers(a, b) { b } else { a }.clone()]);
        } else if has_wildcard(a) && has_wildcard(b) && may_meet(a, b) {
            return Err(TooIntricate);
        }
    }
    Ok(Some(both).filter(|both| !both.is_empty()))
}

impl Clause {
    /// `None` if no pod meets both.
    fn and(&self, other: &Self) -> Result<Option<Self>, TooIntricate> {
        let (Some(owners), Some(namespaces)) =
            (common(&self.owners, &other.owners)?, common(&self.namespaces, &other.namespaces)?)
        else {
            return Ok(None);
        };
        let mut both = Self { owners, namespaces, ..self.clone() };
        extend_distinct(&mut both.selector, other.selector.clone());
        extend_distinct(&mut both.namespace_selector, other.namespace_selector.clone());
        if both.toleration_keys.is_empty() {
            both.toleration_keys.clone_from(&other.toleration_keys);
        } else if !other.toleration_keys.is_empty() && other.toleration_keys != both.toleration_keys
        {
            return Err(TooIntricate);
        }
        Ok((satisfiable(&both.selector) && satisfiable(&both.namespace_selector)).then_some(both))
    }

    fn covers(&self, other: &Self) -> bool {
        other.and(self).is_ok_and(|both| both.as_ref() == Some(other))
    }

    /// Takes in a clause that differs in its owners or its namespaces alone.
    fn absorb(&mut self, other: &Self) -> bool {
        let fields: [fn(&mut Self) -> &mut Vec<String>; 2] =
            [|clause| &mut clause.owners, |clause| &mut clause.namespaces];
        fields.into_iter().any(|field| {
            let mut rest = other.clone();
            let theirs = std::mem::replace(field(&mut rest), field(self).clone());
            let is_alike = rest == *self;
            if is_alike && theirs.is_empty() {
                field(self).clear();
            } else if is_alike && !field(self).is_empty() {
                extend_distinct(field(self), theirs);
            }
            is_alike
        })
    }
}

fn join(clauses: &mut Vec<Clause>, more: impl IntoIterator<Item = Clause>) {
    for clause in more {
        if !clauses.iter_mut().any(|existing| existing.absorb(&clause)) {
            clauses.push(clause);
        }
    }
}

impl Scope {
    /// Every pod, or none.
    pub fn constant(holds: bool) -> Self {
        Self { include: Vec::from_iter(holds.then(Clause::default)), exclude: Vec::new() }
    }

    pub fn of(clause: Clause) -> Self {
        Self { include: vec![clause], exclude: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.include.is_empty()
    }

    pub fn and(mut self, other: Self) -> Result<Self, TooIntricate> {
        if self.include.len() * other.include.len() > MAX_CLAUSES {
            return Err(TooIntricate);
        }
        for ours in std::mem::take(&mut self.include) {
            for theirs in &other.include {
                join(&mut self.include, ours.and(theirs)?);
            }
        }
        join(&mut self.exclude, other.exclude);
        Ok(self)
    }

    /// Whether some pod may be in both. In doubt, one may.
    pub fn overlaps(&self, other: &Self) -> bool {
        let Ok(both) = self.clone().and(other.clone()) else { return true };
        both.include.iter().any(|clause| !both.exclude.iter().any(|wide| wide.covers(clause)))
    }

    /// Whether every pod of the other is in this one. In doubt, not.
    pub fn covers(&self, other: &Self) -> bool {
        other.include.iter().all(|narrow| self.include.iter().any(|wide| wide.covers(narrow)))
            && self.exclude.iter().all(|ours| other.exclude.iter().any(|wide| wide.covers(ours)))
    }

    pub fn or(mut self, other: Self) -> Result<Self, TooIntricate> {
        let everything = Self::constant(true);
        if self.is_empty() || other == everything {
            return Ok(other);
        }
        if other.is_empty() || self == everything {
            return Ok(self);
        }
        if self.exclude != other.exclude {
            return Err(TooIntricate);
        }
        join(&mut self.include, other.include);
        Ok(self)
    }

    /// All other pods. Only a scope that excludes nothing has one.
    pub fn complement(self) -> Result<Self, TooIntricate> {
        if !self.exclude.is_empty() {
            return Err(TooIntricate);
        }
        // An empty `exclude` clause would exclude nothing.
        let is_everything = self.include.contains(&Clause::default());
        Ok(Self { exclude: self.include, ..Self::constant(!is_everything) })
    }
}
