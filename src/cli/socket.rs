//! Addresses to listen on.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::Context;
use socket2::{Domain, Socket, Type};

/// The API server opens a connection for each concurrent review, so a burst arrives all at once.
const BACKLOG: i32 = 4096;

/// Also takes `localhost:8443`, and `:8443` for every interface, as Go programs do.
pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let resolved = match text.strip_prefix(':').map(str::parse) {
        Some(Ok(port)) if open((Ipv6Addr::UNSPECIFIED, 0).into()).is_ok() => {
            Some((Ipv6Addr::UNSPECIFIED, port).into())
        }
        Some(Ok(port)) => Some((Ipv4Addr::UNSPECIFIED, port).into()),
        _ => text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)),
    };
    resolved.ok_or("write a host and a port, such as 127.0.0.1:8443")
}

/// Bound, but not yet listening. `[::]` takes IPv4 too.
fn open(address: SocketAddr) -> std::io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

pub fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    open(address)
        .and_then(|socket| socket.listen(BACKLOG).map(|()| socket.into()))
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}
