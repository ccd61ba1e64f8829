//! For how long a pod may be held: its patience, and its start limit.

use std::time::{Duration, SystemTime};

use super::UnboundInfo;
use crate::pacing::job::Job;
use crate::policy::pace::PaceSettings;

/// A pod queues for a start slot for this part of its run time. It also waits for this part of the time
/// left to a deadline, so that the rest is for the job to run in.
const TENTH: u32 = 10;
const PATIENCE_WITHOUT_A_RUN_TIME: Duration = Duration::from_secs(30);
/// A wait leaves a run this many times its expected length before a deadline, its next run or off-hours.
const RUN_TIME_RESERVE: f64 = 1.25;

#[derive(Clone, Copy, Debug)]
pub struct WaitLimits {
    /// For how long it may queue for a start slot, once a node has room for it.
    pub patience: Duration,
    max_wait: Duration,
    /// When the pod must be released so that it does not miss an active deadline, its framework's start timeout, or its
    /// CronJob's next run. From then on it takes any room, however busy the node is.
    pub deadline: Option<SystemTime>,
    /// The earlier of that deadline, and the end of `maxWait` or of a longer window.
    pub start_limit: SystemTime,
    /// Until this it may wait for room to fall free, with no node asked for.
    pub held_until: SystemTime,
    /// From then on it goes by its age, so that it is not overtaken for ever.
    pub late: SystemTime,
}

impl UnboundInfo {
    /// `run_time` is what the pod is expected to take, and `next_sleep` when a pool next stops adding nodes.
    pub fn limits(
        &self,
        job: Option<&Job>,
        run_time: Option<Duration>,
        next_sleep: Option<SystemTime>,
        settings: PaceSettings,
    ) -> WaitLimits {
        let waves = job.map_or(0, |job| job.later_waves).saturating_add(1);
        // What each wave of a Job's pods can wait, for all of them to end in this time.
        let spare_in = |time: Duration| {
            let work = run_time?.mul_f64(RUN_TIME_RESERVE).saturating_mul(waves);
            Some(time.saturating_sub(work) / waves)
        };
        let time_left =
            earliest([self.time_left, job.and_then(|it| it.time_left_at(self.created))]);
        let next_run = job.and_then(|job| job.next_run_after(self.created));
        let overlap = next_run.filter(|_| job.is_some_and(Job::must_end_before_the_next));
        let deadline = earliest([
            time_left.map(|left| left / TENTH / waves),
            time_left.and_then(spare_in),
            overlap.map(|time| spare_in(time).unwrap_or(time / TENTH / waves)),
            self.framework_limit,
        ]);

        let awake = next_sleep.and_then(|sleep| sleep.duration_since(self.created).ok());
        let ends = [next_run, awake].into_iter().flatten();
        let window = (ends.map(|time| spare_in(time).unwrap_or(time / 2 / waves)))
            .chain(deadline)
            .fold(settings.start_within(), Ord::min);
        let max_wait = settings.max_wait();
        let allowed = deadline.into_iter().fold(max_wait, Ord::min);
        let start_limit = self.created + allowed.max(window);
        WaitLimits {
            patience: run_time.map_or(PATIENCE_WITHOUT_A_RUN_TIME, |it| it / TENTH),
            max_wait,
            deadline: deadline.and_then(|wait| self.created.checked_add(wait)),
            start_limit,
            held_until: self.created + window.saturating_sub(settings.node_lead_time()),
            late: start_limit - allowed / 2,
        }
    }

    pub fn settings_or(&self, fallback: PaceSettings) -> PaceSettings {
        // Only the pod's own annotation can say that it is in no hurry.
        self.settings.unwrap_or(PaceSettings { start_within_seconds: None, ..fallback })
    }
}

fn earliest<const N: usize>(waits: [Option<Duration>; N]) -> Option<Duration> {
    waits.into_iter().flatten().min()
}

impl WaitLimits {
    /// When a pod that has had room since this time stops queueing for a start slot. Even the shortest job
    /// waits for one start before it crowds a node, which halves a flood.
    pub fn release_by(&self, room_since: SystemTime, start_time: Duration) -> SystemTime {
        self.end_of(self.patience.max(start_time.min(PATIENCE_WITHOUT_A_RUN_TIME)), room_since)
    }

    /// The same, however its expected run time may yet change.
    pub fn latest_release(&self, room_since: SystemTime) -> SystemTime {
        self.end_of(Duration::MAX, room_since)
    }

    /// When a wait of `patience` for a start slot ends. The wait, and its cap of `maxWait`, count from when a node
    /// first had room. Otherwise all the pods that were overdue by then would start at once on a new node.
    pub fn end_of(&self, patience: Duration, room_since: SystemTime) -> SystemTime {
        let is_overdue = room_since >= self.start_limit;
        let floor = if is_overdue { PATIENCE_WITHOUT_A_RUN_TIME } else { Duration::ZERO };
        let end = (room_since + patience.min(self.max_wait.max(floor))).max(self.held_until);
        self.deadline.map_or(end, |deadline| end.min(deadline))
    }

    /// Whether something would give up on the pod before an ordinary wait is over.
    pub fn is_urgent(&self, now: SystemTime) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now + self.max_wait)
    }
}
