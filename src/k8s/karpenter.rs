//! Karpenter's NodePools and NodeClaims.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::names;
use super::node::{Node, Taint};
use super::object::Metadata;
use super::pod::Requirement;

const DEFAULT_EXPIRY: &str = "720h";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePool {
    pub metadata: Metadata,
    pub spec: PoolSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PoolSpec {
    pub template: NodeClaim,
    pub disruption: Disruption,
    pub limits: Option<Map<String, Value>>,
    pub replicas: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruption {
    pub consolidation_policy: String,
    pub consolidate_after: String,
    budgets: Option<Vec<Budget>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Budget {
    nodes: String,
    reasons: Vec<String>,
    schedule: Option<String>,
}

impl Disruption {
    /// How many empty nodes may go at once, unless all may.
    pub fn limit_on_empty_nodes(&self) -> Option<&str> {
        let Some(budgets) = &self.budgets else { return Some("10%") };
        let applies = |it: &&Budget| {
            it.schedule.is_none()
                && (it.reasons.is_empty() || it.reasons.iter().any(|it| it == "Empty"))
        };
        budgets.iter().filter(applies).map(|it| &*it.nodes).find(|nodes| *nodes != "100%")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeClaim {
    pub metadata: Metadata,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub node_class_ref: BTreeMap<String, String>,
    #[serde(deserialize_with = "Requirement::owned")]
    pub requirements: Vec<Requirement<'static>>,
    pub taints: Vec<Taint>,
    pub expire_after: Option<String>,
    pub termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimStatus {
    pub node_name: Option<String>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
}

impl NodePool {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Karpenter keeps such a pool at a fixed number of nodes.
    pub fn is_static(&self) -> bool {
        self.spec.replicas.is_some()
    }

    /// What holds of its nodes' labels.
    pub fn requirements(&self) -> impl Iterator<Item = Requirement<'_>> {
        let NodeClaim { metadata, spec, .. } = &self.spec.template;
        let labels = metadata.labels.iter().chain([(names::NODE_POOL, self.name())]);
        labels.map(Requirement::equals).chain(spec.requirements.iter().cloned())
    }

    /// `None` if its nodes never expire.
    pub fn expiry(&self) -> Option<&str> {
        let written = self.spec.template.spec.expire_after.as_deref();
        Some(written.unwrap_or(DEFAULT_EXPIRY)).filter(|expiry| *expiry != "Never")
    }
}

impl NodeClaim {
    /// A node can take pods before Karpenter has written its name into the claim.
    pub fn is_for(&self, node: &Node) -> bool {
        let ClaimStatus { node_name, provider_id } = &self.status;
        node_name.as_deref() == Some(node.name())
            || provider_id.is_some() && *provider_id == node.spec.provider_id
    }
}

macro_rules! resource {
    ($kind:ident, $plural:literal) => {
        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &str = "karpenter.sh/v1";
            const GROUP: &str = "karpenter.sh";
            const VERSION: &str = "v1";
            const KIND: &str = stringify!($kind);
            const URL_PATH_SEGMENT: &str = $plural;
            type Scope = k8s_openapi::ClusterResourceScope;
        }
    };
}
resource!(NodePool, "nodepools");
resource!(NodeClaim, "nodeclaims");
