//! Runs a policy's conditions and mutations, once for each way that an object could answer them.

use super::branch::Branch;
use super::evaluate::Evaluator;
use super::path::{APPENDED, EACH, Path};
use super::program::{PatchType, Program};
use super::term::{Stop, Term, refuse};
use crate::kyverno::matched_kind::MatchedKind;
use crate::kyverno::node::{KEEP_IT, Node, Refusal};

const MAX_BRANCHES: usize = 256;

pub fn explore(
    program: &Program<'_>,
    matched: &'static MatchedKind,
    spec: &Node<'_>,
) -> Result<Vec<Branch>, Refusal> {
    let (mut branches, mut scripts) = (Vec::new(), vec![Vec::new()]);
    while let Some(script) = scripts.pop() {
        let mut evaluator = Evaluator::new(program, Branch::new(matched, script));
        let result = run(program, &mut evaluator);
        let mut branch = evaluator.branch;
        match result {
            Ok(()) => {}
            // A policy that fails changes nothing, whether or not it then rejects the pod.
            Err(Stop::Lacks(path)) => {
                branch.differs(format!(
                    "Kyverno fails where there is no {path}, and jobpack goes on"
                ));
                (branch.has_failed, branch.constants) = (true, Vec::new());
            }
            Err(Stop::Refused(reason)) => {
                let cure = format!("write a policy for each constant value, or {KEEP_IT}");
                return Err(Node { pointer: branch.pointer, ..spec.clone() }.refuse(reason, cure));
            }
        }
        scripts.extend(branch.forks());
        branches.push(branch);
        if branches.len() + scripts.len() > MAX_BRANCHES {
            let reason = format!("its conditions tell more than {MAX_BRANCHES} kinds of pod apart");
            return Err(spec.refuse(reason, "split the policy"));
        }
    }
    Ok(branches)
}

fn run<'p>(program: &'p Program<'p>, evaluator: &mut Evaluator<'p>) -> Result<(), Stop> {
    // A condition that is false outweighs another's error.
    let mut verdict = Ok(());
    for condition in &program.conditions {
        match evaluator.run(condition).and_then(|term| evaluator.holds(term)) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(lack @ Stop::Lacks(_)) => verdict = Err(lack),
            Err(refusal) => return Err(refusal),
        }
    }
    verdict?;
    for (patch_type, expression) in &program.mutations {
        let (patch, branch) = (evaluator.run(expression)?, &mut evaluator.branch);
        let mut writer = Writer { branch, is_admission_policy: program.is_admission_policy };
        match (patch_type, patch) {
            (PatchType::ApplyConfiguration, patch) => {
                writer.merge(Path::of(&["object"]), &patch)?
            }
            (PatchType::JsonPatch, Term::List(operations)) => {
                operations.iter().try_for_each(|operation| writer.operate(operation))?;
            }
            (PatchType::JsonPatch, other) => return Err(other.is_not("a list of patches")),
        }
        // The API server decodes the object after each mutation, which drops what is empty.
        if program.is_admission_policy {
            let Branch { replaced, constants, .. } = &mut evaluator.branch;
            replaced.retain(|whole| constants.iter().any(|it| it.path.is_within(whole)));
        }
    }
    Ok(())
}

struct Writer<'b> {
    branch: &'b mut Branch,
    is_admission_policy: bool,
}

impl Writer<'_> {
    fn merge(&mut self, path: Path, term: &Term) -> Result<(), Stop> {
        let is_atomic =
            path.last() == "nodeSelector" || matches!(term, Term::List(_) | Term::Extended(..));
        let has_named_items = matches!(path.last(), "containers" | "initContainers" | "volumes");
        match term {
            _ if is_atomic && !has_named_items && self.is_admission_policy => refuse(format!(
                "the API server lets no apply configuration set {path}, so it always fails"
            )),
            _ if is_atomic => self.replace(path, term),
            Term::Map(fields) => {
                fields.iter().try_for_each(|(key, it)| self.merge(path.child(key), it))
            }
            Term::Mapped(list, each) if *list == path => self.merge(path.child(EACH), each),
            _ => self.add(path, term),
        }
    }

    fn operate(&mut self, operation: &Term) -> Result<(), Stop> {
        let Term::Map(fields) = operation else { return Err(operation.is_not("a JSONPatch")) };
        let field = |name| {
            fields.get(name).ok_or_else(|| Stop::Refused(format!("a JSONPatch has no `{name}`")))
        };
        let (verb, pointer) = (field("op")?.text()?, field("path")?.text()?);
        let Some((path, parent)) =
            Path::of_pointer(pointer).and_then(|it| Some((it.clone(), it.parent()?)))
        else {
            return refuse(format!("`{pointer}` is no JSON pointer to a field"));
        };
        let is_index = path.last() == APPENDED || path.last().parse::<u32>().is_ok();
        let is_item = is_index && !parent.is_a_string_map();
        let needed = match verb {
            "add" => &parent,
            "replace" if !is_item => &path,
            _ => return refuse(format!("it has a `{verb}` of `{pointer}`, and jobpack only adds")),
        };
        // Kyverno hands the API server a field that the kind does not have, and that is dropped.
        if !self.is_admission_policy && verb == "add" && self.branch.is_of_another_kind(&path) {
            return Ok(());
        }
        if let Some(lack) = needed.ancestry().find(|step| !self.branch.has(step)) {
            return Err(Stop::Lacks(lack));
        }
        if is_item {
            self.branch.set(parent.child(APPENDED), field("value")?.constant()?);
            return Ok(());
        }
        self.replace(path, field("value")?)
    }

    fn replace(&mut self, path: Path, term: &Term) -> Result<(), Stop> {
        if matches!(term, Term::Map(_) | Term::List(_)) {
            self.branch.constants.retain(|earlier| !earlier.path.is_within(&path));
            if self.branch.has(&path) {
                let what = path.last();
                self.branch.differs(format!(
                    "Kyverno replaces all of a pod's `{what}`, and jobpack adds to it"
                ));
            }
            self.branch.replaced.push(path.clone());
        }
        self.add(path, term)
    }

    fn add(&mut self, path: Path, term: &Term) -> Result<(), Stop> {
        match term {
            Term::Field(own) if *own == path => {}
            Term::Map(fields) => {
                return fields.iter().try_for_each(|(key, it)| self.add(path.child(key), it));
            }
            Term::Extended(own, _) if *own != path => return Err(term.is_not("a constant")),
            Term::List(items) | Term::Extended(_, items) => {
                for item in items {
                    self.branch.set(path.child(APPENDED), item.constant()?);
                }
            }
            _ => self.branch.set(path, term.constant()?),
        }
        Ok(())
    }
}
