//! The certificate that the webhook presents.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::{Duration, OffsetDateTime};

/// A certificate chain and its key, known to belong together.
#[derive(Debug)]
pub struct Identity {
    pub(super) config: Arc<ServerConfig>,
}

impl Identity {
    fn new(
        chain: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<Self, rustls::Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { config: Arc::new(config) })
    }

    /// Reads a PEM chain, leaf first, and a PEM key in PKCS#1, PKCS#8 or SEC1.
    ///
    /// # Errors
    ///
    /// When a file cannot be read, or the key is not the certificate's.
    pub fn from_files(certificate: &Path, key: &Path) -> anyhow::Result<Self> {
        let (certificate_name, key_name) = (certificate.display(), key.display());
        let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .with_context(|| format!("cannot read the certificate {certificate_name}"))?;
        ensure!(!chain.is_empty(), "{certificate_name} holds no PEM certificate; is it the key?");
        let key = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read an unencrypted PEM key from {key_name}"))?;
        Self::new(chain, key).with_context(|| {
            format!("cannot serve {certificate_name} with the key {key_name}; are they a pair, with the leaf first?")
        })
    }

    /// A self-signed certificate for loopback and `address`, and its PEM. The key stays in memory.
    pub(crate) fn throw_away(address: IpAddr) -> anyhow::Result<(Self, String)> {
        let mut hosts = Vec::from(["localhost", "127.0.0.1", "::1"].map(String::from));
        if !address.is_unspecified() && !hosts.contains(&address.to_string()) {
            hosts.push(address.to_string());
        }
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, "jobpack throw-away");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let now = OffsetDateTime::now_utc();
        (params.not_before, params.not_after) = (now - Duration::HOUR, now + Duration::days(365));
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?;
        let identity = Self::new(vec![certificate.der().clone()], key.into())?;
        Ok((identity, certificate.pem()))
    }
}
