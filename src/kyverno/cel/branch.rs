//! One way through a policy: what it assumed of the object, and what it set.

use serde_json::Value;
use wildmatch::WildMatch;

use super::path::{APPENDED, EACH, Path};
use crate::kyverno::matched_kind::MatchedKind;
use crate::kyverno::node::Difference;

/// About the object as it came. Within a list, it asks whether any item is so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Question {
    Has(Path),
    Is(Path, String),
    /// The namespace's name fits this glob.
    NamespaceLike(String),
}

pub struct Answer {
    pub question: Question,
    pub is_yes: bool,
    /// Of the expression that asked.
    pub pointer: String,
}

/// An entry of a map, an item of a list, or any other value that has no parts to merge.
#[derive(Clone)]
pub struct Constant {
    pub path: Path,
    pub value: Value,
    /// Whether the object may have had something there.
    pub replaces: bool,
    /// Of the expression that set it.
    pub pointer: String,
}

pub struct Branch {
    pub matched: &'static MatchedKind,
    /// The answers to give, in order. Any further question gets a no.
    script: Vec<bool>,
    pub answers: Vec<Answer>,
    pub constants: Vec<Constant>,
    /// Maps and lists that a mutation has put in whole, so that none of the object's own is left.
    pub replaced: Vec<Path>,
    pub differences: Vec<Difference>,
    pub has_failed: bool,
    /// Of the expression that is being evaluated.
    pub pointer: String,
}

impl Branch {
    pub fn new(matched: &'static MatchedKind, script: Vec<bool>) -> Self {
        let (answers, constants, replaced, differences, pointer) = Default::default();
        Self {
            matched,
            script,
            answers,
            constants,
            replaced,
            differences,
            has_failed: false,
            pointer,
        }
    }

    /// The scripts that lead to the branches which this one has passed by.
    pub fn forks(&self) -> impl Iterator<Item = Vec<bool>> {
        let script = |at| self.answers[..at].iter().map(|it| it.is_yes).chain([true]).collect();
        (self.script.len()..self.answers.len()).map(script)
    }

    pub fn differs(&mut self, text: String) {
        self.differences.push(Difference { pointer: self.pointer.clone(), text });
    }

    pub fn ask(&mut self, question: Question) -> bool {
        self.knows(&question).unwrap_or_else(|| {
            let is_yes = self.script.get(self.answers.len()).copied().unwrap_or_default();
            self.answers.push(Answer { question, is_yes, pointer: self.pointer.clone() });
            is_yes
        })
    }

    /// What follows from the kind, and from the answers so far.
    pub fn knows(&self, question: &Question) -> Option<bool> {
        let implied = |Answer { question: earlier, is_yes, .. }: &Answer| match (earlier, question)
        {
            _ if earlier == question => Some(*is_yes),
            (Question::Has(outer), Question::Has(path) | Question::Is(path, _)) => {
                (!is_yes && path.is_within(outer)).then_some(false)
            }
            (Question::Is(other, _), Question::Is(path, _)) => {
                (*is_yes && other == path && !path.is_in_a_list()).then_some(false)
            }
            (Question::Is(path, name), Question::NamespaceLike(glob)) => {
                (*is_yes && *path == Path::namespace()).then(|| WildMatch::new(glob).matches(name))
            }
            _ => None,
        };
        let by_kind = match question {
            Question::Has(path) => self.every_object_has(path),
            _ => None,
        };
        by_kind.or_else(|| self.answers.iter().find_map(implied))
    }

    pub fn knows_it_absent(&self, path: &Path) -> bool {
        self.knows(&Question::Has(path.clone())) == Some(false)
    }

    fn every_object_has(&self, path: &Path) -> Option<bool> {
        let (template, is_pod) = (self.matched.template, self.matched.is_pod());
        match path.steps()[..] {
            [_] | [_, "metadata"] | ["request", "namespace"] => Some(true),
            // The API server gives every namespace its name as a label.
            ["namespaceObject", "metadata", "labels"] => Some(true),
            ["object", "metadata", "ownerReferences", EACH, "kind"] | [.., EACH] => Some(true),
            ["object", ref fields @ ..] if template.starts_with(fields) => Some(true),
            ["object", ref fields @ ..] => match fields.strip_prefix(template) {
                Some(["spec"] | ["spec", "containers"] | ["spec", "containers", EACH, "name"]) => {
                    Some(true)
                }
                Some(["spec", "initContainers", EACH, "name"]) => Some(true),
                // Likewise, it gives every pod tolerations for a node in trouble.
                Some(["spec", "tolerations"]) if is_pod => Some(true),
                Some(["spec", "tolerations", EACH, "key"]) => Some(true),
                _ => self.is_of_another_kind(path).then_some(false),
            },
            _ => None,
        }
    }

    /// A pod's field on a controller, or the other way round.
    pub fn is_of_another_kind(&self, path: &Path) -> bool {
        match path.steps()[..] {
            ["object", "spec", field @ ("template" | "jobTemplate")] => {
                !self.matched.template.starts_with(&["spec", field])
            }
            ["object", "spec", "nodeSelector" | "tolerations" | "affinity"] => {
                !self.matched.is_pod()
            }
            _ => false,
        }
    }

    /// After the mutations so far. Its parent must be there.
    pub fn has(&mut self, path: &Path) -> bool {
        let mut set = self.constants.iter().map(|it| &it.path).chain(&self.replaced);
        set.any(|it| it.is_within(path))
            || !self.is_replaced(path) && self.ask(Question::Has(path.clone()))
    }

    /// Likewise.
    pub fn is(&mut self, path: &Path, text: &str) -> bool {
        let list = path.parent().filter(|item| item.last() == EACH).and_then(|item| item.parent());
        let appended = list.map(|list| list.child(APPENDED));
        let is_such_an_item =
            |it: &Constant| Some(&it.path) == appended.as_ref() && it.value[path.last()] == text;
        self.constants.iter().any(is_such_an_item)
            || !self.is_replaced(path) && self.ask(Question::Is(path.clone(), text.into()))
    }

    fn is_replaced(&self, path: &Path) -> bool {
        self.replaced.iter().any(|whole| path.is_within(whole))
    }

    pub fn constant_at(&self, path: &Path) -> Option<&Value> {
        self.constants.iter().find(|it| it.path == *path).map(|it| &it.value)
    }

    pub fn set(&mut self, path: Path, value: Value) {
        let list = path.parent().filter(|_| path.last() == APPENDED);
        self.constants.retain(|earlier| list.is_some() || earlier.path != path);
        let replaces = !self.knows_it_absent(list.as_ref().unwrap_or(&path));
        self.constants.push(Constant { path, value, replaces, pointer: self.pointer.clone() });
    }
}
