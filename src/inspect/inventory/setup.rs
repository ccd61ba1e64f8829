//! The policies and the table to judge a cluster by.

use std::sync::Arc;

use jiff::Timestamp;

use super::Deployment;
use crate::engine::{Hashes, Snapshot};
use crate::input::diagnostic::Diagnostic;
use crate::input::unavailable::Observed;
use crate::k8s::namespace_cache::NamespaceCache;
use crate::k8s::object::ObjectRef;
use crate::policy::PolicySet;
use crate::usage::UsageTable;

#[derive(Debug)]
pub struct Setup {
    /// jobpack's own.
    pub namespace: String,
    pub deployment: Observed<Option<Deployment>>,
    pub policies: Observed<Arc<PolicySet>>,
    /// Whether they are only a stand-in, since none were given and none are deployed.
    pub are_policies_assumed: bool,
    /// `None` if there is no table.
    pub usage: Observed<Option<Arc<UsageTable>>>,
    /// What is wrong with the deployed ones.
    pub policy_errors: Vec<(ObjectRef, Diagnostic)>,
    pub table_error: Option<(ObjectRef, Diagnostic)>,
    /// Why the controller cannot read the metrics API, and the ConfigMap in which it says so.
    pub metrics_error: Option<(ObjectRef, String)>,
    /// Of the deployed ones that are valid.
    pub policies_revision: Option<Revision>,
    pub usage_revision: Option<Revision>,
}

/// What a ConfigMap holds now. The replicas get it when their kubelets next look.
#[derive(Clone, Debug)]
pub struct Revision {
    pub holder: ObjectRef,
    pub written: Option<Timestamp>,
    pub hash: u64,
}

impl Setup {
    /// With only what is given.
    pub fn offline(
        namespace: &str,
        policies: Option<PolicySet>,
        usage: Option<UsageTable>,
    ) -> Self {
        Self {
            namespace: namespace.into(),
            deployment: Ok(None),
            are_policies_assumed: policies.is_none(),
            policies: Ok(policies.unwrap_or_else(PolicySet::none).into()),
            usage: Ok(usage.map(Arc::new)),
            policy_errors: Vec::new(),
            table_error: None,
            metrics_error: None,
            policies_revision: None,
            usage_revision: None,
        }
    }

    /// With no policies or no sizing where those are not known.
    pub fn snapshot(&self, facts: NamespaceCache) -> Snapshot {
        Snapshot {
            policies: self.policies.clone().unwrap_or_else(|_| PolicySet::none().into()),
            usage: self.usage.clone().ok().map(Option::unwrap_or_default),
            node_shapes: Arc::default(),
            facts: facts.into(),
            has_controller: true,
            is_controller_assumed: true,
            refusing_namespaces: Arc::default(),
            refusing_resizes: Arc::default(),
            own_namespace: self.namespace.clone(),
            hashes: Hashes::default(),
        }
    }
}
