//! A rule's `match` and `exclude`.

use super::matched_kind::MatchedKind;
use super::node::{Difference, KEEP_IT, Node, Refusal};
use super::scope::{Clause, Scope, TooIntricate, has_wildcard, requirement};
use crate::k8s::pod::{Operator, Requirement};

const NO_EQUIVALENT: [(&str, &str); 6] = [
    ("name", "an object's name"),
    ("names", "an object's name"),
    ("annotations", "annotations"),
    ("subjects", "who sends the request"),
    ("roles", "who sends the request"),
    ("clusterRoles", "who sends the request"),
];

impl TooIntricate {
    pub fn at(self, node: &Node<'_>) -> Refusal {
        let reason = "these conditions do not fit into one `match` and one `exclude`";
        node.refuse(reason, "split the rule, or list the namespaces by name")
    }
}

/// Kyverno reads `any` if there is one, else `all`, else the block itself.
fn filters<'a>(block: &Node<'a>) -> Result<Vec<Node<'a>>, Refusal> {
    block.filled("any").or(block.filled("all")).map_or(Ok(vec![block.clone()]), |list| list.items())
}

/// Every entry of `kinds` in a `match`.
pub fn kinds<'a>(block: &Node<'a>) -> Result<Vec<Node<'a>>, Refusal> {
    let lists =
        filters(block)?.into_iter().map(|filter| filter.at("resources").at("kinds").items());
    Ok(lists.collect::<Result<Vec<_>, _>>()?.concat())
}

/// The pods of the objects of this kind that the block takes in when they are created.
pub fn read(
    block: &Node<'_>,
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    let needs_all = block.filled("any").is_none();
    let combine = if needs_all { Scope::and } else { Scope::or };
    filters(block)?.iter().try_fold(Scope::constant(needs_all), |scope, filter| {
        let clause = clause(filter, matched, differences)?;
        combine(scope, clause.map_or(Scope::constant(false), Scope::of)).map_err(|e| e.at(filter))
    })
}

fn clause(
    filter: &Node<'_>,
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Option<Clause>, Refusal> {
    let resources = filter.at("resources");
    let (kinds, operations) = (resources.at("kinds").texts()?, resources.at("operations").texts()?);
    if !kinds.is_empty() && !kinds.iter().any(|kind| matched.is_named_by(kind))
        || !operations.is_empty() && !operations.contains(&"CREATE")
    {
        return Ok(None);
    }
    for (key, what) in NO_EQUIVALENT {
        if let Some(field) = filter.filled(key).or(resources.filled(key)) {
            let cure = "select by a label or a namespace instead, or keep it in Kyverno";
            return Err(field.refuse(format!("jobpack cannot select by {what}"), cure));
        }
    }
    filter.allow_only(&["resources"])?;
    resources.allow_only(&[
        "kinds",
        "operations",
        "namespaces",
        "selector",
        "namespaceSelector",
    ])?;
    resources.allow_no_variable()?;

    let selectors = ["selector", "namespaceSelector"].map(|key| resources.at(key));
    if filter.filled("resources").is_none() && selectors.iter().all(|s| s.value.is_null()) {
        return Ok(None);
    }
    let mut namespaces = resources.at("namespaces").texts()?;
    if namespaces.contains(&"*") {
        namespaces.clear();
    }
    let clause = Clause {
        namespaces: namespaces.into_iter().map(str::to_owned).collect(),
        selector: selector(&selectors[0])?,
        namespace_selector: selector(&selectors[1])?,
        ..Clause::default()
    };
    if !matched.is_pod() && !clause.selector.is_empty() {
        differences.push(selectors[0].differs(matched.own_labels_differ()));
    }
    Ok(Some(clause))
}

pub fn selector(selector: &Node<'_>) -> Result<Vec<Requirement<'static>>, Refusal> {
    selector.allow_only(&["matchLabels", "matchExpressions"])?;
    let mut all = Vec::new();
    for (key, value) in selector.at("matchLabels").fields()? {
        let exists = requirement(key, Operator::Exists, &[]);
        match value.text()? {
            "*" if !has_wildcard(key) => all.push(exists),
            "?*" if !has_wildcard(key) => {
                all.extend([exists, requirement(key, Operator::NotIn, &[""])])
            }
            text if has_wildcard(key) || has_wildcard(text) => {
                let reason = "jobpack's label selectors have no wildcards";
                return Err(value.refuse(reason, "list the values under `matchExpressions`"));
            }
            text => all.push(requirement(key, Operator::In, &[text])),
        }
    }
    for expression in selector.at("matchExpressions").items()? {
        let operator = match expression.at("operator").text()? {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            other => return Err(expression.refuse(format!("`{other}` is no operator"), KEEP_IT)),
        };
        let (key, values) = (expression.at("key").text()?, expression.at("values").texts()?);
        all.push(requirement(key, operator, &values));
    }
    Ok(all)
}
