//! An Event as jobpack writes it.

use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client};

use super::api::{CallError, call, post_params};

pub const LONGEST_MESSAGE: usize = 1000;

pub fn event(about: ObjectReference, is_warning: bool, reason: &str, message: &str) -> Event {
    let generate_name = about.name.as_ref().map(|name| format!("{name}-"));
    let now = Some(Time(Timestamp::now()));
    Event {
        metadata: ObjectMeta { generate_name, ..Default::default() },
        involved_object: about,
        type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.into()),
        message: Some(message[..message.floor_char_boundary(LONGEST_MESSAGE)].into()),
        source: Some(EventSource { component: Some("jobpack".into()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    }
}

pub fn pod_reference(namespace: &str, name: &str, uid: &str) -> ObjectReference {
    let [api_version, kind, namespace, name, uid] =
        ["v1", "Pod", namespace, name, uid].map(|it| Some(it.into()));
    ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
}

pub async fn publish(client: &Client, event: Event) -> Result<(), CallError> {
    let namespace = event.involved_object.namespace.as_deref().unwrap_or("default");
    call(Api::namespaced(client.clone(), namespace).create(&post_params(), &event)).await.map(drop)
}
