//! Tells a job's owner that it ran out of memory, what it needs, and what would cure that.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use prometheus::{IntCounter, IntCounterVec};
use tokio::sync::broadcast::error::RecvError;

use super::view::ClusterView;
use crate::k8s::quantity::Resource;
use crate::pacing::KilledPod;
use crate::runtime::event::{event, publish};
use crate::runtime::leadership::Feature;
use crate::runtime::registry::Registry;

const CAUSES: [&str; 2] = ["node", "limit"];

pub struct MemoryKills {
    client: Client,
    view: Arc<ClusterView>,
    kills: IntCounterVec,
    errors: IntCounter,
}

impl MemoryKills {
    pub fn new(
        client: Client,
        view: Arc<ClusterView>,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        let help = "Job containers that ran out of memory: at their limit, or with their node.";
        let kills = registry.counters("jobpack_memory_kills_total", &["cause"], help)?;
        CAUSES.iter().for_each(|cause| drop(kills.with_label_values(&[cause])));
        Ok(Self { client, view, kills, errors: registry.api_errors("memory_kills") })
    }

    async fn tell(&self, pod: ObjectReference, killed: &KilledPod) {
        self.kills.with_label_values(&[CAUSES[usize::from(killed.kill.limit.is_some())]]).inc();
        if let Err(error) =
            publish(&self.client, event(pod, true, "OutOfMemory", &message(killed))).await
        {
            self.errors.inc();
            tracing::warn!(%error, "Cannot write an Event");
        }
    }
}

impl Feature for MemoryKills {
    async fn lead(&mut self) {
        let mut kills = self.view.kills.subscribe();
        loop {
            match kills.recv().await {
                Ok((pod, killed)) => self.tell(pod, &killed).await,
                Err(RecvError::Lagged(missed)) => {
                    tracing::warn!(missed, "Too many kills to tell of each")
                }
                Err(RecvError::Closed) => return std::future::pending().await,
            }
        }
    }
}

fn message(KilledPod { kill, need, is_rescued, may_be_rescued }: &KilledPod) -> String {
    let (container, need) = (&kill.container, Resource::Memory.format(*need));
    let Some(limit) = kill.limit.map(|it| Resource::Memory.format(it)) else {
        return format!(
            "The node ran out of memory, and {container} may need {need}. jobpack places the next attempt with room \
             for that. To keep that room from other pods too, request it, or add rightSize.memory to the policy"
        );
    };
    let cure = match (is_rescued, may_be_rescued) {
        (true, _) => "jobpack raises the limit for the next attempt",
        (false, true) => "Raise the limit, or the policy's rightSize.memory.max",
        (false, false) => {
            "Raise the limit, or have jobpack do so with rightSize.memory.raiseLimit: true, within its max"
        }
    };
    format!("{container} needed more than its memory limit of {limit}, and may need {need}. {cure}")
}
