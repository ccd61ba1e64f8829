//! A policy's `matchConstraints`, and a binding's `matchResources`.

use crate::input::object;
use crate::k8s::pod::{Operator, Requirement};
use crate::kyverno::filters::selector;
use crate::kyverno::matched_kind::{MATCHED_KINDS, MatchedKind};
use crate::kyverno::node::{Difference, Node, Refusal};
use crate::kyverno::rule::refuse_kinds;
use crate::kyverno::scope::{Clause, Scope};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The pods of the objects of this kind that the policy is run on, for each binding that has any.
pub fn scopes(
    policy: &Node<'_>,
    bindings: &[Node<'_>],
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Vec<Scope>, Refusal> {
    let (spec, constraints) = (policy.at("spec"), policy.at("spec").at("matchConstraints"));
    let rules = constraints.at("resourceRules");
    if !any_rule_takes(&rules, matched, "CREATE")? {
        return Ok(Vec::new());
    }
    if any_rule_takes(&rules, matched, "UPDATE")?
        || spec.value["evaluation"]["mutateExisting"]["enabled"] == true
    {
        let text = "Kyverno also changes objects that exist already, and jobpack only new pods";
        differences.push(rules.differs(text));
    }
    let mut scope = read(&constraints, matched, differences)?;
    if object::kind(policy.value).starts_with("Namespaced") {
        let namespace = object::namespace(policy.value).ok_or_else(|| {
            let reason = "it is for one namespace, and does not say which";
            policy.at("metadata").refuse(reason, "add `metadata.namespace`")
        })?;
        let own = Scope::of(Clause { namespaces: vec![namespace.into()], ..Clause::default() });
        scope = scope.and(own).map_err(|error| error.at(&constraints))?;
    }
    let mut scopes = Vec::from_iter(bindings.is_empty().then(|| scope.clone()));
    for binding in bindings {
        // Messages point into the policy's document, and the binding is another.
        let in_binding = |refusal: Refusal| {
            let reason =
                format!("in its binding `{}`, {}", object::name(binding.value), refusal.reason);
            spec.refuse(reason, refusal.cure)
        };
        binding.at("spec").allow_only(&["policyName", "matchResources"]).map_err(in_binding)?;
        let mut own = Vec::new();
        let narrowed = read(&binding.at("spec").at("matchResources"), matched, &mut own);
        differences.extend(own.into_iter().map(|difference| spec.differs(difference.text)));
        scopes.push(scope.clone().and(narrowed.map_err(in_binding)?).map_err(|it| it.at(&spec))?);
    }
    scopes.retain(|scope| !scope.is_empty());
    Ok(scopes)
}

fn read(
    resources: &Node<'_>,
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    resources.allow_only(&[
        "resourceRules",
        "excludeResourceRules",
        "namespaceSelector",
        "objectSelector",
        "matchPolicy",
    ])?;
    let is_left_out = match resources.filled("resourceRules") {
        Some(rules) => !any_rule_takes(&rules, matched, "CREATE")?,
        None => false,
    };
    if is_left_out || any_rule_takes(&resources.at("excludeResourceRules"), matched, "CREATE")? {
        return Ok(Scope::constant(false));
    }
    let labels = selector(&resources.at("objectSelector"))?;
    if !matched.is_pod() && !labels.is_empty() {
        differences.push(resources.at("objectSelector").differs(matched.own_labels_differ()));
    }
    // Names are known without a cluster, and labels are not.
    let is_by_name = |it: &Requirement<'_>| {
        *it.key == *NAMESPACE_NAME && matches!(it.operator, Operator::In | Operator::NotIn)
    };
    let (by_name, namespace_selector): (Vec<_>, _) =
        selector(&resources.at("namespaceSelector"))?.into_iter().partition(is_by_name);
    let owners = matched.owner.into_iter().map(str::to_owned).collect();
    let all =
        Scope::of(Clause { owners, selector: labels, namespace_selector, ..Clause::default() });
    let narrow = |scope: Scope, names: &Requirement<'_>| {
        let namespaces: Vec<_> = names.values().iter().map(ToString::to_string).collect();
        let listed = match namespaces.is_empty() {
            true => Scope::constant(false),
            false => Scope::of(Clause { namespaces, ..Clause::default() }),
        };
        scope.and(if names.operator == Operator::In { listed } else { listed.complement()? })
    };
    by_name.iter().try_fold(all, narrow).map_err(|error| error.at(resources))
}

fn any_rule_takes(
    rules: &Node<'_>,
    matched: &MatchedKind,
    operation: &str,
) -> Result<bool, Refusal> {
    let mut takes = false;
    for rule in rules.items()? {
        let lists = |key, wanted: &str| -> Result<bool, Refusal> {
            Ok(rule.at(key).texts()?.iter().any(|it| [wanted, "*", "*/*"].contains(it)))
        };
        let is_for_it = lists("apiGroups", matched.group)?
            && lists("apiVersions", "v1")?
            && lists("resources", &matched.resource())?
            && lists("operations", operation)?
            && rule.value["scope"] != "Cluster";
        if let Some(names) = rule.filled("resourceNames").filter(|_| is_for_it) {
            let cure = "select by a label or a namespace instead, or keep it in Kyverno";
            return Err(names.refuse("jobpack cannot select by an object's name", cure));
        }
        takes |= is_for_it;
    }
    Ok(takes)
}

/// Those that have no pods that jobpack could change.
pub fn refuse_other_resources(policy: &Node<'_>) -> Option<Refusal> {
    let rules = policy.at("spec").at("matchConstraints").at("resourceRules").items().ok()?;
    let mut others: Vec<_> =
        rules.iter().flat_map(|it| it.at("resources").items()).flatten().collect();
    others.retain(|resource| MATCHED_KINDS.iter().all(|kind| *resource.value != kind.resource()));
    refuse_kinds(&others.iter().collect::<Vec<_>>())
}
