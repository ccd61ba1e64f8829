//! A webhook to be measured, whoever started it.

use std::net::SocketAddr;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub name: String,
    pub url: Url,
    pub process: u32,
    /// The certificate that its own leads to.
    pub trusted_pem: String,
}

impl Endpoint {
    pub fn address(&self) -> Result<SocketAddr> {
        self.url
            .socket_addrs(|| None)?
            .into_iter()
            .min_by_key(SocketAddr::is_ipv6)
            .context("no address")
    }
}

impl FromStr for Endpoint {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let [name, url, process, ca_file] = text.splitn(4, ',').collect::<Vec<_>>()[..] else {
            bail!("write NAME,URL,PID,CA_FILE");
        };
        let url: Url = url.parse()?;
        ensure!(url.scheme() == "https", "a webhook's URL starts with https://");
        let trusted_pem =
            std::fs::read_to_string(ca_file).with_context(|| format!("cannot read {ca_file}"))?;
        Ok(Self { name: name.to_owned(), url, process: process.parse()?, trusted_pem })
    }
}
