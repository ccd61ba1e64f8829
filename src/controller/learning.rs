//! Now and then writes the runs that have ended, and the kinds of node, to the learned ConfigMap.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use prometheus::IntCounter;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::resize_probe;
use super::sampling::SamplingOutcome;
use super::view::ClusterView;
use crate::runtime::leadership::Feature;
use crate::runtime::registry::Registry;
use crate::usage::document::Document;
use crate::usage::io::config_map::Entry;
use crate::usage::io::learned::{self, LEARNED_UNTIL, NO_METRICS, NO_RESIZE, NODE_SHAPES};
use crate::usage::learn::EndedRun;

/// With metrics-server's usual 15 s, that is one write a minute.
const SAMPLES_PER_WRITE: u32 = 4;

pub struct Learning {
    entry: Entry,
    /// Between samples.
    interval: Duration,
    view: Arc<ClusterView>,
    sampling: watch::Receiver<SamplingOutcome>,
    resize_verdicts: watch::Receiver<HashMap<String, bool>>,
    /// The ConfigMap's `learned-until`, as this replica last read or wrote it.
    learned_until: Option<Timestamp>,
    errors: IntCounter,
    runs: IntCounter,
    writes: IntCounter,
}

impl Feature for Learning {
    async fn lead(&mut self) {
        // So that the first write can say whether there is a metrics API.
        let _ = timeout(self.interval, self.sampling.wait_for(Option::is_some)).await.map(drop);
        loop {
            let mut kills = self.view.kills.subscribe();
            self.write().await;
            sleep(self.interval / SAMPLES_PER_WRITE).await;
            // The next attempt of a job that was killed is not far off.
            let _ = timeout(self.interval * SAMPLES_PER_WRITE, kills.recv()).await;
        }
    }

    async fn hand_over(&mut self) {
        if self.view.learner().ended().next().is_some() {
            self.write().await;
        }
    }
}

impl Learning {
    pub fn new(
        entry: Entry,
        interval: Duration,
        view: Arc<ClusterView>,
        sampling: watch::Receiver<SamplingOutcome>,
        resize_verdicts: watch::Receiver<HashMap<String, bool>>,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        Ok(Self {
            entry,
            interval,
            view,
            sampling,
            resize_verdicts,
            learned_until: None,
            errors: registry.api_errors("learning"),
            runs: registry.counter(
                "jobpack_learned_runs_total",
                "Runs of containers that went into the learned table.",
            )?,
            writes: registry
                .counter("jobpack_learned_writes_total", "Writes of the learned table.")?,
        })
    }

    /// The runs are kept for the next attempt if this fails.
    async fn write(&mut self) {
        if let Err(error) = self.try_write().await {
            self.errors.inc();
            tracing::error!(error = format!("{error:#}"), "Cannot keep what was learned");
        }
    }

    /// The table is read each time, so that an edit or another leader's write is never undone.
    async fn try_write(&mut self) -> Result<()> {
        let stored = self.entry.read().await?;
        let until = self.entry.beside(LEARNED_UNTIL).and_then(|time| time.parse().ok());
        // Another leader has written, or a write of ours whose answer was lost.
        if std::mem::replace(&mut self.learned_until, until) != until {
            self.view.learner().forget_runs(|run| Some(run.ended) <= until);
        }
        let now = Timestamp::now();
        let ended =
            Vec::from_iter(self.view.learner().ended().filter(|it| it.seen <= now).cloned());
        let (count, entry, beside) = (ended.len(), self.entry.clone(), self.beside_the_table()?);
        // A large table takes a good part of a second, and the Lease is renewed on this thread.
        let next =
            tokio::task::spawn_blocking(move || updated(&entry, stored, &ended, beside, now));
        let (table, next) = next.await??;
        self.view.state.lock().note_learned(table.learned_uses(), SystemTime::now());
        let Some(next) = next else { return Ok(()) };
        self.entry.replace(next).await?;
        self.learned_until = Some(now);
        self.view.learner().forget_runs(|run| run.seen <= now);
        self.writes.inc();
        self.runs.inc_by(count as u64);
        Ok(())
    }

    fn beside_the_table(&self) -> Result<Vec<(&'static str, Option<String>)>> {
        let earlier = self.entry.beside(NODE_SHAPES).and_then(|it| serde_json::from_str(it).ok());
        let shapes =
            self.view.state.lock().node_shapes(earlier.unwrap_or_default(), SystemTime::now());
        let mut keys = vec![(NODE_SHAPES, Some(serde_json::to_string(&shapes)?))];
        keys.extend(self.sampling.borrow().clone().map(|outcome| (NO_METRICS, outcome.err())));
        let stored = self.entry.beside(NO_RESIZE).unwrap_or_default();
        keys.push((NO_RESIZE, resize_probe::refusing(stored, &self.resize_verdicts.borrow())));
        Ok(keys)
    }
}

/// The table, and its ConfigMap unless there is nothing to write.
fn updated(
    entry: &Entry,
    stored: Vec<u8>,
    ended: &[EndedRun],
    mut beside: Vec<(&str, Option<String>)>,
    now: Timestamp,
) -> Result<(Document, Option<ConfigMap>)> {
    let (mut table, fault) = learned::open(entry.to_string(), stored)?;
    let is_current = beside.iter().all(|(key, text)| entry.beside(key) == text.as_deref());
    let is_current = !table.migrate() && is_current;
    match fault {
        Some(fault) => tracing::warn!(%fault, "Setting aside what is not valid"),
        None if is_current && ended.is_empty() => return Ok((table, None)),
        None => {}
    }
    table.learn(ended, now);
    beside.push((LEARNED_UNTIL, Some(now.to_string())));
    loop {
        match entry.with(table.to_csv()?, &beside) {
            Err(_) if table.shrink() => {}
            next => return Ok((table, Some(next?))),
        }
    }
}
