//! The pods that no policy has changed, although one would protect them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwap;
use tokio::sync::Notify;

use crate::engine::{self, Snapshot};
use crate::k8s::names;
use crate::k8s::object::Uid;
use crate::k8s::pod::Pod;
use crate::k8s::summary::PodSummary;
use crate::policy::{Action, Mode, PolicySet, files};
use crate::runtime::reload::{Poll, WatchedFiles};
use crate::usage::UsageTable;
use crate::workload::recognition::belongs_to_a_service;

/// Beyond this, a pod waits for its next change.
const MOST_KEPT: usize = 10_000;

pub struct MissedPods {
    /// With the webhook's policies.
    pub snapshot: Arc<ArcSwap<Snapshot>>,
    /// The JSON of each.
    waiting: Mutex<BTreeMap<Uid, Arc<str>>>,
    arrived: Notify,
}

impl MissedPods {
    /// Also gives the poll that reloads the policies. The webhook reports invalid ones. Here the last
    /// valid ones stay, if there were any.
    pub fn new(policy_paths: Vec<PathBuf>, own_namespace: &str) -> (Self, Poll) {
        let (listed, namespace) = (policy_paths.clone(), own_namespace.to_owned());
        let watched =
            WatchedFiles::new("policies", move || files::all_policy_files(&listed).collect());
        let with = move |policies| Snapshot::new(policies, UsageTable::default(), &*namespace);
        let load = move || files::policies(&policy_paths).ok().map(|it| it.value);
        let snapshot =
            Arc::new(ArcSwap::from_pointee(with(load().unwrap_or_else(PolicySet::none))));
        let current = Arc::clone(&snapshot);
        let apply = move |new: Option<_>| new.map(|new| current.swap(with(new).into()));
        let poll = watched.on_change(move || Ok(load()), apply, drop);
        (Self { snapshot, waiting: Mutex::default(), arrived: Notify::new() }, poll)
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<Uid, Arc<str>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A pod comes with its JSON. `None` is one that is gone, or that needs no more attention.
    pub fn set(&self, uid: &Uid, pod: Option<(&PodSummary, &str)>) {
        let missed = pod.filter(|(pod, json)| self.was_missed(pod, json));
        let mut waiting = self.waiting();
        waiting.remove(uid);
        if let Some((_, json)) = missed.filter(|_| waiting.len() < MOST_KEPT) {
            waiting.insert(uid.clone(), json.into());
            self.arrived.notify_one();
        }
    }

    /// A pod is protected only once, so that whoever removes the annotations has the last word.
    fn was_missed(&self, pod: &PodSummary, json: &str) -> bool {
        let was_seen =
            [names::POLICIES, names::PROTECTED_LATE].iter().any(|it| pod.annotation(it).is_some());
        let is_over = pod.has_ended() || pod.metadata.is_deleted();
        if was_seen || is_over || belongs_to_a_service(&pod.metadata) {
            return false;
        }
        let Ok(view) = serde_json::from_str::<Pod<'_>>(json) else { return false };
        // Without the namespace's labels, a policy that depends on them is listed as skipped.
        let snapshot = self.snapshot.load();
        let steps = engine::decide(&snapshot, &pod.metadata.namespace, &view).steps;
        steps.iter().any(|it| it.action == Action::Protect && it.policy.mode == Mode::Enforce)
    }

    /// Waits for one. It stays until it is set to `None`, so that a term that ends loses none.
    pub async fn next(&self) -> (Uid, Arc<str>) {
        loop {
            if let Some((uid, json)) = self.waiting().first_key_value() {
                return (uid.clone(), json.clone());
            }
            self.arrived.notified().await;
        }
    }
}

#[test]
fn a_job_pod_waits_for_protection_until_it_has_some_or_ends() {
    let (missed, _) = MissedPods::new(Vec::new(), "jobpack-system");
    let waits = |fields: serde_json::Value| {
        let owner =
            serde_json::json!({"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "1"});
        let mut pod = serde_json::json!({
            "metadata": {"namespace": "team", "ownerReferences": [owner]},
            "spec": {"containers": [{"name": "app"}]},
        });
        json_patch::merge(&mut pod, &fields);
        let json = pod.to_string();
        missed.set(&"1".into(), Some((&serde_json::from_str(&json).unwrap(), &json)));
        missed.waiting().len()
    };
    for fields in [
        serde_json::json!({"status": {"phase": "Succeeded"}}),
        serde_json::json!({"metadata": {"annotations": {names::PROTECTED_LATE: "true"}}}),
        serde_json::json!({"metadata": {"ownerReferences": null}}),
    ] {
        assert_eq!([waits(serde_json::json!({})), waits(fields)], [1, 0]);
    }
}
