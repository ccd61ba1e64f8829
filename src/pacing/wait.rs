//! What a gated pod waits for. The pod's `PodScheduled` condition says it, so that people, commands
//! and the next leader all read the same.

use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};

/// Begins every message of ours, and none of the scheduler's.
const SIGNATURE: &str = "jobpack ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitReason {
    /// The API server does not let the gate be removed.
    Refused,
    Node,
    Start,
    OtherGates,
    /// For room to fall free, within its start window.
    Window,
}

/// The `PodScheduled` condition to give a gated pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// Autoscalers act on this.
    pub is_unschedulable: bool,
    pub wait: WaitReason,
    /// When this wait is over at the latest. `None` for a pod that keeps its turn until there is room.
    pub due: Option<SystemTime>,
}

impl WaitReason {
    const ALL: [Self; 5] = [Self::Refused, Self::Node, Self::Start, Self::OtherGates, Self::Window];

    /// A metric label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Node => "node",
            Self::Start => "start",
            Self::OtherGates => "other_gates",
            Self::Window => "window",
        }
    }

    /// Stored on pods, and so never to be reworded.
    fn opening(self) -> &'static str {
        match self {
            Self::Refused => "jobpack is not allowed to remove its gate from this pod",
            Self::Node => "jobpack holds this pod until a node has room for it",
            Self::Start => "jobpack holds this pod until fewer pods are starting on its node",
            Self::OtherGates => "jobpack paces this pod once its other scheduling gates are gone",
            Self::Window => "jobpack holds this pod to save nodes, until other jobs have made room",
        }
    }

    pub(super) fn is_ours(message: &str) -> bool {
        message.starts_with(SIGNATURE)
    }

    pub(super) fn read(message: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|wait| message.starts_with(wait.opening()))
    }
}

impl Condition {
    pub fn reason(&self) -> &'static str {
        if self.is_unschedulable { "Unschedulable" } else { "SchedulingGated" }
    }

    /// `refusal` is the API server's answer to the last attempt at the gate.
    pub fn message(&self, refusal: Option<&str>) -> String {
        let opening = self.wait.opening();
        match (self.wait, self.due.map(timestamp)) {
            (WaitReason::Refused, _) => {
                format!("{opening}, and keeps trying: {}", refusal.unwrap_or("no answer"))
            }
            (_, None) => opening.into(),
            (WaitReason::Window, Some(due)) => format!("{opening}. Its window ends at {due}"),
            (_, Some(due)) => format!("{opening}. It is released by {due} at the latest"),
        }
    }
}

/// In whole seconds.
pub fn timestamp(time: SystemTime) -> Timestamp {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let since_epoch = SignedDuration::from_secs(seconds.try_into().unwrap_or(i64::MAX));
    Timestamp::from_duration(since_epoch).unwrap_or(Timestamp::MAX)
}

#[test]
fn each_message_is_read_back_and_so_is_the_mark_of_format_version_1() {
    for wait in WaitReason::ALL {
        let condition =
            Condition { is_unschedulable: false, wait, due: Some(SystemTime::UNIX_EPOCH) };
        let message = condition.message(None);
        assert!(WaitReason::is_ours(&message));
        assert_eq!(WaitReason::read(&message), Some(wait));
    }
    assert_eq!(
        WaitReason::read("jobpack holds this pod until a node has room for it"),
        Some(WaitReason::Node)
    );
    assert!(!WaitReason::is_ours("0/3 nodes are available"));
}
