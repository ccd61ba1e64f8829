//! A load generator that does as little as HTTP/1.1 allows, so that the server is what is measured.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub struct Load {
    pub runtime: Runtime,
    connector: TlsConnector,
    request: Arc<[u8]>,
}

pub struct Connection {
    pub stream: TlsStream<TcpStream>,
    request: Arc<[u8]>,
    response: Vec<u8>,
}

pub fn request_head(length: usize) -> String {
    format!(
        "POST /mutate?timeout=2s HTTP/1.1\r\nhost: jobpack\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    )
}

impl Load {
    pub fn new(trusted_pem: &str, body: &[u8]) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(trusted_pem.as_bytes())?)?;
        let config = rustls::ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
        Ok(Self {
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            connector: Arc::new(config).into(),
            request: [request_head(body.len()).as_bytes(), body].concat().into(),
        })
    }

    pub async fn connect(&self, address: SocketAddr) -> Result<Connection> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let stream = self.connector.connect(address.ip().into(), socket).await?;
        Ok(Connection {
            stream,
            request: Arc::clone(&self.request),
            response: Vec::with_capacity(8 << 10),
        })
    }

    pub fn ask_once(&self, address: SocketAddr) -> Result<Vec<u8>> {
        self.runtime.block_on(async { Ok(self.connect(address).await?.ask().await?.to_vec()) })
    }

    /// How many answers came, and in what time. Each must be the same as a lone request's.
    pub fn run(
        &self,
        address: SocketAddr,
        connections: usize,
        duration: Duration,
    ) -> Result<(u64, Duration)> {
        let expected: Arc<[u8]> = self.ask_once(address)?.into();
        self.runtime.block_on(async {
            // A generator that sleeps makes the server pay to wake it, and only the slower server
            // would let it sleep. This keeps it polling for both.
            let awake = tokio::spawn(async {
                loop {
                    tokio::task::yield_now().await;
                }
            });
            let mut open = Vec::new();
            for _ in 0..connections {
                open.push(self.connect(address).await?);
            }
            let started = Instant::now();
            let mut clients = JoinSet::new();
            for mut connection in open {
                let expected = Arc::clone(&expected);
                clients.spawn(async move {
                    let mut answers = 0;
                    while started.elapsed() < duration {
                        ensure!(
                            connection.ask().await? == &*expected,
                            "an answer differed under load"
                        );
                        answers += 1;
                    }
                    Ok(answers)
                });
            }
            let answers = clients.join_all().await;
            awake.abort();
            Ok((answers.into_iter().sum::<Result<u64>>()?, started.elapsed()))
        })
    }
}

impl Connection {
    pub async fn ask(&mut self) -> Result<&[u8]> {
        self.stream.write_all(&self.request).await?;
        self.stream.flush().await?;
        self.response.clear();
        loop {
            ensure!(
                self.stream.read_buf(&mut self.response).await? > 0,
                "the server closed the connection"
            );
            let Some(head_end) = self.response.windows(4).position(|bytes| bytes == b"\r\n\r\n")
            else {
                continue;
            };
            let head = std::str::from_utf8(&self.response[..head_end])?;
            ensure!(head.starts_with("HTTP/1.1 200"), "the server answered {head}");
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let length: usize = length.context("the answer has no length")?.parse()?;
            if self.response.len() >= head_end + 4 + length {
                return Ok(&self.response[head_end + 4..]);
            }
        }
    }
}
