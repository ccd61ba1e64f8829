//! What a decision depends on besides the pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::k8s::namespace_cache::NamespaceCache;
use crate::k8s::node_shapes::NodeShape;
use crate::policy::PolicySet;
use crate::usage::UsageTable;

/// Everything that a decision depends on besides the pod.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub(crate) policies: Arc<PolicySet>,
    /// `None` turns sizing off: with only `min` and no rows, it would treat large jobs as small.
    pub(crate) usage: Option<Arc<UsageTable>>,
    /// The largest first.
    pub(crate) node_shapes: Arc<[NodeShape]>,
    pub(crate) facts: Arc<NamespaceCache>,
    /// Pods are gated only while a controller is known to be there to release them.
    pub(crate) has_controller: bool,
    /// As in a preview, which then leaves out a gate that would be removed at once.
    pub(crate) is_controller_assumed: bool,
    /// No pod is gated in these namespaces, where the controller is not allowed to remove a gate.
    pub(crate) refusing_namespaces: Arc<BTreeSet<String>>,
    /// Where the controller could not take a raise back. `*` is every namespace.
    pub(crate) refusing_resizes: Arc<BTreeSet<String>>,
    pub(crate) own_namespace: String,
    pub(crate) hashes: Hashes,
}

/// Of the texts that the policies and the table were read from. `doctor` asks a replica for them, to
/// tell an edit that is still on its way from a fault.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hashes {
    pub policies: u64,
    pub usage: u64,
}

impl Hashes {
    const OPENING: &str = "jobpack has loaded ";

    pub fn warning(self) -> String {
        format!("{}{:x} {:x} (policies, table)", Self::OPENING, self.policies, self.usage)
    }

    pub fn in_warnings(warnings: &str) -> Option<Self> {
        let words = warnings.split_once(Self::OPENING)?.1.split(' ');
        let mut hashes = words.map(|word| u64::from_str_radix(word, 16).ok());
        Some(Self { policies: hashes.next()??, usage: hashes.next()?? })
    }
}

impl Snapshot {
    /// Pods in `own_namespace` are never touched, so that no policy can keep jobpack from starting.
    pub fn new(policies: PolicySet, usage: UsageTable, own_namespace: impl Into<String>) -> Self {
        let own_namespace = own_namespace.into();
        Self {
            policies: policies.into(),
            usage: Some(usage.into()),
            node_shapes: Arc::default(),
            facts: Arc::default(),
            has_controller: false,
            is_controller_assumed: false,
            refusing_namespaces: Arc::default(),
            refusing_resizes: Arc::default(),
            own_namespace,
            hashes: Hashes::default(),
        }
    }

    /// Without this, `pace` is skipped, since nothing would remove its gate.
    pub fn with_controller(self) -> Self {
        Self { has_controller: true, is_controller_assumed: true, ..self }
    }
}
