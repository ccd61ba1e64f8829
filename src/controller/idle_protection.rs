//! Lifts jobpack's protection from a pod that has no work to lose, so that it keeps no node. Puts it back if
//! the pod starts after all.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use kube::api::Patch;
use kube::{Api, Client};
use prometheus::IntCounter;
use serde_json::{Value, json};

use crate::k8s::names::{self, DO_NOT_DISRUPT, LIFTED_PROTECTION, SAFE_TO_EVICT};
use crate::k8s::object::Uid;
use crate::k8s::pod::Pod;
use crate::k8s::summary::PodSummary;
use crate::runtime::api::{CallError, call, patch_params};
use crate::runtime::event::{event, pod_reference, publish};
use crate::runtime::leadership::Feature;
use crate::workload::helpers::is_injected;
use crate::workload::recognition::Recognition;
use crate::workload::stall::Stall;

const PROTECTION: [&str; 2] = [SAFE_TO_EVICT, DO_NOT_DISRUPT];
/// For a pod to start, and for its framework's helpers to save its results.
const GRACE: SignedDuration = SignedDuration::from_hours(1);
const AFTER_A_FAILURE: SignedDuration = SignedDuration::from_mins(1);
const INTERVAL: Duration = Duration::from_secs(1);

/// The changes that are due, or will be unless their pods change first.
#[derive(Default)]
pub struct IdlePods(Mutex<HashMap<Uid, Change>>);

#[derive(Clone)]
struct Change {
    due: Timestamp,
    namespace: String,
    name: String,
    version: String,
    /// `None` puts the protection back.
    stall: Option<Stall>,
    /// The annotations to remove, or to put back.
    protection: BTreeMap<String, String>,
}

impl IdlePods {
    fn changes(&self) -> MutexGuard<'_, HashMap<Uid, Change>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A pod comes with its JSON. `None` is one that is gone.
    pub fn set(&self, uid: &Uid, pod: Option<(&PodSummary, &str)>) {
        match pod.and_then(|(pod, json)| Change::of(pod, json)) {
            Some(change) => self.changes().insert(uid.clone(), change),
            None => self.changes().remove(uid),
        };
    }
}

impl Change {
    fn of(pod: &PodSummary, json: &str) -> Option<Self> {
        let has = |key| pod.annotation(key).is_some();
        let is_ours =
            (has(names::POLICIES) || has(names::PROTECTED_LATE)) && !has(names::OWN_PROTECTION);
        pod.node().filter(|_| is_ours && !pod.has_ended() && !pod.metadata.is_deleted())?;
        let stall = stall_of(pod, json);
        let (due, protection) = match (pod.annotation(LIFTED_PROTECTION), stall) {
            (None, Some((_, due))) => {
                let present = PROTECTION
                    .iter()
                    .filter_map(|key| Some(((*key).into(), pod.annotation(key)?.into())));
                (due, BTreeMap::from_iter(present))
            }
            (Some(lifted), None) => {
                let mut lifted: BTreeMap<String, String> = serde_json::from_str(lifted).ok()?;
                lifted
                    .retain(|key, _| PROTECTION.contains(&&**key) && pod.annotation(key).is_none());
                (Timestamp::UNIX_EPOCH, lifted)
            }
            _ => return None,
        };
        let [namespace, name, version] =
            [&pod.metadata.namespace, &pod.metadata.name, &pod.metadata.resource_version]
                .map(String::clone);
        let stall = stall.map(|(stall, _)| stall);
        (!protection.is_empty()).then_some(Self {
            due,
            namespace,
            name,
            version,
            stall,
            protection,
        })
    }

    fn annotations(&self) -> Value {
        let values = self
            .protection
            .iter()
            .map(|(key, value)| (&**key, json!(self.stall.is_none().then_some(value))));
        let lifted = json!(self.stall.map(|_| json!(self.protection).to_string()));
        values.chain([(LIFTED_PROTECTION, lifted)]).collect()
    }
}

/// With the time from which it has nothing to lose.
fn stall_of(pod: &PodSummary, json: &str) -> Option<(Stall, Timestamp)> {
    let states = || {
        pod.status.container_statuses.iter().filter_map(|it| Some((&*it.name, it.state.as_ref()?)))
    };
    let has_an_end = states().any(|(_, state)| state.terminated.is_some());
    let view = has_an_end.then(|| serde_json::from_str::<Pod<'_>>(json).ok()).flatten();
    let is_helper =
        |name: &str| view.as_ref().is_some_and(|it| Recognition::of(it).is_helper(it, name));
    let (stall, since) = Stall::of(pod, is_helper)?;
    let saves_results = states()
        .any(|(name, state)| state.running.is_some() && is_helper(name) && !is_injected(name));
    let grace =
        if stall == Stall::NeverStarted || saves_results { GRACE } else { SignedDuration::ZERO };
    Some((stall, since.checked_add(grace).ok()?))
}

pub struct IdleProtection {
    pub client: Client,
    pub pods: Arc<IdlePods>,
    pub errors: IntCounter,
}

impl Feature for IdleProtection {
    async fn lead(&mut self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let now = Timestamp::now();
            let mut due = Vec::new();
            for (uid, change) in self.pods.changes().iter_mut().filter(|(_, it)| it.due <= now) {
                // The watch replaces it once it is made.
                change.due = now + AFTER_A_FAILURE;
                due.push((uid.clone(), change.clone()));
            }
            for (uid, change) in due {
                if let Some(error) =
                    self.make(&uid, &change).await.err().filter(|it| !it.is_outdated())
                {
                    self.errors.inc();
                    tracing::warn!(%error, namespace = change.namespace, pod = change.name, "Cannot change a pod's protection");
                }
            }
        }
    }
}

impl IdleProtection {
    async fn make(&self, uid: &str, change: &Change) -> Result<(), CallError> {
        let Change { namespace, name, version, .. } = change;
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": version, "annotations": change.annotations()}}),
        );
        let pods = Api::<core::Pod>::namespaced(self.client.clone(), namespace);
        call(pods.patch_metadata(name, &patch_params(), &patch)).await?;
        let (reason, message) = match change.stall {
            Some(Stall::NeverStarted) => (
                "ProtectionLifted",
                "This pod has not started for an hour, so jobpack lets autoscalers evict it until it does",
            ),
            Some(Stall::OnlySidecars) => (
                "ProtectionLifted",
                "This pod's main containers have ended, so jobpack lets autoscalers evict it",
            ),
            None => (
                "ProtectionRestored",
                "This pod is at work, so jobpack protects it from autoscalers again",
            ),
        };
        publish(&self.client, event(pod_reference(namespace, name, uid), false, reason, message))
            .await
    }
}
