//! One precondition, in whichever of its usual spellings: is a variable among some values?

use serde_json::Value;
use wildmatch::WildMatch;

use super::node::{Node, Refusal};

pub const CURE: &str = "those on the operation, the namespace, a label, the owner's kind and the \
    keys of tolerations are understood; use one of them, or keep it in Kyverno";

pub struct Comparison {
    /// A JMESPath, with `[]` for "any item".
    pub variable: String,
    /// What stands in for a value that is absent or empty.
    pub fallback: Option<String>,
    pub values: Vec<String>,
    pub is_negated: bool,
}

fn expression(value: &Value) -> Option<&str> {
    Some(value.as_str()?.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim())
}

fn between<'t>(text: &'t str, open: &str, close: &str) -> Option<&'t str> {
    text.trim().strip_prefix(open)?.strip_suffix(close)
}

fn literal(text: &str) -> Option<&str> {
    let inner = between(text, "'", "'").or(between(text, "`\"", "\"`"));
    inner.or(between(text, "`[", "]`")).filter(|inner| !inner.contains(['\'', '`', '"']))
}

/// Splits `path || 'fallback'`.
fn with_fallback(expression: &str) -> Option<(&str, Option<String>)> {
    match expression.split_once("||") {
        Some((path, fallback)) => Some((path.trim(), Some(literal(fallback)?.to_owned()))),
        None => Some((expression.trim(), None)),
    }
}

impl Comparison {
    pub fn read(node: &Node<'_>) -> Result<Self, Refusal> {
        node.allow_only(&["key", "operator", "value", "message"])?;
        let operator = node.at("operator").text()?.to_ascii_lowercase();
        let [key, value] = ["key", "value"].map(|side| &node.value[side]);
        let read = match (expression(key), expression(value)) {
            (Some(asked), None) => Self::counted(asked, &operator, value)
                .or_else(|| Self::contained(asked, &operator, value))
                .or_else(|| Self::plain(asked, &operator, value, true)),
            (None, Some(asked)) => Self::plain(asked, &operator, key, false),
            _ => None,
        };
        read.filter(|read| !read.values.iter().any(|value| value.contains("{{")))
            .ok_or_else(|| node.refuse("jobpack cannot evaluate this precondition", CURE))
    }

    fn plain(expression: &str, operator: &str, other_side: &Value, is_key: bool) -> Option<Self> {
        let (variable, fallback) = with_fallback(expression)?;
        let as_text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
        let values = match other_side {
            Value::String(text) if !text.starts_with('[') => vec![text.clone()],
            Value::Array(items) if !items.is_empty() => items.iter().map(as_text).collect(),
            _ => return None,
        };
        let variable = variable.replace("[*]", "[]");
        let is_list = variable.contains("[]");
        // With several on the left, "all are in" and "any is not in" ask more than whether the
        // two sides share a value.
        let is_one_on_the_left = if is_key { !is_list } else { values.len() == 1 };
        let is_list_on_the_right = if is_key { other_side.is_array() } else { is_list };
        let are_scalars = !is_list && other_side.is_string();
        let is_negated = match operator {
            "anyin" => false,
            "allnotin" => true,
            "in" | "allin" if is_one_on_the_left => false,
            "anynotin" if is_one_on_the_left => true,
            // Kyverno finds it false of anything but a list.
            "notin" if is_one_on_the_left && is_list_on_the_right => true,
            "equal" | "equals" if are_scalars => false,
            "notequal" | "notequals" if are_scalars => true,
            _ => return None,
        };
        Some(Self { variable, fallback, values, is_negated })
    }

    /// `list[?field=='value'] | length(@)`, or `length(…)`, where all that counts is whether it is 0.
    fn counted(expression: &str, operator: &str, bound: &Value) -> Option<Self> {
        let piped = || expression.strip_suffix("length(@)")?.trim_end().strip_suffix('|');
        let (filtered, fallback) = with_fallback(piped().or(between(expression, "length(", ")"))?)?;
        let (list, filter) = filtered.strip_suffix(']')?.split_once("[?")?;
        let (field, value) = filter.split_once("==")?;
        let holds_of_none = match (operator, bound.as_u64()?) {
            ("equal" | "equals" | "lessthanorequals", 0) | ("lessthan", 1) => true,
            ("notequal" | "notequals" | "greaterthan", 0) | ("greaterthanorequals", 1) => false,
            _ => return None,
        };
        let (variable, values) =
            (format!("{list}[].{}", field.trim()), vec![literal(value)?.into()]);
        Some(Self { variable, fallback, values, is_negated: holds_of_none })
    }

    /// `contains(list[].field, 'value')`.
    fn contained(expression: &str, operator: &str, wanted: &Value) -> Option<Self> {
        let (list, value) = between(expression, "contains(", ")")?.rsplit_once(',')?;
        let is_negated = match operator {
            "equal" | "equals" => !wanted.as_bool()?,
            "notequal" | "notequals" => wanted.as_bool()?,
            _ => return None,
        };
        let read = Self::plain(list, "anyin", &literal(value)?.into(), true)?;
        // Of text, it would ask for a part.
        read.variable.contains("[]").then_some(Self { is_negated, ..read })
    }

    pub fn lists(&self, text: &str) -> bool {
        self.values.iter().any(|value| WildMatch::new(value).matches(text))
    }
}
