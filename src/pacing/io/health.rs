//! What goes wrong in pacing. The election writes it on the Lease, so that the webhook stops gating.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;

use super::refusals::Refusal;
use crate::pacing::{NamespaceVerdict, timestamp};
use crate::runtime::lease::Term;

/// For how long no pod is gated in a namespace, unless a gate is removed there. Once its stuck pods
/// are deleted, only another stuck pod could show that it still refuses.
const REFUSAL_LASTS: Duration = Duration::from_secs(7 * 24 * 3600);
const FAILURE_LASTS: Duration = Duration::from_secs(300);

/// Changes to the Lease's list of refusing namespaces. `None` takes one off.
pub type RefusalEdits = BTreeMap<String, Option<Refusal>>;

pub struct Health {
    /// Tells the election that the Lease should be written now.
    pub urgent_edit: Notify,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    /// Failures that go on for this long pause pacing. Those further apart are separate accidents.
    term: Term,
    failures: Option<Streak>,
    planned: Option<Instant>,
    /// As the Lease has them.
    refusing: BTreeSet<String>,
    edits: RefusalEdits,
}

#[derive(Clone, Copy)]
struct Streak {
    first: Instant,
    last: Instant,
    what: &'static str,
}

impl Status {
    fn streak(&self, now: Instant) -> Option<Streak> {
        self.failures.filter(|streak| now.duration_since(streak.last) < self.term.0)
    }

    fn fail(&mut self, what: &'static str, now: Instant) {
        let first = self.streak(now).map_or(now, |streak| streak.first);
        self.failures = Some(Streak { first, last: now, what });
    }

    fn trouble(&self, now: Instant) -> Option<&'static str> {
        if self.planned.is_some_and(|planned| now.duration_since(planned) >= self.term.0) {
            return Some("planning has stopped");
        }
        let streak = self.streak(now)?;
        (streak.last.duration_since(streak.first) >= self.term.0).then_some(streak.what)
    }
}

impl Health {
    pub fn new(term: Term) -> Self {
        Self { urgent_edit: Notify::new(), status: Status { term, ..Status::default() }.into() }
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a replica that does not lead. It may have been cut off from the API server, which is no
    /// reason to pause once that is back.
    pub fn forget_failures(&self) {
        let mut status = self.status();
        (status.failures, status.planned) = (None, None);
    }

    pub fn note_failure(&self, what: &'static str) {
        self.status().fail(what, Instant::now());
    }

    pub(super) fn note_plan(&self) {
        self.status().planned = Some(Instant::now());
    }

    pub(super) fn note_verdict(
        &self,
        namespace: String,
        verdict: NamespaceVerdict,
        answer: String,
    ) {
        let mut status = self.status();
        let is_listed = match status.edits.get(&namespace) {
            Some(edit) => edit.is_some(),
            None => status.refusing.contains(&namespace),
        };
        let lasts = match verdict {
            NamespaceVerdict::Allows if !is_listed => return,
            NamespaceVerdict::Allows => None,
            NamespaceVerdict::Refuses => Some(REFUSAL_LASTS),
            NamespaceVerdict::Fails => Some(FAILURE_LASTS),
        };
        if is_listed != lasts.is_some() {
            self.urgent_edit.notify_one();
            match lasts {
                Some(_) => tracing::error!(
                    namespace,
                    "A gate cannot be removed, so new pods there are not paced"
                ),
                None => tracing::info!(namespace, "Gates can be removed again"),
            }
        }
        let until = lasts.map(|lasts| timestamp(SystemTime::now() + lasts));
        status.edits.insert(namespace, until.map(|until| Refusal { until, answer }));
    }

    pub fn edits(&self) -> RefusalEdits {
        self.status().edits.clone()
    }

    /// `done` are those of [`Self::edits`] that need no more attention.
    pub fn set_refusing(&self, refusing: BTreeSet<String>, done: &RefusalEdits) {
        let mut status = self.status();
        status.refusing = refusing;
        status.edits.retain(|namespace, edit| done.get(namespace) != Some(edit));
    }

    /// Why no more pods should be gated.
    pub fn trouble(&self) -> Option<&'static str> {
        self.status().trouble(Instant::now())
    }
}

#[test]
fn only_failures_that_go_on_are_trouble_and_it_ends_with_them() {
    let (start, mut status) = (Instant::now(), Status::default());
    let at = |second| start + Duration::from_secs(second);
    let mut fail_at = |second| {
        status.fail("failing", at(second));
        status.trouble(at(second))
    };
    assert_eq!([0, 20, 30, 35].map(&mut fail_at), [None, None, None, Some("failing")]);
    assert_eq!([49, 50].map(|second| status.trouble(at(second))), [Some("failing"), None]);
}

#[test]
fn a_controller_that_no_longer_plans_is_in_trouble() {
    let start = Instant::now();
    let status = Status { planned: Some(start), ..Status::default() };
    let seen = [14, 15].map(|second| status.trouble(start + Duration::from_secs(second)));
    assert_eq!(seen, [None, Some("planning has stopped")]);
}
