//! The controller's one view of the cluster: one watch of each kind, which feeds every feature.
//!
//! A replica that stands by watches too, so that it can lead at once. For the same reason the view
//! outlasts a term: a leader that was cut off for a while still has the samples of its running pods.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use jiff::Timestamp;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use kube::Client;
use tokio::sync::broadcast;
use tokio::sync::watch::Sender;

use super::idle_protection::IdlePods;
use super::missed_pods::MissedPods;
use crate::k8s::names;
use crate::k8s::node::Node;
use crate::k8s::object::{Uid, from_json};
use crate::k8s::summary::PodSummary;
use crate::pacing::io::health::Health;
use crate::pacing::io::metrics::Metrics;
use crate::pacing::io::shared::SharedState;
use crate::pacing::{CronJob, Job, KilledPod, Pod, State};
use crate::runtime::event::pod_reference;
use crate::runtime::watch::{self, Change, Kind, Reader};
use crate::usage::learn::{JobPod, Learner};

/// Pods, nodes and Jobs.
const NEEDED_KINDS: usize = 3;

/// How many OOM kills are buffered until the controller's features have handled them.
const KILLS_KEPT: usize = 1024;

pub struct ClusterView {
    pub state: Arc<SharedState>,
    learner: Mutex<Learner>,
    missed_pods: Option<Arc<MissedPods>>,
    pub idle_pods: Arc<IdlePods>,
    pub kills: broadcast::Sender<(core::ObjectReference, KilledPod)>,
    /// Whether all that exists has been read once.
    pub is_synced: Sender<bool>,
}

/// `None` is an object that is gone.
enum Object {
    /// With its JSON.
    Pod(Option<Box<(PodSummary, Box<str>)>>),
    Node(Option<Box<Node>>),
    Job(Option<Job>),
    CronJob(Option<CronJob>),
    DisabledNamespace(Option<Box<str>>),
}

enum WatchEvent {
    Set(Uid, Object),
    Synced(&'static str),
    Failed,
}

impl ClusterView {
    pub fn new(state: State, missed_pods: Option<Arc<MissedPods>>) -> Self {
        Self {
            state: SharedState::new(state).into(),
            learner: Mutex::default(),
            missed_pods,
            idle_pods: Arc::default(),
            kills: broadcast::Sender::new(KILLS_KEPT),
            is_synced: Sender::new(false),
        }
    }

    /// Never hold it across an `await`.
    pub fn learner(&self) -> MutexGuard<'_, Learner> {
        self.learner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Never ends.
    pub async fn follow(&self, client: &Client, health: &Health, metrics: &Metrics) {
        let read_pod: Reader<_> = |json| Ok(Some(Box::new((from_json(json)?, json.into()))));
        let needed: [_; NEEDED_KINDS] = [
            events::<core::Pod, _>(client, metrics, read_pod, Object::Pod),
            events::<core::Node, _>(client, metrics, |it| from_json(it).map(Some), Object::Node),
            events::<batch::Job, _>(client, metrics, Job::read, Object::Job),
        ];
        // Without these, pods are paced all the same. So nothing waits for them.
        let optional = stream::select(
            events::<batch::CronJob, _>(client, metrics, CronJob::read, Object::CronJob),
            events::<core::Namespace, _>(
                client,
                metrics,
                name_if_disabled,
                Object::DisabledNamespace,
            ),
        );
        let optional =
            optional.filter(|event| std::future::ready(matches!(event, WatchEvent::Set(..))));
        let (mut all, mut synced) =
            (stream::select(stream::select_all(needed), optional), HashSet::new());
        while let Some(event) = all.next().await {
            match event {
                WatchEvent::Set(uid, object) => self.set(uid, object, metrics),
                WatchEvent::Synced(kind) => {
                    if synced.insert(kind) && synced.len() == NEEDED_KINDS {
                        self.is_synced.send_replace(true);
                        tracing::info!("Read the cluster");
                    }
                }
                WatchEvent::Failed => health.note_failure("the cluster cannot be watched"),
            }
            // A flood of changes must not keep the planner from its turn on this thread.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn set(&self, uid: Uid, object: Object, metrics: &Metrics) {
        let mut is_gated = false;
        match object {
            Object::Pod(read) => {
                let summary = read.as_ref().map(|read| &read.0);
                self.learner().set_pod(&uid, summary.and_then(JobPod::of), Timestamp::now());
                let with_json = read.as_deref().map(|(pod, json)| (pod, &**json));
                self.missed_pods.iter().for_each(|missed_pods| missed_pods.set(&uid, with_json));
                self.idle_pods.set(&uid, with_json);
                let pod = summary.map(Pod::of);
                is_gated = pod.as_ref().is_some_and(|pod| pod.gated().is_some());
                let killed = pod
                    .as_ref()
                    .and_then(|pod| self.state.lock().note_kill(&uid, pod, SystemTime::now()));
                let patched = summary.filter(|pod| pod.annotation(names::POLICIES).is_some());
                if let Some((killed, PodSummary { metadata, .. })) = killed.zip(patched) {
                    // Only a leader listens.
                    self.kills
                        .send((pod_reference(&metadata.namespace, &metadata.name, &uid), killed))
                        .ok();
                }
                if let Some(outcome) = self.state.lock().set_pod(uid, pod, SystemTime::now()) {
                    metrics.note_nomination(outcome);
                }
            }
            Object::Node(node) => self.state.lock().set_node(uid, node.map(|it| *it)),
            Object::Job(job) => self.state.lock().set_job(uid, job),
            Object::CronJob(cron_job) => self.state.lock().set_cron_job(uid, cron_job),
            Object::DisabledNamespace(name) => self.state.lock().set_disabled_namespace(uid, name),
        }
        self.state.announce_change(is_gated);
    }
}

fn name_if_disabled(json: &str) -> serde_json::Result<Option<Box<str>>> {
    let metadata = from_json::<core::Namespace>(json)?.metadata;
    let is_disabled =
        metadata.labels.unwrap_or_default().get(names::ENABLED).is_some_and(|it| it == "false");
    Ok(metadata.name.filter(|_| is_disabled).map(Box::from))
}

fn events<K: Kind, T: Send + 'static>(
    client: &Client,
    metrics: &Metrics,
    reader: Reader<T>,
    wrap: fn(Option<T>) -> Object,
) -> BoxStream<'static, WatchEvent> {
    let errors = metrics.registry.api_errors(K::URL_PATH_SEGMENT);
    let events = watch::follow::<K, T>(client, reader).map(move |change| match change {
        Change::Set(uid, object) => WatchEvent::Set(uid, wrap(object)),
        Change::Synced => WatchEvent::Synced(K::KIND),
        Change::Failed => {
            errors.inc();
            WatchEvent::Failed
        }
    });
    events.boxed()
}
