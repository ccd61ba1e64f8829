//! Makes keys and certificates. All keys are ECDSA P-256, in PKCS#8.

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use super::Settings;
use super::x509::Certificate;

/// The API server's clock may be behind ours.
const BACKDATING: Duration = Duration::HOUR;

/// The certificate, and its key as PEM.
pub fn ca(
    now: OffsetDateTime,
    expiry: OffsetDateTime,
) -> Result<(Certificate, String), rcgen::Error> {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, format!("jobpack CA {}", now.unix_timestamp()));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    (params.not_before, params.not_after) = (now - BACKDATING, expiry);
    let key = KeyPair::generate()?;
    let certificate = Certificate::parse(params.self_signed(&key)?.der().clone());
    Ok((certificate.ok_or(rcgen::Error::CouldNotParseCertificate)?, key.serialize_pem()))
}

/// The certificate and its key, as PEM.
pub fn leaf(
    ca: &Certificate,
    ca_key: &str,
    hosts: &[String],
    now: OffsetDateTime,
    settings: &Settings,
) -> Result<(String, String), rcgen::Error> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, "jobpack");
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    params.not_before = now - BACKDATING;
    params.not_after = ca.expiry.min(now + settings.leaf_lifetime);
    let issuer = Issuer::from_ca_cert_der(&ca.der, KeyPair::from_pem(ca_key)?)?;
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
}
