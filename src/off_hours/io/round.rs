//! One pass over the pools, for the controller and the commands alike. A pool that fails holds up no
//! other.

use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use super::pools::{CALLS_AT_ONCE, PoolClient};
use crate::k8s::karpenter::NodePool;
use crate::off_hours::{ClusterState, DesiredPoolState, PoolNodes, PoolReport, Step};
use crate::policy::schedule::Schedule;
use crate::runtime::api::CallError;

pub struct Round<'a> {
    pub pools: &'a PoolClient,
    pub schedules: &'a [Schedule],
    /// Keeps to the pools of this schedule.
    pub only: Option<&'a str>,
    pub now: Timestamp,
}

/// Of one pool.
pub struct Outcome {
    /// As it stood before the steps for its nodes.
    pub report: PoolReport,
    pub work: Writes,
}

#[derive(Default)]
pub struct Writes {
    pub taken: Vec<Step>,
    /// Not tried, or overtaken by someone else's write.
    pub left: Vec<Step>,
    pub failures: Vec<Failure>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {what}: {error}")]
pub struct Failure {
    what: String,
    pub error: CallError,
    /// Whether the write would have changed nothing but the pool's copy of a hold.
    pub is_of_hold: bool,
}

impl Round<'_> {
    /// Writes nothing, and also reads the nodes of pools that are awake.
    pub async fn look(&self, survey: &ClusterState) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for desired in self.desired_states(survey) {
            let mut work = Writes::default();
            let pool_nodes = self.pool_nodes(&desired, &mut work).await;
            work.left.extend(desired.pool_step(self.now));
            work.left.extend(
                pool_nodes.iter().flat_map(|pool_nodes| desired.node_steps(pool_nodes, self.now)),
            );
            outcomes.push(Outcome { report: desired.report(pool_nodes.as_ref(), self.now), work });
        }
        outcomes
    }

    /// Every pool's own step comes first, so that no long drain delays a wake.
    pub async fn act(&self, survey: &ClusterState) -> Vec<Outcome> {
        let (mut begun, mut written) = (Vec::new(), Vec::new());
        for desired in self.desired_states(survey) {
            let (mut work, mut pool) = (Writes::default(), None);
            if let Some(step) = desired.pool_step(self.now) {
                pool = work.note(self.attempt(&desired.name, step).await);
            }
            written.push(pool);
            begun.push(work);
        }
        let desired_states = self.desired_states(survey).into_iter().zip(&written).zip(begun);
        let desired_states: Vec<_> = desired_states.collect();
        let mut outcomes = Vec::new();
        for ((desired, written), mut work) in desired_states {
            let desired = DesiredPoolState { pool: written.as_ref().or(desired.pool), ..desired };
            let mut pool_nodes = None;
            if desired.is_to_sleep() || desired.has_our_cordons {
                pool_nodes = self.pool_nodes(&desired, &mut work).await;
            }
            let steps =
                pool_nodes.as_ref().map(|pool_nodes| desired.node_steps(pool_nodes, self.now));
            let attempts: Vec<_> = (steps.into_iter().flatten())
                .map(|step| self.attempt(&desired.name, step))
                .collect();
            let mut attempts = stream::iter(attempts).buffered(CALLS_AT_ONCE);
            while let Some(attempt) = attempts.next().await {
                work.note(attempt);
            }
            outcomes.push(Outcome { report: desired.report(pool_nodes.as_ref(), self.now), work });
        }
        outcomes
    }

    fn desired_states<'a>(&'a self, survey: &'a ClusterState) -> Vec<DesiredPoolState<'a>> {
        let mut desired_states = survey.desired_states(self.schedules, self.now);
        desired_states
            .retain(|desired| self.only.is_none_or(|only| desired.schedule_name() == Some(only)));
        desired_states
    }

    async fn pool_nodes(
        &self,
        desired: &DesiredPoolState<'_>,
        work: &mut Writes,
    ) -> Option<PoolNodes> {
        if desired.pool.is_none() && !desired.has_our_cordons {
            return None;
        }
        let pool_nodes = self.pools.pool_nodes(&desired.name, desired.is_to_sleep()).await;
        let what = "read its NodeClaims, nodes and pods".into();
        pool_nodes
            .map_err(|error| work.failures.push(Failure { what, error, is_of_hold: false }))
            .ok()
    }

    async fn attempt(&self, pool: &str, step: Step) -> (Step, Attempt) {
        let attempt = async {
            // Someone may have woken the pool since the round began.
            let is_still_wanted = step.can_be_undone() || self.pools.is_blocked(pool).await?;
            if !is_still_wanted {
                return Ok(Attempt::Left);
            }
            self.pools.take(&step).await.map(|pool| Attempt::Taken(pool.map(Box::new)))
        };
        let attempt = attempt.await.unwrap_or_else(|error| {
            if error.is_outdated() { Attempt::Left } else { Attempt::Failed(error) }
        });
        (step, attempt)
    }
}

enum Attempt {
    /// With the pool, if that was written.
    Taken(Option<Box<NodePool>>),
    Left,
    Failed(CallError),
}

impl Writes {
    fn note(&mut self, (step, attempt): (Step, Attempt)) -> Option<NodePool> {
        match attempt {
            Attempt::Taken(pool) => {
                self.taken.push(step);
                return pool.map(|pool| *pool);
            }
            Attempt::Left => self.left.push(step),
            Attempt::Failed(error) => {
                let is_of_hold = matches!(step, Step::Hold(_));
                self.failures.push(Failure { what: step.to_string(), error, is_of_hold });
            }
        }
        None
    }
}
