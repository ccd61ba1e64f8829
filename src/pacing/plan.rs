//! What the planner asks for: the writes to make, and the counts to report.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::release::ReleaseReason;
use super::{Condition, Placeholder, Resize, WaitReason};
use crate::k8s::object::Uid;
use crate::policy::OffSpot;

#[derive(Debug, Default)]
pub struct Plan {
    /// The most urgent first, and explanations last.
    pub steps: Vec<Step>,
    /// All that should exist.
    pub placeholders: Vec<Placeholder>,
    pub counts: PodCounts,
    /// The starts that have newly outlasted their time.
    pub timeouts: Vec<(Uid, TimeoutReason)>,
    /// The pods for which a node newly has room, or no longer has.
    pub(super) room_changes: Vec<(Uid, bool)>,
    /// When the next pod's time runs out.
    pub next_due: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum TimeoutReason {
    /// It keeps its place for a good while longer. The others give theirs up.
    Creating,
    InitContainer,
    Stuck,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub pod: Uid,
    pub order: PodWrite,
}

#[derive(Debug, PartialEq)]
pub enum PodWrite {
    /// Nominate the node if there is one, and remove the gate.
    Release {
        node: Option<Arc<str>>,
        why: ReleaseReason,
    },
    /// Nominate the node and leave the gate on, so that the scheduler gives the pod's room to no other.
    Reserve(Arc<str>),
    /// Say that the pod is `Unschedulable`, which autoscalers act on, or take that back.
    Mark(Condition),
    /// Say why the pod waits, also in an Event.
    Explain(Condition),
    /// Turn its preference for spot round, and say why.
    KeepOffSpot(OffSpot),
    Resize(Resize),
    /// Find out whether the gate could be removed.
    DryRun,
    /// Take back a nomination that the scheduler has refused, which hides the pod from autoscalers.
    Withdraw,
}

impl PodWrite {
    pub(super) fn tries_the_gate(&self) -> bool {
        matches!(self, Self::Release { .. } | Self::DryRun)
    }
}

/// The pods that go on waiting, by what they wait for, and the starts under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PodCounts {
    pub for_a_start: usize,
    pub for_a_node: usize,
    pub for_other_gates: usize,
    pub in_a_window: usize,
    pub refused: usize,
    pub longest_wait: Duration,
    pub starting: usize,
    pub most_starting_on_a_node: usize,
}

impl PodCounts {
    pub fn waiting(&self) -> usize {
        self.for_a_start + self.for_a_node + self.for_other_gates + self.in_a_window + self.refused
    }

    pub(super) fn count(&mut self, wait: WaitReason) {
        *match wait {
            WaitReason::Start => &mut self.for_a_start,
            WaitReason::Node => &mut self.for_a_node,
            WaitReason::OtherGates => &mut self.for_other_gates,
            WaitReason::Window => &mut self.in_a_window,
            WaitReason::Refused => &mut self.refused,
        } += 1;
    }
}
