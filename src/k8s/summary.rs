//! A pod as everything that lists or watches pods reads it. Each feature keeps only what it needs.

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::object::{Condition, Metadata};
use super::placement::Placement;
use super::quantity::{Quantity, Resource};
use super::resources::Resources;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodSummary {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

/// Rules stay JSON: like pods are found to be alike by it, and a placeholder copies it whole.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub node_name: String,
    pub subdomain: String,
    pub scheduler_name: String,
    pub scheduling_gates: Vec<Gate>,
    #[serde(alias = "workloadRef")]
    pub scheduling_group: Option<IgnoredAny>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requests,
    pub overhead: Resources,
    pub priority: i32,
    pub preemption_policy: String,
    pub restart_policy: String,
    pub active_deadline_seconds: Option<u64>,
    pub service_account_name: String,
    pub volumes: Vec<Volume>,
    pub resource_claims: Vec<Box<RawValue>>,
    pub node_selector: Option<Box<RawValue>>,
    pub affinity: Option<Box<RawValue>>,
    pub tolerations: Option<Box<RawValue>>,
    pub topology_spread_constraints: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Gate {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: Vec<core::EnvVar>,
    pub ports: Vec<core::ContainerPort>,
    pub resources: Requests,
    pub restart_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requests {
    pub requests: Resources,
    pub limits: Resources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub host_path: Option<IgnoredAny>,
    pub empty_dir: Option<core::EmptyDirVolumeSource>,
    pub persistent_volume_claim: Option<core::PersistentVolumeClaimVolumeSource>,
    pub ephemeral: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub start_time: Option<Timestamp>,
    pub nominated_node_name: String,
    pub conditions: Vec<Condition>,
    pub init_container_statuses: Vec<core::ContainerStatus>,
    pub container_statuses: Vec<core::ContainerStatus>,
}

impl PodSummary {
    /// A DaemonSet's pod or a static one, which comes and goes with its node.
    pub fn is_daemon(&self) -> bool {
        self.is_static() || self.metadata.owner("DaemonSet").is_some()
    }

    pub fn is_static(&self) -> bool {
        self.metadata.owner("Node").is_some()
    }

    pub fn runs_to_an_end(&self) -> bool {
        matches!(&*self.spec.restart_policy, "Never" | "OnFailure")
    }

    pub fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key)
    }

    pub fn has_gate(&self, name: &str) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name == name)
    }

    pub fn node(&self) -> Option<&str> {
        Some(&*self.spec.node_name).filter(|node| !node.is_empty())
    }

    pub fn nominated_node(&self) -> Option<&str> {
        Some(&*self.status.nominated_node_name).filter(|node| !node.is_empty())
    }

    pub fn may_preempt(&self) -> bool {
        self.spec.preemption_policy != "Never"
    }

    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// The JSON of a [`Placement`].
    pub fn placement(&self) -> String {
        let Spec { node_selector, affinity, tolerations, .. } = &self.spec;
        Placement::json(node_selector.as_deref(), affinity.as_deref(), tolerations.as_deref())
    }

    /// The sidecars and the main containers.
    pub fn lasting_containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.spec.init_containers.iter().filter(|it| it.is_sidecar()).chain(&self.spec.containers)
    }

    pub fn status_of(&self, container: &str) -> Option<&core::ContainerStatus> {
        let Status { init_container_statuses, container_statuses, .. } = &self.status;
        init_container_statuses.iter().chain(container_statuses).find(|it| it.name == container)
    }

    /// What the scheduler counts.
    pub fn requests(&self) -> Resources {
        self.requests_with(|_, _| None)
    }

    /// With other requests where `instead` gives one for a container's name.
    pub fn requests_with(&self, instead: impl Fn(&str, Resource) -> Option<Quantity>) -> Resources {
        let Spec { init_containers, containers, resources, overhead, .. } = &self.spec;
        let of = |container: &Container| {
            let others = Resource::ALL
                .into_iter()
                .filter_map(|it| Some((it, instead(&container.name, it)?)));
            others.fold(container.resources.requests.clone(), |all, (resource, amount)| {
                all.with(resource, amount)
            })
        };
        let init_containers = init_containers.iter().map(|it| (of(it), it.is_sidecar()));
        Resources::of_pod(init_containers, containers.iter().map(of), &resources.requests, overhead)
    }
}

impl Container {
    /// For an init container: whether it runs on beside the others.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

/// Parses one of a spec's rules.
pub fn parse<'a, T: Deserialize<'a>>(
    rule: &'a Option<Box<RawValue>>,
) -> serde_json::Result<Option<T>> {
    rule.as_deref().map(|json| serde_json::from_str(json.get())).transpose()
}
