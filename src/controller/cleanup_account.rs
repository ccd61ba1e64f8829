//! A service account that outlives the installation by the seconds that a hand-back takes.
//!
//! Whatever removes jobpack deletes the controller's account and roles before it stops its pods. A
//! finalizer could keep them, but would hang the removal if the controller were dead. So the controller
//! makes a narrower account that is in no manifest. Its ClusterRole owns the rest, so one deletion ends it.
//!
//! The namespace owns that role. The controller's pods must not: a deletion in the foreground, such as
//! Argo CD's, would take the account as soon as they were told to stop.

use std::time::{Duration, Instant};

use anyhow::Context;
use arc_swap::ArcSwapOption;
use k8s_openapi::Resource;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{Namespace, Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::k8s::karpenter::NodePool;
use crate::k8s::names::FIELD_MANAGER;
use crate::runtime::access::may_patch;
use crate::runtime::api::{CallError, call};
use crate::runtime::client::ClusterAddress;
use crate::runtime::lease;

const TOKEN_SECONDS: i64 = 3600;
const RENEW_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    ReleasePods,
    WakePools,
}

pub struct CleanupAccount {
    pub purpose: Purpose,
    /// Of the account, and of its roles and bindings.
    name: String,
    namespace: String,
    address: ClusterAddress,
    /// With when it got its token.
    client: ArcSwapOption<(Client, Instant)>,
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

fn named(mut rule: Value, name: &str) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

fn owner<K: Resource>(name: &str, uid: Option<String>) -> Value {
    json!([{"apiVersion": K::API_VERSION, "kind": K::KIND, "name": name, "uid": uid}])
}

impl Purpose {
    /// For the cluster, and for jobpack's namespace. The API server lets the controller grant only
    /// what it has itself.
    fn rules(self) -> [Vec<Value>; 2] {
        match self {
            Self::ReleasePods => [
                vec![rule("", "pods", &["list", "patch"]), rule("", "pods/resize", &["patch"])],
                vec![
                    rule("", "pods", &["delete"]),
                    named(rule("coordination.k8s.io", "leases", &["get", "update"]), lease::NAME),
                ],
            ],
            Self::WakePools => [
                vec![
                    rule(NodePool::GROUP, "nodepools", &["get", "list", "patch"]),
                    rule(NodePool::GROUP, "nodeclaims", &["list"]),
                    rule("", "nodes", &["list", "patch"]),
                    rule("", "events", &["create"]),
                ],
                Vec::new(),
            ],
        }
    }

    pub async fn is_allowed_to(self, client: &Client) -> Result<bool, CallError> {
        match self {
            Self::ReleasePods => may_patch::<Pod>(client).await,
            Self::WakePools => may_patch::<NodePool>(client).await,
        }
    }
}

impl CleanupAccount {
    pub fn new(purpose: Purpose, name: String, namespace: &str, address: &ClusterAddress) -> Self {
        let (namespace, address) = (namespace.into(), address.clone());
        Self { purpose, name, namespace, address, client: ArcSwapOption::empty() }
    }

    /// Makes or mends it, or renews its token. `own` is the controller's client.
    pub async fn keep(&self, own: &Client) -> anyhow::Result<()> {
        let is_fresh = self.client.load().as_ref().is_some_and(|it| it.1.elapsed() < RENEW_AFTER);
        if !is_fresh || self.working_client().await.is_none() {
            let client = self.make(own).await.with_context(|| self.name.clone())?;
            if self.client.swap(Some((client, Instant::now()).into())).is_none() {
                tracing::info!(account = self.name, "Made the cleanup account");
            }
        }
        Ok(())
    }

    /// `None` if the account was never made, or is known to have lost its rights.
    pub async fn working_client(&self) -> Option<Client> {
        let client = self.client.load_full()?.0.clone();
        self.purpose.is_allowed_to(&client).await.unwrap_or(true).then_some(client)
    }

    /// With the account's own client.
    pub async fn delete(&self, client: &Client) {
        let roles = Api::<ClusterRole>::all(client.clone());
        match call(roles.delete(&self.name, &DeleteParams::background())).await {
            // Another replica may have been quicker.
            Err(error) if !error.is_not_found() && !error.is_denied() => {
                tracing::warn!(account = self.name, %error, "Cannot delete the cleanup account");
            }
            _ => {}
        }
    }

    async fn make(&self, own: &Client) -> anyhow::Result<Client> {
        let Self { name, namespace, .. } = self;
        let found = call(Api::<Namespace>::all(own.clone()).get(namespace)).await;
        let uid = found.context("cannot get jobpack's namespace")?.uid();
        let [mut cluster_rules, rules] = self.purpose.rules();
        cluster_rules.push(named(rule(ClusterRole::GROUP, "clusterroles", &["delete"]), name));
        let (owners, fields) =
            (owner::<Namespace>(namespace, uid), json!({"rules": cluster_rules}));
        let role: ClusterRole = self.apply(Api::all(own.clone()), &owners, fields).await?;

        let owners = owner::<ClusterRole>(name, role.uid());
        let binding = |kind| {
            json!({
                "roleRef": {"apiGroup": Role::GROUP, "kind": kind, "name": name},
                "subjects": [{"kind": ServiceAccount::KIND, "name": name, "namespace": namespace}],
            })
        };
        let bindings = Api::<ClusterRoleBinding>::all(own.clone());
        self.apply(bindings, &owners, binding(ClusterRole::KIND)).await?;
        if !rules.is_empty() {
            let roles = Api::<Role>::namespaced(own.clone(), namespace);
            self.apply(roles, &owners, json!({"rules": rules})).await?;
            let bindings = Api::<RoleBinding>::namespaced(own.clone(), namespace);
            self.apply(bindings, &owners, binding(Role::KIND)).await?;
        }
        let accounts = Api::<ServiceAccount>::namespaced(own.clone(), namespace);
        self.apply(accounts.clone(), &owners, json!({})).await?;

        let spec =
            TokenRequestSpec { expiration_seconds: Some(TOKEN_SECONDS), ..Default::default() };
        let request = TokenRequest { spec, ..Default::default() };
        let granted =
            call(accounts.create_token_request(name, &PostParams::default(), &request)).await;
        let status = granted.context("cannot get a token")?.status.context("got no token")?;
        self.address.clone().client_with_token(status.token)
    }

    async fn apply<K>(&self, api: Api<K>, owners: &Value, mut object: Value) -> anyhow::Result<K>
    where
        K: Resource + Clone + DeserializeOwned + std::fmt::Debug,
    {
        let labels =
            json!({"app.kubernetes.io/name": "jobpack", "app.kubernetes.io/component": "cleanup"});
        object["metadata"] =
            json!({"name": self.name, "labels": labels, "ownerReferences": owners});
        (object["apiVersion"], object["kind"]) = (K::API_VERSION.into(), K::KIND.into());
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let applied = call(api.patch(&self.name, &params, &Patch::Apply(object))).await;
        applied.with_context(|| format!("cannot write its {}", K::KIND))
    }
}
