//! The webhook's two listeners: HTTPS for the API server, and plain HTTP for probes and metrics.

mod admin;
mod listener;
pub(crate) mod logging;
mod metrics;
mod tls;
mod webhook;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum_server::Control;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use self::listener::serve_https;
pub(crate) use self::metrics::Metrics;
pub use self::tls::Identity;
use crate::engine::Snapshot;

/// A review takes microseconds, so whatever is still open after this is an idle or stuck client.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// A server whose ports are bound, so that start-up has nothing left that can fail.
pub(crate) struct Server {
    pub webhook: TcpListener,
    pub admin: TcpListener,
    pub identity: Identity,
    pub snapshot: Snapshot,
    pub metrics: Arc<Metrics>,
}

impl Server {
    /// Serves until a signal. The first one drains, and a second ends the drain.
    pub async fn run(self, on_ready: impl FnOnce()) -> anyhow::Result<()> {
        let mut signals = Signals::new().context("cannot listen for signals")?;
        let control = Control::new();
        let routes = webhook::router(self.snapshot, Arc::clone(&self.metrics));
        let mut webhook =
            tokio::spawn(serve_https(self.webhook, self.identity, routes, control.clone()));
        let mut admin = tokio::spawn(listener::serve_http(self.admin, admin::router(self.metrics)));
        on_ready();

        tokio::select! {
            ended = &mut webhook => return ended?.context("the webhook listener failed"),
            ended = &mut admin => return ended?.context("the admin listener failed"),
            () = signals.next() => tracing::info!("Draining"),
        }
        control.graceful_shutdown(Some(DRAIN_TIME));
        tokio::select! {
            ended = webhook => ended?.context("the webhook listener failed"),
            () = signals.next() => Ok(()),
        }
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn new() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
