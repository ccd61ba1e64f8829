//! A view of a pod that borrows from the request and reads only what actions need.
//!
//! The view is never written back, so fields that it does not know cannot be lost. A field is
//! an `Option` wherever the patch must know whether it exists.

mod amounts;
mod placement;
mod requirement;
mod text;
mod toleration;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::amounts::{Amount, Amounts};
pub use self::placement::{Affinity, NodeTerm, PodTerm, Preference, SpreadConstraint, UNPACKED};
pub use self::requirement::{Operator, Requirement, satisfiable};
pub use self::text::{Pairs, Text, items};
pub use self::toleration::Toleration;
use super::quantity::Resource;

#[derive(Debug, Deserialize)]
#[serde(expecting = "a pod")]
pub struct Pod<'a> {
    #[serde(borrow)]
    pub metadata: Option<Metadata<'a>>,
    #[serde(borrow)]
    pub spec: Spec<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "keys and values")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    pub name: Option<Text<'a>>,
    pub generate_name: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    pub labels: Option<Pairs<'a>>,
    pub annotations: Option<Pairs<'a>>,
    pub owner_references: Option<Vec<Owner<'a>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an owner reference")]
pub struct Owner<'a> {
    #[serde(borrow)]
    pub api_version: Text<'a>,
    pub kind: Text<'a>,
    pub name: Text<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "keys and values")]
pub struct Spec<'a> {
    #[serde(borrow)]
    pub containers: Vec<Container<'a>>,
    pub init_containers: Option<Vec<Container<'a>>>,
    pub node_name: Option<Text<'a>>,
    pub subdomain: Option<Text<'a>>,
    pub node_selector: Option<Pairs<'a>>,
    pub affinity: Option<Affinity<'a>>,
    pub tolerations: Option<Vec<Toleration<'a>>>,
    pub topology_spread_constraints: Option<Vec<SpreadConstraint<'a>>>,
    pub scheduling_gates: Option<Vec<Gate<'a>>>,
    pub os: Option<Os<'a>>,
    pub runtime_class_name: Option<IgnoredAny>,
    pub priority_class_name: Option<Text<'a>>,
    pub restart_policy: Option<Text<'a>>,
    /// In a manifest it may be a variable.
    pub active_deadline_seconds: Option<serde_json::Value>,
    pub overhead: Option<Amounts<'a>>,
    pub resources: Option<Resources<'a>>,
    resource_claims: Option<Vec<IgnoredAny>>,
    volumes: Option<Vec<Volume>>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a volume")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "`name`")]
pub struct Os<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "a scheduling gate")]
pub struct Gate<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a container")]
pub struct Container<'a> {
    #[serde(borrow)]
    pub name: Text<'a>,
    pub resources: Option<Resources<'a>>,
    pub restart_policy: Option<Text<'a>>,
}

#[derive(Debug, Deserialize)]
#[serde(expecting = "`requests` and `limits`")]
pub struct Resources<'a> {
    #[serde(borrow)]
    pub requests: Option<Amounts<'a>>,
    pub limits: Option<Amounts<'a>>,
}

impl<'a> Pod<'a> {
    pub fn name(&self) -> Option<&str> {
        self.metadata.as_ref()?.name.as_deref()
    }

    /// The name, or the prefix of the name that the API server will make up.
    pub fn display_name(&self) -> &str {
        let generated = || self.metadata.as_ref()?.generate_name.as_deref();
        self.name().filter(|name| !name.is_empty()).or_else(generated).unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.metadata.as_ref()?.namespace.as_deref()
    }

    pub fn labels(&self) -> Option<&Pairs<'a>> {
        self.metadata.as_ref()?.labels.as_ref()
    }

    pub fn annotations(&self) -> Option<&Pairs<'a>> {
        self.metadata.as_ref()?.annotations.as_ref()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels()?.get(key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations()?.get(key)
    }

    pub fn owners(&self) -> &[Owner<'a>] {
        self.metadata.as_ref().map_or(&[], |m| items(&m.owner_references))
    }

    pub fn is_bound(&self) -> bool {
        self.spec.node_name.as_ref().is_some_and(|node| !node.is_empty())
    }

    pub fn has_gate(&self, name: &str) -> bool {
        items(&self.spec.scheduling_gates).iter().any(|gate| *gate.name == *name)
    }

    pub fn init_containers(&self) -> &[Container<'a>] {
        items(&self.spec.init_containers)
    }

    /// Init containers, then the others: the order in which they start.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.init_containers().iter().chain(&self.spec.containers)
    }

    /// Whether it asks for a GPU or the like. A claim does not say what its device is, and nearly
    /// all of them are for one.
    pub fn uses_accelerator(&self) -> bool {
        let resources = self.all_containers().filter_map(|container| container.resources.as_ref());
        let mut amounts = resources.flat_map(|it| [&it.requests, &it.limits]).flatten();
        amounts.any(|amounts| amounts.has_accelerator)
            || !items(&self.spec.resource_claims).is_empty()
    }

    /// Whether a volume, a device or another pod may tie it to some of the nodes that it selects.
    pub fn may_be_tied_to_nodes(&self) -> bool {
        let mut sides = self.spec.affinity.iter().flat_map(|it| &it.pod_affinity);
        items(&self.spec.volumes).iter().any(|it| it.persistent_volume_claim.is_some())
            || !items(&self.spec.resource_claims).is_empty()
            || sides.any(|side| !items(&side.required).is_empty())
    }

    /// Whether it asks the scheduler to keep it from other pods where that is possible.
    pub fn prefers_to_spread(&self) -> bool {
        let is_soft = |own: &SpreadConstraint<'_>| *own.when_unsatisfiable == *"ScheduleAnyway";
        items(&self.spec.topology_spread_constraints).iter().any(is_soft)
            || self.spec.affinity.iter().flat_map(Affinity::preferred_anti_terms).next().is_some()
    }

    /// Whether adding this label would turn the pod's own placement rules against it.
    pub fn is_hindered_by_label(&self, key: &str, value: &str) -> bool {
        // The API server merges a label that `matchLabelKeys` names into the rule's selector, and
        // refuses the pod if the selector has that key already.
        let spread = items(&self.spec.topology_spread_constraints)
            .iter()
            .flat_map(|constraint| items(&constraint.match_label_keys));
        let terms = self.spec.affinity.iter().flat_map(Affinity::pod_terms);
        spread.chain(terms.flat_map(PodTerm::label_keys)).any(|listed| **listed == *key)
            || self.spec.affinity.as_ref().is_some_and(|own| own.is_tightened_by(key, value))
    }
}

impl Owner<'_> {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl Container<'_> {
    /// Falls back to the limit, as the API server does.
    pub fn request(&self, resource: Resource) -> Amount {
        match self.request_text(resource) {
            Some(text) => text.parse().map(Some),
            None => Ok(None),
        }
    }

    pub fn request_text(&self, resource: Resource) -> Option<&str> {
        let Resources { requests, limits } = self.resources.as_ref()?;
        [requests, limits].into_iter().find_map(|amounts| amounts.as_ref()?.text(resource))
    }

    pub fn limit(&self, resource: Resource) -> Amount {
        let limits = self.resources.as_ref().and_then(|r| r.limits.as_ref());
        limits.map_or(Ok(None), |limits| limits.get(resource))
    }

    /// For an init container: whether it is a sidecar that runs beside the others.
    pub fn keeps_running(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

impl Resources<'_> {
    pub fn is_set(&self) -> bool {
        self.requests.is_some() || self.limits.is_some()
    }
}
