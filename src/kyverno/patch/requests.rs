//! The idioms that give every container a default request.

use serde_json::Value;

use super::{Reader, anchored, if_absent_differs};
use crate::kyverno::edits::Entry;
use crate::kyverno::matched_kind::MatchedKind;
use crate::kyverno::node::{KEEP_IT, Node, Refusal};

const LIMITS_DIFFER: &str = "a container with a limit and no request gets the limit as its \
    request, where Kyverno gives the default in a controller's template";

pub fn refuse_loop(each: &Node<'_>) -> Refusal {
    each.refuse("the only `foreach` that jobpack can stand in for sets default requests", KEEP_IT)
}

/// The lists of containers that a `foreach` goes over.
pub fn looped_lists<'a>(each: &Node<'a>, matched: &MatchedKind) -> Result<Vec<&'a str>, Refusal> {
    let refuse = || refuse_loop(each);
    each.allow_only(&["list", "patchStrategicMerge", "order"]).map_err(|_| refuse())?;
    let list = each.at("list").text()?.trim_matches(['{', '}', ' ']);
    let lists = matched.within_pod(list).and_then(|path| path.strip_prefix("spec."));
    let lists = lists.ok_or_else(refuse)?.trim_end_matches("|| `[]`").trim_end();
    let lists = lists.strip_suffix("[]").or(lists.strip_suffix("[*]")).unwrap_or(lists);
    let lists = lists.strip_prefix('[').and_then(|all| all.strip_suffix(']')).unwrap_or(lists);
    let lists: Vec<_> = lists.split(',').map(str::trim).collect();
    let is_known =
        |list: &&str| matches!(*list, "containers" | "initContainers" | "ephemeralContainers");
    if lists.iter().all(is_known) { Ok(lists) } else { Err(refuse()) }
}

/// Reads one item of a patch's `containers` or `initContainers`.
pub fn read(reader: &mut Reader<'_>, list: &str, container: &Node<'_>) -> Result<(), Refusal> {
    let is_element =
        |name: &Value| name.as_str().is_some_and(|n| n.replace(' ', "") == "{{element.name}}");
    let mut is_for_all = false;
    for (key, field) in container.fields()? {
        match key {
            "(name)" | "(image)" if *field.value == "*" || *field.value == "?*" => {
                is_for_all = true
            }
            "(name)" if is_element(field.value) && reader.looped.contains(&list) => {
                is_for_all = true
            }
            // A plain name that is not in this list would add a container to it.
            "name" if is_element(field.value) && reader.looped == [list] => is_for_all = true,
            "(name)" | "(image)" | "name" => return Err(refuse_choice(&field)),
            _ => put(reader, list, &[], key, &field, false)?,
        }
    }
    if is_for_all { Ok(()) } else { Err(refuse_choice(container)) }
}

fn refuse_choice(node: &Node<'_>) -> Refusal {
    let cure = "for one container's requests, give it a row in the usage table";
    node.refuse("it adds a container or picks some out", cure)
}

pub fn put(
    reader: &mut Reader<'_>,
    list: &str,
    parents: &[&str],
    written: &str,
    node: &Node<'_>,
    is_under_anchor: bool,
) -> Result<(), Refusal> {
    let (key, is_anchored) = anchored(written, node)?;
    let (path, is_if_absent) = ([parents, &[key]].concat(), is_anchored || is_under_anchor);
    match path[..] {
        ["resources"] | ["resources", "requests"] => {
            if is_anchored {
                reader.differences.push(node.differs(if_absent_differs(key)));
            }
            let mut fields = node.fields()?.into_iter();
            fields.try_for_each(|(key, field)| put(reader, list, &path, key, &field, is_if_absent))
        }
        ["resources", "requests", "cpu" | "memory"] if is_if_absent => {
            node.allow_no_variable()?;
            let value = match node.value {
                Value::Number(number) => number.to_string(),
                _ => node.text()?.to_owned(),
            };
            let defaults = match list {
                "containers" => &mut reader.edits.default_requests,
                _ => &mut reader.edits.init_default_requests,
            };
            defaults.entry(key.to_owned()).or_insert(Entry { value, replaces: false });
            reader.differences.push(node.differs(LIMITS_DIFFER));
            Ok(())
        }
        ["resources", "requests", "cpu" | "memory"] => Err(node.refuse(
            "it replaces a container's own request",
            format!("write `+({key})` for a default, or test for it in CEL, or use `rightSize`"),
        )),
        _ => Err(node
            .refuse(format!("jobpack does not set a container's `{}`", path.join(".")), KEEP_IT)),
    }
}
