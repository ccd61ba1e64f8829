//! A rule's `preconditions`. Each must compare one of a few known variables with plain values.

use serde_json::Value;
use wildmatch::WildMatch;

use super::carrier::Carrier;
use super::node::{Difference, Node, Refusal};
use super::scope::{Clause, Scope, has_wildcard, requirement};
use crate::names;
use crate::pod::Operator;

const CURE: &str = "those on the operation, the namespace, a label, the owner's kind and the keys \
    of tolerations are understood; use one of them, or keep it in Kyverno";

pub fn read(
    block: &Node<'_>,
    carrier: &Carrier,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    let mut fold = |list: &Node<'_>, needs_all: bool| {
        let combine = if needs_all { Scope::and } else { Scope::or };
        list.items()?.iter().try_fold(Scope::constant(needs_all), |scope, condition| {
            let pods = Comparison::read(condition)?.pods(carrier, differences)?;
            combine(scope, pods).map_err(|error| error.at(condition))
        })
    };
    if block.value.is_array() {
        return fold(block, true);
    }
    block.allow_only(&["any", "all"])?;
    let all = fold(&block.at("all"), true)?;
    match block.filled("any") {
        Some(any) => all.and(fold(&any, false)?).map_err(|error| error.at(block)),
        None => Ok(all),
    }
}

/// Whether a variable is among some values, or is not.
struct Comparison<'a> {
    node: &'a Node<'a>,
    variable: &'a str,
    /// What stands in for a value that is absent or empty.
    fallback: Option<&'a str>,
    values: Vec<String>,
    is_negated: bool,
}

/// Splits `{{ path || 'fallback' }}`.
fn variable(value: &Value) -> Option<(&str, Option<&str>)> {
    let expression = value.as_str()?.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim();
    let Some((path, fallback)) = expression.split_once("||") else {
        return Some((expression, None));
    };
    let within = |open, close| fallback.trim().strip_prefix(open)?.strip_suffix(close);
    let fallback = within("'", "'").or(within("`\"", "\"`")).or(within("`[", "]`"))?;
    (!fallback.contains(['\'', '`', '"'])).then_some((path.trim_end(), Some(fallback)))
}

fn label_key(path: &str) -> Option<&str> {
    let key = path.strip_prefix("metadata.labels.")?;
    let quoted = key.strip_prefix('"').and_then(|key| key.strip_suffix('"'));
    let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    quoted.or(is_plain.then_some(key)).filter(|key| names::is_key(key))
}

impl<'a> Comparison<'a> {
    fn read(node: &'a Node<'a>) -> Result<Self, Refusal> {
        let unknown = || node.refuse("jobpack cannot evaluate this precondition", CURE);
        node.allow_only(&["key", "operator", "value", "message"])?;
        let [key, value] = ["key", "value"].map(|side| node.at(side));
        let ((variable, fallback), plain, is_key) =
            match (variable(key.value), variable(value.value)) {
                (Some(variable), None) => (variable, value, true),
                (None, Some(variable)) => (variable, key, false),
                _ => return Err(unknown()),
            };
        plain.allow_no_variable()?;
        let as_text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        let values = match plain.value {
            Value::String(text) if !text.starts_with('[') => vec![text.clone()],
            Value::Array(items) if !items.is_empty() => items.iter().map(as_text).collect(),
            _ => {
                return Err(plain.refuse("a precondition's value must be text", "put it in quotes"));
            }
        };

        let is_list = variable.contains("[]") || variable.contains("[*]");
        // With several on the left, "all are in" and "any is not in" ask more than whether the
        // two sides share a value.
        let is_one_on_the_left = if is_key { !is_list } else { values.len() == 1 };
        let are_scalars = !is_list && plain.value.is_string();
        let is_negated = match node.at("operator").text()?.to_ascii_lowercase().as_str() {
            "anyin" => false,
            "allnotin" => true,
            "in" | "allin" if is_one_on_the_left => false,
            "notin" | "anynotin" if is_one_on_the_left => true,
            "equal" | "equals" if are_scalars => false,
            "notequal" | "notequals" if are_scalars => true,
            _ => return Err(unknown()),
        };
        Ok(Self { node, variable, fallback, values, is_negated })
    }

    fn lists(&self, text: &str) -> bool {
        self.values.iter().any(|value| WildMatch::new(value).matches(text))
    }

    fn unknown(&self) -> Refusal {
        self.node.refuse(format!("jobpack cannot select by this use of `{}`", self.variable), CURE)
    }

    fn pods(&self, carrier: &Carrier, differences: &mut Vec<Difference>) -> Result<Scope, Refusal> {
        let constant = |text| Ok(Scope::constant(self.lists(text) != self.is_negated));
        let values = self.values.clone();
        let are_names = self.values.iter().all(|value| !value.is_empty() && !has_wildcard(value))
            && !self.fallback.is_some_and(|fallback| self.lists(fallback));
        let within_pod = carrier.within_pod(self.variable);
        if let Some(key) = within_pod.and_then(label_key) {
            return self.by_label(key);
        }
        if let Some(key) = self.variable.strip_prefix("request.object.").and_then(label_key) {
            differences.push(self.node.differs(carrier.own_labels_differ()));
            return self.by_label(key);
        }
        let clause = match (self.variable, within_pod.map(|p| p.replace("[*]", "[]")).as_deref()) {
            ("request.operation", _) => return constant("CREATE"),
            ("request.object.kind" | "request.kind.kind", _) => return constant(carrier.kind),
            ("request.namespace" | "request.object.metadata.namespace", _) => {
                Clause { namespaces: values, ..Clause::default() }
            }
            (_, Some("spec.tolerations[].key")) if are_names => {
                Clause { toleration_keys: values, ..Clause::default() }
            }
            (_, Some("metadata.ownerReferences[0].kind" | "metadata.ownerReferences[].kind"))
                if are_names && carrier.is_pod() =>
            {
                if self.is_negated && self.fallback.is_none() {
                    let text = "Kyverno fails on a pod that has no owner, and jobpack patches it";
                    differences.push(self.node.differs(text));
                }
                Clause { owners: values, ..Clause::default() }
            }
            _ => return Err(self.unknown()),
        };
        let listed = Scope::of(clause);
        if self.is_negated { listed.complement().map_err(|e| e.at(self.node)) } else { Ok(listed) }
    }

    fn by_label(&self, key: &str) -> Result<Scope, Refusal> {
        let (mut values, is_negated) = match &self.values[..] {
            [any_text] if any_text == "?*" => (vec![""], !self.is_negated),
            values if values.iter().any(|value| has_wildcard(value)) => return Err(self.unknown()),
            values => (values.iter().map(String::as_str).collect(), self.is_negated),
        };
        let is_blank_listed = values.contains(&self.fallback.unwrap_or_default());
        values.retain(|value| !value.is_empty() && names::is_label_value(value));
        values.extend(is_blank_listed.then_some(""));
        // With no fallback, the rule fails on a pod that lacks the label.
        let takes_absent = self.fallback.is_some() && is_blank_listed != is_negated;

        let with = |operator| (!values.is_empty()).then(|| requirement(key, operator, &values));
        let only_if = |holds: bool, operator| holds.then(|| requirement(key, operator, &[]));
        let selectors: Vec<Vec<_>> = if is_negated {
            let both = [only_if(!takes_absent, Operator::Exists), with(Operator::NotIn)];
            vec![both.into_iter().flatten().collect()]
        } else {
            let either = [with(Operator::In), only_if(takes_absent, Operator::DoesNotExist)];
            either.into_iter().flatten().map(|requirement| vec![requirement]).collect()
        };
        let clauses =
            selectors.into_iter().map(|selector| Clause { selector, ..Clause::default() });
        Ok(Scope { include: clauses.collect(), exclude: Vec::new() })
    }
}
