//! Probes and metrics, on a port of their own so that they need no certificate.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::Metrics;

pub fn router(metrics: Arc<Metrics>) -> Router {
    // This port opens only once policies are loaded and the webhook's port is bound, and the
    // process ends with either listener. So to answer at all is to be both alive and ready.
    let ok = get(async || "ok\n");
    Router::new()
        .route("/healthz", ok.clone())
        .route("/readyz", ok)
        .route("/metrics", get(scrape))
        .with_state(metrics)
}

async fn scrape(State(metrics): State<Arc<Metrics>>) -> Response {
    match metrics.encode() {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
