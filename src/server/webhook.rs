//! `POST /mutate`.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::post;
use http_body_util::BodyExt;

use super::{Metrics, logging};
use crate::admission::{self, Event, Failure, MAX_REVIEW_BYTES};
use crate::engine::Snapshot;

/// Room is made for no more than this on a client's word alone.
const MAX_RESERVED_BYTES: usize = 64 << 10;

struct Webhook {
    snapshot: Snapshot,
    metrics: Arc<Metrics>,
}

pub fn router(snapshot: Snapshot, metrics: Arc<Metrics>) -> Router {
    Router::new().route("/mutate", post(mutate)).with_state(Arc::new(Webhook { snapshot, metrics }))
}

async fn mutate(State(webhook): State<Arc<Webhook>>, body: Body) -> Response {
    let (body, cut_short) = receive(body).await;
    let started = Instant::now();
    let report = |event: Event<'_>| {
        webhook.metrics.count(&event);
        logging::review(&event);
    };
    let answer = match cut_short {
        None => admission::answer_and_report(&webhook.snapshot, &body, &report),
        Some(failure) => admission::fail_open(failure, &body, &report),
    };
    webhook.metrics.observe_duration(started.elapsed());

    let mut response = Response::new(Body::from(answer.body));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // An answer with no uid is of no use to the API server, and an HTTP error tells a person so.
    *response.status_mut() = match cut_short {
        _ if answer.has_uid => StatusCode::OK,
        Some(Failure::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::BAD_REQUEST,
    };
    response
}

/// The body, or its beginning and why there is no more. axum's own limit would drop the beginning,
/// which holds the uid that an answer needs.
async fn receive(mut body: Body) -> (Bytes, Option<Failure>) {
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut received = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else {
            return (received.into(), Some(Failure::Interrupted));
        };
        let Ok(chunk) = frame.into_data() else { continue };
        if received.is_empty() {
            if chunk.len() == announced && announced <= MAX_REVIEW_BYTES {
                return (chunk, None);
            }
            received.reserve(announced.min(MAX_RESERVED_BYTES));
        }
        received.extend_from_slice(&chunk);
        if announced.max(received.len()) > MAX_REVIEW_BYTES {
            return (received.into(), Some(Failure::TooLarge));
        }
    }
    (received.into(), None)
}
