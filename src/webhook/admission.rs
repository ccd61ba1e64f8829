//! An AdmissionReview in, an AdmissionReview out. The answer is always "allowed".

mod complexity;
mod dry_run;
mod event;
mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::value::RawValue;

pub(crate) use self::event::{Event, Failure, Irrelevance};
pub(crate) use self::wire::{Request, Review};
use crate::engine::{self, Snapshot};
use crate::k8s::names;
use crate::k8s::pod::Pod;

/// Two objects of the API server's own 3 MiB limit, and the envelope.
pub(crate) const MAX_REVIEW_BYTES: usize = 7 << 20;

/// The response to send.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// An AdmissionReview, as JSON.
    pub body: Vec<u8>,
    /// False when the request's uid could not be found, so that the API server cannot use it.
    pub has_uid: bool,
}

/// Answers the body of a request to `/mutate`.
pub fn answer(snapshot: &Snapshot, body: &[u8]) -> Answer {
    answer_and_report(snapshot, body, &|_| {})
}

pub(crate) fn answer_and_report(
    snapshot: &Snapshot,
    body: &[u8],
    report: &dyn Fn(Event<'_>),
) -> Answer {
    // Nothing that is shared is written during a review, so a panic leaves nothing half done.
    let attempt = catch_unwind(AssertUnwindSafe(|| try_answer(snapshot, body, report)));
    match attempt.unwrap_or(Err(Failure::Panic)) {
        Ok(body) => Answer { body, has_uid: true },
        Err(failure) => fail_open(failure, body, report),
    }
}

/// Allows the request unpatched, given as much of its body as there is.
pub(crate) fn fail_open(failure: Failure, body: &[u8], report: &dyn Fn(Event<'_>)) -> Answer {
    let uid = wire::salvage_uid(body);
    report(Event::Failed { uid: uid.unwrap_or_default(), failure });
    let warning = format!("jobpack changed nothing: {failure}");
    Answer { body: wire::allow(uid.unwrap_or_default(), None, &[warning]), has_uid: uid.is_some() }
}

fn try_answer(
    snapshot: &Snapshot,
    body: &[u8],
    report: &dyn Fn(Event<'_>),
) -> Result<Vec<u8>, Failure> {
    // Nearly every review is of a new pod, so reading it as one saves a second scan of the body.
    if complexity::is_surely_within_bounds(body)
        && let Ok(Review { request }) = serde_json::from_slice::<Review<'_, Pod<'_>>>(body)
        && let (None, Some(pod)) = (request.irrelevance(), &request.object)
    {
        return Ok(answer_pod(snapshot, &request, pod, report));
    }

    let Review { request } = serde_json::from_slice::<Review<'_, &RawValue>>(body)
        .map_err(|error| Failure::MalformedReview { line: error.line(), column: error.column() })?;
    let is_read = request.irrelevance().is_none() || request.is_job_dry_run();
    if is_read && request.object.is_some_and(|json| !complexity::is_within_bounds(json.get())) {
        return Err(Failure::TooComplex);
    }
    let (event, warnings) = match (request.irrelevance(), request.object) {
        (None, pod) => {
            let pod = pod.and_then(|pod| serde_json::from_str(pod.get()).ok());
            return Ok(answer_pod(snapshot, &request, &pod.ok_or(Failure::MalformedPod)?, report));
        }
        (_, Some(job)) if request.is_job_dry_run() => {
            (Event::Explained, dry_run::warnings(snapshot, &request, job)?)
        }
        (Some(irrelevance), _) => (Event::Passed(irrelevance), Vec::new()),
    };
    report(event);
    Ok(wire::allow(&request.uid, None, &warnings))
}

fn answer_pod<T>(
    snapshot: &Snapshot,
    request: &Request<'_, T>,
    pod: &Pod<'_>,
    report: &dyn Fn(Event<'_>),
) -> Vec<u8> {
    let namespace = request.namespace_or(pod.namespace());
    let decision = engine::decide(snapshot, namespace, pod);
    let mut warnings: Vec<_> = decision.opt_out_warning().into_iter().collect();
    if !warnings.is_empty() && pod.annotation(names::SKIP) == Some(names::DOCTOR) {
        warnings.push(snapshot.hashes.warning());
    }
    warnings.extend(decision.window_warning());
    let body = wire::allow(&request.uid, decision.patch.as_deref(), &warnings);
    report(Event::Decided {
        uid: &request.uid,
        namespace,
        pod,
        is_dry_run: request.dry_run == Some(true),
        decision: &decision,
    });
    body
}

#[cfg(test)]
mod tests;
