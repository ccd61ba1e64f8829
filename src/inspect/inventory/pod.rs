//! What is kept of each pod.

mod read;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{Assessment, Autoscaler};
use crate::k8s::object::ObjectRef;
use crate::k8s::resources::Resources;
use crate::pacing;
pub use crate::workload::stall::Stall;

#[derive(Debug)]
pub struct Pod {
    pub object: ObjectRef,
    /// What its author knows it by: a Deployment, a Job without its suffix, or the pod itself.
    pub workload: ObjectRef,
    /// The kind of its controller.
    pub controller: Option<String>,
    pub role: Role,
    pub labels: BTreeMap<String, String>,
    pub node: Option<String>,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    pub has_ended: bool,
    pub is_deleted: bool,
    pub is_unready: bool,
    pub is_crash_looping: bool,
    /// With since when.
    pub stall: Option<(Stall, Timestamp)>,
    pub requests: Resources,
    /// The JSON of a `Placement`.
    pub placement: String,
    pub priority: i32,
    pub safe_to_evict: Option<String>,
    pub do_not_disrupt: Option<String>,
    /// Without volumes in memory, and those that it declares safe to lose.
    pub has_local_storage: bool,
    /// One that outlives the pod.
    pub volume_claim: Option<String>,
    /// While jobpack's gate is on it.
    pub gated: Option<Box<pacing::Pod>>,
    pub autoscaler: Option<Box<Autoscaler>>,
    pub assessment: Assessment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    /// A DaemonSet's pod or a static one, which comes and goes with its node.
    Daemon,
    Service,
    /// It runs to an end.
    Job,
}

impl Pod {
    /// Whether it is a job that would run if there were room.
    pub fn lacks_a_node(&self) -> bool {
        let wait = self.gated.as_ref().and_then(|it| Some(it.gated()?.wait()));
        self.role == Role::Job
            && self.node.is_none()
            && !self.has_ended
            && !self.is_deleted
            && wait.is_none_or(|wait| wait == pacing::WaitReason::Node)
    }

    pub fn running_since(&self) -> Timestamp {
        self.started.unwrap_or(self.created)
    }
}
