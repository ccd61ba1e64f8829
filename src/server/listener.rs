//! Socket, TLS and HTTP settings, apart from any route.

use std::io;
use std::net::TcpListener;
use std::time::Duration;

use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{Address, Control, Handle, Server};
use hyper_util::rt::TokioTimer;

use super::Identity;

const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// This also closes idle connections. It is above the 90 s after which Go's client closes them, so
/// the API server never sends a review into a connection that is being closed.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);

/// Serves routes as the webhook is served: over TLS, in HTTP/1.1 and HTTP/2, with keep-alive.
///
/// # Errors
///
/// When the listener cannot be used. A connection that fails is only logged.
pub async fn serve_https(
    listener: TcpListener,
    identity: Identity,
    routes: Router,
    control: Control,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let acceptor =
        RustlsAcceptor::new(RustlsConfig::from_config(identity.config)).acceptor(NoDelayAcceptor);
    let server = axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .handle(Handle::with_control(control))
        .accept_error_handler(|peer, error| match error.kind() {
            // Port checks connect and leave.
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {}
            _ => tracing::warn!(%error, peer = peer.map(tracing::field::display), "Connection failed"),
        });
    with_timeouts(server).serve(routes.into_make_service()).await
}

pub async fn serve_http(listener: TcpListener, routes: Router) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    with_timeouts(axum_server::from_tcp(listener)?).serve(routes.into_make_service()).await
}

fn with_timeouts<A: Address, Acceptor>(mut server: Server<A, Acceptor>) -> Server<A, Acceptor> {
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    server.first_request_timeout(FIRST_REQUEST_TIMEOUT)
}
