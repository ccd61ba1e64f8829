//! Finds the pods that have our gate, and makes the only writes that jobpack makes to them.

use k8s_openapi::api::core::v1::Pod as PodKind;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::Request;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::k8s::names;
use crate::k8s::object::from_json;
use crate::k8s::summary::PodSummary;
use crate::pacing::pod::ResizePatch;
use crate::pacing::{Condition, Pod, ReleaseReason, WaitReason};
use crate::policy::OffSpot;
use crate::runtime::api::{CallError, call, patch_params};
use crate::runtime::event::{LONGEST_MESSAGE, event, pod_reference, publish};
use crate::runtime::watch::{self, Raw};

pub type Pods = Api<Raw<PodKind>>;

/// One version of a pod. A write to it fails as a conflict if anyone else has written since.
pub struct PodWriter {
    api: Pods,
    pub namespace: String,
    pub name: String,
    version: String,
}

impl PodWriter {
    pub fn new(client: &Client, namespace: &str, name: &str, version: &str) -> Self {
        let api = Api::namespaced(client.clone(), namespace);
        Self { api, namespace: namespace.into(), name: name.into(), version: version.into() }
    }

    /// `None` for a pod to which there is nothing to write.
    pub fn of(client: &Client, pod: &Pod) -> Option<Self> {
        let (name, version) = match &pod.unbound {
            Some(unbound) => (&*unbound.name, &*unbound.version),
            None => (&*pod.resizing.as_ref()?.name, ""),
        };
        Some(Self::new(client, &pod.namespace, name, version))
    }

    /// Says whether it was made. It is not, if a dry run shows that more would change.
    pub async fn resize(&mut self, patch: &ResizePatch) -> Result<bool, CallError> {
        let (request, url) =
            (Patch::Strategic(json!({"spec": patch.spec})), self.api.resource_url());
        let send = async |params: PatchParams| {
            let request =
                Request::new(url).patch_subresource("resize", &self.name, &params, &request);
            let request =
                request.map_err(|error| CallError::Failed(kube::Error::BuildRequest(error)))?;
            let answer = call(self.api.clone().into_client().request_text(request)).await?;
            from_json::<PodSummary>(&answer)
                .map_err(|_| CallError::Unreadable { kind: "Pod", name: self.name.clone() })
        };
        if !patch.is_all_that_changed(&send(patch_params().dry_run()).await?) {
            return Ok(false);
        }
        self.version = send(patch_params()).await?.metadata.resource_version;
        Ok(true)
    }

    pub async fn nominate(&mut self, node: Option<&str>) -> Result<(), CallError> {
        self.patch_status(json!({"nominatedNodeName": node})).await
    }

    /// Also takes back its nomination, since autoscalers pass over a pod that has one.
    pub async fn mark(&mut self, condition: &Condition) -> Result<(), CallError> {
        let conditions = [pod_scheduled(condition, None)];
        self.patch_status(json!({"nominatedNodeName": null, "conditions": conditions})).await
    }

    /// `refusal` is the API server's answer to the last attempt at the gate.
    pub async fn explain(
        &mut self,
        condition: &Condition,
        refusal: Option<&str>,
    ) -> Result<(), CallError> {
        self.patch_status(json!({"conditions": [pod_scheduled(condition, refusal)]})).await
    }

    /// `kubectl describe` shows Events, but not the message of a condition.
    pub async fn announce(
        &self,
        uid: &str,
        condition: &Condition,
        refusal: Option<&str>,
    ) -> Result<(), CallError> {
        let is_stuck = condition.wait == WaitReason::Refused;
        let reason = if is_stuck { "FailedRelease" } else { "Paced" };
        self.tell(uid, is_stuck, reason, &message(condition, refusal)).await
    }

    pub async fn tell(
        &self,
        uid: &str,
        is_warning: bool,
        reason: &str,
        message: &str,
    ) -> Result<(), CallError> {
        let about = pod_reference(&self.namespace, &self.name, uid);
        publish(&self.api.clone().into_client(), event(about, is_warning, reason, message)).await
    }

    /// The API server lets a pod's node preferences change for as long as it is gated.
    pub async fn keep_off_spot(&self, placement: &Value, why: OffSpot) -> Result<(), CallError> {
        const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
        let preferred = &placement["affinity"]["nodeAffinity"][PREFERRED];
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": self.version, "annotations": {names::OFF_SPOT: why.to_string()}},
            "spec": {"affinity": {"nodeAffinity": {PREFERRED: preferred}}},
        }));
        call(self.api.patch_metadata(&self.name, &patch_params(), &patch)).await.map(drop)
    }

    pub async fn ungate(&self, why: ReleaseReason) -> Result<(), CallError> {
        self.remove_gate(why, &patch_params()).await
    }

    pub async fn ungate_as_dry_run(&self) -> Result<(), CallError> {
        self.remove_gate(ReleaseReason::Nominated, &patch_params().dry_run()).await
    }

    async fn remove_gate(&self, why: ReleaseReason, params: &PatchParams) -> Result<(), CallError> {
        let patch = async |annotations: Value| {
            let patch = Patch::Strategic(json!({
                "metadata": {"resourceVersion": self.version, "annotations": annotations},
                "spec": {"schedulingGates": [{"name": names::PACE, "$patch": "delete"}]},
            }));
            call(self.api.patch_metadata(&self.name, params, &patch)).await.map(drop)
        };
        match patch(json!({names::RELEASED: why.into_str()})).await {
            // The pod's annotations may be at their limit, or another policy may forbid ours.
            Err(error) if error.is_refusal() => patch(json!({})).await,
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

fn pod_scheduled(condition: &Condition, refusal: Option<&str>) -> Value {
    let (reason, message) = (condition.reason(), message(condition, refusal));
    json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message})
}

fn message(condition: &Condition, refusal: Option<&str>) -> String {
    let mut message = condition.message(refusal);
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    message
}

/// In all namespaces, unless one is named.
pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<Pod>, CallError> {
    list_unbound(client, namespace, |json| {
        Ok(Some(Pod::read(json)?).filter(|pod| pod.gated().is_some()))
    })
    .await
}

/// Also those that were released and still have no node.
pub async fn list_waiting(client: &Client) -> Result<Vec<Pod>, CallError> {
    list_unbound(client, None, |json| {
        Ok(Some(Pod::read(json)?).filter(|pod| pod.waiting().is_some()))
    })
    .await
}

async fn list_unbound(
    client: &Client,
    namespace: Option<&str>,
    keep: watch::Reader<Pod>,
) -> Result<Vec<Pod>, CallError> {
    let api = namespace
        .map_or_else(|| Pods::all(client.clone()), |it| Pods::namespaced(client.clone(), it));
    let pods = watch::list(&api, "spec.nodeName=,status.phase=Pending", keep);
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
