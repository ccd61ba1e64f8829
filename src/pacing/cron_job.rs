//! When a CronJob runs next, and whether that may overlap the present run.

use std::time::{Duration, SystemTime};

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::Deserialize;

use crate::k8s::duration;
use crate::policy::schedule::calendar::{next, parse_cron};

#[derive(Clone, Debug, PartialEq)]
pub struct CronJob {
    pub(super) schedule: Schedule,
    /// If not, the next run replaces this one, or is skipped.
    pub(super) allows_overlap: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    Every(Duration),
    At(Box<Cron>, TimeZone),
}

impl CronJob {
    /// `None` if its schedule cannot be read, or never comes.
    pub fn read(json: &str) -> serde_json::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Object {
            spec: Spec,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Spec {
            schedule: String,
            time_zone: Option<String>,
            concurrency_policy: Option<String>,
        }
        let Object { spec } = serde_json::from_str(json)?;
        let allows_overlap = spec.concurrency_policy.is_none_or(|policy| policy == "Allow");
        let schedule = Schedule::parse(spec.schedule.trim(), spec.time_zone.as_deref());
        Ok(schedule.map(|schedule| Self { schedule, allows_overlap }))
    }
}

impl Schedule {
    /// Without a zone, the schedule is in kube-controller-manager's, which is usually UTC.
    fn parse(schedule: &str, zone: Option<&str>) -> Option<Self> {
        let zoned =
            ["CRON_TZ=", "TZ="].iter().find_map(|it| schedule.strip_prefix(it)?.split_once(' '));
        let (zone, schedule) = zoned.unwrap_or((zone.unwrap_or("UTC"), schedule));
        if let Some(period) = schedule.strip_prefix("@every ") {
            return duration::parse_go(period.trim()).map(Self::Every);
        }
        let cron = parse_cron(&schedule.replace('?', "*")).ok()?;
        Some(Self::At(cron.into(), TimeZoneDatabase::bundled().get(zone).ok()?))
    }

    pub(super) fn next_run(&self, after: Timestamp) -> Option<SystemTime> {
        match self {
            Self::Every(period) => duration::system_time(after)?.checked_add(*period),
            Self::At(cron, zone) => {
                duration::system_time(zone.to_timestamp(next(cron, zone.to_datetime(after))?).ok()?)
            }
        }
    }
}

#[test]
fn the_next_run_follows_from_each_form_of_schedule() {
    for (schedule, zone, minutes) in [
        ("*/20 * * * *", None, Some(20)),
        ("@hourly", None, Some(60)),
        ("@every 1h30m", None, Some(90)),
        ("0 3 ? * *", Some("Europe/Berlin"), Some(120)),
        ("CRON_TZ=Asia/Tokyo 0 10 * * *", None, Some(60)),
        ("0 3 * * *", Some("Mars/Olympus"), None),
        ("often", None, None),
    ] {
        let next =
            Schedule::parse(schedule, zone).and_then(|it| it.next_run(Timestamp::UNIX_EPOCH));
        let seconds = next.map(|it| it.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs());
        assert_eq!(seconds, minutes.map(|minutes| minutes * 60), "{schedule}");
    }
}
