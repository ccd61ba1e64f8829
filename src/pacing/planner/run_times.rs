//! How much longer each job will run, and so how long each node will be paid for anyway.

use std::time::{Duration, SystemTime};

use crate::pacing::workloads::RecentPods;
use crate::pacing::{Pod, State};

/// While no job's run time is known.
const GUESS: Duration = Duration::from_secs(600);
/// A job near or past its estimate is given this share of its age more. One with no estimate is
/// given as long again, since the longer a job has run, the likelier it is a long one.
const OVERRUN: f64 = 0.2;
/// A node is scored by the sum of its pods' remaining times to this power.
const HOLD_EXPONENT: i32 = 4;

pub struct RunTimes<'a> {
    recent_pods: &'a RecentPods,
    /// The median of those that are known, which stands in for the others.
    typical: Option<Duration>,
}

impl<'a> RunTimes<'a> {
    pub fn of(state: &'a State) -> Self {
        let recent_pods = &state.recent_pods;
        let mut known =
            Vec::from_iter(state.pods.values().filter_map(|it| recent_pods.run_time_of(&it.pod)));
        let middle = known.len() / 2;
        let typical = (!known.is_empty()).then(|| *known.select_nth_unstable(middle).1);
        Self { recent_pods, typical }
    }

    /// Of any job. If not, there is nothing to place by.
    pub fn are_known(&self) -> bool {
        self.typical.is_some()
    }

    pub fn is_known_for(&self, pod: &Pod) -> bool {
        self.recent_pods.run_time_of(pod).is_some()
    }

    pub fn of_pod(&self, pod: &Pod) -> Duration {
        self.recent_pods.run_time_of(pod).or(self.typical).unwrap_or(GUESS)
    }

    /// `None` for a pod that does not end.
    pub fn seconds_left(&self, pod: &Pod, now: SystemTime) -> Option<f64> {
        let run = pod.run?;
        let age = run.since.and_then(|since| now.duration_since(since).ok()).unwrap_or_default();
        let expected = self.recent_pods.run_time_of(pod);
        let share = if expected.is_some() { OVERRUN } else { 1.0 };
        Some(
            expected
                .or(self.typical)
                .unwrap_or(GUESS)
                .saturating_sub(age)
                .as_secs_f64()
                .max(age.as_secs_f64() * share),
        )
    }

    /// What a pod adds to the time for which its node stays. The sum over a node's pods is ruled by
    /// the longest, but counts that of many uncertain runs some will be late.
    pub fn node_lifetime_score(&self, pod: &Pod, now: SystemTime) -> f64 {
        if pod.is_daemon || !self.are_known() {
            return 0.0;
        }
        self.seconds_left(pod, now).map_or(f64::INFINITY, |left| left.powi(HOLD_EXPONENT))
    }
}
