//! Makes the writes of the latest plan, a bounded number at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::Client;
use prometheus::IntCounter;
use tokio::task::JoinSet;

use super::gated::PodWriter;
use super::metrics::Metrics;
use crate::pacing::pod::ResizePatch;
use crate::pacing::{PodWrite, ReleaseReason, Resize, State, Step, WriteFailure};
use crate::runtime::api::CallError;
use crate::runtime::leadership::Leadership;

const WRITES_AT_ONCE: usize = 32;
/// Marks begin only below this, so that a backlog of them leaves room for releases.
const WRITES_AT_ONCE_FOR_A_MARK: usize = 8;

pub struct Writer {
    client: Client,
    leadership: Leadership,
    metrics: Arc<Metrics>,
    errors: IntCounter,
    /// What was not begun is dropped for the next plan, which knows more.
    pub queue: VecDeque<Step>,
    under_way: JoinSet<Written>,
}

pub struct Written {
    pub step: Step,
    pub namespace: String,
    /// With the API server's answer.
    pub failure: Option<(WriteFailure, String)>,
}

impl Writer {
    pub fn new(client: &Client, leadership: Leadership, metrics: Arc<Metrics>) -> Self {
        let (client, errors) = (client.clone(), metrics.registry.api_errors("pacing"));
        Self { client, leadership, metrics, errors, queue: [].into(), under_way: JoinSet::new() }
    }

    pub fn abandon(&mut self) {
        (self.queue, self.under_way) = Default::default();
    }

    pub fn begin_more(&mut self, state: &mut State) {
        let has_room = |step: &mut Step, under_way: usize| match step.order {
            PodWrite::Release { .. }
            | PodWrite::KeepOffSpot(_)
            | PodWrite::Resize(_)
            | PodWrite::Withdraw
            | PodWrite::DryRun => under_way < WRITES_AT_ONCE,
            PodWrite::Reserve(_) | PodWrite::Mark(_) | PodWrite::Explain(_) => {
                under_way < WRITES_AT_ONCE_FOR_A_MARK
            }
        };
        // Check before each write, because we may have lost the leader Lease since the plan was made.
        while self.leadership.is_held()
            && let Some(step) = self.queue.pop_front_if(|step| has_room(step, self.under_way.len()))
        {
            let now = SystemTime::now();
            let Some((pod, refusal)) = state.begin(&step, now) else { continue };
            let Some(target) = PodWriter::of(&self.client, pod) else { continue };
            let unbound = pod.unbound.as_deref();
            let write = Write {
                target,
                waited: unbound.map(|it| it.waited(now)).unwrap_or_default(),
                nominated: unbound.and_then(|it| it.nominated.clone()),
                placement: unbound
                    .filter(|_| matches!(step.order, PodWrite::KeepOffSpot(_)))
                    .and_then(|it| it.placement_off_spot()),
                resize: if let PodWrite::Resize(resize) = &step.order {
                    pod.resize_patch(resize)
                } else {
                    None
                },
                refusal: refusal.map(str::to_owned),
                metrics: Arc::clone(&self.metrics),
                errors: self.errors.clone(),
            };
            self.under_way.spawn(write.make(step));
        }
    }

    /// Waits for one write to end. `None` at once if none is under way.
    pub async fn next_result(&mut self) -> Option<Written> {
        let ended = self.under_way.join_next().await?;
        // A pod whose write was lost would keep its place for ever. A restart frees it.
        Some(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }
}

struct Write {
    target: PodWriter,
    waited: Duration,
    nominated: Option<Box<str>>,
    /// The pod's new node rules.
    placement: Option<serde_json::Value>,
    resize: Option<ResizePatch>,
    refusal: Option<String>,
    metrics: Arc<Metrics>,
    errors: IntCounter,
}

impl Write {
    async fn make(mut self, step: Step) -> Written {
        let (write, result) = match &step.order {
            PodWrite::Release { node, why } => {
                ("release", self.release(node.as_deref(), *why).await)
            }
            PodWrite::KeepOffSpot(why) => (
                "keep_off_spot",
                self.target.keep_off_spot(&self.placement.take().unwrap_or_default(), *why).await,
            ),
            PodWrite::Resize(resize) => ("resize", self.resize(&step.pod, resize).await),
            PodWrite::DryRun => ("dry_run", self.target.ungate_as_dry_run().await),
            PodWrite::Reserve(node) => ("reserve", self.target.nominate(Some(node)).await),
            PodWrite::Withdraw => ("withdraw", self.target.nominate(None).await),
            PodWrite::Mark(condition) => ("mark", self.target.mark(condition).await),
            PodWrite::Explain(condition) => {
                let refusal = self.refusal.as_deref();
                let marked = self.target.explain(condition, refusal).await;
                // A namespace that refuses the condition may still take the Event.
                if !marked.as_ref().is_err_and(CallError::is_outdated)
                    && let Err(error) = self.target.announce(&step.pod, condition, refusal).await
                {
                    self.report("event", &error);
                }
                ("mark", marked)
            }
        };
        let failure = result.err().map(|error| (self.report(write, &error), error.to_string()));
        Written { step, namespace: self.target.namespace, failure }
    }

    async fn release(&mut self, node: Option<&str>, why: ReleaseReason) -> Result<(), CallError> {
        if node != self.nominated.as_deref() {
            match self.target.nominate(node).await {
                // A pod that may not be steered must still run.
                Err(error) if error.is_refusal() => drop(self.report("nominate", &error)),
                nominated => nominated?,
            }
        }
        self.target.ungate(why).await?;
        self.metrics.note_release(why, self.waited);
        let (PodWriter { namespace, name, .. }, waited) = (&self.target, self.waited);
        tracing::debug!(namespace, pod = name, node, reason = why.into_str(), ?waited, "Released");
        Ok(())
    }

    async fn resize(&mut self, uid: &str, resize: &Resize) -> Result<(), CallError> {
        let Some(patch) = self.resize.take() else { return Ok(()) };
        let result = self.target.resize(&patch).await;
        let failed = |why: &dyn std::fmt::Display| {
            (true, "FailedResize", format!("jobpack could not change {}: {why}", patch.changes))
        };
        let (is_warning, reason, message) = match &result {
            Ok(true) => {
                self.metrics.note_resize(resize);
                (
                    false,
                    "Resized",
                    format!("jobpack changed {}, since {}", patch.changes, resize.reason()),
                )
            }
            Ok(false) => failed(&"a LimitRange would have changed more"),
            Err(error) if error.is_refusal() => failed(error),
            Err(_) => return result.map(drop),
        };
        if let Err(error) = self.target.tell(uid, is_warning, reason, &message).await {
            self.report("event", &error);
        }
        result.map(drop)
    }

    fn report(&self, write: &str, error: &CallError) -> WriteFailure {
        if error.is_outdated() {
            return WriteFailure::Outdated;
        }
        self.errors.inc();
        let PodWriter { namespace, name, .. } = &self.target;
        tracing::warn!(namespace, pod = name, write, %error, "Cannot write to a pod");
        if error.is_refusal() { WriteFailure::Refused } else { WriteFailure::Unanswered }
    }
}
