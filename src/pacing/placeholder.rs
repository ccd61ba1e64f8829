//! A pod that asks for a node which autoscalers would not add for the waiting pods themselves.
//!
//! They count `maxPodsPerNode` in each namespace, and memory by requests, and Cluster Autoscaler ignores
//! preferences. A placeholder is gated for good: it never runs and takes no room.

use serde_json::{Value, json};

use super::workloads::hash;
use super::{Condition, Pod, WaitReason};
use crate::k8s::names;
use crate::k8s::placement::Placement;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;

#[derive(Debug)]
pub struct Placeholder {
    /// The JSON of the waiting pods' node rules.
    pub(super) placement: Box<str>,
    pub(super) fills: Fills,
    /// Of the pods that the node is for.
    pub(super) requests: Resources,
    pub(super) pods: u32,
    /// Under the cap on pods for each node.
    pub(super) vacancies: u32,
    /// Among those for the same rules.
    pub(super) number: usize,
}

/// What keeps it off the nodes that are there.
#[derive(Debug, Hash)]
pub enum Fills {
    /// It repels the pods of this selector, which is JSON.
    Cap(Box<str>),
    /// It asks for all that a node has.
    Cpu(Quantity),
    /// Only its node rules do. It stands for one pod.
    Nothing,
}

/// What a placeholder asks the autoscaler for, as hashes. Its name begins with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeRequest {
    node_rules: u32,
    /// Zero for a whole node. A pod that is too large for any node must not speak for smaller ones.
    pod_size: u32,
}

impl NodeRequest {
    pub fn new(placement: &str, pod_size: Option<&Resources>) -> Self {
        Self {
            node_rules: hash(placement) as u32,
            pod_size: pod_size.map_or(0, |it| hash(it) as u32),
        }
    }

    pub fn of_any_size(self) -> Self {
        Self { pod_size: 0, ..self }
    }

    pub fn of_placeholder(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix(names::PLACEHOLDER_NAME)?.split('-').skip(1);
        let mut next = || u32::from_str_radix(parts.next()?, 16).ok();
        Some(Self { node_rules: next()?, pod_size: next()? })
    }
}

impl Placeholder {
    pub const CONDITION: Condition =
        Condition { is_unschedulable: true, wait: WaitReason::Node, due: None };

    /// It follows from the content, so that any leader knows the ones that it still needs. Only the
    /// rough size counts: one that was replaced at every arrival would never be old enough to act on.
    pub fn name(&self) -> String {
        let pod_size = matches!(self.fills, Fills::Nothing).then_some(&self.requests);
        let NodeRequest { node_rules, pod_size } = NodeRequest::new(&self.placement, pod_size);
        let content = hash((&self.fills, self.pods.ilog2(), self.vacancies == 0)) as u32;
        format!(
            "{}-{node_rules:x}-{pod_size:x}-{content:x}-{}",
            names::PLACEHOLDER_NAME,
            self.number
        )
    }

    /// Whether the placeholder of this name has the pod's node rules, and so may be asking for it.
    pub fn may_stand_for(name: &str, pod: &Pod) -> bool {
        let Some(placement) = pod.gated().map(|it| &*it.placement) else { return false };
        let request = NodeRequest::of_placeholder(name).map(NodeRequest::of_any_size);
        let preferred = Placement::requiring_preference(placement);
        preferred
            .as_deref()
            .into_iter()
            .chain([placement])
            .any(|it| request == Some(NodeRequest::new(it, None)))
    }

    /// It meets the restricted Pod Security profile.
    pub fn manifest(&self, image: &str) -> serde_json::Result<Value> {
        let repel = |selector: Value| json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": names::HOSTNAME});
        let labels = json!({names::PLACEHOLDER: "true"});
        let (mut repelled, mut requests) =
            (vec![repel(json!({"matchLabels": labels}))], self.requests.clone());
        match &self.fills {
            Fills::Cap(selector) => repelled.insert(0, repel(serde_json::from_str(selector)?)),
            Fills::Cpu(all) => requests = requests.with(Resource::Cpu, *all),
            Fills::Nothing => repelled.clear(),
        }
        // The API server demands a limit for resources such as GPUs.
        let requests = requests.as_requests();
        let mut spec = json!({
            "schedulingGates": [{"name": names::PLACEHOLDER}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": repelled}},
            "automountServiceAccountToken": false,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "never-started",
                "image": image,
                "resources": {"requests": requests, "limits": requests},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        });
        json_patch::merge(&mut spec, &serde_json::from_str(&self.placement)?);
        let metadata = json!({"name": self.name(), "labels": labels});
        Ok(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
    }
}
