//! Protects the job pods that were created while the webhook did not answer. Of all that a policy does,
//! only annotations can still be added to a pod.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1 as core;
use kube::api::Patch;
use kube::{Api, Client};
use prometheus::IntCounter;
use serde_json::json;

use super::missed_pods::MissedPods;
use crate::engine::{self, Item, Snapshot};
use crate::inspect::doctor::Webhooks;
use crate::k8s::names;
use crate::k8s::namespace_cache::{AUTOPILOT_NAMESPACE, CachedObject, NamespaceCache};
use crate::k8s::pod::Pod;
use crate::policy::{Action, Mode};
use crate::runtime::api::{CallError, RETRY_PAUSE, call, patch_params};
use crate::runtime::leadership::Feature;
use crate::runtime::registry::Registry;

/// For how long the registration and namespaces' labels are taken to be as they were read.
const FRESH_FOR: Duration = Duration::from_secs(2);
const ATTEMPTS: usize = 3;

pub struct LateProtection {
    client: Client,
    namespace: String,
    registration: String,
    missed: Arc<MissedPods>,
    protected: IntCounter,
    errors: IntCounter,
}

/// Which pods the API server sends to the webhook.
struct Reach {
    read: Instant,
    webhooks: Webhooks,
    namespaces: NamespaceCache,
    /// The pods that were tried meanwhile. Each change to one brings it back.
    tried: HashSet<String>,
}

impl Feature for LateProtection {
    async fn lead(&mut self) {
        let mut reach = None;
        loop {
            let (uid, json) = self.missed.next().await;
            for _ in 0..ATTEMPTS {
                let Err(error) = self.protect(&uid, &json, &mut reach).await else { break };
                self.errors.inc();
                tracing::warn!(%error, pod = &*uid, "Cannot protect a pod that the webhook missed");
                if error.is_refusal() || error.is_denied() {
                    break;
                }
                reach = None;
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            self.missed.set(&uid, None);
        }
    }
}

impl LateProtection {
    pub fn new(
        client: Client,
        namespace: &str,
        registration: String,
        missed: Arc<MissedPods>,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        let help = "Pods that the webhook missed, and that the controller protected.";
        Ok(Self {
            client,
            namespace: namespace.into(),
            registration,
            missed,
            protected: registry.counter("jobpack_protected_late_total", help)?,
            errors: registry.api_errors("late_protection"),
        })
    }

    async fn protect(
        &self,
        uid: &str,
        json: &str,
        reach: &mut Option<Reach>,
    ) -> Result<(), CallError> {
        let Ok(pod) = serde_json::from_str::<Pod<'_>>(json) else { return Ok(()) };
        let namespace = pod.namespace().unwrap_or_default();
        let reach = match reach.take().filter(|it| it.read.elapsed() < FRESH_FOR) {
            Some(fresh) => reach.insert(fresh),
            None => reach.insert(self.read_reach().await?),
        };
        if reach.namespaces.of(namespace).labels().is_none() {
            self.read_namespace(namespace, &mut reach.namespaces).await?;
        }
        let labels =
            pod.labels().into_iter().flat_map(|it| it.iter()).map(|(k, v)| (k.into(), v.into()));
        let is_sent = reach.webhooks.own().is_some_and(|own| {
            own.takes_namespace(reach.namespaces.of(namespace))
                && own.takes_labels(&labels.collect())
        });
        let mut snapshot = Snapshot::clone(&self.missed.snapshot.load());
        snapshot.facts = reach.namespaces.clone().into();
        let mut annotations = protection(&snapshot, namespace, &pod);
        if !is_sent || annotations.is_empty() || !reach.tried.insert(uid.into()) {
            return Ok(());
        }
        if [names::SAFE_TO_EVICT, names::DO_NOT_DISRUPT]
            .iter()
            .any(|it| pod.annotation(it).is_some())
        {
            annotations.insert(names::OWN_PROTECTION.into(), "true".into());
        }
        annotations.insert(names::PROTECTED_LATE.into(), "true".into());
        let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": annotations}}));
        let pods = Api::<core::Pod>::namespaced(self.client.clone(), namespace);
        match call(pods.patch_metadata(pod.display_name(), &patch_params(), &patch)).await {
            Ok(_) => self.protected.inc(),
            Err(error) if error.is_outdated() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// With no registration, jobpack has been switched off.
    async fn read_reach(&self) -> Result<Reach, CallError> {
        let registrations = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let registration = call(registrations.get_opt(&self.registration)).await?;
        let mut namespaces = NamespaceCache::default();
        self.read_namespace(AUTOPILOT_NAMESPACE, &mut namespaces).await?;
        let webhooks = Webhooks::new(Vec::from_iter(registration), &self.namespace);
        Ok(Reach { read: Instant::now(), webhooks, namespaces, tried: HashSet::new() })
    }

    async fn read_namespace(&self, name: &str, into: &mut NamespaceCache) -> Result<(), CallError> {
        let namespaces = Api::<core::Namespace>::all(self.client.clone());
        if let Some(namespace) = call(namespaces.get_opt(name)).await? {
            into.insert(
                name,
                name,
                CachedObject::Labels(namespace.metadata.labels.unwrap_or_default()),
            );
        }
        Ok(())
    }
}

/// The annotations that `protect` would add. It replaces none here.
fn protection(snapshot: &Snapshot, namespace: &str, pod: &Pod<'_>) -> BTreeMap<String, String> {
    let steps = engine::decide(snapshot, namespace, pod).steps;
    let applied = steps.iter().filter(|step| {
        step.is_applied() && step.action == Action::Protect && step.policy.mode == Mode::Enforce
    });
    let added = applied.filter_map(|step| match step.item {
        Item::Annotation(key, value) if pod.annotation(key).is_none() => {
            Some((key.into(), value.into()))
        }
        _ => None,
    });
    added.collect()
}
