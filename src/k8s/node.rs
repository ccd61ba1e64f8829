//! A node, as far as it decides which pods it takes.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::names;
use super::object::{Condition, Metadata};
use super::pod::Toleration;
use super::resources::Resources;

/// After this long, autoscalers give up on a node that is not ready.
const BOOTS_WITHIN: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub allocatable: Resources,
    pub conditions: Vec<Condition>,
}

impl Node {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key)
    }

    pub fn allocatable(&self) -> &Resources {
        &self.status.allocatable
    }

    /// Karpenter's NodePool.
    pub fn pool(&self) -> Option<&str> {
        self.label(names::NODE_POOL)
    }

    /// An autoscaler is removing it.
    pub fn is_leaving(&self) -> bool {
        const TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", names::DISRUPTED];
        self.metadata.is_deleted() || self.spec.taints.iter().any(|it| TAINTS.contains(&&*it.key))
    }

    /// Those that like nodes have too.
    pub fn shared_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.metadata
            .labels
            .iter()
            .filter(|(key, value)| *key != names::HOSTNAME && *value != self.name())
    }

    pub fn is_booting(&self, now: Timestamp) -> bool {
        let is_new = self
            .metadata
            .creation_timestamp
            .is_some_and(|it| now.duration_since(it) < BOOTS_WITHIN);
        let is_ready =
            self.status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == "True");
        is_new && !is_ready && !self.is_leaving()
    }

    /// Ready, not cordoned and not being deleted.
    pub fn takes_pods(&self) -> bool {
        let is_unready = |it: &Condition| it.r#type == "Ready" && it.status != "True";
        !self.spec.unschedulable
            && !self.metadata.is_deleted()
            && !self.status.conditions.iter().any(is_unready)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: String,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        write!(f, "{key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" })
    }
}

impl Taint {
    pub fn is_soft(&self) -> bool {
        self.effect == "PreferNoSchedule"
    }

    pub fn is_tolerated(&self, tolerations: &[Toleration<'_>]) -> bool {
        let [key, value, effect] =
            [&self.key, &self.value, &self.effect].map(|part| Some(part.as_str().into()));
        let narrowest = Toleration { key, value, effect, ..Toleration::default() };
        tolerations.iter().any(|toleration| toleration.covers(&narrowest))
    }
}
