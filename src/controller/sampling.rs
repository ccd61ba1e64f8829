//! Reads the metrics API into the view. It is a task of its own, so a metrics API that hangs stalls
//! nothing else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::Client;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval};

use super::view::ClusterView;
use crate::k8s::quantity::Resource;
use crate::runtime::api::CallError;
use crate::runtime::leadership::Feature;
use crate::usage::io::metrics_api::MetricsApi;

/// How the last attempt went. `None` before the first.
pub type SamplingOutcome = Option<Result<(), String>>;

pub struct Sampling {
    /// It must not retry, since the next round is never far off.
    pub client: Client,
    pub interval: Duration,
    pub view: Arc<ClusterView>,
    pub outcome: watch::Sender<SamplingOutcome>,
}

impl Feature for Sampling {
    async fn lead(&mut self) {
        let mut rounds = interval(self.interval);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            let outcome = self.sample().await.map_err(|error| error.to_string());
            if outcome.is_err() {
                self.view.state.lock().set_metrics_api(false, SystemTime::now());
            }
            // Many clusters have no metrics API, so this is for doctor and not for the alert on errors.
            match (self.outcome.send_replace(Some(outcome.clone())), outcome) {
                (None | Some(Ok(())), Err(error)) => {
                    tracing::warn!(error, "Cannot read the metrics API")
                }
                (Some(Err(_)), Ok(())) => tracing::info!("The metrics API answers again"),
                _ => {}
            }
        }
    }
}

impl Sampling {
    async fn sample(&self) -> Result<(), CallError> {
        let api = MetricsApi::discover(&self.client).await?;
        let (nodes, pods) = tokio::join!(api.nodes(), api.pods());
        let cpu: HashMap<_, _> = (self.view.state.lock().nodes())
            .map(|node| (node.name().to_owned(), node.allocatable().get(Resource::Cpu)))
            .collect();
        let pods = pods?;
        let full = self
            .view
            .learner()
            .sample(&pods, &nodes.unwrap_or_default(), |it| cpu.get(it).copied());
        self.view.state.lock().note_samples(&pods, &full, SystemTime::now());
        Ok(())
    }
}
