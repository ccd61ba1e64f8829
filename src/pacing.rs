//! Decides which gated pod starts next, and on which node. No I/O, no clock and no metrics.
//!
//! ```text
//! pods, nodes, Jobs ─► State ─► plan ─► releases, marks for autoscalers, placeholders
//! ```

mod cron_job;
pub(crate) mod io;
mod job;
mod known_use;
mod node_hours;
mod nominations;
mod placeholder;
mod plan;
mod planner;
mod pod;
mod preferences;
mod reclaims;
mod release;
mod state;
mod throttle;
mod wait;
mod workloads;
mod write;

pub use self::cron_job::CronJob;
pub use self::job::Job;
pub(crate) use self::node_hours::{JobNodes, NodeUse};
pub use self::nominations::NominationOutcome;
pub use self::placeholder::Placeholder;
pub use self::plan::{Plan, PodCounts, PodWrite, Step, TimeoutReason};
pub use self::planner::make_plan;
pub use self::pod::{Pod, Resize, Stage, UnboundInfo};
pub use self::reclaims::LostWork;
pub use self::release::ReleaseReason;
pub use self::state::{KilledPod, NamespaceVerdict, State, WriteFailure};
pub use self::wait::{Condition, WaitReason, timestamp};

#[cfg(test)]
mod tests;
