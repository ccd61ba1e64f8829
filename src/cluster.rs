//! Talking to the API server.

pub mod deployed;
pub mod events;
pub mod examination;
pub mod facts;
pub mod gated;
pub mod inventory;
pub mod lease;
pub mod ledger;
pub mod pools;
mod probe;
pub mod round;
pub mod sweep;
pub mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use kube::api::{PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::inventory::Gap;
use crate::names::FIELD_MANAGER;

/// A field selector for pods.
pub const NOT_ENDED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Between attempts at a call or a watch that failed. Short, because pods are patched on stale
/// facts meanwhile, and a few replicas are no load.
pub const RETRY_PAUSE: Duration = Duration::from_secs(2);
const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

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

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("the API server did not answer within 10 s")]
    TimedOut,
    #[error("{}", describe(.0))]
    Failed(kube::Error),
    #[error("the {kind} {name} is not in a form that jobpack knows")]
    Unreadable { kind: &'static str, name: String },
}

impl CallError {
    /// Whether someone else wrote the object first.
    pub fn is_conflict(&self) -> bool {
        self.status() == Some(409)
    }

    /// Whether the object has changed or gone since it was read.
    pub fn is_outdated(&self) -> bool {
        matches!(self.status(), Some(404 | 409))
    }

    pub fn is_not_found(&self) -> bool {
        self.status() == Some(404)
    }

    /// Whether the API server or a disruption budget asks to try later.
    pub fn is_put_off(&self) -> bool {
        self.status() == Some(429)
    }

    pub fn is_forbidden(&self) -> bool {
        self.status() == Some(403)
    }

    /// Whether a permission, a validation or an admission policy forbids the write as it is.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(400 | 403 | 422))
    }

    /// Among much else, this is what a patch that does not apply leads to.
    pub fn is_internal(&self) -> bool {
        self.status() == Some(500)
    }

    /// `action` is such as "list pods".
    pub fn gap(&self, action: &str) -> Gap {
        Gap(match self.status() {
            Some(403) => format!("you lack the permission to {action}"),
            _ => format!("cannot {action}: {self}"),
        })
    }

    fn status(&self) -> Option<u16> {
        match self {
            Self::Failed(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }
}

pub async fn call<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let answer = tokio::time::timeout(CALL_TIMEOUT, call).await;
    answer.map_err(|_| CallError::TimedOut)?.map_err(CallError::Failed)
}

/// The API server's own message, or else the deepest cause, such as "connection refused".
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source()).last();
    let deepest = deepest.unwrap_or(error);
    match deepest.downcast_ref::<Box<kube::core::Status>>() {
        Some(status) => status.message.clone(),
        None => deepest.to_string(),
    }
}
