//! A running `jobpack serve`.

use std::ops::{Deref, DerefMut};

use reqwest::blocking::Client;
use serde_json::Value;

use super::daemon::Daemon;
use super::pki::{Pki, client_trusting};
use super::process::Scratch;

pub struct Webhook {
    daemon: Daemon,
    pub address: String,
    pub url: String,
    /// Empty for a replica, which only the API server calls.
    pub ca_pem: String,
    pub client: Client,
}

impl Webhook {
    pub fn start(args: &[&str]) -> Self {
        let scratch = Scratch::new();
        let pki = Pki::new(&scratch);
        let tls = ["--tls-cert", &pki.certificate_file, "--tls-key", &pki.key_file];
        Self::launch(&[args, &tls].concat(), scratch, |_| pki.ca_pem.clone())
    }

    /// With the certificate flags among `args`.
    pub fn start_trusting(ca_pem: &str, args: &[&str]) -> Self {
        Self::launch(args, Scratch::new(), |_| ca_pem.to_owned())
    }

    /// Trusts the certificate file that the server names in its request to try.
    pub fn start_with_throw_away_certificate() -> Self {
        Self::launch(&[], Scratch::new(), |stdout| {
            std::fs::read_to_string(stdout.split('\'').find(|part| part.ends_with(".crt")).unwrap())
                .unwrap()
        })
    }

    fn launch(args: &[&str], scratch: Scratch, trust: impl FnOnce(&str) -> String) -> Self {
        let daemon =
            Daemon::start(&[&["serve", "--listen", "127.0.0.1:0"], args].concat(), scratch);
        let address = daemon.serving["listen"].as_str().unwrap().to_owned();
        let ca_pem = trust(&daemon.process.stdout());
        Self {
            daemon,
            url: format!("https://{address}/mutate"),
            address,
            client: client_trusting(&ca_pem).build().unwrap(),
            ca_pem,
        }
    }

    /// The HTTP status and the answer.
    pub fn post(&self, body: impl Into<reqwest::blocking::Body>) -> (u16, Value) {
        // The API server adds this query.
        let response =
            self.client.post(format!("{}?timeout=2s", self.url)).body(body).send().unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        (response.status().as_u16(), response.json().unwrap())
    }
}

impl Deref for Webhook {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Webhook {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}
