//! What the pacer, the election and the probes tell each other.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Metrics;
use crate::daemon::admin::Probed;

/// Failures that go on for this long pause pacing. Those further apart are separate accidents.
const TROUBLE_AFTER: Duration = Duration::from_secs(15);

pub struct Health {
    pub(super) metrics: Metrics,
    facts: Mutex<Facts>,
}

#[derive(Default)]
struct Facts {
    is_synced: bool,
    leads_until: Option<Instant>,
    failures: Option<Streak>,
}

#[derive(Clone, Copy)]
struct Streak {
    first: Instant,
    last: Instant,
    what: &'static str,
}

impl Facts {
    fn streak(&self, now: Instant) -> Option<Streak> {
        self.failures.filter(|streak| now.duration_since(streak.last) < TROUBLE_AFTER)
    }

    fn fail(&mut self, what: &'static str, now: Instant) {
        let first = self.streak(now).map_or(now, |streak| streak.first);
        self.failures = Some(Streak { first, last: now, what });
    }

    fn trouble(&self, now: Instant) -> Option<&'static str> {
        let streak = self.streak(now)?;
        (streak.last.duration_since(streak.first) >= TROUBLE_AFTER).then_some(streak.what)
    }
}

impl Health {
    pub fn new(metrics: Metrics) -> Self {
        Self { metrics, facts: Mutex::default() }
    }

    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set_synced(&self) {
        self.facts().is_synced = true;
    }

    pub(super) fn is_synced(&self) -> bool {
        self.facts().is_synced
    }

    pub(super) fn lead_until(&self, end: Option<Instant>) {
        self.facts().leads_until = end;
    }

    pub(super) fn leads(&self) -> bool {
        self.facts().leads_until.is_some_and(|end| Instant::now() < end)
    }

    pub(super) fn note_failure(&self, what: &'static str) {
        self.facts().fail(what, Instant::now());
    }

    /// Why no more pods should be gated.
    pub(super) fn trouble(&self) -> Option<&'static str> {
        self.facts().trouble(Instant::now())
    }
}

impl Probed for Health {
    /// A replica that stands by is ready, or a rolling update would never end.
    fn why_unready(&self) -> Option<&'static str> {
        (!self.is_synced()).then_some("the cluster has not been read yet")
    }

    fn scrape(&self) -> prometheus::Result<String> {
        self.metrics.leader.set(self.leads().into());
        self.metrics.paused.set((self.leads() && self.trouble().is_some()).into());
        self.metrics.registry.encode()
    }
}

#[test]
fn only_failures_that_go_on_are_trouble_and_it_ends_with_them() {
    let (start, mut facts) = (Instant::now(), Facts::default());
    let at = |second| start + Duration::from_secs(second);
    let mut fail_at = |second| {
        facts.fail("failing", at(second));
        facts.trouble(at(second))
    };
    assert_eq!([0, 20, 30, 35].map(&mut fail_at), [None, None, None, Some("failing")]);
    assert_eq!([49, 50].map(|second| facts.trouble(at(second))), [Some("failing"), None]);
}
