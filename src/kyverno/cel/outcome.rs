//! Finds, for each constant that some branch sets, the pods that get it.

use super::branch::{Answer, Branch, Constant, Question};
use super::path::{APPENDED, EACH, Path};
use crate::k8s::pod::Operator;
use crate::kyverno::matched_kind::MatchedKind;
use crate::kyverno::node::{Difference, KEEP_IT, Node, Refusal};
use crate::kyverno::patch::if_absent_differs;
use crate::kyverno::scope::{Clause, Scope, TooIntricate, extend_distinct, requirement};

const MAX_CONSTANTS: usize = 256;

pub struct Outcome {
    pub scope: Scope,
    pub constants: Vec<Constant>,
}

/// A question that a policy's `match` can ask too, and its answer.
type Condition<'b> = (&'b Question, bool);

pub fn of(
    branches: &[Branch],
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Vec<Outcome>, Refusal> {
    differences.extend(branches.iter().flat_map(|branch| branch.differences.clone()));
    let mut outcomes: Vec<Outcome> = Vec::new();
    for constant in distinct_constants(branches)? {
        let scope = scope(&constant, branches, matched, differences)?;
        match outcomes.iter_mut().find(|outcome| outcome.scope == scope) {
            Some(outcome) => outcome.constants.push(constant),
            None => outcomes.push(Outcome { scope, constants: vec![constant] }),
        }
    }
    Ok(outcomes)
}

fn is_same(a: &Constant, b: &Constant) -> bool {
    (&a.path, &a.value) == (&b.path, &b.value)
}

fn refuse(pointer: &str, reason: String, cure: &str) -> Refusal {
    Node { value: &serde_json::Value::Null, pointer: pointer.into() }.refuse(reason, cure)
}

fn distinct_constants(branches: &[Branch]) -> Result<Vec<Constant>, Refusal> {
    let mut all: Vec<Constant> = Vec::new();
    for branch in branches {
        let is_term = |it: &&Constant| it.path.fields().ends_with(&["nodeSelectorTerms", APPENDED]);
        if let Some(second) = branch.constants.iter().filter(is_term).nth(1) {
            let reason = "jobpack requires one node term, and no choice of several".into();
            return Err(refuse(
                &second.pointer,
                reason,
                "join them into one, with several values under `In`",
            ));
        }
        for constant in &branch.constants {
            match all.iter_mut().find(|known| is_same(known, constant)) {
                Some(known) => known.replaces |= constant.replaces,
                None => all.push(constant.clone()),
            }
            if all.len() > MAX_CONSTANTS {
                let reason = format!("it sets more than {MAX_CONSTANTS} values");
                return Err(refuse(&constant.pointer, reason, "split the policy"));
            }
        }
    }
    Ok(all)
}

fn scope(
    constant: &Constant,
    branches: &[Branch],
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Scope, Refusal> {
    let (setters, mut others): (Vec<_>, Vec<_>) =
        branches.iter().partition(|it| it.constants.iter().any(|own| is_same(own, constant)));
    others.retain(|other| !has_its_own(other, constant, &setters, differences));

    let mut questions = Vec::new();
    let asked = branches.iter().flat_map(|it| &it.answers).map(|it| &it.question);
    extend_distinct(&mut questions, asked.filter(|it| pods_where((it, true), matched).is_some()));
    let conditions_of = |branch: &Branch| -> Vec<Condition<'_>> {
        questions.iter().filter_map(|it| Some((*it, branch.knows(it)?))).collect()
    };
    let rules_out = |conditions: &[Condition<'_>], other: &[Condition<'_>]| {
        conditions.iter().any(|(question, is_yes)| other.contains(&(question, !is_yes)))
    };
    let mut alternatives = Vec::new();
    extend_distinct(&mut alternatives, setters.iter().map(|it| conditions_of(it)));
    let mut rivals = Vec::new();
    for other in others {
        let conditions = conditions_of(other);
        match setters.iter().find(|it| !rules_out(&conditions_of(it), &conditions)) {
            None => extend_distinct(&mut rivals, [conditions]),
            // That has been noted as a difference.
            Some(_) if other.has_failed => {}
            Some(setter) => return Err(refuse_selection(setter, other, constant)),
        }
    }

    let mut needed = Vec::new();
    for mut conditions in alternatives {
        for condition in conditions.clone() {
            let fewer = Vec::from_iter(conditions.iter().copied().filter(|it| *it != condition));
            if rivals.iter().all(|rival| rules_out(&fewer, rival)) {
                conditions = fewer;
            }
        }
        extend_distinct(&mut needed, [conditions]);
    }
    let is_on_own_labels = |(question, _): &Condition<'_>| matches!(question, Question::Has(it) | Question::Is(it, _) if it.steps().starts_with(&["object", "metadata", "labels"]));
    if !matched.is_pod() && needed.iter().flatten().any(is_on_own_labels) {
        differences.push(Difference {
            pointer: constant.pointer.clone(),
            text: matched.own_labels_differ(),
        });
    }
    let all_of = |conditions: &[Condition<'_>]| {
        let mut each = conditions.iter().filter_map(|it| pods_where(*it, matched));
        each.try_fold(Scope::constant(true), |scope, pods| scope.and(pods?))
    };
    let any = needed.iter().try_fold(Scope::constant(false), |scope, it| scope.or(all_of(it)?));
    any.map_err(|error| {
        error.at(&Node { value: &constant.value, pointer: constant.pointer.clone() })
    })
}

/// Whether the branch goes without the constant only because the pod has something in its place.
fn has_its_own(
    branch: &Branch,
    constant: &Constant,
    setters: &[&Branch],
    differences: &mut Vec<Difference>,
) -> bool {
    let is_yes = |question| branch.knows(&question) == Some(true);
    let text = constant.value.as_str();
    if text.is_some_and(|text| is_yes(Question::Is(constant.path.clone(), text.into()))) {
        return true;
    }
    let is_guard = |it: &Path| {
        is_yes(Question::Has(it.clone())) && setters.iter().all(|setter| setter.knows_it_absent(it))
    };
    let Some(guard) = constant.path.ancestry().filter(is_guard).last() else { return false };
    if guard != constant.path {
        let pointer = constant.pointer.clone();
        differences.push(Difference { pointer, text: if_absent_differs(guard.last()) });
    }
    true
}

fn refuse_selection(setter: &Branch, other: &Branch, constant: &Constant) -> Refusal {
    let differs = |it: &&Answer| other.knows(&it.question) == Some(!it.is_yes);
    let (pointer, path) = match setter.answers.iter().find(differs) {
        Some(Answer { question: Question::Has(path) | Question::Is(path, _), pointer, .. }) => {
            (pointer, path)
        }
        _ => (&constant.pointer, &constant.path),
    };
    let cure = format!("select by a label or a namespace instead, or {KEEP_IT}");
    refuse(pointer, format!("it depends on {path}, and jobpack cannot select by that"), &cure)
}

/// `None` if a policy's `match` cannot ask that.
fn pods_where(
    (question, is_yes): Condition<'_>,
    matched: &MatchedKind,
) -> Option<Result<Scope, TooIntricate>> {
    let listed =
        |clause| Some(if is_yes { Ok(Scope::of(clause)) } else { Scope::of(clause).complement() });
    let (path, value) = match question {
        Question::NamespaceLike(glob) => {
            return listed(Clause { namespaces: vec![glob.clone()], ..Clause::default() });
        }
        Question::Has(path) => (path, None),
        Question::Is(path, value) => (path, Some(&**value)),
    };
    let on_label = |key| {
        let operator = match (value, is_yes) {
            (Some(_), true) => Operator::In,
            (Some(_), false) => Operator::NotIn,
            (None, true) => Operator::Exists,
            (None, false) => Operator::DoesNotExist,
        };
        vec![requirement(key, operator, value.as_slice())]
    };
    let (steps, named) = (path.steps(), value.map(|value| vec![value.to_owned()]));
    let in_pod = steps.strip_prefix(&["object"]).and_then(|it| it.strip_prefix(matched.template));
    match (&steps[..], in_pod) {
        (["object", "metadata", "labels", key], _) | (_, Some(["metadata", "labels", key])) => {
            Some(Ok(Scope::of(Clause { selector: on_label(key), ..Clause::default() })))
        }
        (["namespaceObject", "metadata", "labels", key], _) => {
            Some(Ok(Scope::of(Clause { namespace_selector: on_label(key), ..Clause::default() })))
        }
        (["request", "namespace"], _) => listed(Clause { namespaces: named?, ..Clause::default() }),
        (_, Some(["metadata", "ownerReferences", EACH, "kind"])) if matched.is_pod() => {
            listed(Clause { owners: named?, ..Clause::default() })
        }
        (_, Some(["spec", "tolerations", EACH, "key"])) => {
            listed(Clause { toleration_keys: named?, ..Clause::default() })
        }
        _ => None,
    }
}
