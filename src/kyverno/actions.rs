//! Writes edits as a policy, with `binPack`, `protect` and `spot` wherever they do the same.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::edits::{Edits, Entries};
use super::part::Part;
use super::scope::Clause;
use crate::input::source::Source;
use crate::input::yaml;
use crate::k8s::{duration, names};
use crate::policy::BATCH;
use crate::policy::{BinPack, Mode, PolicySet, Spot, SpotMode, SpotProvider};

/// Fields in the order in which the manual has them, and without those that are null.
struct Fields<'a>(&'a [(&'a str, Value)]);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in self.0.iter().filter(|(_, value)| !value.is_null()) {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    api_version: &'a str,
    kind: &'a str,
    metadata: Value,
    spec: Spec<'a>,
}

#[derive(Serialize)]
struct Spec<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<&'a str>,
    #[serde(rename = "match")]
    include: Vec<Clause>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    exclude: &'a [Clause],
    #[serde(flatten)]
    rest: Fields<'a>,
}

pub fn write(part: &Part, name: &str, mode: Mode) -> anyhow::Result<String> {
    let mut edits = part.edits.clone();
    let (overwrite, edits) = (edits.overwrite(), &mut edits);
    let rest = [
        ("priority", unless(0, part.priority)),
        // Kyverno lets no pod opt out.
        ("allowSkip", false.into()),
        ("overwrite", unless(false, overwrite.unwrap_or_default())),
        ("binPack", take_bin_pack(edits).into()),
        ("protect", take_protect(&mut edits.annotations).into()),
        ("spot", part.may_use_spot.then(|| take_spot(edits)).flatten().map(|spot| spot.0).into()),
        ("tolerations", if_any(&edits.tolerations)),
        (
            "nodeAffinity",
            if_any(object([
                ("required", if_any(&edits.required_nodes)),
                ("preferred", if_any(&edits.preferred_nodes)),
            ])),
        ),
        ("defaultRequests", default_requests(edits)),
        ("labels", if_any(values(&edits.labels))),
        ("annotations", if_any(values(&edits.annotations))),
        ("nodeSelector", if_any(values(&edits.node_selector))),
    ];
    let mut include = part.scope.include.clone();
    for clause in include.iter_mut().filter(|clause| clause.owners.is_empty()) {
        clause.owners.push("Any".into());
    }
    yaml::write(&Document {
        api_version: "jobpack.dev/v1",
        kind: "Policy",
        metadata: json!({"name": name}),
        spec: Spec {
            mode: (mode == Mode::Shadow).then_some("shadow"),
            include,
            exclude: &part.scope.exclude,
            rest: Fields(&rest),
        },
    })
}

fn unless(default: impl Serialize, value: impl Serialize) -> Value {
    Some(json!(value)).filter(|value| *value != json!(default)).into()
}

fn if_any(collection: impl Serialize) -> Value {
    unless(json!([]), unless(json!({}), collection))
}

fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn values(entries: &Entries) -> Value {
    entries.iter().map(|(key, entry)| (key, &*entry.value)).collect()
}

fn default_requests(edits: &Edits) -> Value {
    let mut defaults = values(&edits.default_requests);
    if !edits.init_default_requests.is_empty() {
        defaults["initContainers"] = values(&edits.init_default_requests);
    }
    if_any(defaults)
}

fn take_bin_pack(edits: &mut Edits) -> Option<Value> {
    let packing = edits.packing.take()?;
    edits.labels.retain(|key, entry| packing.labels.get(key) != Some(&entry.value));
    Some(object([
        ("label", unless(BTreeMap::from([BinPack::DEFAULT_LABEL]), &packing.labels)),
        ("weight", unless(100, &packing.weight)),
        ("topologyKey", unless(names::HOSTNAME, &packing.topology_key)),
        ("acrossNamespaces", unless(true, packing.across_namespaces)),
    ]))
}

pub fn take_protect(annotations: &mut Entries) -> Option<Value> {
    let mut take = |key: &str, when_on: &str, is_setting: fn(&str) -> bool| {
        let setting = match annotations.get(key).map(|entry| &*entry.value) {
            Some(value) if value == when_on => Value::Bool(true),
            Some(value) if is_setting(value) => value.into(),
            _ => return Value::Bool(false),
        };
        annotations.remove(key);
        setting
    };
    let settings = [
        (
            "clusterAutoscaler",
            take(names::SAFE_TO_EVICT, "false", |value| value == "on-completion"),
        ),
        (
            "karpenter",
            take(names::DO_NOT_DISRUPT, "true", |text| duration::parse_go(text).is_some()),
        ),
    ];
    let are_all = |switch: bool| settings.iter().all(|(_, setting)| *setting == switch);
    (!are_all(false)).then(|| if are_all(true) { json!({}) } else { object(settings.clone()) })
}

/// Takes out just what some `spot` would put back. Gives its settings and its node label.
pub fn take_spot(edits: &mut Edits) -> Option<(Value, &'static str)> {
    use SpotMode::{Avoid, Prefer, Require, Tolerate};
    let mut settings = [Require, Avoid, Prefer, Tolerate]
        .into_iter()
        .flat_map(|mode| SpotProvider::ALL.map(|provider| (provider, mode)));
    settings.find_map(|(provider, mode)| {
        let (spot, mut rest) = (Spot::new(provider, mode), edits.clone());
        let term = json!(spot.nodes.preference);
        let mut weight = Value::Null;
        match mode {
            Require | Avoid => {
                drop(take(&mut rest.required_nodes, |e| *e == term["matchExpressions"][0])?)
            }
            Prefer => {
                weight =
                    take(&mut rest.preferred_nodes, |p| p["preference"] == term)?["weight"].clone()
            }
            Tolerate => drop(spot.toleration.as_ref()?),
        }
        if let Some(toleration) = &spot.toleration {
            take(&mut rest.tolerations, |own| *own == json!(toleration))?;
        }
        *edits = rest;
        let (provider, mode, weight) = (json!(provider), json!(mode), unless(100, weight));
        Some((object([("provider", provider), ("mode", mode), ("weight", weight)]), spot.key))
    })
}

fn take(list: &mut Vec<Value>, is_it: impl Fn(&Value) -> bool) -> Option<Value> {
    list.iter().position(is_it).map(|index| list.remove(index))
}

/// Loads a part as `serve` would. The error is the first fault.
pub fn compile(part: &Part) -> Result<PolicySet, String> {
    let clauses = part.scope.include.iter().chain(&part.scope.exclude);
    let is_a_keyword = |kind: &&String| ["Any", BATCH].contains(&kind.as_str());
    if let Some(kind) = clauses.flat_map(|clause| &clause.owners).find(is_a_keyword) {
        return Err(format!("the owner `{kind}` would mean something else in jobpack"));
    }
    let text = write(part, "imported", Mode::Enforce).map_err(|error| error.to_string())?;
    PolicySet::parse(&[Source::new("", text)]).map_err(|faults| {
        faults.into_iter().take(1).map(|fault| fault.unplaced().to_string()).collect()
    })
}
