//! Probes and metrics, on a port of their own so that they need no certificate.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::Live;

pub fn router(live: Arc<Live>) -> Router {
    Router::new()
        // The process ends with any of its tasks, so to answer at all is to be alive.
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .with_state(live)
}

async fn readiness(State(live): State<Arc<Live>>) -> Response {
    match live.why_unready() {
        None => "ok\n".into_response(),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")).into_response(),
    }
}

async fn scrape(State(live): State<Arc<Live>>) -> Response {
    live.metrics.state.ready.set(live.why_unready().is_none().into());
    match live.metrics.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
