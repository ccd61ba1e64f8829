//! What learning keeps of a job's pod.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ContainerStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::k8s::memory_kill::MemoryKill;
use crate::k8s::names;
use crate::k8s::quantity::Resource;
use crate::k8s::summary::PodSummary;
use crate::usage::ANY;
use crate::usage::document::can_be_workload;
use crate::usage::size_class::{SizeClass, own_requests};
use crate::workload::recognition::{Recognition, belongs_to_a_service};

/// As long as an object's name. An annotation can be a thousand times that.
const MAX_WORKLOAD_BYTES: usize = 253;

pub struct JobPod {
    pub(super) namespace: Box<str>,
    pub(super) name: Box<str>,
    pub(super) node: Box<str>,
    pub(super) workload: Box<str>,
    pub(super) containers: Vec<Container>,
    pub(super) ended: Option<Timestamp>,
    pub(super) outcome: Outcome,
    pub(super) class: SizeClass,
    pub(super) kill: Option<MemoryKill>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    Succeeded,
    Failed,
    /// It was stopped from outside, as some frameworks do with every pod once its work is done.
    Stopped,
}

pub(super) struct Container {
    pub name: Box<str>,
    /// As its row names it.
    pub in_a_row: Box<str>,
    pub requested_cores: f64,
    /// Before jobpack changed that.
    pub own_cores: f64,
    pub limit_cores: Option<f64>,
    pub has_restarted: bool,
    /// While it runs.
    pub started: Option<Timestamp>,
    /// From its last start to its end.
    pub seconds: Option<f64>,
}

impl JobPod {
    /// `None` until it has a node, and for a pod that has no name to file it under.
    pub fn of(pod: &PodSummary) -> Option<Self> {
        let (metadata, node) = (&pod.metadata, pod.node()?);
        let recognition = Recognition::of(metadata);
        let workload = recognition
            .learned_workloads(metadata)
            .find(|name| can_be_workload(name) && name.len() <= MAX_WORKLOAD_BYTES)
            .filter(|_| !belongs_to_a_service(metadata))?;
        let statuses =
            || pod.status.init_container_statuses.iter().chain(&pod.status.container_statuses);
        // The metrics API shows no other init container, since it leaves out a pod that is pending.
        let requests =
            pod.lasting_containers().map(|it| (&*it.name, it.resources.requests.amounts()));
        let own = own_requests(requests, pod.annotation(names::ORIGINAL_REQUESTS));
        let containers = pod.lasting_containers().zip(own).map(|(container, [own_cpu, _])| {
            let (name, resources) = (&*container.name, &container.resources);
            let status = pod.status_of(name);
            Container {
                name: name.into(),
                in_a_row: if recognition.is_named_for_one_run(metadata, name) { ANY } else { name }
                    .into(),
                requested_cores: resources.requests.get(Resource::Cpu).units(),
                own_cores: own_cpu.units(),
                limit_cores: Some(resources.limits.get(Resource::Cpu).units())
                    .filter(|it| *it > 0.0),
                has_restarted: status.is_some_and(|it| it.restart_count > 0),
                started: status
                    .and_then(|it| time(&it.state.as_ref()?.running.as_ref()?.started_at)),
                seconds: status
                    .and_then(life)
                    .map(|[start, end]| end.duration_since(start).as_secs_f64()),
            }
        });
        let last_end = statuses().filter_map(life).map(|[_, end]| end).max();
        Some(Self {
            namespace: metadata.namespace.as_str().into(),
            name: metadata.name.as_str().into(),
            node: node.into(),
            workload: workload.into(),
            containers: containers.collect(),
            ended: pod.has_ended().then(|| last_end.unwrap_or_default()),
            outcome: outcome(pod),
            class: SizeClass::of_summary(pod),
            kill: MemoryKill::of(pod),
        })
    }
}

/// A job that exits with 0 when it is told to stop has been cut short all the same.
fn outcome(pod: &PodSummary) -> Outcome {
    let was_stopped = pod.metadata.is_deleted()
        || pod.condition("DisruptionTarget").is_some_and(|it| it.status == "True");
    match &*pod.status.phase {
        "Succeeded" if !was_stopped && pod.status.reason.is_empty() => Outcome::Succeeded,
        "Failed" if !was_stopped => Outcome::Failed,
        _ => Outcome::Stopped,
    }
}

fn life(status: &ContainerStatus) -> Option<[Timestamp; 2]> {
    let end = status.state.as_ref()?.terminated.as_ref()?;
    Some([time(&end.started_at)?, time(&end.finished_at)?])
}

/// The kubelet writes 1970 for a container that never started.
fn time(time: &Option<Time>) -> Option<Timestamp> {
    Timestamp::from_second(Some(time.as_ref()?.0.as_second()).filter(|it| *it > 0)?).ok()
}
