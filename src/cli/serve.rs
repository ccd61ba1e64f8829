//! `jobpack serve`.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde_json::json;
use tempfile::NamedTempFile;
use tracing::level_filters::LevelFilter;

use super::{Verdict, config, tell};
use crate::engine::Snapshot;
use crate::policy::{PolicySet, lint};
use crate::server::{Identity, Metrics, Server, logging};
use crate::usage::LoadedTable;

/// The API server opens a connection for each concurrent review, so a burst arrives all at once.
const BACKLOG: u32 = 4096;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to serve `POST /mutate` over HTTPS
    #[arg(long, value_name = "ADDRESS", env = "JOBPACK_LISTEN", default_value = "127.0.0.1:8443", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics over HTTP
    #[arg(long, value_name = "ADDRESS", env = "JOBPACK_ADMIN_LISTEN", default_value = "127.0.0.1:8080", value_parser = address)]
    admin_listen: SocketAddr,
    /// The certificate chain, as PEM [default: a throw-away certificate]
    #[arg(long, value_name = "FILE", env = "JOBPACK_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, as PEM
    #[arg(long, value_name = "FILE", env = "JOBPACK_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How to write logs, which go to standard error
    #[arg(long, value_name = "FORMAT", env = "JOBPACK_LOG_FORMAT", default_value = "auto")]
    log_format: logging::Format,
    /// error, warn, info, or debug for a line about each review
    #[arg(long, value_name = "LEVEL", env = "JOBPACK_LOG_LEVEL", default_value = "info")]
    log_level: LevelFilter,
    #[command(flatten)]
    config: config::Args,
}

/// Also takes `localhost:8443`, and `:8443` for every interface, as Go programs do.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text =
        text.strip_prefix(':').map_or_else(|| text.to_owned(), |port| format!("0.0.0.0:{port}"));
    let resolved =
        text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    resolved.ok_or("write a host and a port, such as 127.0.0.1:8443")
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        self.config.claim_stdin(&[]);
        let policies = match self.config.policies() {
            Ok(policies) => policies,
            Err(errors) => {
                errors.iter().for_each(tell);
                return Ok(Verdict::Findings);
            }
        };
        let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
        runtime.block_on(self.serve(policies))?;
        Ok(Verdict::Fine)
    }

    async fn serve(self, policies: PolicySet) -> anyhow::Result<()> {
        let Self { listen, admin_listen, tls_cert, tls_key, log_format, log_level, config } = self;
        let log = logging::start(log_format, log_level);
        let usage = load_usage(&config);
        for warning in lint::warnings(&policies, &usage.table) {
            tracing::warn!(%warning, "Unwise policy");
        }
        let snapshot = Snapshot::new(policies, usage.table, &config.namespace);
        let metrics = Arc::new(Metrics::new(&snapshot, usage.rejected_rows, log.dropped.clone())?);

        let (identity, throw_away_pem) = match tls_cert.zip(tls_key) {
            Some((certificate, key)) => (Identity::from_files(&certificate, &key)?, None),
            None => {
                Identity::throw_away(listen.ip()).map(|(identity, pem)| (identity, Some(pem)))?
            }
        };
        let (webhook, admin) = (bind(listen, "--listen")?, bind(admin_listen, "--admin-listen")?);
        let (listen, admin_listen) = (webhook.local_addr()?, admin.local_addr()?);
        let trust_file = throw_away_pem.as_deref().and_then(|pem| save_for_clients(pem).ok());

        let (policies, usage_rows) = (
            snapshot.policies.all().len(),
            snapshot.usage.as_ref().map_or(0, |usage| usage.row_count()),
        );
        let announce = || {
            let version = env!("CARGO_PKG_VERSION");
            if throw_away_pem.is_some() {
                print_request_to_try(listen, trust_file.as_ref());
            }
            tracing::info!(%listen, %admin_listen, policies, usage_rows, version, "Serving");
        };
        Server { webhook, admin, identity, snapshot, metrics }.run(announce).await
    }
}

/// Packing and protection do not depend on the table, so they go on without it.
fn load_usage(config: &config::Args) -> LoadedTable {
    let mut usage = config.usage().unwrap_or_else(|error| {
        tracing::error!(%error, "Serving without the usage table");
        LoadedTable::default()
    });
    // Draining them frees the file's text, which they keep for their snippets.
    for finding in usage.diagnostics.drain(..) {
        tracing::warn!(%finding, row_dropped = finding.is_error(), "Bad usage row");
    }
    usage
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let open = || {
        let socket = match address {
            SocketAddr::V4(_) => tokio::net::TcpSocket::new_v4()?,
            SocketAddr::V6(_) => tokio::net::TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)?.into_std()
    };
    open()
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))
}

/// The file holds no key, and is removed on exit.
fn save_for_clients(pem: &str) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("jobpack-").suffix(".crt").tempfile()?;
    file.write_all(pem.as_bytes())?;
    Ok(file)
}

fn print_request_to_try(mut address: SocketAddr, trust_file: Option<&NamedTempFile>) {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let trust = trust_file.map_or("--insecure".to_owned(), |file| {
        format!("--cacert '{}'", file.path().display().to_string().replace('\'', r"'\''"))
    });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1",
        "kind": {"version": "v1", "kind": "Pod"},
        "operation": "CREATE",
        "namespace": "default",
        "object": {
            "metadata": {"ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "hello"}]},
            "spec": {"containers": [{"name": "app", "image": "busybox"}]},
        },
    }});
    // The server is of use even if nobody reads its output.
    let _ = writeln!(
        io::stdout(),
        "Using a throw-away certificate. Send a Job's pod; the answer holds its patch in base64:\n\n\
         curl -sS {trust} https://{address}/mutate -H 'Content-Type: application/json' -d '{review}'\n"
    );
}
