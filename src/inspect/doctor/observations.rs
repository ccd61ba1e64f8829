//! All that the checks go by.

use jiff::{SignedDuration, Timestamp};

use super::auto_scaling_group::NodeGroup;
use super::dry_run_pod::{DryRun, DryRunOutcome};
use super::mutating_webhooks::Webhooks;
use crate::cost::Ledger;
use crate::input::unavailable::Observed;
use crate::inspect::inventory::{Inventory, Revision, Setup, Version};
use crate::k8s::object::ObjectRef;
use crate::pacing::io::refusals::Refusals;

pub struct Observations {
    pub now: Timestamp,
    /// The cluster's.
    pub version: Option<Version>,
    pub setup: Setup,
    pub inventory: Inventory,
    pub webhooks: Observed<Webhooks>,
    /// The Secret that holds the webhook's certificates, and their PEM.
    pub chain: Observed<Option<(ObjectRef, String)>>,
    pub dry_run: Observed<Option<DryRun>>,
    /// What the leader reports, if there is one.
    pub controller: Observed<Option<Refusals>>,
    pub ledger: Observed<Ledger>,
    /// By workload, why an autoscaler adds no node for its pods.
    pub refused_nodes: Observed<Vec<(ObjectRef, String)>>,
    pub accounts_with_roles: Observed<Vec<ObjectRef>>,
    /// Those of `--asg`.
    pub groups: Option<Vec<NodeGroup>>,
    /// The flags that lead kubectl to the same cluster.
    pub kubectl_flags: Vec<String>,
}

impl Observations {
    pub(super) fn kubectl<'a>(&'a self, words: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
        let flags = self.kubectl_flags.iter().map(String::as_str);
        ["kubectl"].into_iter().chain(words.iter().copied()).chain(flags)
    }
}

/// How far a check went, in words.
pub(super) enum Extent {
    Examined(String),
    /// There was nothing for it to look at.
    Skipped(&'static str),
}

/// A kubelet looks at a ConfigMap about once a minute, through a cache that can be as old.
const EDITS_ARRIVE_WITHIN: SignedDuration = SignedDuration::from_mins(3);

/// A fresh edit of the policies or the table that a replica has not loaded yet.
pub fn pending_edit(observed: &Observations) -> Option<&Revision> {
    let Ok(Some(DryRun { outcome: DryRunOutcome::Answered(_, Some(loaded)), .. })) =
        &observed.dry_run
    else {
        return None;
    };
    let Setup { policies_revision, usage_revision, .. } = &observed.setup;
    let is_fresh = |time| observed.now.duration_since(time) < EDITS_ARRIVE_WITHIN;
    [(policies_revision, loaded.policies), (usage_revision, loaded.usage)].into_iter().find_map(
        |(stored, hash)| {
            stored
                .as_ref()
                .filter(|stored| stored.hash != hash && stored.written.is_some_and(is_fresh))
        },
    )
}
