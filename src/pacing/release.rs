//! Why a gate is removed, as the pod records it.

use strum::IntoEnumIterator;

/// Its name is a metric label, and the value of the annotation `jobpack.dev/released`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum ReleaseReason {
    Nominated,
    /// It had queued for as long as it may, so it went beyond the limit on starts.
    Patience,
    Unmodelled,
    /// It is next in line for room, and waits for that in the scheduler's queue.
    NoRoom,
    Preempts,
    MaxWait,
    Deadline,
    /// Its namespace has been labelled `jobpack.dev/enabled=false`.
    Disabled,
    /// By `jobpack release`.
    Manual,
    /// By the last controller to stop, or by the webhook in the place of one that has failed.
    NoController,
}

impl ReleaseReason {
    pub(super) fn comes_with_a_nomination(self) -> bool {
        matches!(self, Self::Nominated | Self::Patience | Self::Deadline)
    }

    pub(super) fn may_come_without_room(self) -> bool {
        matches!(self, Self::NoRoom | Self::Preempts | Self::MaxWait | Self::Deadline)
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Nominated => "a node had room and a free start slot",
            Self::Patience => "it had queued for a start for as long as it may",
            Self::Unmodelled => "only the scheduler can choose its node",
            Self::NoRoom => {
                "it was next in line for room, and could wait for that in the scheduler's queue"
            }
            Self::Preempts => "it can preempt other pods",
            Self::MaxWait => "it had waited for maxWait",
            Self::Deadline => "a deadline or its framework's time-out was near",
            Self::Disabled => "its namespace turned jobpack off",
            Self::Manual => "someone ran `jobpack release`",
            Self::NoController => "no controller was running",
        }
    }

    pub fn by_the_plan() -> impl Iterator<Item = Self> {
        Self::iter().filter(|reason| !matches!(reason, Self::Manual | Self::NoController))
    }
}
