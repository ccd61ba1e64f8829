//! The ConfigMap through which the commands and the controller speak of off-hours. The controller
//! publishes its schedules there, and `sleep` and `wake` leave their holds, of which each pool
//! then gets a copy.

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;
use crate::k8s::names::FIELD_MANAGER;
use crate::off_hours::{ManualOverride, ManualOverrides};
use crate::policy;
use crate::policy::schedule::Schedule;
use crate::runtime::api::{CallError, call, patch_params};

/// In jobpack's own namespace.
const NAME: &str = "jobpack-off-hours";
const SCHEDULES_KEY: &str = "schedules.yaml";
const HOLD_PREFIX: &str = "hold.";

pub struct StateConfigMap {
    api: Api<ConfigMap>,
    title: String,
}

#[derive(Default)]
pub struct StoredState {
    pub holds: ManualOverrides,
    /// `None` if no controller has any say over pools.
    published: Option<String>,
    /// `None` if there is no ConfigMap.
    version: Option<String>,
}

impl StoredState {
    pub fn exists(&self) -> bool {
        self.version.is_some()
    }

    pub fn schedules(&self) -> Option<Result<Vec<Schedule>, Vec<Diagnostic>>> {
        let source = Source::new(format!("configmap/{NAME}"), self.published.as_deref()?);
        Some(policy::parse_schedules(&[source]))
    }
}

impl StateConfigMap {
    pub fn new(client: &Client, namespace: &str) -> Self {
        let title = format!("the ConfigMap {namespace}/{NAME}");
        Self { api: Api::namespaced(client.clone(), namespace), title }
    }

    pub async fn read(&self) -> anyhow::Result<StoredState> {
        let stored = call(self.api.get_opt(NAME)).await;
        let stored = stored.with_context(|| format!("cannot read {}", self.title))?;
        let ConfigMap { metadata, data, .. } = stored.unwrap_or_default();
        let mut data = data.unwrap_or_default();
        let holds = data.iter().filter_map(|(key, text)| {
            Some((key.strip_prefix(HOLD_PREFIX)?.to_owned(), serde_json::from_str(text).ok()))
        });
        Ok(StoredState {
            holds: holds.collect(),
            published: data.remove(SCHEDULES_KEY),
            version: metadata.resource_version,
        })
    }

    pub async fn hold(&self, schedule: &str, hold: ManualOverride) -> anyhow::Result<()> {
        let patch = json!({"data": {format!("{HOLD_PREFIX}{schedule}"): json!(hold).to_string()}});
        let written = match self.patch(patch.clone()).await {
            Err(error) if error.is_not_found() => {
                self.create().await.with_context(|| self.cannot_write())?;
                self.patch(patch).await
            }
            written => written,
        };
        written.with_context(|| self.cannot_write())
    }

    /// Writes only what differs from `seen`.
    pub async fn keep(
        &self,
        seen: &StoredState,
        schedules: &[Schedule],
        stale_holds: &[&str],
    ) -> anyhow::Result<()> {
        if !stale_holds.is_empty() {
            let keys = stale_holds.iter().map(|name| (format!("{HOLD_PREFIX}{name}"), Value::Null));
            // Someone may have just put a new hold in a stale one's place.
            let as_read = json!({"resourceVersion": seen.version});
            match self.patch(json!({"metadata": as_read, "data": Value::from_iter(keys)})).await {
                Err(error) if error.is_outdated() => {}
                written => written.with_context(|| self.cannot_write())?,
            }
        }
        let documents = schedules.iter().map(|s| format!("---\n{}\n", policy::document_of(s)));
        let text: String = documents.collect();
        if seen.published.as_ref() == Some(&text) || !seen.exists() && schedules.is_empty() {
            return Ok(());
        }
        // One that has gone since it was read is not made again here, since Helm may be removing it.
        if !seen.exists() {
            self.create().await.with_context(|| self.cannot_write())?;
        }
        let written = self.patch(json!({"data": {SCHEDULES_KEY: text}})).await;
        written.with_context(|| self.cannot_write())
    }

    /// Unlike a plain create, an apply can be granted for one name.
    async fn create(&self) -> Result<(), CallError> {
        let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": NAME}});
        let (params, empty) = (PatchParams::apply(FIELD_MANAGER), Patch::Apply(empty));
        call(self.api.patch(NAME, &params, &empty)).await.map(drop)
    }

    async fn patch(&self, patch: Value) -> Result<(), CallError> {
        call(self.api.patch(NAME, &patch_params(), &Patch::Merge(patch))).await.map(drop)
    }

    fn cannot_write(&self) -> String {
        format!("cannot write {}", self.title)
    }
}
