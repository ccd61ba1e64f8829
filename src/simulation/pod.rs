//! A pod, and the changes that the API server, the scheduler and the kubelet make to it.

use std::time::SystemTime;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;
use serde_json::value::to_raw_value;

use crate::k8s::names;
use crate::k8s::object::{Condition, Uid};
use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;
use crate::k8s::summary::PodSummary;
use crate::pacing::{self, ReleaseReason, timestamp};

pub const CONTAINER: &str = "main";
const NO_NODE: &str = "no node is available";
pub const OFF_SPOT: &[bool] = &[false, true];

#[derive(Clone)]
pub struct Pod {
    pub uid: Uid,
    /// An index into the trace's runs.
    pub run: usize,
    /// As a watch would show it.
    pub object: PodSummary,
    pub requests: Resources,
    pub scoring: Scoring,
    /// Whether each kind of node that it can use is spot, the preferred one first.
    pub kinds: &'static [bool],
    pub created: SystemTime,
    pub running_since: Option<SystemTime>,
}

/// How the scheduler ranks the nodes for a pod.
#[derive(Clone, Copy, PartialEq)]
pub enum Scoring {
    LeastAllocated,
    MostAllocated,
    /// jobpack's affinity, which outweighs all else.
    MostPods,
}

pub enum End {
    Succeeded,
    /// With the reason in its status.
    Failed(&'static str),
    /// For the memory that it used.
    Evicted {
        bytes: u64,
    },
}

impl Pod {
    /// Makes a pod of its run's Job out of a template.
    pub fn create(&mut self, number: usize, run: usize, now: SystemTime) {
        (self.uid, self.run, self.created) = (number.to_string().into(), run, now);
        let metadata = &mut self.object.metadata;
        (metadata.name, metadata.creation_timestamp) = (number.to_string(), Some(timestamp(now)));
        metadata.owner_references.iter_mut().for_each(|owner| owner.uid = run.to_string());
    }

    pub fn is_gated(&self) -> bool {
        !self.object.spec.scheduling_gates.is_empty()
    }

    /// Whether an autoscaler would look for a node for it.
    pub fn is_unschedulable(&self) -> bool {
        self.object.status.conditions.iter().any(|it| it.reason == "Unschedulable")
    }

    pub fn nominated(&self) -> Option<usize> {
        self.object.nominated_node()?.parse().ok()
    }

    pub fn nominate(&mut self, node: Option<&str>) {
        self.object.status.nominated_node_name = node.unwrap_or_default().into();
    }

    pub fn annotate(&mut self, key: &str, value: String) {
        let notes = &mut self.object.metadata.annotations;
        let others = notes.iter().filter(|(other, _)| *other != key);
        let owned = others.map(|(key, value)| (key.to_owned(), value.to_owned()));
        *notes = owned.chain([(key.to_owned(), value)]).collect();
    }

    fn set_scheduled(&mut self, reason: &str, message: String, now: SystemTime) {
        self.object.status.conditions = vec![Condition {
            r#type: "PodScheduled".into(),
            reason: reason.into(),
            message,
            last_transition_time: Some(timestamp(now)),
            ..Condition::default()
        }];
    }

    pub fn tell(&mut self, condition: &pacing::Condition, now: SystemTime) {
        self.set_scheduled(condition.reason(), condition.message(None), now);
    }

    pub fn keep_off_spot(&mut self, placement: &Value, why: String) {
        let affinity =
            self.object.spec.affinity.as_deref().map(|it| serde_json::from_str(it.get()));
        let mut affinity: Value = affinity.and_then(Result::ok).unwrap_or_default();
        json_patch::merge(&mut affinity, &placement["affinity"]);
        (self.object.spec.affinity, self.kinds) = (to_raw_value(&affinity).ok(), OFF_SPOT);
        self.annotate(names::OFF_SPOT, why);
    }

    pub fn resize(&mut self, patch: &Value) {
        let new = patch["containers"][0]["resources"]["requests"].as_object().into_iter().flatten();
        for (name, amount) in new {
            let resource = if name == "cpu" { Resource::Cpu } else { Resource::Memory };
            let requests = &mut self.object.spec.containers[0].resources.requests;
            *requests = requests
                .clone()
                .with(resource, amount.as_str().and_then(|it| it.parse().ok()).unwrap_or_default());
        }
        self.requests = self.object.requests();
    }

    pub fn ungate(&mut self, why: ReleaseReason) {
        self.object.spec.scheduling_gates.clear();
        self.annotate(names::RELEASED, why.into_str().into());
    }

    pub fn is_refused(&self) -> bool {
        self.object.status.conditions.iter().any(|it| it.message == NO_NODE)
    }

    pub fn refuse(&mut self, now: SystemTime) {
        self.set_scheduled("Unschedulable", NO_NODE.into(), now);
    }

    pub fn bind(&mut self, node: &str, now: SystemTime) {
        self.object.spec.node_name = node.into();
        self.object.status.start_time = Some(timestamp(now));
        self.set_scheduled("", String::new(), now);
    }

    pub fn start(&mut self, now: SystemTime) {
        self.running_since = Some(now);
        let running = core::ContainerStateRunning { started_at: Some(time(now)) };
        self.set_state(
            "Running",
            core::ContainerState { running: Some(running), ..Default::default() },
        );
    }

    pub fn end(&mut self, end: &End, now: SystemTime) {
        let (started_at, finished_at) = (self.running_since.map(time), Some(time(now)));
        let terminated =
            core::ContainerStateTerminated { started_at, finished_at, ..Default::default() };
        let state = core::ContainerState { terminated: Some(terminated), ..Default::default() };
        match end {
            End::Succeeded => self.set_state("Succeeded", state),
            End::Failed(reason) => {
                self.set_state("Failed", state);
                self.object.status.reason = (*reason).into();
            }
            End::Evicted { bytes } => {
                self.end(&End::Failed("Evicted"), now);
                self.object.status.message = format!(
                    "The node was low on resource: memory. Container {CONTAINER} was using {bytes},"
                );
            }
        }
    }

    fn set_state(&mut self, phase: &str, state: core::ContainerState) {
        let status = core::ContainerStatus {
            name: CONTAINER.into(),
            state: Some(state),
            ..Default::default()
        };
        (self.object.status.phase, self.object.status.container_statuses) =
            (phase.into(), vec![status]);
    }
}

fn time(time: SystemTime) -> Time {
    Time(k8s_openapi::jiff::Timestamp::from_second(timestamp(time).as_second()).unwrap_or_default())
}
