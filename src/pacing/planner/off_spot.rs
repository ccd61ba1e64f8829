//! The gated pods that prefer spot and should not, for what the webhook could not know.

use std::collections::HashMap;
use std::time::SystemTime;

use crate::pacing::State;
use crate::pacing::state::TrackedPod;
use crate::policy::OffSpot;
use crate::workload::retry::RetryKey;

pub enum SpotVerdict {
    KeepOff(OffSpot),
    /// Its earlier attempt has just been removed, and the watch of nodes may yet show why.
    NotYet,
}

/// For one round, in which each reclaim is given one retry.
#[derive(Default)]
pub struct Retries(HashMap<RetryKey, usize>);

impl Retries {
    /// `None` if the pod is to stay as it is.
    pub fn judge(
        &mut self,
        tracked: &TrackedPod,
        state: &State,
        now: SystemTime,
    ) -> Option<SpotVerdict> {
        let unbound = tracked.pod.gated().filter(|it| it.spot.is_some())?;
        let attempt = tracked.pod.attempt;
        if attempt.follows_a_reclaim
            || tracked.history.as_ref().is_some_and(|it| it.is_spot_settled)
        {
            return None;
        }
        if let Some(key) = attempt.key {
            if state.reclaims.owed_to(key, tracked.arrival)
                > self.0.get(&key).copied().unwrap_or_default()
            {
                *self.0.entry(key).or_default() += 1;
                return Some(SpotVerdict::KeepOff(OffSpot::Reclaimed));
            } else if state.reclaims.is_in_doubt(key, now) {
                return Some(SpotVerdict::NotYet);
            }
        }
        let limit = unbound.max_run_time_on_spot().filter(|_| !attempt.is_kept_off_spot)?;
        let job = state.jobs.get(unbound.job.as_deref()?)?;
        OffSpot::for_length(limit, tracked.pod.run.and_then(|run| run.expected), job.allowed)
            .map(SpotVerdict::KeepOff)
    }
}
