//! One rule, read once for each kind of object that it matches.

use super::matched_kind::{MATCHED_KINDS, MatchedKind};
use super::node::{Difference, KEEP_IT, Node, Refusal};
use super::part::{Origin, Part};
use super::scope::{Clause, Scope, extend_distinct, has_wildcard};
use super::{actions, conditions, filters, patch};
use crate::input::object;
use crate::policy;

const OTHER_JOBS: [(&str, &str); 3] = [
    ("validate", "validates"),
    ("generate", "generates objects"),
    ("verifyImages", "verifies images"),
];

/// What is carried over, and what is not.
pub fn read(policy: &Node<'_>, rule: &Node<'_>, origin: &Origin) -> (Vec<Part>, Vec<Refusal>) {
    let kinds = match check(policy, rule).and_then(|()| filters::kinds(&rule.at("match"))) {
        Ok(kinds) => kinds,
        Err(refusal) => return (Vec::new(), vec![refusal]),
    };
    let names =
        |kind: &Node<'_>, matched: &MatchedKind| kind.text().is_ok_and(|k| matched.is_named_by(k));
    let (mut parts, mut refusals) = (Vec::new(), Vec::new());
    for matched in MATCHED_KINDS.iter().filter(|c| kinds.iter().any(|kind| names(kind, c))) {
        match read_for(matched, policy, rule, origin) {
            Ok(mut more) => parts.append(&mut more),
            Err(refusal) => {
                refusals.push(Refusal { only_for: Some(matched.kind.into()), ..refusal })
            }
        }
    }

    let is_foreign = |kind: &&Node<'_>| {
        kind.text().is_ok_and(|text| text.rsplit('/').next().is_some_and(has_wildcard))
            || !MATCHED_KINDS.iter().any(|matched| names(kind, matched))
    };
    refusals.extend(refuse_kinds(&kinds.iter().filter(is_foreign).collect::<Vec<_>>()));
    if parts.is_empty() {
        let never = || rule.at("match").refuse("it never applies to a new pod", KEEP_IT);
        let first = refusals.into_iter().next().unwrap_or_else(never);
        return (parts, vec![Refusal { only_for: None, ..first }]);
    }
    (parts, refusals)
}

pub fn refuse_kinds(kinds: &[&Node<'_>]) -> Option<Refusal> {
    let mut names = Vec::new();
    extend_distinct(&mut names, kinds.iter().map(|kind| kind.text().unwrap_or_default()));
    let names = format!("`{}`", names.join("`, `"));
    let reason =
        format!("it matches {names}, and jobpack changes only new pods, bar a DaemonSet's");
    Some(Refusal { only_for: Some("other kinds".into()), ..kinds.first()?.refuse(reason, KEEP_IT) })
}

/// Refuses what is beyond jobpack whatever the kind.
fn check(policy: &Node<'_>, rule: &Node<'_>) -> Result<(), Refusal> {
    let (spec, mutate) = (policy.at("spec"), rule.at("mutate"));
    if rule.filled("mutate").is_none() {
        let job = OTHER_JOBS.into_iter().find(|(key, _)| rule.filled(key).is_some());
        let reason = job.map_or("it has no `mutate`".into(), |(_, does)| {
            format!("it {does}, and jobpack only mutates")
        });
        return Err(rule.refuse(reason, KEEP_IT));
    }
    if let Some(targets) = mutate.filled("targets") {
        return Err(targets.refuse("it changes objects that exist already", KEEP_IT));
    }
    if spec.value["admission"] == false {
        return Err(spec.at("admission").refuse("it does not run at admission", KEEP_IT));
    }
    if spec.value["applyRules"] == "One" && spec.at("rules").items()?.len() > 1 {
        let cure = "make the rules exclude each other's pods, and remove `applyRules`";
        return Err(spec
            .at("applyRules")
            .refuse("in jobpack, every matching policy applies", cure));
    }
    let cel = spec.at("webhookConfiguration").filled("matchConditions");
    if let Some(cel) = cel.or(rule.filled("celPreconditions")) {
        return Err(
            cel.refuse("it depends on CEL, which jobpack reads only in a MutatingPolicy", KEEP_IT)
        );
    }
    if policy.value["kind"] == "Policy" && object::namespace(policy.value).is_none() {
        let reason = "it is for one namespace, and does not say which";
        return Err(policy.at("metadata").refuse(reason, "add `metadata.namespace`"));
    }
    // A `context` has an effect only through variables, and those are refused where they stand.
    let about_the_rule = ["name", "context", "skipBackgroundRequests", "reportProperties"];
    rule.allow_only(
        &[&about_the_rule[..], &["match", "exclude", "preconditions", "mutate"]].concat(),
    )?;
    mutate.allow_only(&[
        "patchStrategicMerge",
        "patchesJson6902",
        "foreach",
        "mutateExistingOnPolicyUpdate",
    ])
}

fn read_for(
    matched: &'static MatchedKind,
    policy: &Node<'_>,
    rule: &Node<'_>,
    origin: &Origin,
) -> Result<Vec<Part>, Refusal> {
    let mut differences = Vec::new();
    // A patch that cannot be carried over is the more telling reason, unless it never applies.
    let scope = scope(matched, policy, rule, &mut differences);
    if scope.as_ref().is_ok_and(Scope::is_empty) {
        return Ok(Vec::new());
    }
    let mutate = rule.at("mutate");
    let (edits, anchors) = patch::read(&mutate, matched, &mut differences)?;
    let scope = scope?.and(Scope::of(anchors)).map_err(|error| error.at(&mutate))?;
    let edits = edits.split_by_overwrite();
    if scope.is_empty() {
        return Ok(Vec::new());
    }
    if edits.is_empty() {
        return Err(mutate.refuse("it adds nothing", KEEP_IT));
    }
    if matched.is_pod() && may_be_copied_to_templates(policy, &mutate) {
        differences.extend(autogen_differs(&scope, rule));
    }
    let part = |edits| {
        checked(
            Part::new(origin.clone(), matched, scope.clone(), edits, differences.clone()),
            &mutate,
        )
    };
    edits.into_iter().map(part).collect()
}

/// The part, if it makes a valid policy.
pub fn checked(part: Part, mutation: &Node<'_>) -> Result<Part, Refusal> {
    let cure = "change the rule as jobpack asks, or keep it in Kyverno";
    actions::compile(&part).map(|_| part).map_err(|fault| mutation.refuse(fault, cure))
}

pub fn autogen_differs(scope: &Scope, rule: &Node<'_>) -> Option<Difference> {
    let text = "Kyverno may also try this rule on controllers' templates, which have no owner \
        or controller's label yet, and jobpack tries it on pods alone";
    tells_pods_from_templates(scope).then(|| rule.differs(text))
}

/// Kyverno's "autogen". More can turn it off.
fn may_be_copied_to_templates(policy: &Node<'_>, mutate: &Node<'_>) -> bool {
    let setting =
        &policy.value["metadata"]["annotations"]["pod-policies.kyverno.io/autogen-controllers"];
    setting != "none" && mutate.filled("patchesJson6902").is_none()
}

/// Whether it leaves out pods by what they have and their template lacks.
fn tells_pods_from_templates(scope: &Scope) -> bool {
    let labels = scope.include.iter().flat_map(|clause| &clause.selector);
    scope.exclude.iter().any(|clause| !clause.owners.is_empty())
        || labels.filter(|r| r.accepts(None)).any(|r| policy::reserved_for(&r.key).is_some())
}

fn scope(
    matched: &MatchedKind,
    policy: &Node<'_>,
    rule: &Node<'_>,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    let namespace = object::namespace(policy.value).filter(|_| policy.value["kind"] == "Policy");
    let reach = Scope::of(Clause {
        owners: matched.owner.into_iter().map(str::to_owned).collect(),
        namespaces: namespace.into_iter().map(str::to_owned).collect(),
        ..Clause::default()
    });
    let included = filters::read(&rule.at("match"), matched, differences)?;
    let not_excluded = filters::read(&rule.at("exclude"), matched, differences)?.complement();
    let conditions = conditions::read(&rule.at("preconditions"), matched, differences)?;
    let all = || reach.and(included)?.and(not_excluded?)?.and(conditions);
    all().map_err(|error| error.at(rule))
}
