//! A CA, and a chain for loopback that leads to it through an intermediate, made anew for each test.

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
        Self::with_leaf(scratch, &KeyPair::generate().unwrap(), |_| {})
    }

    pub fn with_leaf(
        scratch: &Scratch,
        key: &KeyPair,
        edit: impl FnOnce(&mut CertificateParams),
    ) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.distinguished_name.push(DnType::CommonName, "test intermediate");
        let intermediate =
            CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &ca).unwrap();
        let mut params =
            CertificateParams::new(["127.0.0.1", "jobpack.jobpack-system.svc"].map(String::from))
                .unwrap();
        edit(&mut params);
        let leaf = params.signed_by(key, &intermediate).unwrap();
        Self {
            ca_pem: ca.pem(),
            ca_file: scratch.write("ca.crt", ca.pem()),
            certificate_file: scratch.write("tls.crt", leaf.pem() + &intermediate.pem()),
            key_file: scratch.write("tls.key", key.serialize_pem()),
        }
    }
}

pub fn client_trusting(pem: &str) -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap())
}
