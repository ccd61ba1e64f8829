//! Samples the metrics API, and now and then writes what was learned to the ConfigMap.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use prometheus::IntCounter;

use crate::k8s::names;
use crate::k8s::node::Node;
use crate::k8s::node_shapes::{self, NodeShape, StandingPods};
use crate::k8s::object::Uid;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::k8s::summary::PodSummary;
use crate::runtime::registry::Registry;
use crate::usage::io::config_map::Entry;
use crate::usage::io::learned::{self, LEARNED_UNTIL, NO_METRICS, NODE_SHAPES, TABLE};
use crate::usage::io::metrics_api;
use crate::usage::learn::{EndedRuns, JobPod, Learner};

/// With metrics-server's usual 15 s, that is one write a minute.
const ROUNDS_PER_WRITE: u32 = 4;
/// A new node arrives well within this.
const POOL_IS_GONE_AFTER: SignedDuration = SignedDuration::from_mins(15);

pub enum SeenPod {
    Job(JobPod),
    /// It has a node and does not end.
    Standing(Box<StandingPod>),
    /// It has no node, and jobpack has changed its requests: its CPU, and when it was created.
    Resized(Quantity, Timestamp),
    Other,
}

pub struct StandingPod {
    node: String,
    requests: Resources,
    is_daemon: bool,
}

impl SeenPod {
    pub fn of(pod: &PodSummary) -> Self {
        match (JobPod::of(pod), pod.node()) {
            (Some(job), _) => Self::Job(job),
            _ if pod.has_ended() => Self::Other,
            (None, Some(node)) if !pod.runs_to_an_end() => {
                let (requests, is_daemon) = (pod.requests(), pod.is_daemon());
                Self::Standing(StandingPod { node: node.into(), requests, is_daemon }.into())
            }
            (None, None) if pod.annotation(names::ORIGINAL_REQUESTS).is_some() => {
                let created = pod.metadata.creation_timestamp.unwrap_or_default();
                Self::Resized(pod.requests().get(Resource::Cpu), created)
            }
            _ => Self::Other,
        }
    }
}

pub struct Learning {
    /// Between samples.
    pub interval: Duration,
    client: Client,
    entry: Entry,
    term: Term,
    errors: IntCounter,
    runs: IntCounter,
    writes: IntCounter,
}

/// What this replica has seen since it began to lead.
#[derive(Default)]
struct Term {
    learner: Learner,
    nodes: HashMap<Uid, Node>,
    standing: HashMap<Uid, Box<StandingPod>>,
    resized: HashMap<Uid, (Quantity, Timestamp)>,
    metrics_error: Option<String>,
    last_write: Option<Instant>,
}

impl Learning {
    /// The client must not retry, or a metrics API that is down would hold up each round.
    pub fn new(
        client: Client,
        (namespace, name): (&str, String),
        interval: Duration,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            interval,
            entry: Entry::new(client.clone(), namespace.into(), name, TABLE.into()),
            client,
            term: Term::default(),
            errors: registry.api_errors("learning"),
            runs: registry.counter(
                "jobpack_learned_runs_total",
                "Runs of containers that went into the learned table.",
            )?,
            writes: registry
                .counter("jobpack_learned_writes_total", "Writes of the learned table.")?,
        })
    }

    pub async fn begin(&mut self) {
        // If it is not known what the table has, no run from before now is counted, and so none twice.
        let learned_until = match self.entry.read().await {
            Ok(_) => self.entry.beside(LEARNED_UNTIL).and_then(|time| time.parse().ok()),
            Err(_) => Some(Timestamp::now()),
        };
        self.term = Term { learner: Learner::new(learned_until), ..Term::default() };
    }

    pub fn set_node(&mut self, uid: &Uid, node: Option<Node>) {
        self.term.nodes.remove(uid);
        self.term.nodes.extend(node.map(|node| (uid.clone(), node)));
    }

    pub fn set_pod(&mut self, uid: &Uid, pod: Option<SeenPod>) {
        let Term { learner, standing, resized, .. } = &mut self.term;
        standing.remove(uid);
        resized.remove(uid);
        match pod {
            Some(SeenPod::Job(pod)) => return learner.set_pod(uid, Some(pod)),
            Some(SeenPod::Standing(pod)) => standing.extend([(uid.clone(), pod)]),
            Some(SeenPod::Resized(cpu, created)) => resized.extend([(uid.clone(), (cpu, created))]),
            Some(SeenPod::Other) | None => {}
        }
        learner.set_pod(uid, None);
    }

    pub async fn round(&mut self) {
        let error = self.sample().await.err().map(|error| error.to_string());
        match (&error, &self.term.metrics_error) {
            (Some(error), None) => tracing::warn!(error, "Cannot read the metrics API"),
            (None, Some(_)) => tracing::info!("The metrics API answers again"),
            _ => {}
        }
        // Many clusters have no metrics API, so this is for doctor and not for the alert on errors.
        self.term.metrics_error = error;
        if self.term.last_write.is_none_or(|it| it.elapsed() >= self.interval * ROUNDS_PER_WRITE) {
            self.write().await;
        }
    }

    async fn sample(&mut self) -> Result<()> {
        let Term { learner, nodes, .. } = &mut self.term;
        let node_metrics = metrics_api::list(&self.client, "nodes").await;
        if !learner.has_running_pods() {
            return Ok(node_metrics.map(drop)?);
        }
        let pods = metrics_api::list(&self.client, "pods").await?;
        let cpu: HashMap<_, _> =
            nodes.values().map(|it| (it.name(), it.allocatable().get(Resource::Cpu))).collect();
        learner.sample(&pods, &node_metrics.unwrap_or_default(), |node| cpu.get(node).copied());
        Ok(())
    }

    pub async fn write_last_runs(&mut self) {
        // Before the first write, not all of the nodes may have been seen.
        if self.term.last_write.is_some() && !self.term.learner.ended.is_empty() {
            self.write().await;
        }
    }

    /// The runs are kept for the next attempt if this fails.
    async fn write(&mut self) {
        self.term.last_write = Some(Instant::now());
        if let Err(error) = self.try_write().await {
            self.errors.inc();
            tracing::error!(error = format!("{error:#}"), "Cannot keep what was learned");
        }
    }

    /// The table is read each time, so that an edit or another leader's write is never undone.
    async fn try_write(&mut self) -> Result<()> {
        let bytes = self.entry.read().await?;
        let (now, ended) = (Timestamp::now(), &self.term.learner.ended);
        let shapes = serde_json::to_string(&self.node_shapes(now))?;
        let others = [(NODE_SHAPES, Some(shapes)), (NO_METRICS, self.term.metrics_error.clone())];
        let is_current = ended.is_empty()
            && others.iter().all(|(key, text)| self.entry.beside(key) == text.as_deref());
        let others = [&others[..], &[(LEARNED_UNTIL, Some(now.to_string()))]].concat();
        // A large table takes a good part of a second, and the Lease is renewed on this thread.
        let next = tokio::task::block_in_place(|| -> Result<_> {
            let (mut table, fault) = learned::open(self.entry.to_string(), bytes)?;
            match fault {
                Some(fault) => tracing::warn!(%fault, "Setting aside what is not valid"),
                None if is_current => return Ok(None),
                None => {}
            }
            table.learn(ended, now);
            loop {
                match self.entry.with(table.to_csv()?, &others) {
                    Err(_) if table.shrink() => {}
                    next => return next.map(Some),
                }
            }
        })?;
        let Some(next) = next else { return Ok(()) };
        self.entry.replace(next).await?;
        self.writes.inc();
        let ended = std::mem::take(&mut self.term.learner.ended);
        self.runs.inc_by(ended.values().map(EndedRuns::count).sum::<usize>() as u64);
        Ok(())
    }

    fn node_shapes(&self, now: Timestamp) -> Vec<NodeShape> {
        let Term { nodes, standing, resized, .. } = &self.term;
        let mut by_node = HashMap::<&str, StandingPods>::new();
        for pod in standing.values() {
            let StandingPods { daemons, services } = by_node.entry(&pod.node).or_default();
            if pod.is_daemon { daemons } else { services }.add(&pod.requests);
        }
        let today = jiff::tz::Offset::UTC.to_datetime(now).date();
        let nodes = nodes
            .values()
            .map(|it| (it, it.group(), by_node.remove(it.name()).unwrap_or_default()));
        let present = node_shapes::of_nodes(nodes, today);

        // A pod that was sized for a node that does not come shows that its pool has been deleted.
        let ordinary = present.iter().filter(|it| !it.has_accelerator && it.taints.is_empty());
        let largest = ordinary.map(NodeShape::cpu).max();
        let in_vain = resized.values().filter(|(cpu, created)| {
            Some(*cpu) > largest && now.duration_since(*created) > POOL_IS_GONE_AFTER
        });
        let least_in_vain = in_vain.map(|(cpu, _)| *cpu).min();
        let stored = self.entry.beside(NODE_SHAPES);
        let mut earlier: Vec<NodeShape> =
            stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        earlier.retain(|shape| least_in_vain.is_none_or(|cpu| shape.cpu() < cpu));
        node_shapes::with_remembered(present, earlier, today)
    }
}
