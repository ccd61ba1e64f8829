//! The little that jobpack reads from a certificate.

use std::net::IpAddr;

use rcgen::{KeyPair, PublicKeyData};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub start: OffsetDateTime,
    pub expiry: OffsetDateTime,
    /// Its DNS names and IP addresses.
    pub hosts: Vec<String>,
    public_key: Vec<u8>,
}

impl Certificate {
    pub fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = parse_x509_certificate(&der).ok()?;
        let names = parsed.subject_alternative_name().ok().flatten();
        let hosts = names.iter().flat_map(|names| &names.value.general_names).filter_map(host);
        Some(Self {
            start: parsed.validity().not_before.to_datetime(),
            expiry: parsed.validity().not_after.to_datetime(),
            hosts: hosts.collect(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            der,
        })
    }

    /// Those that can be read.
    pub fn all_in(pem: &str) -> Vec<Self> {
        CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().filter_map(Self::parse).collect()
    }

    pub fn pem(&self) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        pem::encode_config(&pem::Pem::new("CERTIFICATE", self.der.to_vec()), config)
    }

    pub fn is_for(&self, host: &str) -> bool {
        let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let mut own = self.hosts.iter().map(|own| own.to_ascii_lowercase());
        own.any(|own| own == host || Some(own) == wildcard)
    }

    pub fn has_key(&self, pem: &str) -> bool {
        KeyPair::from_pem(pem).is_ok_and(|key| key.der_bytes() == self.public_key)
    }

    pub fn is_signed_by(&self, ca: &Self) -> bool {
        let [Ok((_, own)), Ok((_, ca))] =
            [&self.der, &ca.der].map(|der| parse_x509_certificate(der))
        else {
            return false;
        };
        own.verify_signature(Some(ca.public_key())).is_ok()
    }
}

fn host(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    }
}
