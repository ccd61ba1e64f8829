//! Kyverno's MutatingPolicy and Kubernetes' MutatingAdmissionPolicy, which are written in CEL.
//!
//! ```text
//! expressions ─► a branch for each way that a pod could answer their questions
//!             ─► the constants that each branch sets ─► a scope for each set of constants
//! ```
//!
//! So the shape of an expression does not matter, only what it does to which pods.

mod branch;
mod constraints;
mod evaluate;
mod mutate;
mod outcome;
mod path;
mod program;
mod term;

use self::program::Program;
use super::matched_kind::{MATCHED_KINDS, MatchedKind};
use super::node::{Difference, KEEP_IT, Node, Refusal};
use super::part::{Origin, Part};
use super::scope::Scope;
use super::{patch, rule};
use crate::input::object;

pub const ADMISSION_POLICY: &str = "MutatingAdmissionPolicy";
pub const BINDING: &str = "MutatingAdmissionPolicyBinding";

/// What is carried over, and what is not. `bindings` are those that name the policy.
pub fn read(
    policy: &Node<'_>,
    bindings: &[Node<'_>],
    origin: &Origin,
) -> (Vec<Part>, Vec<Refusal>) {
    let (mut parts, mut refusals) = match read_whole(policy, bindings, origin) {
        Ok(parts) => (parts, Vec::from_iter(constraints::refuse_other_resources(policy))),
        Err(refusal) => (Vec::new(), vec![refusal]),
    };
    if is_admission_policy(policy) {
        let differences = parts.iter_mut().flat_map(|part| &mut part.differences);
        let of_refusals = refusals.iter_mut().flat_map(|it| [&mut it.reason, &mut it.cure]);
        for text in differences.map(|it| &mut it.text).chain(of_refusals) {
            *text = text.replace("Kyverno", "the API server");
        }
    }
    (parts, refusals)
}

fn is_admission_policy(policy: &Node<'_>) -> bool {
    object::kind(policy.value) == ADMISSION_POLICY
}

fn read_whole(
    policy: &Node<'_>,
    bindings: &[Node<'_>],
    origin: &Origin,
) -> Result<Vec<Part>, Refusal> {
    let spec = policy.at("spec");
    check(policy, bindings)?;
    let mut kinds = Vec::new();
    for matched in &MATCHED_KINDS {
        let mut differences = Vec::new();
        let scopes = constraints::scopes(policy, bindings, matched, &mut differences)?;
        kinds.extend((!scopes.is_empty()).then_some((matched, scopes, differences)));
    }
    if kinds.is_empty() {
        let never = || spec.refuse("it never applies to a new pod", KEEP_IT);
        let refusal = constraints::refuse_other_resources(policy).unwrap_or_else(never);
        return Err(Refusal { only_for: None, ..refusal });
    }
    let program = Program::parse(&spec, is_admission_policy(policy))?;
    let mut parts = Vec::new();
    for (matched, scopes, differences) in kinds {
        parts.extend(read_for(matched, &program, &scopes, differences, (&spec, origin))?);
    }
    if parts.is_empty() {
        return Err(spec.at("mutations").refuse("it adds nothing to any new pod", KEEP_IT));
    }
    Ok(parts)
}

/// Refuses what is beyond jobpack whatever the kind.
fn check(policy: &Node<'_>, bindings: &[Node<'_>]) -> Result<(), Refusal> {
    let spec = policy.at("spec");
    let evaluation = spec.at("evaluation");
    if let Some(parameters) = spec.filled("paramKind") {
        let cure = "write one policy for each set of parameters, or keep it in Kyverno";
        return Err(parameters.refuse("its values come from parameters", cure));
    }
    if let Some(targets) = spec.filled("targetMatchConstraints") {
        return Err(targets.refuse("it changes objects that exist already", KEEP_IT));
    }
    if evaluation.value["admission"]["enabled"] == false || evaluation.value["mode"] == "JSON" {
        return Err(evaluation.refuse("it does not run at admission", KEEP_IT));
    }
    if is_admission_policy(policy) && bindings.is_empty() {
        let cure = format!("give the import its {BINDING} too");
        return Err(policy.at("metadata").refuse("it does nothing without a binding", cure));
    }
    spec.allow_only(&[
        "matchConstraints",
        "matchConditions",
        "variables",
        "mutations",
        "failurePolicy",
        "reinvocationPolicy",
        "evaluation",
        "autogen",
        "webhookConfiguration",
    ])
}

fn read_for(
    matched: &'static MatchedKind,
    program: &Program<'_>,
    scopes: &[Scope],
    mut differences: Vec<Difference>,
    (spec, origin): (&Node<'_>, &Origin),
) -> Result<Vec<Part>, Refusal> {
    let branches = mutate::explore(program, matched, spec)?;
    let mut parts = Vec::new();
    for outcome in outcome::of(&branches, matched, &mut differences)? {
        let mut differences = differences.clone();
        let constants = outcome.constants.iter().map(|it| {
            (it.path.fields(), Node { value: &it.value, pointer: it.pointer.clone() }, it.replaces)
        });
        let edits = patch::of_constants(constants, matched, &mut differences)?;
        for scope in scopes {
            let scope = scope.clone().and(outcome.scope.clone()).map_err(|error| error.at(spec))?;
            let is_copied = !program.is_admission_policy
                && matched.is_pod()
                && spec.value["autogen"]["podControllers"]["controllers"] != serde_json::json!([]);
            differences.extend(rule::autogen_differs(&scope, spec).filter(|_| is_copied));
            if scope.is_empty() {
                continue;
            }
            for edits in edits.clone().split_by_overwrite() {
                let part =
                    Part::new(origin.clone(), matched, scope.clone(), edits, differences.clone());
                parts.push(rule::checked(part, &spec.at("mutations"))?);
            }
        }
    }
    Ok(parts)
}
