//! Finds out whether Cluster Autoscaler runs, and for which placeholders it adds no node.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::api::ListParams;
use kube::{Api, Client};
use prometheus::IntCounter;

use super::view::ClusterView;
use crate::runtime::api::{CallError, call};
use crate::runtime::leadership::Feature;

/// It writes this after each scan, also where a cloud runs it for you.
const STATUS: &str = "metadata.name=cluster-autoscaler-status";
const GONE_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// Between looks at the Events, while there are placeholders.
const INTERVAL: Duration = Duration::from_secs(2);

pub struct ClusterAutoscaler {
    pub client: Client,
    pub own_namespace: String,
    pub status_interval: Duration,
    pub view: Arc<ClusterView>,
    pub errors: IntCounter,
}

impl Feature for ClusterAutoscaler {
    async fn lead(&mut self) {
        loop {
            let (asked, runs) = (
                Instant::now(),
                self.runs().await.inspect_err(|it| self.report(it)).unwrap_or(false),
            );
            self.view.state.lock().preferences.has_cluster_autoscaler = runs;
            while asked.elapsed() < self.status_interval {
                tokio::time::sleep(INTERVAL.min(self.status_interval)).await;
                if runs && !self.view.state.lock().placeholders_in(&self.own_namespace).is_empty() {
                    self.note_refusals().await.unwrap_or_else(|error| self.report(&error));
                }
            }
        }
    }
}

impl ClusterAutoscaler {
    async fn runs(&self) -> Result<bool, CallError> {
        let all = Api::<ConfigMap>::all(self.client.clone());
        let found = call(all.list_metadata(&ListParams::default().fields(STATUS))).await?;
        let writes =
            found.into_iter().flat_map(|it| it.metadata.managed_fields.unwrap_or_default());
        let since = (Timestamp::now() - GONE_AFTER).as_second();
        Ok(writes.filter_map(|write| write.time).any(|time| time.0.as_second() > since))
    }

    async fn note_refusals(&self) -> Result<(), CallError> {
        let events = Api::<Event>::namespaced(self.client.clone(), &self.own_namespace);
        let refusals =
            call(events.list(&ListParams::default().fields("reason=NotTriggerScaleUp"))).await?;
        let mut state = self.view.state.lock();
        for uid in refusals.into_iter().filter_map(|event| event.involved_object.uid) {
            state.note_no_scale_up(&uid, SystemTime::now());
        }
        Ok(())
    }

    fn report(&self, error: &CallError) {
        self.errors.inc();
        tracing::warn!(%error, "Cannot read what Cluster Autoscaler says");
    }
}
