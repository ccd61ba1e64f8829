//! What bounds the wait of a Job's pods and cannot be seen on them: its deadline, and its next run.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::Deserialize;

use super::cron_job::CronJob;
use crate::k8s::duration;
use crate::k8s::object::Metadata;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// The Job controller creates the first pods before it records this.
    started: Option<SystemTime>,
    pub(super) allowed: Option<Duration>,
    scheduled: Option<ScheduledRun>,
    /// Of pods, which can start only once the present ones have ended.
    pub(super) later_waves: u32,
}

#[derive(Clone, Debug, PartialEq)]
struct ScheduledRun {
    /// Its uid.
    cron_job: Box<str>,
    created: Timestamp,
    /// `None` while the schedule is not known.
    next: Option<SystemTime>,
    allows_overlap: bool,
}

impl Job {
    /// `None` if it has neither, or has ended.
    pub fn read(json: &str) -> serde_json::Result<Option<Self>> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Object {
            metadata: Metadata,
            spec: Spec,
            status: Status,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            active_deadline_seconds: Option<u64>,
            completions: Option<u32>,
            parallelism: Option<u32>,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Status {
            start_time: Option<Timestamp>,
            completion_time: Option<Timestamp>,
            succeeded: Option<u32>,
        }

        let Object { metadata, spec, status } = serde_json::from_str(json)?;
        let left =
            spec.completions.unwrap_or(1).saturating_sub(status.succeeded.unwrap_or_default());
        let job = Self {
            later_waves: left.saturating_sub(1) / spec.parallelism.unwrap_or(1).max(1),
            started: status.start_time.and_then(duration::system_time),
            allowed: spec.active_deadline_seconds.map(Duration::from_secs),
            scheduled: metadata.owner("CronJob").map(|owner| ScheduledRun {
                cron_job: owner.uid.as_str().into(),
                created: metadata.creation_timestamp.unwrap_or_default(),
                next: None,
                allows_overlap: true,
            }),
        };
        let bounds_a_wait = job.allowed.is_some() || job.scheduled.is_some();
        Ok((bounds_a_wait && status.completion_time.is_none()).then_some(job))
    }

    /// One of a CronJob that runs next at this time.
    pub(crate) fn followed_at(next: SystemTime) -> Self {
        let (cron_job, created) = Default::default();
        Self {
            scheduled: Some(ScheduledRun {
                cron_job,
                created,
                next: Some(next),
                allows_overlap: true,
            }),
            ..Self::default()
        }
    }

    pub(super) fn cron_job(&self) -> Option<&str> {
        Some(&self.scheduled.as_ref()?.cron_job)
    }

    pub(super) fn follow(&mut self, cron_job: &CronJob) {
        if let Some(run) = &mut self.scheduled {
            run.next = cron_job.schedule.next_run(run.created);
            run.allows_overlap = cron_job.allows_overlap;
        }
    }

    pub(super) fn must_end_before_the_next(&self) -> bool {
        self.scheduled.as_ref().is_some_and(|run| !run.allows_overlap && run.next.is_some())
    }

    pub(super) fn time_left_at(&self, moment: SystemTime) -> Option<Duration> {
        let spent = self.started.and_then(|started| moment.duration_since(started).ok());
        Some(self.allowed?.saturating_sub(spent.unwrap_or_default()))
    }

    /// `None` if it has no CronJob. A run that cannot be foreseen may come at once.
    pub(super) fn next_run_after(&self, moment: SystemTime) -> Option<Duration> {
        let next = self.scheduled.as_ref()?.next;
        Some(next.and_then(|next| next.duration_since(moment).ok()).unwrap_or_default())
    }
}
