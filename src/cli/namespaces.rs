//! Cluster facts for `preview` and `test`: from the documents among its input, over those of a cluster.

use std::collections::HashSet;

use tokio::runtime::Runtime;

use super::terminal::tell;
use crate::engine::Snapshot;
use crate::input::diagnostic::Diagnostic;
use crate::input::manifest::Manifest;
use crate::input::object;
use crate::inspect::io::deployed::Deployed;
use crate::k8s::names;
use crate::k8s::namespace_cache::{
    AUTOPILOT_NAMESPACE, CachedObject, Kind, NamespaceCache, SyncState,
};
use crate::policy::PolicySet;
use crate::runtime::client::ClusterAddress;
use crate::runtime::namespaces;
use crate::usage::UsageTable;

#[derive(Default)]
pub struct NamespaceLoader {
    /// Each with its namespace and name.
    documents: Vec<(String, String, CachedObject)>,
    cluster: Option<(kube::Client, Runtime)>,
    gathered: HashSet<String>,
}

/// Other API groups have kinds of the same names.
pub fn kind_of(manifest: &Manifest) -> Option<Kind> {
    let is_core = manifest.object["apiVersion"].as_str().is_none_or(|version| version == "v1");
    Kind::ALL.into_iter().find(|kind| is_core && kind.into_str() == object::kind(&manifest.object))
}

impl NamespaceLoader {
    pub fn new(address: Option<ClusterAddress>) -> anyhow::Result<Self> {
        let Some(address) = address else { return Ok(Self::default()) };
        let runtime = crate::runtime::executor::single_threaded_runtime()?;
        let client = runtime.block_on(address.client())?;
        Ok(Self { cluster: Some((client, runtime)), ..Self::default() })
    }

    /// The one that kubectl would use.
    pub fn default_namespace(&self) -> Option<String> {
        self.cluster.as_ref().map(|(client, _)| client.default_namespace().to_owned())
    }

    /// With the cluster's tables under this one, and with its kinds of node.
    pub fn snapshot(
        &self,
        policies: PolicySet,
        usage: UsageTable,
        own_namespace: &str,
    ) -> Snapshot {
        let deployed = self.cluster.as_ref().and_then(|(client, runtime)| {
            let deployed = Deployed { client: &Ok(client.clone()), namespace: own_namespace };
            let read =
                runtime.block_on(deployed.snapshot(Some(PolicySet::none()), Some(usage.clone())));
            read.inspect_err(|gap| {
                tell(&Diagnostic::warning(format!("the cluster's rows are left out, as {}", gap.0)))
            })
            .ok()
        });
        let rest =
            deployed.unwrap_or_else(|| Snapshot::new(PolicySet::none(), usage, own_namespace));
        Snapshot { policies: policies.into(), ..rest }
    }

    pub fn add_document(&mut self, kind: Kind, manifest: &Manifest) -> Result<(), Diagnostic> {
        let fact = manifest.read(&manifest.object, "", |object| kind.read(object))?;
        let name = object::name(&manifest.object);
        let namespace = match kind {
            Kind::Namespace => &name,
            _ => object::namespace(&manifest.object).unwrap_or("default"),
        };
        self.documents.push((namespace.to_owned(), name, fact));
        Ok(())
    }

    /// Reads the cluster once for each namespace.
    pub fn gather(&mut self, namespace: &str, into: &mut NamespaceCache) -> anyhow::Result<()> {
        if !self.gathered.insert(namespace.to_owned()) {
            return Ok(());
        }
        if let Some((client, runtime)) = &self.cluster {
            into.sync_state = SyncState::Synced;
            // The name goes into a URL.
            if names::is_dns_label(namespace) {
                runtime.block_on(namespaces::fetch(client, namespace, into))?;
            }
        }
        // The other tells of the whole cluster.
        let bears_on_it = |of: &str| of == namespace || of == AUTOPILOT_NAMESPACE;
        for (of, name, fact) in self.documents.iter().filter(|(of, ..)| bears_on_it(of)) {
            into.insert(of, name, fact.clone());
        }
        Ok(())
    }
}
