//! Finds the pods that have our gate, and makes the only writes that jobpack makes to them.

use k8s_openapi::api::core::v1::Pod as PodKind;
use kube::api::{DeleteParams, ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::watch::{self, Raw};
use super::{CallError, call, patch_params};
use crate::names;
use crate::pace::{NO_ROOM, Pod, Release};

/// The API server's own words for a gated pod.
const GATED: [&str; 2] =
    ["SchedulingGated", "Scheduling is blocked due to non-empty scheduling gates"];

pub type Pods = Api<Raw<PodKind>>;

/// One version of a pod. A write to it fails as a conflict if anyone else has written since.
pub struct Target {
    api: Pods,
    pub namespace: String,
    pub name: String,
    version: String,
}

impl Target {
    pub fn new(client: &Client, namespace: &str, name: &str, version: &str) -> Self {
        let api = Api::namespaced(client.clone(), namespace);
        Self { api, namespace: namespace.into(), name: name.into(), version: version.into() }
    }

    /// `None` unless it is paced and has no node yet.
    pub fn of(client: &Client, pod: &Pod) -> Option<Self> {
        let ticket = pod.ticket.as_deref()?;
        Some(Self::new(client, &pod.namespace, &ticket.name, &ticket.version))
    }

    pub async fn nominate(&mut self, node: Option<&str>) -> Result<(), CallError> {
        self.patch_status(json!({"nominatedNodeName": node})).await
    }

    /// Shows the pod to autoscalers as `Unschedulable`, or as gated again.
    pub async fn mark(&mut self, is_unschedulable: bool) -> Result<(), CallError> {
        let [reason, message] = if is_unschedulable { ["Unschedulable", NO_ROOM] } else { GATED };
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message});
        self.patch_status(json!({"nominatedNodeName": null, "conditions": [condition]})).await
    }

    pub async fn ungate(&self, why: Release) -> Result<(), CallError> {
        let remove_gate = async |annotations: Value| {
            let patch = Patch::Strategic(json!({
                "metadata": {"resourceVersion": self.version, "annotations": annotations},
                "spec": {"schedulingGates": [{"name": names::PACE, "$patch": "delete"}]},
            }));
            call(self.api.patch_metadata(&self.name, &patch_params(), &patch)).await.map(drop)
        };
        match remove_gate(json!({names::RELEASED: why.label()})).await {
            // The pod's annotations may be at their limit, or another policy may forbid ours.
            Err(error) if error.is_refusal() => remove_gate(json!({})).await,
            result => result,
        }
    }

    async fn patch_status(&mut self, status: Value) -> Result<(), CallError> {
        let patch = json!({"metadata": {"resourceVersion": self.version}, "status": status});
        let pod =
            call(self.api.patch_status(&self.name, &patch_params(), &Patch::Strategic(patch)))
                .await?;
        self.version = pod.resource_version().unwrap_or_default();
        Ok(())
    }
}

/// In all namespaces.
pub async fn list(client: &Client) -> Result<Vec<Pod>, CallError> {
    let gated = |json: &str| Ok(Some(Pod::read(json)?).filter(|pod| pod.gated().is_some()));
    let pods = watch::list::<PodKind, _>(client, "spec.nodeName=,status.phase=Pending", gated);
    Ok(pods.await?.into_iter().map(|(_, pod)| pod).collect())
}

/// With no controller to delete them, they would ask for nodes for ever.
pub async fn delete_placeholders(client: &Client, own_namespace: &str) -> Result<(), CallError> {
    let api = Pods::namespaced(client.clone(), own_namespace);
    let found = call(api.list(&ListParams::default().labels(names::PLACEHOLDER))).await?;
    for placeholder in found {
        delete(&api, &placeholder.name_any()).await?;
    }
    Ok(())
}

pub async fn delete(api: &Pods, name: &str) -> Result<(), CallError> {
    match call(api.delete(name, &DeleteParams::default())).await {
        Err(error) if !error.is_outdated() => Err(error),
        _ => Ok(()),
    }
}
