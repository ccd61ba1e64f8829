//! A write to a pod, and how it can end.

use std::sync::Arc;

use super::ReleaseReason;

#[derive(Clone, Debug, PartialEq)]
pub enum WriteState {
    Releasing(ReleaseReason),
    /// It has the name of the node.
    Reserving(Arc<str>),
    Status,
    Failed(WriteFailure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFailure {
    /// The pod had changed, as the watch is about to tell.
    Outdated,
    Refused,
    /// It may have been made, so the pod keeps its place on its node.
    Unanswered,
}

/// What a write has shown of its namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamespaceVerdict {
    /// A gate was removed, and no pod there is stuck.
    Allows,
    Refuses,
    /// Writes fail in other ways, and not for the first time.
    Fails,
}
