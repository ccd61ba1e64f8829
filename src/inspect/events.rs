//! What jobpack and the autoscalers have said about a pod.

use k8s_openapi::api::core::v1::Event;

/// The reasons with which they decline to add a node.
const REFUSALS: [&str; 2] = ["NotTriggerScaleUp", "FailedScheduling"];

/// The oldest first.
#[derive(Debug, Default)]
pub struct PodEvents(Vec<Event>);

pub struct AutoscalerAnswer {
    pub is_refusal: bool,
    pub sentence: String,
}

fn source(event: &Event) -> &str {
    let component = event.source.as_ref().and_then(|it| it.component.as_deref());
    component.or(event.reporting_component.as_deref()).unwrap_or_default()
}

impl PodEvents {
    pub fn new(mut events: Vec<Event>) -> Self {
        events.sort_by_key(|it| {
            it.last_timestamp.as_ref().or(it.metadata.creation_timestamp.as_ref()).map(|it| it.0)
        });
        Self(events)
    }

    /// But for those that only say why the pod waits.
    pub fn of_jobpack(&self) -> impl Iterator<Item = &str> {
        let own = self
            .0
            .iter()
            .filter(|it| source(it) == "jobpack" && it.reason.as_deref() != Some("Paced"));
        own.filter_map(|it| it.message.as_deref())
    }

    pub fn autoscaler_answer(&self) -> Option<AutoscalerAnswer> {
        self.0.iter().rev().find_map(|event| {
            let name = match source(event) {
                "cluster-autoscaler" => "Cluster Autoscaler",
                "karpenter" => "Karpenter",
                _ => return None,
            };
            Some(AutoscalerAnswer {
                is_refusal: REFUSALS.contains(&event.reason.as_deref()?),
                sentence: format!(
                    "{name} said: {}",
                    event.message.as_deref()?.trim_end_matches('.')
                ),
            })
        })
    }
}
