//! While this replica leads, keeps the pools as their schedules and holds say.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use arc_swap::ArcSwap;
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use prometheus::IntCounter;

use super::events::EventRecorder;
use super::metrics::OffHoursMetrics;
use super::pools::PoolClient;
use super::round::{Outcome, Round};
use crate::k8s::duration::system_time;
use crate::policy::files;
use crate::policy::schedule::Schedule;
use crate::runtime::api::CallError;
use crate::runtime::clock;
use crate::runtime::leadership::Feature;
use crate::runtime::registry::Registry;
use crate::runtime::reload::{Poll, WatchedFiles, lines};

/// On a large cluster, rounds take no more than a fifth of the time.
const PAUSE_PER_ROUND_TIME: u32 = 4;
/// But a wake is not put off for longer than this.
const MOST_INTERVALS_IN_A_PAUSE: u32 = 6;
/// Helm deletes the ConfigMap a moment before it takes our rights to it. One that we made again in that
/// moment would not belong to the release, and Helm would refuse to turn off-hours on again.
const CONFIG_MAP_RETURNS_AFTER: SignedDuration = SignedDuration::from_mins(1);

pub struct OffHours {
    /// One that does not retry.
    pub client: Client,
    pub paths: Vec<PathBuf>,
    pub watched: WatchedFiles,
    pub schedules: Vec<Schedule>,
    pub interval: Duration,
}

pub struct OffHoursReconciler {
    schedules: Arc<ArcSwap<Vec<Schedule>>>,
    tell_next_sleep: Box<dyn Fn(Option<SystemTime>) + Send + Sync>,
    pools: PoolClient,
    recorder: EventRecorder,
    interval: Duration,
    metrics: OffHoursMetrics,
    errors: IntCounter,
    config_map_last_seen: Option<Timestamp>,
}

impl OffHours {
    /// Also gives the poll that reloads the schedules. An edit that has a fault changes nothing, so no
    /// pool is woken or stopped by a typing error.
    pub fn start(
        self,
        namespace: &str,
        registry: &Registry,
        tell_next_sleep: impl Fn(Option<SystemTime>) + Send + Sync + 'static,
    ) -> prometheus::Result<(OffHoursReconciler, Poll)> {
        let Self { client, paths, watched, schedules, interval } = self;
        let metrics = OffHoursMetrics::new(registry)?;
        metrics.show(&schedules, None);
        let are_in_use = metrics.are_files_in_use.clone();
        are_in_use.set(watched.are_in_use().into());
        let current = Arc::new(ArcSwap::from_pointee(schedules));
        let edited = Arc::clone(&current);
        let poll = watched.on_change(
            move || files::schedules(&paths).map_err(lines),
            move |schedules| {
                tracing::info!(source = "schedules", count = schedules.len(), "Reloaded");
                edited.store(schedules.into());
            },
            move |worked| are_in_use.set(worked.into()),
        );
        let (pools, recorder) = (PoolClient::new(&client, namespace), EventRecorder::new(&client));
        let reconciler = OffHoursReconciler {
            schedules: current,
            tell_next_sleep: Box::new(tell_next_sleep),
            pools,
            recorder,
            interval,
            metrics,
            errors: registry.api_errors("off_hours"),
            config_map_last_seen: None,
        };
        Ok((reconciler, poll))
    }
}

/// A round can end after any write.
impl Feature for OffHoursReconciler {
    async fn lead(&mut self) {
        // With no schedule, a leader looks only until it has woken what an earlier one left asleep.
        let mut may_have_work = true;
        loop {
            let (started, schedules) = (Instant::now(), self.schedules.load_full());
            let sleeps = schedules.iter().filter_map(|it| it.calendar.next_sleep(clock::now()));
            (self.tell_next_sleep)(sleeps.min().and_then(system_time));
            let mut outcomes = None;
            may_have_work |= !schedules.is_empty();
            if may_have_work {
                match self.round(&schedules).await {
                    Ok(of_round) => {
                        may_have_work = !of_round.is_empty();
                        outcomes = Some(of_round);
                    }
                    // The chart grants the rights only with `offHours.enabled`.
                    Err(error) if schedules.is_empty() && is_forbidden(&error) => {
                        may_have_work = false
                    }
                    Err(error) => self.fail(&error),
                }
            }
            self.metrics.show(&schedules, outcomes.as_deref());
            let longest = self.interval.saturating_mul(MOST_INTERVALS_IN_A_PAUSE);
            let pause = (started.elapsed() * PAUSE_PER_ROUND_TIME).clamp(self.interval, longest);
            tokio::time::sleep(pause).await;
        }
    }

    fn stand_down(&mut self) {
        self.metrics.show(&self.schedules.load(), None);
    }
}

impl OffHoursReconciler {
    async fn round(&mut self, schedules: &[Schedule]) -> anyhow::Result<Vec<Outcome>> {
        let (survey, config_map) = self.pools.survey(!schedules.is_empty()).await?;
        let now = clock::now();
        let stale_holds = survey.stale_holds(schedules, now);
        let published = survey.to_publish(schedules, now);
        let was_just_deleted = !config_map.exists()
            && self
                .config_map_last_seen
                .is_some_and(|it| now.duration_since(it) < CONFIG_MAP_RETURNS_AFTER);
        if config_map.exists() {
            self.config_map_last_seen = Some(now);
        }
        if !was_just_deleted
            && let Err(error) =
                self.pools.config_map.keep(&config_map, published, &stale_holds).await
        {
            self.fail(&error);
        }
        let round = Round { pools: &self.pools, schedules, only: None, now };
        let outcomes = round.act(&survey).await;
        let failures = outcomes.iter().flat_map(|outcome| &outcome.work.failures);
        failures.filter(|failure| !failure.error.is_put_off()).for_each(|_| self.errors.inc());
        self.recorder.record(&outcomes).await;
        Ok(outcomes)
    }

    fn fail(&self, error: &anyhow::Error) {
        self.errors.inc();
        tracing::warn!(error = format!("{error:#}"), "Cannot keep the off-hours schedules");
    }
}

fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(CallError::is_forbidden)
}
