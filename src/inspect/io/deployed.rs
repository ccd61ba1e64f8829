//! Reads the policies, the table and the certificate that the deployed webhook has.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ListParams;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::engine::Snapshot;
use crate::input::diagnostic::Diagnostic;
use crate::input::hashed::{self, Hashed};
use crate::input::source::Source;
use crate::input::unavailable::{Observed, Unavailable};
use crate::inspect::inventory::{Deployment, Input, Revision, Setup};
use crate::k8s::names;
use crate::k8s::object::ObjectRef;
use crate::policy::{PolicySet, files};
use crate::runtime::api::call;
use crate::usage::io::{learned, table_file};
use crate::usage::{LoadedTable, UsageTable};

const CHAIN_KEY: &str = "tls.crt";

pub struct Deployed<'a> {
    pub client: &'a Observed<Client>,
    pub namespace: &'a str,
}

struct Files {
    holder: ObjectRef,
    files: BTreeMap<String, Vec<u8>>,
    written: Option<Timestamp>,
}

type Read<T> = Result<(T, Option<Revision>), InputError>;

/// Why a deployed input cannot be used.
enum InputError {
    Unseen(Unavailable),
    Invalid(ObjectRef, Vec<Diagnostic>),
}

impl<G: Into<Unavailable>> From<G> for InputError {
    fn from(gap: G) -> Self {
        Self::Unseen(gap.into())
    }
}

impl Deployed<'_> {
    /// What is given takes the place of what is deployed.
    pub async fn setup(&self, policies: Option<PolicySet>, usage: Option<UsageTable>) -> Setup {
        let deployment = self.deployment().await;
        let are_policies_assumed = policies.is_none() && matches!(deployment, Ok(None));
        let (policies, policies_revision, policy_errors) = settle(match policies {
            Some(given) => Ok((given, None)),
            None => self.policies(&deployment).await,
        });
        let (usage, usage_revision, mut table_errors) = settle(match usage {
            Some(given) => Ok((Some(given), None)),
            None => self.usage(&deployment).await,
        });
        Setup {
            metrics_error: self.metrics_error(&deployment).await,
            namespace: self.namespace.into(),
            deployment,
            policies: policies.map(Arc::new),
            are_policies_assumed,
            usage: usage.map(|table| table.map(Arc::new)),
            policy_errors,
            table_error: table_errors.pop(),
            policies_revision,
            usage_revision,
        }
    }

    /// What the webhook decides by, but for the facts of namespaces. A table that is given lies over the deployed ones.
    pub async fn snapshot(
        &self,
        policies: Option<PolicySet>,
        usage: Option<UsageTable>,
    ) -> Observed<Snapshot> {
        let setup = self.setup(policies, None).await;
        let text = async |key| {
            let files =
                self.learned(&setup.deployment, key).await?.and_then(|mut it| it.files.pop_first());
            Observed::Ok(String::from_utf8_lossy(&files.unwrap_or_default().1).into_owned())
        };
        let (deployed, given) =
            (setup.usage.clone()?.unwrap_or_default(), usage.unwrap_or_default());
        Ok(Snapshot {
            node_shapes: serde_json::from_str::<Vec<_>>(&text(learned::NODE_SHAPES).await?)
                .unwrap_or_default()
                .into(),
            refusing_resizes: Arc::new(
                text(learned::NO_RESIZE).await?.lines().map(String::from).collect(),
            ),
            policies: setup.policies.clone()?,
            ..Snapshot::new(PolicySet::none(), given.over(&deployed), self.namespace)
        })
    }

    async fn deployment(&self) -> Observed<Option<Deployment>> {
        let api = Api::<apps::Deployment>::namespaced(self.client.clone()?, self.namespace);
        let listed = call(api.list(&ListParams::default().labels(names::OWN_SELECTOR))).await;
        let action = format!("list deployments in {}", self.namespace);
        Ok(listed.map_err(|error| error.gap(&action))?.into_iter().find_map(Deployment::of))
    }

    async fn policies(&self, deployment: &Observed<Option<Deployment>>) -> Read<PolicySet> {
        let mut written = None;
        let (mut sources, mut object) = (Vec::new(), ObjectRef::global("Policy", "built-in"));
        let inputs = inputs_of(deployment, "policies")?;
        for input in &inputs {
            let Files { holder, files, written: time } = self.files(input, "--policies").await?;
            written = written.max(time);
            sources.extend(files.into_iter().map(|(name, bytes)| Source::decode(name, &bytes)));
            object = holder;
        }
        let parsed = match (&inputs[..], &sources[..]) {
            ([], _) => files::policies(&[]).map(|built_in| built_in.value),
            (_, []) => Err(vec![Diagnostic::error("it is missing, or holds no policy file")]),
            _ => PolicySet::parse(&sources),
        };
        let policies = parsed.map_err(|errors| InputError::Invalid(object.clone(), errors))?;
        let revision = Revision { holder: object, written, hash: hashed::hash(&sources) };
        Ok((policies, Some(revision).filter(|_| !sources.is_empty())))
    }

    async fn usage(&self, deployment: &Observed<Option<Deployment>>) -> Read<Option<UsageTable>> {
        let (mut given, mut latest) = (Vec::new(), None);
        for input in inputs_of(deployment, "usage")? {
            let mut files = self.files(&input, "--usage").await?;
            let missing = Diagnostic::error("it is missing, or lacks the table's key");
            let table = files.take_table()?;
            given.push(
                table.ok_or_else(|| InputError::Invalid(files.holder.clone(), vec![missing]))?,
            );
            latest = latest.max(Some((files.written, files.holder)));
        }
        let Hashed { value, hash } = table_file::stacked(given);
        let revision = latest.map(|(written, holder)| Revision { holder, written, hash });
        let learned = match self.learned(deployment, learned::TABLE).await? {
            Some(mut files) => files.take_table()?.map(|it| it.value.table),
            None => None,
        };
        let has_table = revision.is_some() || learned.is_some();
        Ok((has_table.then(|| value.table.over(&learned.unwrap_or_default())), revision))
    }

    /// One key of the controller's ConfigMap, if the webhook mounts that.
    async fn learned(
        &self,
        deployment: &Observed<Option<Deployment>>,
        key: &str,
    ) -> Observed<Option<Files>> {
        let Some(Input::ConfigMap { name, .. }) = inputs_of(deployment, "learned")?.pop() else {
            return Ok(None);
        };
        self.files(&Input::ConfigMap { name, key: Some(key.into()) }, "--learned").await.map(Some)
    }

    /// A ConfigMap that cannot be read is told of with the table.
    async fn metrics_error(
        &self,
        deployment: &Observed<Option<Deployment>>,
    ) -> Option<(ObjectRef, String)> {
        let Files { holder, mut files, .. } =
            self.learned(deployment, learned::NO_METRICS).await.ok()??;
        Some((holder, String::from_utf8_lossy(&files.pop_first()?.1).into()))
    }

    /// Those that the webhook would read at that path, by name.
    async fn files(&self, input: &Input, flag: &str) -> Observed<Files> {
        let Input::ConfigMap { name, key } = input else {
            return Err(Unavailable(format!(
                "the webhook's {flag} is in no ConfigMap; give {flag}"
            )));
        };
        let ConfigMap { data, binary_data, metadata, .. } =
            self.get(name).await?.unwrap_or_default();
        let writes = metadata.managed_fields.into_iter().flatten().filter_map(|entry| entry.time);
        let written =
            writes.filter_map(|time| Timestamp::from_second(time.0.as_second()).ok()).max();
        let texts = data.into_iter().flatten().map(|(file, text)| (file, text.into_bytes()));
        let bytes = binary_data.into_iter().flatten().map(|(file, bytes)| (file, bytes.0));
        let files = texts.chain(bytes).filter(|(file, _)| match key {
            Some(key) => file == key,
            None => files::is_document_name(Path::new(file)),
        });
        let holder = ObjectRef::new("ConfigMap", self.namespace, name);
        Ok(Files { holder, files: files.collect(), written })
    }

    /// The Secret and the PEM in it, unless the certificate is in no Secret. The key is never kept.
    pub async fn chain(&self, deployment: &Deployment) -> Observed<Option<(ObjectRef, String)>> {
        let managed = deployment.setting("tls-secret").pop();
        let (name, key) = match (managed, deployment.inputs("tls-cert").pop()) {
            (Some(name), _) => (name.to_owned(), None),
            (None, Some(Input::Secret { name, key })) => (name, key),
            _ => return Ok(None),
        };
        let data = self.get::<Secret>(&name).await?.and_then(|secret| secret.data);
        let bytes = data.and_then(|mut data| data.remove(key.as_deref().unwrap_or(CHAIN_KEY)));
        let pem = String::from_utf8_lossy(&bytes.unwrap_or_default().0).into_owned();
        Ok(Some((ObjectRef::new("Secret", self.namespace, &name), pem)))
    }

    pub async fn get<K>(&self, name: &str) -> Observed<Option<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + DeserializeOwned + std::fmt::Debug,
    {
        let api = Api::<K>::namespaced(self.client.clone()?, self.namespace);
        let action = format!("get {} in {}", K::plural(&()), self.namespace);
        call(api.get_opt(name)).await.map_err(|error| error.gap(&action))
    }
}

impl Files {
    fn take_table(&mut self) -> Result<Option<Hashed<LoadedTable>>, InputError> {
        let load = |(key, bytes)| {
            table_file::parse(table_file::decode(format!("{}/{key}", self.holder.name), bytes)?)
        };
        let loaded = self.files.pop_first().map(load).transpose();
        loaded.map_err(|error| InputError::Invalid(self.holder.clone(), vec![error]))
    }
}

fn inputs_of(deployment: &Observed<Option<Deployment>>, flag: &str) -> Observed<Vec<Input>> {
    Ok(deployment.as_ref()?.iter().flat_map(|deployment| deployment.inputs(flag)).collect())
}

fn settle<T>(read: Read<T>) -> (Observed<T>, Option<Revision>, Vec<(ObjectRef, Diagnostic)>) {
    match read {
        Ok((value, revision)) => (Ok(value), revision, Vec::new()),
        Err(InputError::Unseen(gap)) => (Err(gap), None, Vec::new()),
        Err(InputError::Invalid(object, errors)) => {
            let gap = Unavailable(format!("{object} cannot be used"));
            (Err(gap), None, errors.into_iter().map(|error| (object.clone(), error)).collect())
        }
    }
}
