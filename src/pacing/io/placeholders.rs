//! Keeps the placeholder pods that the plan asks for, in jobpack's own namespace.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, ResourceExt};
use prometheus::IntCounter;
use tokio::task::JoinSet;

use super::gated::{self, PodWriter, Pods};
use crate::pacing::{Placeholder, State};
use crate::runtime::api::{RETRY_PAUSE, call, post_params};
use crate::runtime::registry::Registry;

/// For the watch to show what a pass has written.
const SETTLING_TIME: Duration = Duration::from_millis(200);

const WRITES_AT_ONCE: usize = 16;

pub struct Placeholders {
    place: Arc<PlaceholderWriter>,
    /// At most one.
    pass: JoinSet<()>,
}

struct PlaceholderWriter {
    client: Client,
    namespace: String,
    image: String,
    errors: IntCounter,
}

impl Placeholders {
    pub fn new(client: &Client, namespace: String, image: String, registry: &Registry) -> Self {
        let errors = registry.api_errors("placeholders");
        let place = PlaceholderWriter { client: client.clone(), namespace, image, errors };
        Self { place: place.into(), pass: JoinSet::new() }
    }

    pub fn abandon(&mut self) {
        self.pass = JoinSet::new();
    }

    /// Does nothing while an earlier pass is under way. The next plan is never far off.
    pub fn keep(&mut self, wanted: Vec<Placeholder>, state: &State) {
        self.pass.try_join_next();
        if !self.pass.is_empty() {
            return;
        }
        let mut stale = state.placeholders_in(&self.place.namespace);
        let mut missing = wanted;
        // One that a leader made and did not live to mark is made anew.
        missing.retain(|placeholder| !take_marked(&mut stale, &placeholder.name()));
        if missing.is_empty() && stale.is_empty() {
            return;
        }
        let place = Arc::clone(&self.place);
        self.pass.spawn(async move {
            let result =
                place.replace(stale.into_keys().collect(), missing).await.inspect_err(|error| {
                    place.errors.inc();
                    tracing::warn!(%error, "Cannot keep the placeholder pods");
                });
            tokio::time::sleep(result.map_or(RETRY_PAUSE, |()| SETTLING_TIME)).await;
        });
    }
}

fn take_marked(existing: &mut HashMap<String, bool>, name: &str) -> bool {
    existing.get(name) == Some(&true) && existing.remove(name).is_some()
}

impl PlaceholderWriter {
    /// Deletes first, so that autoscalers never see the old demand on top of the new.
    async fn replace(&self, stale: Vec<String>, missing: Vec<Placeholder>) -> anyhow::Result<()> {
        let pods = &Pods::namespaced(self.client.clone(), &self.namespace);
        let delete = |name: String| async move { gated::delete(pods, &name).await };
        stream::iter(stale).map(Ok).try_for_each_concurrent(WRITES_AT_ONCE, delete).await?;
        stream::iter(missing)
            .map(Ok)
            .try_for_each_concurrent(WRITES_AT_ONCE, |it| self.create(it))
            .await
    }

    async fn create(&self, placeholder: Placeholder) -> anyhow::Result<()> {
        let Self { client, namespace, image, .. } = self;
        // Untyped, so that the rules copied from a pod lose no field that is newer than our types.
        let pods = Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Pod>(&()));
        let manifest: DynamicObject = serde_json::from_value(placeholder.manifest(image)?)?;
        let made = async {
            let pod = call(pods.create(&post_params(), &manifest)).await?;
            let version = pod.resource_version().unwrap_or_default();
            let mut target = PodWriter::new(client, namespace, &pod.name_any(), &version);
            target.mark(&Placeholder::CONDITION).await
        };
        Ok(made.await.or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })?)
    }
}
