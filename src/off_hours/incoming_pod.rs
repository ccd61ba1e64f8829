//! Protected pods that are on their way to a node, but not yet bound to it.
//!
//! A cordon does not stop a pod for which the scheduler has already chosen the node, and the
//! scheduler can then wait for minutes: for a volume, a device or the rest of a gang.
//!
//! Before Kubernetes 1.35 one case cannot be seen: a pod that was once unschedulable and has since been given a
//! node shows no sign of that, so it holds the node only once it is bound.

use std::collections::HashMap;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::Pod;
use crate::k8s::object::{Metadata, from_json};
use crate::k8s::summary::PodSummary;

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
/// The scheduler looks at a pod's claims every second, and binds the pod once they are all bound.
const TIME_TO_BIND: SignedDuration = SignedDuration::from_mins(1);
/// The most that the scheduler lets a pod wait for a permit. It waits less for volumes and devices.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(15);

/// A protected pod that has neither a node nor a scheduling gate.
#[derive(Debug)]
pub struct UnboundPod {
    pub pod: Pod,
    /// The names of its PersistentVolumeClaims.
    pub volume_claims: Vec<String>,
    nominated_node: Option<String>,
    /// Whether the scheduler has ever turned it away. That stays on the pod until it is bound.
    was_turned_away: bool,
}

/// A PersistentVolumeClaim.
#[derive(Debug)]
pub struct VolumeClaim {
    selected_node: Option<String>,
    /// The annotation stays on a bound claim for good, and says nothing of the pods that come later.
    selected_until: Timestamp,
}

/// Those of one namespace, by name.
pub type VolumeClaims = HashMap<String, VolumeClaim>;

#[derive(Debug)]
pub struct IncomingPod {
    pub(super) pod: Pod,
    destination: Destination,
}

#[derive(Debug)]
enum Destination {
    /// Each node with the time at which the sign of it is too old.
    To(Vec<(String, Timestamp)>),
    /// Those, or any other: before Kubernetes 1.35, most of the scheduler's waits leave no sign.
    Untold(Vec<(String, Timestamp)>),
    /// Its volume claims may not be listed.
    Hidden,
}

impl UnboundPod {
    /// `None` for a pod that can hold no node.
    pub fn read(json: &str) -> serde_json::Result<Option<Self>> {
        let summary: PodSummary = from_json(json)?;
        let (pod, PodSummary { spec, status, .. }) = (Pod::of(&summary), &summary);
        if !pod.is_protected(Timestamp::MIN) || !spec.scheduling_gates.is_empty() {
            return Ok(None);
        }
        let volume_claims = spec.volumes.iter().filter_map(|volume| {
            let own = volume.ephemeral.as_ref().map(|_| format!("{}-{}", pod.name, volume.name));
            volume.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or(own)
        });
        let volume_claims = volume_claims.collect();
        let was_turned_away = status.conditions.iter().any(|it| it.reason == "Unschedulable");
        // It is a failed attempt to preempt that clears a nomination which has come to nothing.
        let is_left_over = was_turned_away && !summary.may_preempt();
        let nominated_node = summary.nominated_node().filter(|_| !is_left_over).map(str::to_owned);
        Ok(Some(Self { pod, volume_claims, nominated_node, was_turned_away }))
    }

    /// `claims` is `None` if they may not be listed. Gives `None` for a pod that is just pending.
    pub fn incoming(self, claims: Option<&VolumeClaims>) -> Option<IncomingPod> {
        let own = self.volume_claims.iter().filter_map(|name| claims?.get(name));
        let selected = own.filter_map(|it| Some((it.selected_node.clone()?, it.selected_until)));
        let mut nodes: Vec<_> = selected.collect();
        // For the sake of a volume, the scheduler may pass a nominated node over.
        let is_told = nodes.iter().any(|(_, until)| *until == Timestamp::MAX)
            || self.nominated_node.is_some() && self.volume_claims.is_empty();
        nodes.extend(self.nominated_node.map(|node| (node, Timestamp::MAX)));
        let destination = if claims.is_none() && !self.volume_claims.is_empty() {
            Destination::Hidden
        } else if is_told || self.was_turned_away && !nodes.is_empty() {
            Destination::To(nodes)
        } else if self.was_turned_away {
            return None;
        } else {
            Destination::Untold(nodes)
        };
        Some(IncomingPod { pod: self.pod, destination })
    }
}

impl VolumeClaim {
    /// With its name.
    pub fn read(json: &str) -> serde_json::Result<(String, Self)> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        let Object { metadata } = from_json(json)?;
        let selected_until = if metadata.annotations.get(BIND_COMPLETED).is_some() {
            // A claim does not say when it was bound, but that was no later than its last write.
            let written = metadata.last_written();
            written.and_then(|time| time.checked_add(TIME_TO_BIND).ok()).unwrap_or(Timestamp::MIN)
        } else {
            Timestamp::MAX
        };
        let selected_node = metadata.annotations.get(SELECTED_NODE).map(str::to_owned);
        Ok((metadata.name, Self { selected_node, selected_until }))
    }
}

impl IncomingPod {
    /// `blocked` is when the node's pool was, which is just before the node was cordoned.
    pub(super) fn may_reach(&self, node: &str, blocked: Timestamp, now: Timestamp) -> bool {
        let is_among =
            |nodes: &[(String, Timestamp)]| nodes.iter().any(|(it, end)| it == node && now < *end);
        match &self.destination {
            Destination::To(nodes) => is_among(nodes),
            Destination::Untold(nodes) => {
                is_among(nodes) || now.duration_since(blocked) < LONGEST_WAIT
            }
            Destination::Hidden => true,
        }
    }
}

impl fmt::Display for IncomingPod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self.destination {
            Destination::To(_) => "on its way",
            Destination::Untold(_) => "being scheduled",
            Destination::Hidden => "no permission to list its PersistentVolumeClaims",
        };
        write!(f, "{} ({how})", self.pod)
    }
}
