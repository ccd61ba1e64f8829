//! Makes the writes of the latest plan, a bounded number at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kube::Client;
use prometheus::IntCounter;
use tokio::task::JoinSet;

use super::Health;
use crate::cluster::CallError;
use crate::cluster::gated::Target;
use crate::pace::{Failure, Order, State, Step, Uid};

const WRITES_AT_ONCE: usize = 32;
/// Marks begin only below this, so that a backlog of them leaves room for releases.
const WRITES_AT_ONCE_FOR_A_MARK: usize = 8;

pub struct Writer {
    client: Client,
    health: Arc<Health>,
    errors: IntCounter,
    /// What was not begun is dropped for the next plan, which knows more.
    pub queue: VecDeque<Step>,
    under_way: JoinSet<Result<(), (Uid, Failure)>>,
}

impl Writer {
    pub fn new(client: &Client, health: Arc<Health>) -> Self {
        let errors = health.metrics.registry.api_errors("pacing");
        Self { client: client.clone(), health, errors, queue: [].into(), under_way: JoinSet::new() }
    }

    pub fn begin_more(&mut self, state: &mut State) {
        let has_room = |step: &mut Step, under_way: usize| match step.order {
            Order::Release { .. } | Order::Withdraw => under_way < WRITES_AT_ONCE,
            Order::Mark(_) => under_way < WRITES_AT_ONCE_FOR_A_MARK,
        };
        while self.health.leads()
            && let Some(step) = self.queue.pop_front_if(|step| has_room(step, self.under_way.len()))
        {
            let Some(pod) = state.begin(&step) else { continue };
            let (Some(target), Some(ticket)) = (Target::of(&self.client, pod), &pod.ticket) else {
                continue;
            };
            let write = Write {
                target,
                waited: ticket.waited(SystemTime::now()),
                health: Arc::clone(&self.health),
                errors: self.errors.clone(),
            };
            let Step { pod, order } = step;
            self.under_way
                .spawn(async { write.make(order).await.map_err(|failure| (pod, failure)) });
        }
    }

    /// Waits for one write to end. `None` at once if none is under way.
    pub async fn next_result(&mut self) -> Option<Result<(), (Uid, Failure)>> {
        let ended = self.under_way.join_next().await?;
        // A pod whose write was lost would keep its place for ever. A restart frees it.
        Some(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }
}

struct Write {
    target: Target,
    waited: Duration,
    health: Arc<Health>,
    errors: IntCounter,
}

impl Write {
    async fn make(mut self, order: Order) -> Result<(), Failure> {
        let (node, why) = match order {
            Order::Mark(is_unschedulable) => {
                let marked = self.target.mark(is_unschedulable).await;
                return marked.map_err(|error| self.judge("mark", &error));
            }
            Order::Withdraw => {
                let withdrawn = self.target.nominate(None).await;
                return withdrawn.map_err(|error| self.judge("withdraw", &error));
            }
            Order::Release { node, why } => (node, why),
        };
        if let Some(node) = &node
            && let Err(error) = self.target.nominate(Some(node)).await
        {
            // A pod that may not be steered must still run.
            match self.judge("nominate", &error) {
                Failure::Refused => {}
                failure => return Err(failure),
            }
        }
        if let Err(error) = self.target.ungate(why).await {
            let failure = self.judge("release", &error);
            if failure != Failure::Outdated {
                self.health.note_failure("gates cannot be removed");
            }
            return Err(failure);
        }
        self.health.metrics.note_release(why, self.waited);
        let Target { namespace, name, .. } = &self.target;
        let (node, waited) = (node.as_deref(), self.waited);
        tracing::debug!(namespace, pod = name, node, reason = why.label(), ?waited, "Released");
        Ok(())
    }

    fn judge(&self, write: &str, error: &CallError) -> Failure {
        if error.is_outdated() {
            return Failure::Outdated;
        }
        self.errors.inc();
        let Target { namespace, name, .. } = &self.target;
        tracing::warn!(namespace, pod = name, write, %error, "Cannot write to a pod");
        if error.is_refusal() { Failure::Refused } else { Failure::Unanswered }
    }
}
