//! Puts Karpenter's NodePools to sleep and wakes them. This part is pure.
//!
//! Each round starts from the time and the cluster alone, and remembers nothing. So a round can end
//! after any write, and the next one, by any process, goes on from there.
//!
//! ```text
//! schedules, holds, time ─┐
//! pools ──────────────────┴► desired ┬► a step for the pool: block, unblock, hold
//! NodeClaims, nodes, pods ───────────┴► steps for its nodes: cordon, delete, evict, uncordon
//! ```
//!
//! Checked once against Karpenter 1.14.1 with its kwok provider: it obeys `pods: "0"` and launches again after a
//! wake, a protected job keeps its node unless forced, and `kubectl diff` is empty on the client and the server.

mod desired_state;
mod drain;
mod incoming_pod;
pub mod io;
mod manual_override;
mod override_precedence;
mod pod;
mod pool;
mod pool_nodes;
mod report;
mod step;

pub use self::desired_state::{ClusterState, DesiredPoolState};
pub use self::drain::{ClaimReport, ClaimState};
pub use self::incoming_pod::{IncomingPod, UnboundPod, VolumeClaim, VolumeClaims};
pub use self::manual_override::{ManualOverride, ManualOverrides, Phase, UnscheduledPools};
pub use self::pod::Pod;
pub use self::pool_nodes::PoolNodes;
pub use self::report::{PoolReport, PoolState};
pub use self::step::Step;

#[cfg(test)]
mod tests;
