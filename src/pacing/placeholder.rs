//! A pod that asks for one more node, where autoscalers believe that the waiting pods fit.
//!
//! They count `maxPodsPerNode` in each namespace, and memory by requests. A placeholder fits only an empty
//! node. It is gated for good: it never runs and takes no room.

use serde_json::{Value, json};

use super::workloads::hash;
use super::{Condition, WaitReason};
use crate::k8s::names;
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

/// What keeps it off the nodes that have jobs.
#[derive(Debug, Hash)]
pub enum Fills {
    /// It repels the pods of this selector, which is JSON.
    Cap(Box<str>),
    /// It asks for all that a node has.
    Cpu(Quantity),
}

impl Placeholder {
    pub const CONDITION: Condition =
        Condition { is_unschedulable: true, wait: WaitReason::Node, due: None };

    /// It follows from the content, so that any leader knows the ones that it still needs. Only the
    /// rough size counts: one that was replaced at every arrival would never be old enough to act on.
    pub fn name(&self) -> String {
        let content = (&self.placement, &self.fills, self.pods.ilog2(), self.vacancies == 0);
        format!("jobpack-placeholder-{:08x}-{}", hash(content) >> 32, self.number)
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
