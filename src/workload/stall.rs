//! A pod that has a node and does no work.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ContainerStatus;

use crate::k8s::summary::PodSummary;

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// Nothing but its name tells a sidecar that the job's author wrote from a second worker.
const SIDECAR_WORDS: [&str; 9] =
    ["sidecar", "proxy", "agent", "exporter", "collector", "shipper", "fluent", "log", "logs"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    NeverStarted,
    /// Its work has ended, and a sidecar keeps the pod from doing so.
    OnlySidecars,
}

impl Stall {
    pub fn of(pod: &PodSummary, is_sidecar: impl Fn(&str) -> bool) -> Option<(Self, Timestamp)> {
        let status = &pod.status;
        let began = status.start_time.or(pod.metadata.creation_timestamp).unwrap_or_default();
        let last_end = |all: &[&ContainerStatus]| {
            let ends = all.iter().filter_map(|it| it.state.as_ref()?.terminated.as_ref());
            ends.filter_map(|it| {
                Timestamp::from_second(it.finished_at.as_ref()?.0.as_second()).ok()
            })
            .fold(began, Ord::max)
        };
        if status.phase == "Pending" {
            let is_step = |status: &&ContainerStatus| {
                !pod.spec.init_containers.iter().any(|it| it.name == status.name && it.is_sidecar())
            };
            let steps: Vec<_> = status.init_container_statuses.iter().filter(is_step).collect();
            return (!steps.iter().copied().chain(&status.container_statuses).any(is_running))
                .then(|| (Self::NeverStarted, last_end(&steps)));
        }
        let (sidecars, work): (Vec<_>, Vec<_>) =
            status.container_statuses.iter().partition(|it| is_sidecar(&it.name));
        let has_ended = |status: &&ContainerStatus| {
            let end = status.state.as_ref().and_then(|state| state.terminated.as_ref());
            end.is_some_and(|end| end.exit_code == 0 || pod.spec.restart_policy == "Never")
        };
        let is_over = pod.runs_to_an_end() && !work.is_empty() && work.iter().all(has_ended);
        (is_over && sidecars.into_iter().any(is_running))
            .then(|| (Self::OnlySidecars, last_end(&work)))
    }
}

fn is_running(status: &ContainerStatus) -> bool {
    status.state.as_ref().is_some_and(|state| state.running.is_some())
}

/// Only a guess, which is good enough to tell of but not to act on. A step of Tekton's is work, whatever it is called.
pub fn is_named_as_a_sidecar(pod: &PodSummary, name: &str) -> bool {
    let is_main = pod.annotation(DEFAULT_CONTAINER) == Some(name)
        || pod.spec.containers.first().is_some_and(|it| it.name == name);
    !is_main
        && !name.starts_with("step-")
        && name.split('-').any(|word| {
            SIDECAR_WORDS.iter().any(|it| word == *it || it.len() > 4 && word.contains(it))
        })
}
