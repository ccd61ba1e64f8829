//! Turns what a case expects into a whole pod, so that any failure is a diff of two pods.

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::k8s::names;
use crate::k8s::quantity::Quantity;

/// The pod that is nearest to `got` and has these fields. That is `got` itself if it has them.
pub fn with_fields(got: &Value, fields: &Value) -> Value {
    amend(got, fields, "")
}

/// The path to the first field that is to be absent and that no pod can have. Such a slip would pass
/// for ever, whereas one in a field that is to be there fails by itself.
pub fn unknown_field(fields: &Value) -> Option<String> {
    fn search(value: &Value, pointer: &str, within: &dyn Fn(Value) -> Value) -> Option<String> {
        match value {
            Value::Object(fields) => fields.iter().find_map(|(key, field)| {
                search(field, &format!("{pointer}/{key}"), &|inner| within(json!({key: inner})))
            }),
            Value::Array(items) if !items.is_empty() => {
                items.iter().enumerate().find_map(|(at, item)| {
                    search(item, &format!("{pointer}/{at}"), &|inner| within(json!([inner])))
                })
            }
            // No field of a pod takes a list of lists, so it is read only if the field is passed over.
            Value::Null | Value::Array(_) => {
                Pod::deserialize(within(json!([[]]))).ok().map(|_| pointer.to_owned())
            }
            _ => None,
        }
    }
    search(fields, "", &|whole| whole)
}

fn amend(got: &Value, wanted: &Value, parent: &str) -> Value {
    match wanted {
        Value::Object(wanted) => {
            let mut fields = got.as_object().cloned().unwrap_or_else(Map::new);
            for (key, wanted) in wanted {
                let is_amount = matches!(parent, "requests" | "limits") && amount(wanted).is_some();
                match amend(&got[key], wanted, key) {
                    _ if is_amount && amount(wanted) == amount(&got[key]) => None,
                    Value::Null => fields.remove(key),
                    value => fields.insert(key.clone(), value),
                };
            }
            // That a field is absent says nothing of its parents.
            let is_about_absence = got.is_null() && fields.is_empty() && !wanted.is_empty();
            if is_about_absence { Value::Null } else { fields.into() }
        }
        Value::Array(wanted) if wanted.is_empty() => {
            if got.is_null() {
                Value::Null
            } else {
                Value::Array(Vec::new())
            }
        }
        Value::Array(wanted) => {
            with_items(got.as_array().map_or(&[], Vec::as_slice), wanted).into()
        }
        // `true` and `5` need no quotes, as in a policy.
        Value::Bool(_) | Value::Number(_) if got.as_str() == Some(&wanted.to_string()) => {
            got.clone()
        }
        _ => wanted.clone(),
    }
}

fn amount(value: &Value) -> Option<Quantity> {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse().ok()
}

/// Each wanted item is met by some item of the list, in any order.
fn with_items(got: &[Value], wanted: &[Value]) -> Vec<Value> {
    let mut items = got.to_vec();
    for wanted in wanted.iter().filter(|w| !got.iter().any(|item| with_fields(item, w) == *item)) {
        let is_namesake = |item: &Value| {
            ["name", "key"].iter().any(|id| !wanted[id].is_null() && wanted[id] == item[id])
        };
        let is_only_choice = got.len() == 1 && wanted["name"].is_null() && wanted["key"].is_null();
        match got.iter().position(|item| is_only_choice || is_namesake(item)) {
            // Amending an item twice could bring it back to what it was.
            Some(index) if items[index] == got[index] => {
                items[index] = with_fields(&got[index], wanted)
            }
            _ => items.push(with_fields(&Value::Null, wanted)),
        }
    }
    items
}

/// Without what tells jobpack's result from another tool's and changes nothing for the pod: its own
/// records, and the order of tolerations.
pub fn comparable(mut pod: Value) -> Value {
    if let Some(Value::Object(metadata)) = pod.get_mut("metadata")
        && let Some(Value::Object(annotations)) = metadata.get_mut("annotations")
    {
        for key in [
            names::POLICIES,
            names::ORIGINAL_REQUESTS,
            names::EXPECTED_USE,
            names::EXPECTED_DURATION,
            names::RESIZABLE,
            names::OWN_PROTECTION,
            names::SHADOW,
            names::SPOT,
        ] {
            annotations.remove(key);
        }
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
    if let Some(Value::Array(tolerations)) = pod.pointer_mut("/spec/tolerations") {
        tolerations.sort_by_cached_key(Value::to_string);
    }
    pod
}

#[test]
fn fields_are_met_by_a_pod_that_has_at_least_them() {
    let yaml = |text: &str| -> Value {
        crate::input::yaml::read_manifests(&crate::Source::new("", text)).unwrap().remove(0)
    };
    let pod = yaml(
        "{a: {b: 'true', c: '1'}, requests: {cpu: 500m}, list: [{name: x, v: 1}, {name: z, v: 2}], one: [a]}",
    );
    for (fields, expected) in [
        ("a: {b: true, c: 1}", true),
        ("a: {b: false}", false),
        ("a: {c: '1.0'}", false),
        ("a: {d: null}", true),
        ("a: {b: null}", false),
        ("no: {such: null}", true),
        ("no: {}", false),
        ("a: {b: {c: null}}", false),
        ("requests: {cpu: 0.5}", true),
        ("requests: {cpu: 5}", false),
        ("requests: {memory: 5}", false),
        ("list: [{name: z, v: 2}, {v: 1}]", true),
        ("list: [{name: z, v: 1}]", false),
        ("list: [{name: w}]", false),
        ("list: []", false),
        ("none: []", true),
        ("none: [{v: null}]", false),
        ("one: [a, b]", false),
    ] {
        assert_eq!(with_fields(&pod, &yaml(fields)) == pod, expected, "{fields}");
    }
}
