//! A pod's placement rules: affinity, tolerations and spread constraints.
//!
//! Policies hold their requirements and tolerations in these same types, so that the two can be
//! compared directly.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Pairs, Text, items};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "keys and values")]
pub struct Affinity<'a> {
    #[serde(borrow)]
    pub node_affinity: Option<NodeAffinity<'a>>,
    pub pod_affinity: Option<PodAffinity<'a>>,
    pub pod_anti_affinity: Option<PodAffinity<'a>>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "keys and values")]
pub struct NodeAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector<'a>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Option<Vec<Preference<'a>>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "`nodeSelectorTerms`")]
pub struct NodeSelector<'a> {
    #[serde(borrow)]
    pub node_selector_terms: Option<Vec<NodeTerm<'a>>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", expecting = "a node selector term")]
pub struct NodeTerm<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<Requirement<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_fields: Option<Vec<Requirement<'a>>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, expecting = "`weight` and `preference`")]
pub struct Preference<'a> {
    pub weight: i32,
    #[serde(borrow)]
    pub preference: NodeTerm<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "keys and values")]
pub struct PodAffinity<'a> {
    #[serde(borrow, rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<Vec<PodTerm<'a>>>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Option<Vec<WeightedPodTerm<'a>>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "`weight` and `podAffinityTerm`")]
pub struct WeightedPodTerm<'a> {
    #[serde(borrow, default)]
    pub pod_affinity_term: PodTerm<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod affinity term")]
pub struct PodTerm<'a> {
    #[serde(borrow)]
    pub topology_key: Text<'a>,
    pub label_selector: Option<LabelSelector<'a>>,
    match_label_keys: Option<Vec<Text<'a>>>,
    mismatch_label_keys: Option<Vec<Text<'a>>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a label selector")]
pub struct LabelSelector<'a> {
    #[serde(borrow)]
    match_labels: Option<Pairs<'a>>,
    match_expressions: Option<Vec<Requirement<'a>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a spread constraint")]
pub struct SpreadConstraint<'a> {
    #[serde(borrow)]
    pub topology_key: Text<'a>,
    pub when_unsatisfiable: Text<'a>,
    pub max_skew: i32,
    pub min_domains: Option<i32>,
    pub match_label_keys: Option<Vec<Text<'a>>>,
}

/// One condition on a label, of a node or of a pod.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(expecting = "`key`, `operator` and `values`")]
pub struct Requirement<'a> {
    #[serde(borrow)]
    pub key: Text<'a>,
    pub operator: Operator,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Vec<Text<'a>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// An operator from a newer Kubernetes. It is assumed to hold.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", expecting = "a toleration")]
pub struct Toleration<'a> {
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    pub key: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

impl<'a> Affinity<'a> {
    /// `None` allows every node; otherwise a node must meet one of the terms.
    pub fn required_node_terms(&self) -> Option<&[NodeTerm<'a>]> {
        let required = self.node_affinity.as_ref()?.required.as_ref()?;
        Some(items(&required.node_selector_terms))
    }

    pub fn node_preferences(&self) -> &[Preference<'a>] {
        self.node_affinity.as_ref().map_or(&[], |n| items(&n.preferred))
    }

    pub fn preferred_pod_terms(&self) -> impl Iterator<Item = &PodTerm<'a>> {
        self.pod_affinity.iter().flat_map(PodAffinity::preferred_terms)
    }

    /// Every term of pod affinity and anti-affinity.
    pub fn pod_terms(&self) -> impl Iterator<Item = &PodTerm<'a>> {
        let both = self.pod_affinity.iter().chain(&self.pod_anti_affinity);
        both.flat_map(|side| items(&side.required).iter().chain(side.preferred_terms()))
    }
}

impl<'a> PodAffinity<'a> {
    fn preferred_terms(&self) -> impl Iterator<Item = &PodTerm<'a>> {
        items(&self.preferred).iter().map(|weighted| &weighted.pod_affinity_term)
    }
}

impl<'a> PodTerm<'a> {
    pub fn label_keys(&self) -> impl Iterator<Item = &Text<'a>> {
        items(&self.match_label_keys).iter().chain(items(&self.mismatch_label_keys))
    }
}

impl LabelSelector<'_> {
    /// Whether this selects on exactly these labels, in either of the two spellings.
    pub fn is_exactly(&self, labels: &Pairs<'_>) -> bool {
        let pairs = self.match_labels.iter().flat_map(Pairs::iter);
        let mut own: Vec<_> = pairs.map(Requirement::equals).collect();
        own.extend_from_slice(items(&self.match_expressions));
        let wanted: Vec<_> = labels.iter().map(Requirement::equals).collect();
        same_set(&own, &wanted)
    }
}

impl<'a> NodeTerm<'a> {
    pub fn expressions(&self) -> &[Requirement<'a>] {
        items(&self.match_expressions)
    }

    /// An empty term matches no node, so filling it would widen the pod's choice.
    pub fn is_empty(&self) -> bool {
        self.expressions().is_empty() && items(&self.match_fields).is_empty()
    }
}

impl PartialEq for NodeTerm<'_> {
    fn eq(&self, other: &Self) -> bool {
        same_set(self.expressions(), other.expressions())
            && same_set(items(&self.match_fields), items(&other.match_fields))
    }
}

impl fmt::Display for NodeTerm<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = self.expressions().iter().chain(items(&self.match_fields));
        f.write_str(&all.map(ToString::to_string).collect::<Vec<_>>().join(" and "))
    }
}

impl<'a> Requirement<'a> {
    pub fn equals((key, value): (impl Into<Text<'a>>, impl Into<Text<'a>>)) -> Self {
        Self { key: key.into(), operator: Operator::In, values: Some(vec![value.into()]) }
    }

    fn values(&self) -> &[Text<'a>] {
        items(&self.values)
    }

    fn bound(&self) -> Option<i64> {
        self.values().first()?.parse().ok()
    }

    /// Whether a label with this value, or an absent one, meets the condition.
    pub fn accepts(&self, label: Option<&str>) -> bool {
        let is_listed = || label.is_some_and(|label| self.values().iter().any(|v| **v == *label));
        let numbers = || label?.parse::<i64>().ok().zip(self.bound());
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => label.is_some(),
            Operator::DoesNotExist => label.is_none(),
            Operator::Gt => numbers().is_some_and(|(label, bound)| label > bound),
            Operator::Lt => numbers().is_some_and(|(label, bound)| label < bound),
            Operator::Unknown => true,
        }
    }
}

impl PartialEq for Requirement<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
            && self.operator == other.operator
            && same_set(self.values(), other.values())
    }
}

impl fmt::Display for Requirement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let values = self.values().iter().map(|v| &**v).collect::<Vec<_>>().join(",");
        match (self.operator, self.values().len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists | Operator::Unknown, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

fn same_set<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.iter().all(|item| b.contains(item)) && b.iter().all(|item| a.contains(item))
}

/// Whether some set of labels meets all these requirements at once.
pub fn satisfiable<'r, 'a: 'r>(
    requirements: impl IntoIterator<Item = &'r Requirement<'a>>,
) -> bool {
    let mut all: Vec<_> = requirements.into_iter().collect();
    all.sort_unstable_by(|a, b| str::cmp(&a.key, &b.key));
    all.chunk_by(|a, b| a.key == b.key).all(one_label_can_meet)
}

fn one_label_can_meet(requirements: &[&Requirement<'_>]) -> bool {
    let all_accept = |label: Option<&str>| requirements.iter().all(|r| r.accepts(label));
    let with = |operator| requirements.iter().filter(move |r| r.operator == operator);
    if let Some(listing) = with(Operator::In).next() {
        return listing.values().iter().any(|value| all_accept(Some(value)));
    }
    // With no list to choose from, counting up from the lower bound passes every excluded value.
    let lower_bound = with(Operator::Gt).filter_map(|r| r.bound()).max();
    let excluded: usize = with(Operator::NotIn).map(|r| r.values().len()).sum();
    let mut numbers = (lower_bound.unwrap_or(-1).saturating_add(1)..=i64::MAX).take(excluded + 1);
    all_accept(None) || numbers.any(|number| all_accept(Some(&number.to_string())))
}

impl Toleration<'_> {
    /// Key, operator, value and effect, with the API's defaults.
    fn parts(&self) -> [&str; 4] {
        let [key, operator, value, effect] = [&self.key, &self.operator, &self.value, &self.effect]
            .map(|part| part.as_deref().unwrap_or_default());
        [key, if operator.is_empty() { "Equal" } else { operator }, value, effect]
    }

    /// Whether this tolerates every taint that `other` does. How long does not count: a second
    /// toleration cannot lengthen the first.
    pub fn covers(&self, other: &Self) -> bool {
        let [key, operator, value, effect] = self.parts();
        let [other_key, other_operator, other_value, other_effect] = other.parts();
        let covers_taint = match operator {
            "Exists" => key.is_empty() || key == other_key,
            _ => (key, operator, value) == (other_key, other_operator, other_value),
        };
        covers_taint && (effect.is_empty() || effect == other_effect)
    }
}

impl fmt::Display for Toleration<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [key, _, value, effect] = self.parts();
        f.write_str(key)?;
        for (separator, part) in [('=', value), (':', effect)] {
            if !part.is_empty() {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_key(operator: Operator, values: &[&'static str]) -> Requirement<'static> {
        let values = Some(values.iter().map(|&value| value.into()).collect());
        Requirement { key: "k".into(), operator, values }
    }

    #[test]
    fn finds_contradictions_between_all_operators() {
        use Operator::{DoesNotExist, Exists, Gt, In, Lt, NotIn};
        for (requirements, expected) in [
            (vec![on_key(In, &["a", "b"]), on_key(NotIn, &["a"])], true),
            (vec![on_key(In, &["a"]), on_key(In, &["b"])], false),
            (vec![on_key(In, &["a"]), on_key(DoesNotExist, &[])], false),
            (vec![on_key(NotIn, &["a"]), on_key(DoesNotExist, &[])], true),
            (vec![on_key(NotIn, &["0", "1"]), on_key(Exists, &[])], true),
            (vec![on_key(Exists, &[]), on_key(DoesNotExist, &[])], false),
            (vec![on_key(Gt, &["4"]), on_key(Lt, &["6"])], true),
            (vec![on_key(Gt, &["4"]), on_key(Lt, &["5"])], false),
            (vec![on_key(Gt, &["4"]), on_key(Lt, &["6"]), on_key(NotIn, &["5"])], false),
            (vec![on_key(Gt, &["4"]), on_key(In, &["3", "x"])], false),
            (vec![on_key(In, &["a"]), Requirement::equals(("other", "b"))], true),
        ] {
            assert_eq!(satisfiable(&requirements), expected, "{requirements:?}");
        }
    }

    #[test]
    fn a_toleration_covers_only_narrower_ones() {
        let parse = |json| serde_json::from_str::<Toleration<'_>>(json).unwrap();
        let wanted = parse(r#"{"key":"k","operator":"Equal","value":"v","effect":"NoSchedule"}"#);
        for (own, expected) in [
            (r#"{"operator":"Exists"}"#, true),
            (r#"{"key":"k","operator":"Exists"}"#, true),
            (r#"{"key":"k","value":"v"}"#, true),
            (r#"{"key":"k","value":"w"}"#, false),
            (r#"{"key":"k","operator":"Gt","value":"v"}"#, false),
            (r#"{"operator":"Exists","effect":"NoExecute"}"#, false),
        ] {
            assert_eq!(parse(own).covers(&wanted), expected, "{own}");
        }
        assert!(!wanted.covers(&parse(r#"{"key":"k","operator":"Exists","effect":"NoSchedule"}"#)));
        assert!(!wanted.covers(&parse(r#"{"key":"k","value":"v"}"#)));
    }
}
