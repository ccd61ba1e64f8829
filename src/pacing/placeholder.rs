//! A pod that asks for a node which autoscalers would not add for the waiting pods themselves.
//!
//! They count `maxPodsPerNode` in each namespace, and memory by requests, and Cluster Autoscaler ignores
//! preferences. A placeholder is gated for good: it never runs and takes no room.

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

/// What keeps it off the nodes that are there.
#[derive(Debug, Hash)]
pub enum Fills {
    /// It repels the pods of this selector, which is JSON.
    Cap(Box<str>),
    /// It asks for all that a node has.
    Cpu(Quantity),
    /// Only its node rules do. It stands for a few pods that each ask for this.
    Nothing(Resources),
}

impl Placeholder {
    pub const CONDITION: Condition =
        Condition { is_unschedulable: true, wait: WaitReason::Node, due: None };

    /// It follows from the content, so that any leader knows the ones that it still needs. Only the
    /// rough size counts: one that was replaced at every arrival would never be old enough to act on.
    pub fn name(&self) -> String {
        let content = hash((&self.fills, self.pods.ilog2(), self.vacancies == 0));
        format!("{}-{:08x}-{}", Self::name_prefix(&self.placement), content >> 32, self.number)
    }

    /// The same for all that have these node rules.
    pub(super) fn name_prefix(placement: &str) -> String {
        format!("{}-{:08x}", names::PLACEHOLDER_NAME, hash(placement) >> 32)
    }

    pub(super) fn prefix_of(name: &str) -> &str {
        name.rsplitn(3, '-').last().unwrap_or(name)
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
            Fills::Nothing(_) => repelled.clear(),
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
