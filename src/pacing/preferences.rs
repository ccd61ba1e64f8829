//! Whether it is worth asking for the kind of node that a pod prefers.
//!
//! Karpenter follows a pod's preference by itself. Cluster Autoscaler ignores it, so there a placeholder
//! asks for that kind, until the autoscaler says that it can add none.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use super::Placeholder;

/// A group that is at its maximum, or out of capacity, may be able to grow again by then.
const ASK_AGAIN_AFTER: Duration = Duration::from_mins(5);

#[derive(Debug, Default)]
pub struct Preferences {
    pub has_cluster_autoscaler: bool,
    /// By the start of the placeholder's name, which stands for its node rules.
    refused: HashMap<String, SystemTime>,
}

impl Preferences {
    /// `placement` is the JSON of node rules that require what a pod prefers.
    pub fn may_ask_for(&self, placement: &str, now: SystemTime) -> bool {
        let refused = self.refused.get(&Placeholder::name_prefix(placement));
        refused.is_none_or(|time| now >= *time + ASK_AGAIN_AFTER)
    }

    pub(super) fn note_refusal(&mut self, placeholder: &str, now: SystemTime) {
        self.refused.insert(Placeholder::prefix_of(placeholder).into(), now);
    }

    pub(super) fn forget_old(&mut self, now: SystemTime) {
        self.refused.retain(|_, time| now < *time + ASK_AGAIN_AFTER);
    }
}
