//! A rule's `mutate`. A strategic merge and a JSON Patch both come down to values at paths.

mod placement;
mod reader;
mod requests;

use serde_json::{Value, json};

use self::reader::Reader;
pub use self::reader::{anchored, if_absent_differs};
use super::edits::{Edits, Entry};
use super::matched_kind::MatchedKind;
use super::node::{Difference, KEEP_IT, Node, Refusal};
use super::scope::{Clause, requirement};
use crate::input::source::Source;
use crate::input::yaml;
use crate::k8s::names;
use crate::k8s::pod::Operator;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";

/// How Kyverno puts a value in its place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PatchMode {
    /// Maps are merged, and all else is replaced.
    Merge,
    /// Under `+(key)`.
    IfAbsent,
    /// By a JSON Patch.
    Replace,
}

/// The edits, and the pods that the patch confines itself to.
pub fn read<'r>(
    mutate: &Node<'r>,
    matched: &'r MatchedKind,
    differences: &'r mut Vec<Difference>,
) -> Result<(Edits, Clause), Refusal> {
    let (edits, looped, conditions) = Default::default();
    let mut reader = Reader { matched, edits, differences, looped, conditions, is_merge: true };
    // Of several, Kyverno uses the first in this order.
    if let Some(loops) = mutate.filled("foreach") {
        for each in loops.items()? {
            reader.looped = requests::looped_lists(&each, matched)?;
            reader.put(&[], &each.at("patchStrategicMerge"), PatchMode::Merge)?;
            // Anything else would depend on whether the list has any item.
            let (default_requests, init_default_requests) = Default::default();
            if (Edits { default_requests, init_default_requests, ..reader.edits.clone() })
                != Edits::default()
            {
                return Err(requests::refuse_loop(&each));
            }
        }
    } else if !mutate.value["patchStrategicMerge"].is_null() {
        reader.put(&[], &mutate.at("patchStrategicMerge"), PatchMode::Merge)?;
    } else {
        reader.is_merge = false;
        reader.json_patch(&mutate.at("patchesJson6902"))?;
    }
    Ok((reader.edits, reader.conditions))
}

/// The edits that values at paths come to. Each says whether it replaces what a pod has there.
pub fn of_constants<'c>(
    constants: impl Iterator<Item = (Vec<&'c str>, Node<'c>, bool)>,
    matched: &MatchedKind,
    differences: &mut Vec<Difference>,
) -> Result<Edits, Refusal> {
    let (edits, looped, conditions) = Default::default();
    let mut reader = Reader { matched, edits, differences, looped, conditions, is_merge: false };
    for (path, node, replaces) in constants {
        match path.strip_prefix(matched.template) {
            Some(["spec", list @ ("containers" | "initContainers"), "*", parents @ .., key]) => {
                requests::put(&mut reader, list, parents, key, &node, !replaces)?;
            }
            _ if replaces => reader.put(&path, &node, PatchMode::Replace)?,
            _ => reader.put(&path, &node, PatchMode::IfAbsent)?,
        }
    }
    Ok(reader.edits)
}

impl Reader<'_> {
    fn json_patch(&mut self, written: &Node<'_>) -> Result<(), Refusal> {
        written.allow_no_variable()?;
        let parsed = yaml::read_manifests::<Value>(&Source::new("the patch", written.text()?));
        let documents =
            parsed.map_err(|error| written.refuse(error.to_string(), "mend the patch"))?;
        let operations = documents.iter().map(|value| Node { value, ..written.clone() }.items());
        for operation in operations.collect::<Result<Vec<_>, _>>()?.concat() {
            let pointer = operation.at("path").text()?;
            let steps = pointer.split('/').skip(1).map(|s| s.replace("~1", "/").replace("~0", "~"));
            let steps: Vec<_> = steps.collect();
            let path: Vec<_> = steps.iter().map(String::as_str).collect();
            let is_item = path.iter().any(|step| is_index(step));
            match operation.at("op").text()? {
                "add" => {}
                "replace" if !is_item => self.differences.push(operation.differs(format!(
                    "Kyverno fails where there is no `{pointer}` to replace, and jobpack adds it"
                ))),
                _ if path.last() == Some(&"priority") => return Err(refuse_priority(&operation)),
                other => {
                    let reason =
                        format!("it has a `{other}` of `{pointer}`, and jobpack only adds");
                    return Err(operation.refuse(reason, KEEP_IT));
                }
            }
            self.put(&path, &operation.at("value"), PatchMode::Replace)?;
        }
        Ok(())
    }

    fn put(&mut self, path: &[&str], node: &Node<'_>, mode: PatchMode) -> Result<(), Refusal> {
        let shown = path.join(".");
        if node.value.is_null() {
            return Err(
                node.refuse(format!("it removes `{shown}`, and jobpack only adds"), KEEP_IT)
            );
        }
        let Some(within_pod) = path.strip_prefix(self.matched.template) else {
            if self.matched.template.starts_with(path) && mode != PatchMode::Replace {
                return self.put_fields(path, node, mode);
            }
            let reason = format!("it sets `{shown}` of the {} itself", self.matched.kind);
            return Err(node.refuse(reason + ", and jobpack changes only pods", KEEP_IT));
        };
        match *within_pod {
            [] | ["metadata" | "spec"] if mode != PatchMode::Replace => {
                self.put_fields(path, node, mode)
            }
            ["metadata", "labels" | "annotations"]
            | ["spec", "nodeSelector" | "affinity"]
            | ["spec", "affinity", "nodeAffinity" | "podAffinity"]
            | ["spec", "affinity", "nodeAffinity", REQUIRED] => self.put_fields(path, node, mode),
            ["metadata", map @ ("labels" | "annotations"), key]
            | ["spec", map @ "nodeSelector", key] => self.put_entry(map, key, node, mode),
            ["spec", "tolerations", ref place @ ..] => {
                let items = self.items("tolerations", place, node, mode)?;
                items.iter().try_for_each(|item| self.put_toleration(item))
            }
            ["spec", "affinity", "nodeAffinity", PREFERRED, ref place @ ..] => {
                let items = self.items("node preferences", place, node, mode)?;
                self.edits.preferred_nodes.extend(items.iter().map(|item| item.value.clone()));
                Ok(())
            }
            ["spec", "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms", ref place @ ..] => {
                self.put_required(place, node, mode)
            }
            ["spec", "affinity", "podAffinity", PREFERRED, ref place @ ..] => {
                let items = self.items("preferred pod affinity", place, node, mode)?;
                items.iter().try_for_each(|item| self.put_packing(item))
            }
            ["spec", list @ ("containers" | "initContainers")] if mode == PatchMode::Merge => {
                node.items()?.iter().try_for_each(|item| requests::read(self, list, item))
            }
            ["spec", "priorityClassName" | "priority"] => Err(refuse_priority(node)),
            _ => {
                Err(node
                    .refuse(format!("jobpack does not set `{}`", within_pod.join(".")), KEEP_IT))
            }
        }
    }

    fn put_fields(
        &mut self,
        path: &[&str],
        node: &Node<'_>,
        mode: PatchMode,
    ) -> Result<(), Refusal> {
        if let (PatchMode::Replace, Some(last)) = (mode, path.last()) {
            let text = format!("Kyverno replaces all of a pod's `{last}`, and jobpack adds to it");
            self.differences.push(node.differs(text));
        }
        for (written, field) in node.fields()? {
            if self.is_merge
                && mode == PatchMode::Merge
                && self.looped.is_empty()
                && self.put_condition(path, written, &field)
            {
                continue;
            }
            let (key, is_if_absent) = anchored(written, &field)?;
            if is_if_absent && mode != PatchMode::IfAbsent && !field.value.is_string() {
                self.differences.push(field.differs(if_absent_differs(key)));
            }
            let mode = match mode {
                _ if is_if_absent => PatchMode::IfAbsent,
                // That it is all replaced has been said.
                PatchMode::Replace => PatchMode::Merge,
                mode => mode,
            };
            if written.contains("{{") {
                node.allow_no_variable()?;
            }
            self.put(&[path, &[key]].concat(), &field, mode)?;
        }
        Ok(())
    }

    /// Whether this is a conditional anchor on a label or on the owner's kind, with a plain value.
    fn put_condition(&mut self, path: &[&str], key: &str, node: &Node<'_>) -> bool {
        fn plain(value: &Value) -> Option<&str> {
            value.as_str().filter(|text| names::is_label_value(text))
        }
        match (path.strip_prefix(self.matched.template), node.value) {
            (Some(["metadata", "labels"]), value) => {
                let key =
                    key.trim_start_matches('<').strip_prefix('(').and_then(|k| k.strip_suffix(')'));
                let Some((key, value)) = key.zip(plain(value)) else { return false };
                self.conditions.selector.push(requirement(key, Operator::In, &[value]));
                true
            }
            (Some(["metadata"]), owners) if key == "ownerReferences" && self.matched.is_pod() => {
                let kind = plain(&owners[0]["<(kind)"])
                    .filter(|kind| *owners == json!([{"<(kind)": kind}]));
                let Some(kind) = kind else { return false };
                let text = "Kyverno can patch a pod that has no owner at all, and jobpack does not";
                self.differences.push(node.differs(text));
                self.conditions.owners.push(kind.to_owned());
                true
            }
            _ => false,
        }
    }

    fn put_entry(
        &mut self,
        map: &str,
        mut key: &str,
        node: &Node<'_>,
        mode: PatchMode,
    ) -> Result<(), Refusal> {
        node.allow_no_variable()?;
        let entry = Entry { value: node.text()?.to_owned(), replaces: mode != PatchMode::IfAbsent };
        let entries = match map {
            "labels" => &mut self.edits.labels,
            "annotations" => &mut self.edits.annotations,
            _ => &mut self.edits.node_selector,
        };
        if map == "labels" && entry.replaces {
            let text = format!("Kyverno replaces a pod's own `{key}` label, and jobpack keeps it");
            self.differences.push(node.differs(text));
        }
        if (map, key, &*entry.value) == ("annotations", DO_NOT_EVICT, "true") {
            key = names::DO_NOT_DISRUPT;
            let text =
                format!("Karpenter 1.0 and later ignore `{DO_NOT_EVICT}`, so jobpack sets `{key}`");
            self.differences.push(node.differs(text));
        }
        if entry.replaces || !entries.contains_key(key) {
            entries.insert(key.to_owned(), entry);
        }
        Ok(())
    }
}

fn is_index(step: &str) -> bool {
    step == "-" || step.parse::<i32>().is_ok()
}

fn refuse_priority(node: &Node<'_>) -> Refusal {
    let reason = "jobpack does not set `priorityClassName`: the API server has worked out a pod's \
        priority before it calls a webhook";
    node.refuse(reason, "set it in the pod template, or keep it in Kyverno")
}
