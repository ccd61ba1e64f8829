//! A table under one key of a ConfigMap.

use std::fmt;

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::k8s::names::FIELD_MANAGER;
use crate::runtime::api::{call, post_params};

/// The API server's limit on all of a ConfigMap's values together.
const MAX_BYTES: usize = 1 << 20;
/// Up to here, `kubectl get` can show the table.
const MAX_PLAIN_BYTES: usize = MAX_BYTES / 10 * 9;

#[derive(Clone)]
pub struct Entry {
    api: Api<ConfigMap>,
    namespace: String,
    name: String,
    key: String,
    /// As last read. A write succeeds only if that is still how it is.
    stored: Option<ConfigMap>,
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "configmap/{}/{}/{}", self.namespace, self.name, self.key)
    }
}

impl Entry {
    pub fn new(client: kube::Client, namespace: String, name: String, key: String) -> Self {
        Self { api: Api::namespaced(client, &namespace), namespace, name, key, stored: None }
    }

    /// Empty if there is no table yet.
    pub async fn read(&mut self) -> Result<Vec<u8>> {
        self.stored = call(self.api.get_opt(&self.name))
            .await
            .with_context(|| format!("cannot read {self}"))?;
        let value = self.stored.as_ref().and_then(|stored| {
            let text = stored.data.as_ref().and_then(|data| data.get(&self.key));
            let binary = || Some(stored.binary_data.as_ref()?.get(&self.key)?.0.clone());
            text.map(|text| text.clone().into_bytes()).or_else(binary)
        });
        Ok(value.unwrap_or_default())
    }

    pub async fn read_unzipped(&mut self) -> Result<Vec<u8>> {
        let stored = self.read().await?;
        Ok(super::table_file::unzip(&self.to_string(), stored)?)
    }

    /// Another key's text, as last read.
    pub fn beside(&self, key: &str) -> Option<&str> {
        Some(self.stored.as_ref()?.data.as_ref()?.get(key)?)
    }

    /// Leaves the other keys alone.
    pub async fn write(&mut self, text: Vec<u8>) -> Result<()> {
        self.replace(self.with(text, &[])?).await
    }

    /// The ConfigMap with this table, and with other keys set or removed. It fails if that is too large.
    pub fn with(&self, text: Vec<u8>, others: &[(&str, Option<String>)]) -> Result<ConfigMap> {
        let mut next = self.stored.clone().unwrap_or_default();
        let data = next.data.get_or_insert_default();
        for (key, value) in others {
            data.remove(*key);
            data.extend(value.clone().map(|value| ((*key).to_owned(), value)));
        }
        put(&mut next, &self.key, text)?;
        Ok(next)
    }

    pub async fn replace(&mut self, next: ConfigMap) -> Result<()> {
        let written = if self.stored.is_some() {
            call(self.api.replace(&self.name, &post_params(), &next)).await
        } else {
            // Unlike a plain create, an apply can be granted for one name. The ConfigMap lacks the
            // release's instance label, by which Argo CD would find and prune it.
            let labels = json!({
                "app.kubernetes.io/name": "jobpack",
                "app.kubernetes.io/managed-by": "jobpack",
            });
            let mut object = serde_json::to_value(next)?;
            object["metadata"] = json!({"name": self.name, "labels": labels});
            call(self.api.patch(
                &self.name,
                &PatchParams::apply(FIELD_MANAGER),
                &Patch::Apply(object),
            ))
            .await
        };
        self.stored = Some(written.with_context(|| format!("cannot write {self}"))?);
        Ok(())
    }
}

/// A compressed table keeps its key, since the webhook tells gzip by the content.
fn put(config_map: &mut ConfigMap, key: &str, text: Vec<u8>) -> Result<()> {
    let (plain, binary) =
        (config_map.data.get_or_insert_default(), config_map.binary_data.get_or_insert_default());
    plain.remove(key);
    binary.remove(key);
    let others: usize =
        plain.values().map(String::len).chain(binary.values().map(|value| value.0.len())).sum();
    if others + text.len() <= MAX_PLAIN_BYTES {
        plain.insert(key.to_owned(), String::from_utf8(text)?);
        return Ok(());
    }
    let compressed = crate::runtime::file::gzip(&text)?;
    ensure!(
        others + compressed.len() <= MAX_BYTES,
        "the ConfigMap would hold {} KiB even compressed, and can hold 1,024; write the table to a \
         volume with --output, which the chart does if usage.volume is set",
        (others + compressed.len()).div_ceil(1024)
    );
    binary.insert(key.to_owned(), ByteString(compressed));
    Ok(())
}
