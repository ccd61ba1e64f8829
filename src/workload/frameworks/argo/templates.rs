//! Puts into an Argo workflow what it takes from WorkflowTemplates and ClusterWorkflowTemplates.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt;

use serde_json::Value;

use super::pods::{spec_at, steps};
use crate::input::object::{group, kind, list, name, namespace, push};

/// The lists that Argo merges item by item, and the field that tells their items apart.
const MERGE_KEYS: [(&str, &str); 3] =
    [("templates", "name"), ("volumes", "name"), ("tolerations", "key")];

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    /// `None` for a ClusterWorkflowTemplate.
    namespace: Option<String>,
    name: String,
}

impl Reference {
    fn to(template: &Value) -> Option<Self> {
        let namespace = match argo_kind(template)? {
            "WorkflowTemplate" => Some(namespace_of(template)),
            "ClusterWorkflowTemplate" => None,
            _ => return None,
        };
        Some(Self { namespace, name: name(template) })
    }

    fn written(reference: &Value, workflow: &Value) -> Option<Self> {
        let namespace = (reference["clusterScope"] != true).then(|| namespace_of(workflow));
        Some(Self { namespace, name: reference["name"].as_str()?.to_owned() })
    }

    /// What the workflow runs as a whole.
    fn base_of(workflow: &Value) -> Option<Self> {
        argo_kind(workflow).filter(|kind| matches!(*kind, "Workflow" | "CronWorkflow"))?;
        Self::written(&workflow.pointer(spec_at(workflow))?["workflowTemplateRef"], workflow)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "WorkflowTemplate {namespace}/{}", self.name),
            None => write!(f, "ClusterWorkflowTemplate {}", self.name),
        }
    }
}

fn argo_kind(object: &Value) -> Option<&str> {
    matches!(group(object), "argoproj.io" | "").then(|| kind(object))
}

fn namespace_of(object: &Value) -> String {
    namespace(object).unwrap_or("default").to_owned()
}

/// The templates among some objects.
#[derive(Default)]
pub struct Templates {
    specs: HashMap<Reference, Value>,
    bases: HashSet<Reference>,
}

impl Templates {
    pub fn among<'a>(objects: impl Iterator<Item = &'a Value>) -> Self {
        let mut all = Self::default();
        for object in objects {
            all.specs.extend(Reference::to(object).map(|it| (it, object["spec"].clone())));
            all.bases.extend(Reference::base_of(object));
        }
        all
    }

    /// Whether it is a template that one of the objects runs as a whole.
    pub fn is_base(&self, object: &Value) -> bool {
        Reference::to(object).is_some_and(|it| self.bases.contains(&it))
    }

    /// Returns the templates that the object refers to and that are not here.
    pub fn fill_in(&self, object: &mut Value) -> BTreeSet<Reference> {
        let mut missing = BTreeSet::new();
        let is_workflow = argo_kind(object).is_some_and(|kind| kind.contains("Workflow"));
        let Some(mut spec) = object.pointer(spec_at(object)).filter(|_| is_workflow).cloned()
        else {
            return missing;
        };
        if let Some(base) = Reference::base_of(object) {
            // A workflow that has begun runs the template as it was then.
            match object.pointer("/status/storedWorkflowTemplateSpec").or(self.specs.get(&base)) {
                Some(base) => merge(&mut spec, base),
                None => missing.extend([base]),
            }
        }
        for template in self.called_by(&spec, object, &mut missing) {
            push(&mut spec, &["templates"], template.clone());
        }
        if let Some(own) = object.pointer_mut(spec_at(object)) {
            *own = spec;
        }
        missing
    }

    /// What steps reach through `templateRef`. Nothing else of those templates' specs applies.
    fn called_by(
        &self,
        spec: &Value,
        workflow: &Value,
        missing: &mut BTreeSet<Reference>,
    ) -> Vec<&Value> {
        let (mut called, mut seen) = (Vec::new(), HashSet::new());
        let itself = Reference::to(workflow);
        let mut callers: VecDeque<_> =
            list(&spec["templates"]).iter().map(|template| (None, template)).collect();
        while let Some((home, caller)) = callers.pop_front() {
            for step in steps(caller) {
                let (home, name) = match Reference::written(&step["templateRef"], workflow) {
                    Some(other) => (Some(other), &step["templateRef"]["template"]),
                    None => (home.clone(), &step["template"]),
                };
                let Some(home) = home.filter(|home| Some(home) != itself.as_ref()) else {
                    continue;
                };
                let Some(spec) = self.specs.get(&home) else {
                    missing.insert(home);
                    continue;
                };
                let found = list(&spec["templates"]).iter().find(|it| it["name"] == *name);
                if let Some(template) = found.filter(|_| seen.insert((home.clone(), name))) {
                    called.push(template);
                    callers.push_back((Some(home), template));
                }
            }
        }
        called
    }
}

/// Adds what only `base` has.
fn merge(own: &mut Value, base: &Value) {
    let (Value::Object(own), Value::Object(base)) = (own, base) else { return };
    for (field, base) in base {
        let key = MERGE_KEYS.iter().find(|(list, _)| list == field);
        match (own.entry(field).or_insert(Value::Null), key) {
            (own @ Value::Null, _) => own.clone_from(base),
            (Value::Array(items), Some((_, key))) => {
                let own_items = items.len();
                for base in list(base) {
                    match items[..own_items].iter_mut().find(|item| item[key] == base[key]) {
                        Some(item) => merge(item, base),
                        None => items.push(base.clone()),
                    }
                }
            }
            (own, _) => merge(own, base),
        }
    }
}
