//! One HTTP/1.1 connection, for what an HTTP client would hide.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;

use super::PATIENCE;
use super::webhook::Webhook;

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

pub struct Response {
    pub status: u16,
    /// Whether it has `Connection: close`.
    pub closes: bool,
    pub answer: Value,
}

pub fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE / 2)).unwrap();
    socket
}

#[track_caller]
pub fn assert_closes(mut stream: impl Read) {
    let ended = stream.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(!matches!(ended, Err(ErrorKind::WouldBlock | ErrorKind::TimedOut)), "it stayed open");
}

impl Connection {
    pub fn open(webhook: &Webhook) -> Self {
        Self::handshake(&webhook.address, "127.0.0.1", &webhook.ca_pem).unwrap()
    }

    pub fn handshake(address: &str, host: &str, trusted_pem: &str) -> io::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(trusted_pem.as_bytes()).flatten(),
        );
        let config = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
        let host = ServerName::try_from(host.to_owned()).unwrap();
        let mut tls = ClientConnection::new(Arc::new(config), host).unwrap();
        let mut socket = connect(address);
        tls.complete_io(&mut socket)?;
        Ok(Self(BufReader::new(StreamOwned::new(tls, socket))))
    }

    pub fn leaf(&self) -> Vec<u8> {
        self.0.get_ref().conn.peer_certificates().unwrap()[0].to_vec()
    }

    pub fn write(&mut self, bytes: &str) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_bytes())
    }

    /// Fails if the server stops listening before the end.
    pub fn send(&mut self, announced_length: usize, body: &str) -> io::Result<()> {
        self.write(&format!(
            "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: {announced_length}\r\n\r\n{body}"
        ))
    }

    pub fn response(&mut self) -> Response {
        let lines = self.0.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        Response {
            status: head[0].split(' ').nth(1).unwrap().parse().unwrap(),
            closes: head.iter().any(|line| line == "connection: close"),
            answer: serde_json::from_reader(self.0.by_ref().take(length.parse().unwrap())).unwrap(),
        }
    }

    pub fn post(&mut self, announced_length: usize, body: &str) -> Response {
        self.send(announced_length, body).unwrap();
        self.response()
    }

    #[track_caller]
    pub fn assert_closes(self) {
        assert_closes(self.0);
    }
}
