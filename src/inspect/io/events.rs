//! Reads the Events of one pod.

use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::input::unavailable::Observed;
use crate::inspect::events::{AutoscalerAnswer, PodEvents};
use crate::k8s::names;
use crate::k8s::object::ObjectRef;
use crate::pacing::{self, Placeholder};
use crate::runtime::api::call;
use crate::runtime::watch::Raw;

async fn list(client: &Client, namespace: &str, fields: &str) -> Observed<Vec<Event>> {
    let events = Api::<Event>::namespaced(client.clone(), namespace);
    let listed = call(
        events.list(&ListParams::default().fields(&format!("involvedObject.kind=Pod{fields}"))),
    )
    .await;
    Ok(listed.map_err(|error| error.gap(&format!("list events in {namespace}")))?.items)
}

pub async fn of_pod(client: &Client, pod: &ObjectRef) -> Observed<PodEvents> {
    list(client, &pod.namespace, &format!(",involvedObject.name={}", pod.name))
        .await
        .map(PodEvents::new)
}

/// For a pod that waits for a node. Where a placeholder asks in its place, the answer is on that.
pub async fn autoscaler_answer(
    client: &Client,
    pod: &ObjectRef,
    own_namespace: &str,
) -> Observed<Option<AutoscalerAnswer>> {
    if let Some(answer) = of_pod(client, pod).await?.autoscaler_answer() {
        return Ok(Some(answer));
    }
    let pods = Api::<Pod>::namespaced(client.clone(), own_namespace);
    let placeholders =
        call(pods.list_metadata(&ListParams::default().labels(names::PLACEHOLDER))).await;
    let own_pods = Api::<Raw<Pod>>::namespaced(client.clone(), &pod.namespace);
    let waiting =
        call(own_pods.get(&pod.name)).await.and_then(|it| it.read_strictly(pacing::Pod::read));
    let stands_for_it =
        |name: &str| waiting.as_ref().is_ok_and(|pod| Placeholder::may_stand_for(name, pod));
    let placeholders =
        placeholders.into_iter().flatten().filter(|it| stands_for_it(&it.name_any()));
    let uids = Vec::from_iter(placeholders.map(|it| it.metadata.uid));
    if uids.is_empty() {
        return Ok(None);
    }
    let mut events = list(client, own_namespace, "").await?;
    events.retain(|event| uids.contains(&event.involved_object.uid));
    let answer = PodEvents::new(events).autoscaler_answer();
    Ok(answer.map(|it| AutoscalerAnswer {
        sentence: format!("{} (to a placeholder pod of jobpack's)", it.sentence),
        ..it
    }))
}
