//! A CA and a certificate for loopback, made anew for each test.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use reqwest::blocking::{Client, ClientBuilder};

use super::process::Scratch;

pub struct Pki {
    pub ca_pem: String,
    pub ca_file: String,
    pub certificate_file: String,
    pub key_file: String,
}

impl Pki {
    pub fn new(scratch: &Scratch) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
        Self {
            ca_pem: ca.pem(),
            ca_file: scratch.write("ca.crt", ca.pem()),
            certificate_file: scratch.write("tls.crt", leaf.pem() + &ca.pem()),
            key_file: scratch.write("tls.key", key.serialize_pem()),
        }
    }
}

pub fn client_trusting(pem: &str) -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .tls_certs_only([reqwest::Certificate::from_pem(pem.as_bytes()).unwrap()])
}
