//! How each provider labels and taints its spot nodes, and what a pod says of its way to them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::format::{SpotMode, SpotProvider};
use crate::k8s::duration;
use crate::k8s::node::Node;
use crate::k8s::pod::{NodeTerm, Operator, Preference, Requirement, Toleration};

#[derive(Debug)]
pub struct Spot {
    pub provider: SpotProvider,
    pub mode: SpotMode,
    /// The node label that tells spot from the rest.
    pub key: &'static str,
    /// Selects the nodes that the mode asks for. The weight counts only for `prefer`.
    pub nodes: Preference<'static>,
    /// What a job prefers that is to keep off spot.
    pub other_nodes: Preference<'static>,
    pub toleration: Option<Toleration<'static>>,
    pub max_run_time: Option<Duration>,
}

/// Stored as JSON in the annotation `jobpack.dev/spot`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpotSettings {
    pub provider: SpotProvider,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_run_time_seconds: Option<u64>,
}

/// Why a pod keeps off spot. Its words are the annotation `jobpack.dev/off-spot`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OffSpot {
    RunTime { expected: Duration, limit: Duration },
    Deadline { deadline: Duration, limit: Duration },
    Reclaimed,
}

impl OffSpot {
    /// Stored on pods, and so never to be reworded.
    pub const RECLAIMED: &str = "an earlier attempt lost its spot node";

    /// A deadline is only a bound, so it counts only for a job that has no history.
    pub fn for_length(
        limit: Duration,
        expected: Option<Duration>,
        deadline: Option<Duration>,
    ) -> Option<Self> {
        match expected {
            Some(expected) => (expected > limit).then_some(Self::RunTime { expected, limit }),
            None => {
                deadline.filter(|it| *it > limit).map(|deadline| Self::Deadline { deadline, limit })
            }
        }
    }
}

impl fmt::Display for OffSpot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, times) = match *self {
            Self::RunTime { expected, limit } => ("it is expected to take", [expected, limit]),
            Self::Deadline { deadline, limit } => {
                ("it has no history and may take", [deadline, limit])
            }
            Self::Reclaimed => return f.write_str(Self::RECLAIMED),
        };
        let [length, limit] = times.map(duration::format);
        write!(f, "{what} {length}, and maxRunTime is {limit}")
    }
}

impl SpotSettings {
    pub fn annotation(self) -> String {
        serde_json::to_string(&self).expect("a name and a number always serialise")
    }
}

impl SpotProvider {
    /// The label of its spot nodes.
    pub fn label(self) -> (&'static str, &'static str) {
        match self {
            Self::Eks => ("eks.amazonaws.com/capacityType", "SPOT"),
            Self::Karpenter => ("karpenter.sh/capacity-type", "spot"),
            Self::Gke => ("cloud.google.com/gke-spot", "true"),
            // Deprecated as a label, but unlike its successor it is on old node pools too.
            Self::Aks => ("kubernetes.azure.com/scalesetpriority", "spot"),
        }
    }
}

/// With the newer one of AKS.
fn spot_labels() -> impl Iterator<Item = (&'static str, &'static str)> {
    SpotProvider::ALL
        .into_iter()
        .map(SpotProvider::label)
        .chain([("kubernetes.azure.com/priority", "spot")])
}

impl Spot {
    /// Whether only spot nodes meet this, at any provider.
    pub fn is_demanded_by(requirement: &Requirement<'_>) -> bool {
        spot_labels().any(|label| *requirement == Requirement::equals(label))
    }

    /// At any provider.
    pub fn is_kind_of(node: &Node) -> bool {
        spot_labels().any(|(key, value)| node.label(key) == Some(value))
    }

    pub fn settings(&self) -> SpotSettings {
        let max_run_time_seconds = self.max_run_time.map(|it| it.as_secs());
        SpotSettings { provider: self.provider, max_run_time_seconds }
    }

    pub fn new(provider: SpotProvider, mode: SpotMode) -> Self {
        let (key, value) = provider.label();
        let is_tainted = matches!(provider, SpotProvider::Gke | SpotProvider::Aks);
        let preferring = |operator| {
            let requirement = Requirement { operator, ..Requirement::equals((key, value)) };
            let preference =
                NodeTerm { match_expressions: Some(vec![requirement]), match_fields: None };
            Preference { weight: 100, preference }
        };
        // Other nodes may lack the label, or have one of several values.
        let other_nodes = preferring(Operator::NotIn);
        let nodes =
            preferring(if mode == SpotMode::Avoid { Operator::NotIn } else { Operator::In });
        let toleration = (is_tainted && mode != SpotMode::Avoid).then(|| Toleration {
            key: Some(key.into()),
            operator: Some("Equal".into()),
            value: Some(value.into()),
            effect: Some("NoSchedule".into()),
            toleration_seconds: None,
        });
        Self { provider, mode, key, nodes, other_nodes, toleration, max_run_time: None }
    }

    /// The term that a node must meet, if the mode is a hard one.
    pub fn required(&self) -> Option<&NodeTerm<'static>> {
        matches!(self.mode, SpotMode::Require | SpotMode::Avoid).then_some(&self.nodes.preference)
    }
}

#[test]
fn either_of_the_labels_of_aks_marks_a_spot_node() {
    for (key, value, expected) in [
        ("scalesetpriority", "spot", true),
        ("priority", "spot", true),
        ("priority", "regular", false),
    ] {
        let node =
            format!(r#"{{"metadata": {{"labels": {{"kubernetes.azure.com/{key}": "{value}"}}}}}}"#);
        assert_eq!(Spot::is_kind_of(&serde_json::from_str(&node).unwrap()), expected, "{key}");
    }
}
