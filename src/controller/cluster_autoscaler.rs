//! Finds out whether Cluster Autoscaler runs, and what it answers to the placeholders.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::api::ListParams;
use kube::runtime::watcher;
use kube::{Api, Client};
use prometheus::IntCounter;

use super::view::ClusterView;
use crate::runtime::api::{CallError, call};
use crate::runtime::leadership::Feature;
use crate::runtime::watch;

/// It writes this after each scan, also where a cloud runs it for you.
const STATUS: &str = "metadata.name=cluster-autoscaler-status";
const GONE_AFTER: SignedDuration = SignedDuration::from_mins(5);
const SILENCE_CHECKED_EVERY: Duration = Duration::from_secs(2);

pub struct ClusterAutoscaler {
    pub client: Client,
    pub own_namespace: String,
    pub status_interval: Duration,
    pub view: Arc<ClusterView>,
    pub errors: IntCounter,
}

impl Feature for ClusterAutoscaler {
    async fn lead(&mut self) {
        tokio::join!(self.follow_status(), self.follow_events(), self.check_for_silence());
    }
}

impl ClusterAutoscaler {
    async fn follow_status(&self) {
        loop {
            match self.runs().await {
                Ok(runs) => self.view.state.lock().preferences.has_cluster_autoscaler = runs,
                Err(error) => {
                    self.errors.inc();
                    tracing::warn!(%error, "Cannot tell whether Cluster Autoscaler runs");
                }
            }
            tokio::time::sleep(self.status_interval).await;
        }
    }

    async fn runs(&self) -> Result<bool, CallError> {
        let all = Api::<ConfigMap>::all(self.client.clone());
        let found = call(all.list_metadata(&ListParams::default().fields(STATUS))).await?;
        let writes =
            found.into_iter().flat_map(|it| it.metadata.managed_fields.unwrap_or_default());
        let since = (Timestamp::now() - GONE_AFTER).as_second();
        Ok(writes.filter_map(|write| write.time).any(|time| time.0.as_second() > since))
    }

    async fn follow_events(&self) {
        let api = Api::<Event>::namespaced(self.client.clone(), &self.own_namespace);
        let mut changes = std::pin::pin!(watch::events(api, "source=cluster-autoscaler", "events"));
        while let Some(change) = changes.next().await {
            match change {
                Ok(watcher::Event::Apply(event) | watcher::Event::InitApply(event)) => {
                    let answer = event.reason.and_then(|reason| reason.parse().ok());
                    if let Some((uid, answer)) = event.involved_object.uid.zip(answer) {
                        self.view.state.lock().note_scale_up(&uid, answer, SystemTime::now());
                    }
                }
                Ok(_) => {}
                Err(()) => self.errors.inc(),
            }
        }
    }

    async fn check_for_silence(&self) {
        loop {
            tokio::time::sleep(SILENCE_CHECKED_EVERY).await;
            self.view
                .state
                .lock()
                .note_unanswered_placeholders(&self.own_namespace, SystemTime::now());
        }
    }
}
