//! The pods for which a rule's `preconditions` hold.

use super::comparison::{CURE, Comparison};
use super::matched_kind::MatchedKind;
use super::node::{Difference, Node, Refusal};
use super::scope::{Clause, Scope, has_wildcard, requirement};
use crate::k8s::names;
use crate::k8s::pod::Operator;

pub fn read(
    block: &Node<'_>,
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    let mut fold = |list: &Node<'_>, needs_all: bool| {
        let combine = if needs_all { Scope::and } else { Scope::or };
        let conditions = list.items()?;
        let is_one_way_of_several = !needs_all && conditions.len() > 1;
        conditions.iter().try_fold(Scope::constant(needs_all), |scope, node| {
            let pods = pods(node, matched, is_one_way_of_several, differences)?;
            combine(scope, pods).map_err(|error| error.at(node))
        })
    };
    if block.value.is_array() {
        return fold(block, true);
    }
    block.allow_only(&["any", "all"])?;
    let (all, any) = (fold(&block.at("all"), true)?, block.at("any"));
    if any.value.is_null() { Ok(all) } else { all.and(fold(&any, false)?).map_err(|e| e.at(block)) }
}

fn label_key(path: &str) -> Option<&str> {
    let key = path.strip_prefix("metadata.labels.")?;
    let quoted = key.strip_prefix('"').and_then(|key| key.strip_suffix('"'));
    let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    quoted.or(is_plain.then_some(key)).filter(|key| names::is_key(key))
}

fn pods(
    node: &Node<'_>,
    matched: &MatchedKind,
    is_one_way_of_several: bool,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    let comparison = Comparison::read(node)?;
    let Comparison { variable, fallback, values, is_negated } = &comparison;
    let unknown =
        || node.refuse(format!("jobpack cannot select by this use of `{variable}`"), CURE);
    let constant = |text| Ok(Scope::constant(comparison.lists(text) != *is_negated));
    let mut may_be_absent = |matches_then: bool| {
        if fallback.is_none() && (matches_then || is_one_way_of_several) {
            let text = format!("Kyverno fails where `{variable}` is absent, and jobpack goes on");
            differences.push(node.differs(text));
        }
    };

    let within_pod = matched.within_pod(variable);
    let own_label = variable.strip_prefix("request.object.").and_then(label_key);
    if let Some(key) = within_pod.and_then(label_key).or(own_label) {
        may_be_absent(false);
        differences.extend(within_pod.is_none().then(|| node.differs(matched.own_labels_differ())));
        return by_label(&comparison, key).ok_or_else(unknown);
    }
    let are_names = values.iter().all(|value| !value.is_empty() && !has_wildcard(value))
        && !fallback.as_ref().is_some_and(|fallback| comparison.lists(fallback));
    let clause = match (&**variable, within_pod) {
        ("request.operation", _) => return constant("CREATE"),
        ("request.object.kind" | "request.kind.kind", _) => return constant(matched.kind),
        ("request.namespace" | "request.object.metadata.namespace", _) => {
            Clause { namespaces: values.clone(), ..Clause::default() }
        }
        (_, Some("spec.tolerations[].key")) if are_names => {
            // A pod has the API server's own tolerations by now.
            if !matched.is_pod() {
                may_be_absent(*is_negated);
            }
            Clause { toleration_keys: values.clone(), ..Clause::default() }
        }
        (_, Some("metadata.ownerReferences[0].kind" | "metadata.ownerReferences[].kind"))
            if are_names && matched.is_pod() =>
        {
            may_be_absent(*is_negated);
            Clause { owners: values.clone(), ..Clause::default() }
        }
        _ => return Err(unknown()),
    };
    let listed = Scope::of(clause);
    if *is_negated { listed.complement().map_err(|error| error.at(node)) } else { Ok(listed) }
}

fn by_label(comparison: &Comparison, key: &str) -> Option<Scope> {
    let Comparison { fallback, values, is_negated, .. } = comparison;
    let (mut values, is_negated) = match &values[..] {
        [any_text] if any_text == "?*" => (vec![""], !is_negated),
        values if values.iter().any(|value| has_wildcard(value)) => return None,
        values => (values.iter().map(String::as_str).collect(), *is_negated),
    };
    let is_blank_listed = values.contains(&fallback.as_deref().unwrap_or_default());
    values.retain(|value| !value.is_empty() && names::is_label_value(value));
    values.extend(is_blank_listed.then_some(""));
    // With no fallback, the rule fails on a pod that lacks the label.
    let takes_absent = fallback.is_some() && is_blank_listed != is_negated;

    let with = |operator| (!values.is_empty()).then(|| requirement(key, operator, &values));
    let only_if = |holds: bool, operator| holds.then(|| requirement(key, operator, &[]));
    let selectors: Vec<Vec<_>> = if is_negated {
        let both = [only_if(!takes_absent, Operator::Exists), with(Operator::NotIn)];
        vec![both.into_iter().flatten().collect()]
    } else {
        let either = [with(Operator::In), only_if(takes_absent, Operator::DoesNotExist)];
        either.into_iter().flatten().map(|requirement| vec![requirement]).collect()
    };
    let clauses = selectors.into_iter().map(|selector| Clause { selector, ..Clause::default() });
    Some(Scope { include: clauses.collect(), exclude: Vec::new() })
}
