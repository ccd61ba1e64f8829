//! Turns a draft's edits into a JSON Patch.
//!
//! Every operation is an `add`, and its parent is known to exist: a patch that fails to apply
//! blocks the pod whatever the failure policy.

use serde::{Serialize, Serializer};

use super::draft::{Draft, Overlay};
use crate::names::HOSTNAME;
use crate::pod::Pairs;
use crate::policy::BinPack;
use crate::quantity::Resource;

/// While there are fewer domains than `minDomains`, the scheduler takes the emptiest to hold no
/// pods. That turns `maxSkew` into a cap.
pub const MORE_DOMAINS_THAN_NODES: i32 = 1_000_000;

const NODE_AFFINITY: &str = "/spec/affinity/nodeAffinity";
const REQUIRED_NODES: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED_NODES: &str =
    "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution";
const POD_AFFINITY: &str = "/spec/affinity/podAffinity";
const PREFERRED_PODS: &str =
    "/spec/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution";

pub fn build(draft: &Draft<'_>) -> Option<Vec<u8>> {
    let spec = &draft.pod.spec;
    let mut patch = Writer::default();
    if !draft.labels.set.is_empty() || !draft.annotations.set.is_empty() {
        patch.ensure("/metadata", draft.pod.metadata.is_some());
    }
    patch.overlay("/metadata/labels", &draft.labels);
    patch.overlay("/metadata/annotations", &draft.annotations);
    patch.overlay("/spec/nodeSelector", &draft.node_selector);
    patch.append("/spec/tolerations", spec.tolerations.is_some(), &draft.tolerations);
    affinity(&mut patch, draft);
    let cap = draft.pods_per_node.map(|(labels, most)| Cap::new(labels, most));
    patch.append(
        "/spec/topologySpreadConstraints",
        spec.topology_spread_constraints.is_some(),
        cap.as_slice(),
    );
    requests(&mut patch, draft);
    patch.finish()
}

fn affinity(patch: &mut Writer, draft: &Draft<'_>) {
    let own = draft.own_affinity();
    let edits_nodes = !draft.required.is_empty() || !draft.preferred.is_empty();
    if edits_nodes || !draft.packing.is_empty() {
        patch.ensure("/spec/affinity", own.is_some());
    }
    if edits_nodes {
        let own = own.and_then(|own| own.node_affinity.as_ref());
        patch.ensure(NODE_AFFINITY, own.is_some());
        required_nodes(patch, draft);
        patch.append(
            PREFERRED_NODES,
            own.is_some_and(|own| own.preferred.is_some()),
            &draft.preferred,
        );
    }
    if !draft.packing.is_empty() {
        let own = own.and_then(|own| own.pod_affinity.as_ref());
        let terms: Vec<_> = draft.packing.iter().map(|pack| WeightedTerm::new(pack)).collect();
        patch.ensure(POD_AFFINITY, own.is_some());
        patch.append(PREFERRED_PODS, own.is_some_and(|own| own.preferred.is_some()), &terms);
    }
}

/// Terms are ORed, so narrowing the pod's choice means adding to each of them.
fn required_nodes(patch: &mut Writer, draft: &Draft<'_>) {
    let Some(terms) = draft.own_required_terms() else {
        if !draft.required.is_empty() {
            let term = [("matchExpressions", &draft.required)];
            patch.add(REQUIRED_NODES, &Object(&[("nodeSelectorTerms", [Object(&term)])]));
        }
        return;
    };
    for (index, term) in terms.iter().enumerate().filter(|(_, term)| !term.is_empty()) {
        let lacking: Vec<_> =
            draft.required.iter().filter(|r| !term.expressions().contains(r)).collect();
        let path = format!("{REQUIRED_NODES}/nodeSelectorTerms/{index}/matchExpressions");
        patch.append(&path, term.match_expressions.is_some(), &lacking);
    }
}

fn requests(patch: &mut Writer, draft: &Draft<'_>) {
    let init_count = draft.pod.init_containers().len();
    for (index, (container, edits)) in draft.pod.all_containers().zip(&draft.requests).enumerate() {
        let edited = |r: Resource| Some((r.name(), r.format(edits[r as usize]?)));
        let amounts: Vec<_> = Resource::ALL.into_iter().filter_map(edited).collect();
        if amounts.is_empty() {
            continue;
        }
        let mut path = match index.checked_sub(init_count) {
            Some(index) => format!("/spec/containers/{index}/resources"),
            None => format!("/spec/initContainers/{index}/resources"),
        };
        let own = container.resources.as_ref();
        patch.ensure(&path, own.is_some());
        path.push_str("/requests");
        patch.merge(&path, own.is_some_and(|own| own.requests.is_some()), &amounts);
    }
}

#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn add(&mut self, path: &str, value: &impl Serialize) {
        #[derive(Serialize)]
        struct Operation<'a, T> {
            op: &'static str,
            path: &'a str,
            value: T,
        }
        if self.0.is_empty() {
            self.0.reserve(2048);
            self.0.push(b'[');
        } else {
            self.0.push(b',');
        }
        serde_json::to_writer(&mut self.0, &Operation { op: "add", path, value })
            .expect("maps with string keys always serialise");
    }

    fn ensure(&mut self, path: &str, exists: bool) {
        if !exists {
            self.add(path, &Empty {});
        }
    }

    fn append(&mut self, path: &str, exists: bool, items: &[impl Serialize]) {
        if exists {
            items.iter().for_each(|item| self.add(&[path, "/-"].concat(), item));
        } else if !items.is_empty() {
            self.add(path, &items);
        }
    }

    fn merge(&mut self, path: &str, exists: bool, entries: &[(&str, impl Serialize)]) {
        if exists {
            for (key, value) in entries {
                self.add(&pointer(path, key), value);
            }
        } else if !entries.is_empty() {
            self.add(path, &Object(entries));
        }
    }

    fn overlay(&mut self, path: &str, overlay: &Overlay<'_>) {
        self.merge(path, overlay.own.is_some(), &overlay.set);
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        self.0.first()?;
        self.0.push(b']');
        Some(self.0)
    }
}

fn pointer(parent: &str, key: &str) -> String {
    let mut path = String::with_capacity(parent.len() + key.len() + 4);
    path.push_str(parent);
    path.push('/');
    for c in key.chars() {
        match c {
            '~' => path.push_str("~0"),
            '/' => path.push_str("~1"),
            _ => path.push(c),
        }
    }
    path
}

#[derive(Serialize)]
struct Empty {}

/// Pairs that serialise as a JSON object.
struct Object<'a, V>(&'a [(&'a str, V)]);

impl<V: Serialize> Serialize for Object<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Selector<'a> {
    match_labels: &'a Pairs<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WeightedTerm<'a> {
    weight: i32,
    pod_affinity_term: Term<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Term<'a> {
    label_selector: Selector<'a>,
    /// Without one, a term sees the pod's own namespace only.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_selector: Option<Empty>,
    topology_key: &'a str,
}

impl<'a> WeightedTerm<'a> {
    fn new(pack: &'a BinPack) -> Self {
        Self {
            weight: pack.weight,
            pod_affinity_term: Term {
                label_selector: Selector { match_labels: &pack.labels },
                namespace_selector: pack.across_namespaces.then_some(Empty {}),
                topology_key: &pack.topology_key,
            },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cap<'a> {
    max_skew: i32,
    min_domains: i32,
    topology_key: &'static str,
    when_unsatisfiable: &'static str,
    label_selector: Selector<'a>,
}

impl<'a> Cap<'a> {
    fn new(match_labels: &'a Pairs<'a>, max_skew: i32) -> Self {
        Self {
            max_skew,
            min_domains: MORE_DOMAINS_THAN_NODES,
            topology_key: HOSTNAME,
            when_unsatisfiable: "DoNotSchedule",
            label_selector: Selector { match_labels },
        }
    }
}
