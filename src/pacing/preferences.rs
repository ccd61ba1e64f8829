//! Whether it is worth asking for the kind of node that a pod prefers.
//!
//! Karpenter follows a pod's preference by itself. Cluster Autoscaler ignores it, so there a placeholder
//! asks for that kind, until the autoscaler refuses or stays silent.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use super::placeholder::NodeRequest;
use crate::k8s::resources::Resources;

/// A group that is at its maximum, or out of capacity, may be able to grow again by then.
const REMEMBERED_FOR: Duration = Duration::from_mins(5);
/// Three of the autoscaler's scans. It reports no refusal in a scan in which it adds a node for other pods.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// What Cluster Autoscaler has said about a pod, by the reason of its Event.
#[derive(Clone, Copy, Debug, strum::EnumString)]
pub enum ScaleUp {
    #[strum(serialize = "TriggeredScaleUp")]
    Triggered,
    #[strum(serialize = "NotTriggerScaleUp")]
    Refused,
}

#[derive(Debug, Default)]
pub struct Preferences {
    pub has_cluster_autoscaler: bool,
    refused: HashMap<NodeRequest, SystemTime>,
    /// For pods of any size, since the node that is on its way may have room for others too.
    triggered: HashMap<NodeRequest, SystemTime>,
}

impl Preferences {
    /// `placement` is the JSON of node rules that require what a pod prefers.
    pub fn may_ask_for(&self, placement: &str, size: &Resources, now: SystemTime) -> bool {
        let request = NodeRequest::new(placement, Some(size));
        !is_recent(&self.refused, request, now)
            && !is_recent(&self.refused, request.of_any_size(), now)
    }

    pub(super) fn note(&mut self, request: NodeRequest, answer: ScaleUp, now: SystemTime) {
        match answer {
            ScaleUp::Triggered => self.triggered.insert(request.of_any_size(), now),
            ScaleUp::Refused => self.refused.insert(request, now),
        };
    }

    /// Takes a long silence for a refusal.
    pub(super) fn note_asked_since(
        &mut self,
        request: NodeRequest,
        since: SystemTime,
        now: SystemTime,
    ) {
        if now >= since + ANSWER_WITHIN && !is_recent(&self.triggered, request.of_any_size(), now) {
            self.refused.insert(request, now);
        }
    }

    pub(super) fn forget_old(&mut self, now: SystemTime) {
        for answers in [&mut self.refused, &mut self.triggered] {
            answers.retain(|_, time| now < *time + REMEMBERED_FOR);
        }
    }
}

fn is_recent(
    answers: &HashMap<NodeRequest, SystemTime>,
    request: NodeRequest,
    now: SystemTime,
) -> bool {
    answers.get(&request).is_some_and(|time| now < *time + REMEMBERED_FOR)
}
