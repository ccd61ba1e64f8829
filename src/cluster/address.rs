//! Finding a cluster, and connecting to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use super::calls::CALL_TIMEOUT;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// Where to find a cluster and the credentials for it.
#[derive(Clone, Debug)]
pub enum Address {
    /// The one that this process is a pod of.
    Own,
    Kubeconfig {
        file: Option<PathBuf>,
        context: Option<String>,
    },
}

impl Address {
    pub fn own() -> Option<Self> {
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        (is_in_pod && Path::new(POD_TOKEN).exists()).then_some(Self::Own)
    }

    /// What kubectl would use.
    pub fn current() -> Self {
        let own = Self::own().filter(|_| Kubeconfig::read().is_err());
        own.unwrap_or(Self::Kubeconfig { file: None, context: None })
    }

    /// Makes no call yet.
    pub async fn client(self) -> anyhow::Result<Client> {
        connect(self.config().await?)
    }

    /// For evictions. A disruption budget refuses one with 429, which [`Self::client`] would take
    /// for overload, and try again until the call timed out.
    pub async fn client_without_retries(self) -> anyhow::Result<Client> {
        let mut config = self.config().await?;
        config.default_retry = false;
        connect(config)
    }

    async fn config(self) -> anyhow::Result<Config> {
        let mut config = match self {
            Self::Own => Config::incluster().context("cannot read the pod's service account")?,
            Self::Kubeconfig { file, context } => {
                let name = file.as_ref().map_or("kubectl's configuration".into(), |file| {
                    format!("the kubeconfig {}", file.display())
                });
                let load = async {
                    let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
                    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
                    Config::from_custom_kubeconfig(kubeconfig, &options).await
                };
                // The error's own text holds its causes already.
                load.await.map_err(|error| anyhow::anyhow!("cannot use {name}: {error}"))?
            }
        };
        config.connect_timeout = Some(CALL_TIMEOUT);
        // Longer than any watch stays silent. Without it, a list could hang for ever.
        config.read_timeout = Some(Duration::from_secs(320));
        Ok(config)
    }
}

fn connect(config: Config) -> anyhow::Result<Client> {
    Client::try_from(config).context("cannot set up a client for the cluster")
}
