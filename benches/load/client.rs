//! A load generator that does as little as HTTP/1.1 allows, so that the server is what is measured.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use httparse::Status;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::endpoint::Endpoint;

/// Says whether an answer is the right one to a review.
pub type Check = fn(&Value, &[u8]) -> Result<()>;

struct Exchange {
    review: Value,
    request: Vec<u8>,
    /// One that has passed the check, so that the same bytes again need none.
    good_answer: Option<Vec<u8>>,
}

/// For one endpoint.
#[derive(Clone)]
pub struct Client {
    connector: TlsConnector,
    address: SocketAddr,
    host: ServerName<'static>,
    path: String,
    check: Check,
    exchanges: Arc<[Exchange]>,
}

pub struct Connection {
    pub stream: TlsStream<TcpStream>,
    received: Vec<u8>,
    body: Vec<u8>,
}

impl Client {
    /// Has each review answered once, and checks the answers.
    pub async fn new(endpoint: &Endpoint, reviews: &[Value], check: Check) -> Result<Self> {
        let mut client = Self::untried(endpoint, reviews, check)?;
        let mut connection = client.connect().await?;
        for exchange in Arc::get_mut(&mut client.exchanges).context("not yet shared")? {
            let answer = connection.send(&exchange.request).await?;
            check(&exchange.review, answer).with_context(|| endpoint.name.clone())?;
            exchange.good_answer = Some(answer.to_vec());
        }
        Ok(client)
    }

    /// Sends nothing yet.
    pub fn untried(endpoint: &Endpoint, reviews: &[Value], check: Check) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(endpoint.trusted_pem.as_bytes()) {
            roots.add(certificate?)?;
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let mut config = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // The API server resumes no sessions.
        config.resumption = rustls::client::Resumption::disabled();
        let mut client = Self {
            connector: Arc::new(config).into(),
            address: endpoint.address()?,
            host: endpoint.url.host_str().unwrap_or_default().to_owned().try_into()?,
            path: endpoint.url.path().to_owned(),
            check,
            exchanges: Arc::default(),
        };
        let exchange = |review: &Value| {
            let body = review.to_string();
            let request = (client.request_head(body.len()) + &body).into_bytes();
            Exchange { review: review.clone(), request, good_answer: None }
        };
        client.exchanges = reviews.iter().map(exchange).collect();
        Ok(client)
    }

    pub fn request_head(&self, length: usize) -> String {
        let Self { path, address, .. } = self;
        format!(
            "POST {path}?timeout=2s HTTP/1.1\r\nhost: {address}\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
        )
    }

    pub async fn connect(&self) -> Result<Connection> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        let stream = self.connector.connect(self.host.clone(), socket).await?;
        Ok(Connection { stream, received: Vec::with_capacity(8 << 10), body: Vec::new() })
    }

    pub async fn open(&self, connections: usize) -> Result<Vec<Connection>> {
        let mut open = Vec::new();
        for _ in 0..connections {
            open.push(self.connect().await?);
        }
        Ok(open)
    }

    /// Counts round and round.
    fn exchange(&self, nth: usize) -> &Exchange {
        &self.exchanges[nth % self.exchanges.len()]
    }

    /// Sends the nth review. The connection keeps the answer.
    pub async fn send(&self, connection: &mut Connection, nth: usize) -> Result<()> {
        connection.send(&self.exchange(nth).request).await.map(drop)
    }

    pub fn check(&self, Connection { body, .. }: &Connection, nth: usize) -> Result<()> {
        let Exchange { review, good_answer, .. } = self.exchange(nth);
        if good_answer.as_ref() == Some(body) { Ok(()) } else { (self.check)(review, body) }
    }

    /// How many right answers came, and in what time.
    pub async fn run(
        &self,
        open: Vec<Connection>,
        duration: Duration,
    ) -> Result<(usize, Duration)> {
        let started = Instant::now();
        let mut tasks = JoinSet::new();
        for (first, mut connection) in open.into_iter().enumerate() {
            let client = self.clone();
            tasks.spawn(async move {
                let mut answers = 0;
                while started.elapsed() < duration {
                    client.send(&mut connection, first + answers).await?;
                    client.check(&connection, first + answers)?;
                    answers += 1;
                }
                Ok(answers)
            });
        }
        // A generator that sleeps makes the server pay to wake it, and only the slower servers
        // would let it sleep. This keeps it polling for all.
        let awake = tokio::spawn(async {
            loop {
                tokio::task::yield_now().await;
            }
        });
        let answers = tasks.join_all().await;
        awake.abort();
        Ok((answers.into_iter().sum::<Result<usize>>()?, started.elapsed()))
    }
}

impl Connection {
    async fn send(&mut self, request: &[u8]) -> Result<&[u8]> {
        self.stream.write_all(request).await?;
        self.stream.flush().await?;
        self.received.clear();
        loop {
            let more = self.stream.read_buf(&mut self.received).await?;
            ensure!(more > 0, "the server closed the connection");
            self.body.clear();
            if read_body(&self.received, &mut self.body)? {
                return Ok(&self.body);
            }
        }
    }
}

/// False while the response is not whole.
fn read_body(received: &[u8], body: &mut Vec<u8>) -> Result<bool> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(head) = response.parse(received)? else { return Ok(false) };
    ensure!(
        response.code == Some(200),
        "the server answered {}",
        String::from_utf8_lossy(received)
    );
    let mut rest = &received[head..];
    if let Some(length) =
        response.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"))
    {
        body.extend_from_slice(rest);
        return Ok(body.len() >= std::str::from_utf8(length.value)?.parse()?);
    }
    // Go sends all but short answers in chunks.
    while let Status::Complete((start, size)) =
        httparse::parse_chunk_size(rest).map_err(|error| anyhow!("{error}"))?
    {
        let end = start + usize::try_from(size)?;
        let Some(after) = rest.get(end + "\r\n".len()..) else { break };
        if size == 0 {
            return Ok(true);
        }
        body.extend_from_slice(&rest[start..end]);
        rest = after;
    }
    Ok(false)
}
