//! Adds up what the jobs cost, in metrics and in the ledger's ConfigMap.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use prometheus::{CounterVec, IntCounter};

use super::view::ClusterView;
use crate::cost::{Charge, Ledger, Payer};
use crate::pacing::JobNodes;
use crate::pacing::io::metrics::Metrics;
use crate::runtime::leadership::{Feature, Leadership};
use crate::usage::io::config_map::Entry;

/// With metrics-server's usual 15 s, that is one write in five minutes.
const SAMPLES_PER_WRITE: u32 = 20;
/// In the metrics, any further namespace has the empty name.
const MOST_NAMESPACES: usize = 100;

/// The charges that are not in the ConfigMap yet.
#[derive(Default)]
pub struct Unwritten(Mutex<Ledger>);

impl Unwritten {
    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

pub struct Meter {
    view: Arc<ClusterView>,
    metrics: Arc<Metrics>,
    node_seconds: CounterVec,
    namespaces: HashSet<Box<str>>,
    pub unwritten: Arc<Unwritten>,
}

impl Meter {
    pub fn new(view: Arc<ClusterView>, metrics: Arc<Metrics>) -> prometheus::Result<Self> {
        let help = "The time of nodes that each namespace's jobs took.";
        let node_seconds = metrics.registry.seconds(
            "jobpack_cost_node_seconds_total",
            &["job_namespace", "part"],
            help,
        )?;
        let mut meter = Self {
            view,
            metrics,
            node_seconds,
            namespaces: HashSet::new(),
            unwritten: Arc::default(),
        };
        meter.count(&Payer::default(), Charge::default());
        Ok(meter)
    }

    /// Never ends. A replica that stands by reads too, so that it knows the job nodes once it leads.
    pub async fn run(mut self, leadership: Leadership, interval: Duration) {
        let (mut nodes, mut last_reading) = (JobNodes::default(), Instant::now());
        loop {
            tokio::time::sleep(interval).await;
            let passed = std::mem::replace(&mut last_reading, Instant::now()).elapsed();
            let (reading, lost) = {
                let (mut state, learner) = (self.view.state.lock(), self.view.learner());
                let reading = nodes
                    .measure(&state, passed.as_secs_f64(), |uid| learner.workload_of(uid).into());
                state.forget_old_pods(SystemTime::now());
                (reading, state.take_lost_work(SystemTime::now()))
            };
            if leadership.is_held() {
                self.metrics.note_node_use(&reading.current, passed);
                self.metrics.note_lost_work(lost);
                reading.charges.iter().for_each(|(payer, charge)| self.count(payer, *charge));
                let today = today();
                self.unwritten.lock().extend(
                    reading.charges.into_iter().map(|(payer, charge)| (today, payer, charge)),
                );
            }
        }
    }

    fn count(&mut self, payer: &Payer, charge: Charge) {
        if self.namespaces.len() <= MOST_NAMESPACES && !self.namespaces.contains(&payer.namespace) {
            self.namespaces.insert(payer.namespace.clone());
        }
        let namespace = self.namespaces.get(&payer.namespace).map_or("", |it| it);
        for (part, seconds) in
            [("used", charge.used), ("unused", charge.unused), ("idle", charge.idle())]
        {
            self.node_seconds.with_label_values(&[namespace, part]).inc_by(seconds);
        }
    }
}

pub struct Bookkeeping {
    pub entry: Entry,
    pub sample_interval: Duration,
    pub unwritten: Arc<Unwritten>,
    pub errors: IntCounter,
}

impl Feature for Bookkeeping {
    async fn lead(&mut self) {
        loop {
            tokio::time::sleep(self.sample_interval * SAMPLES_PER_WRITE).await;
            self.hand_over().await;
        }
    }

    /// The charges are kept for the next attempt if this fails.
    async fn hand_over(&mut self) {
        let mut new = std::mem::take(&mut *self.unwritten.lock());
        if let Err(error) = self.add(&new).await {
            self.errors.inc();
            tracing::warn!(error = format!("{error:#}"), "Cannot keep the node-hours");
            new.trim(today());
            self.unwritten
                .lock()
                .extend(new.rows().map(|(day, payer, charge)| (day, payer.clone(), charge)));
        }
    }
}

impl Bookkeeping {
    async fn add(&mut self, new: &Ledger) -> anyhow::Result<()> {
        if new.rows().next().is_none() {
            return Ok(());
        }
        let mut ledger = Ledger::read(&self.entry.read_unzipped().await?);
        ledger.extend(new.rows().map(|(day, payer, charge)| (day, payer.clone(), charge)));
        ledger.trim(today());
        self.entry.write(ledger.to_csv()?).await
    }
}
