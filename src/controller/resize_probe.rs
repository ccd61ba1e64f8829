//! Finds out where a raise could not be taken back, so that the webhook makes none there. The subresource may
//! be missing, the right to it may be, or an admission policy may forbid it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;

use super::view::ClusterView;
use crate::runtime::api::{CallError, call, patch_params};
use crate::runtime::leadership::Feature;

/// A namespace with jobs is tried once in this many intervals, and the whole cluster in each.
const INTERVALS_BETWEEN_TRIES: u32 = 20;
const EVERYWHERE: &str = "*";

pub struct ResizeProbe {
    pub client: Client,
    pub own_namespace: String,
    pub interval: Duration,
    pub view: Arc<ClusterView>,
    /// By namespace, whether it refuses.
    pub verdicts: watch::Sender<HashMap<String, bool>>,
}

impl Feature for ResizeProbe {
    async fn lead(&mut self) {
        let mut tried = HashMap::<String, Instant>::new();
        loop {
            tried.retain(|_, time| time.elapsed() < self.interval * INTERVALS_BETWEEN_TRIES);
            let with_jobs =
                self.view.learner().namespaces().into_iter().filter(|it| !tried.contains_key(it));
            for name in Vec::from_iter([EVERYWHERE.to_owned()].into_iter().chain(with_jobs)) {
                let namespace = if name == EVERYWHERE { &self.own_namespace } else { &name };
                if let Ok(Some(refuses)) = self.refuses(namespace).await {
                    self.verdicts
                        .send_if_modified(|all| all.insert(name.clone(), refuses) != Some(refuses));
                }
                tried.insert(name, Instant::now());
            }
            tokio::time::sleep(self.interval).await;
        }
    }
}

impl ResizeProbe {
    /// By the dry run of a resize that changes nothing. `None` if that shows neither.
    async fn refuses(&self, namespace: &str) -> Result<Option<bool>, CallError> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let first = async || {
            Ok::<_, CallError>(
                call(pods.list_metadata(&ListParams::default().limit(1))).await?.items.pop(),
            )
        };
        let Some(pod) = first().await? else { return Ok(None) };
        let nothing = Patch::Strategic(serde_json::json!({}));
        match call(pods.patch_subresource(
            "resize",
            &pod.name_any(),
            &patch_params().dry_run(),
            &nothing,
        ))
        .await
        {
            Ok(_) => Ok(Some(false)),
            Err(error) if error.is_not_found() => {
                Ok(first().await?.filter(|it| it.uid() == pod.uid()).map(|_| true))
            }
            // Any other refusal is about this one pod, such as one that runs on Windows.
            Err(error) => {
                Ok((error.is_denied() || error.to_string().contains("denied")).then_some(true))
            }
        }
    }
}

/// The stored list, with the latest verdicts.
pub fn refusing(stored: &str, verdicts: &HashMap<String, bool>) -> Option<String> {
    let kept = stored.lines().filter(|namespace| !verdicts.contains_key(*namespace));
    let new = verdicts.iter().filter(|(_, refuses)| **refuses).map(|(namespace, _)| &**namespace);
    let all = BTreeSet::from_iter(kept.chain(new));
    let listed = if all.contains(EVERYWHERE) { vec![EVERYWHERE] } else { Vec::from_iter(all) };
    Some(listed.join("\n")).filter(|text| !text.is_empty())
}
