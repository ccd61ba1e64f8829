//! What the plan keeps of a pod. Every pod of the cluster is watched, so that is little.

mod condense;
mod limits;
mod resizing;
mod rules;
mod spot;
mod status;

use std::time::{Duration, SystemTime};

pub use self::limits::WaitLimits;
pub use self::resizing::{Resize, ResizePatch, Resizing};
pub use self::spot::{Attempt, Ending};
use super::workloads::{WorkloadId, hash};
use super::{ReleaseReason, WaitReason};
use crate::k8s::memory_kill::MemoryKill;
use crate::k8s::pod::Pairs;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::policy::SpotSettings;
use crate::policy::pace::PaceSettings;

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: Box<str>,
    pub stage: Stage,
    /// For a paced pod until it has a node, and for any other that the scheduler has refused.
    pub unbound: Option<Box<UnboundInfo>>,
    /// The node that the scheduler has promised to a pod that is not paced, once its victims have ended.
    pub(super) preempts_on: Option<Box<str>>,
    pub(super) requests: Resources,
    /// By resource, in cores and bytes. It is infinite if any container has none.
    pub(super) limits: [f32; 2],
    /// What the controller has measured. The state keeps it current.
    pub(super) estimate: Option<Box<Estimate>>,
    /// What the pod itself says that it uses, where that is above its requests.
    pub(super) claim: Option<Box<Resources>>,
    pub(super) resizing: Option<Box<Resizing>>,
    pub(super) kill: Option<Box<MemoryKill>>,
    /// Of its namespace and name, by which the metrics API knows it.
    pub(super) name_hash: u64,
    pub(super) priority: i32,
    /// A policy has changed it.
    pub(super) is_patched: bool,
    /// A new node would have one like it.
    pub(super) is_daemon: bool,
    /// One of jobpack's own replicas, which a burst on its node would starve.
    pub(super) is_replica: bool,
    pub(super) labels: LabelSet,
    /// `None` for a pod that does not end.
    pub(super) run: Option<Run>,
    pub(super) attempt: Attempt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Estimate {
    /// Never below its requests.
    pub expected: Resources,
    /// What it may take beyond that, since its requests were lowered.
    pub reserve: Resources,
    /// Nothing has shown yet what it needs, and a sample soon will.
    pub is_unknown: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub workload: Option<WorkloadId>,
    /// By its row.
    pub expected: Option<Duration>,
    /// Once it runs.
    pub since: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// By us, and perhaps by others too.
    Gated,
    /// Before the scheduler, which may have tried it and failed.
    Unbound {
        is_refused: bool,
    },
    Starting {
        node: Box<str>,
        activity: StartActivity,
        since: SystemTime,
    },
    /// Or stopping. Either way it takes room.
    Running {
        node: Box<str>,
    },
    Placeholder {
        name: String,
        is_marked: bool,
    },
    /// Its node has the room back.
    Failed {
        node: Option<Box<str>>,
    },
    Succeeded,
    /// Gated by others only, or deleted before it had a node.
    Aside,
}

/// What keeps a pod that has a node from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartActivity {
    /// The node works on its volumes, sandbox, images or containers.
    Creating,
    InitContainer,
    /// The kubelet reports an error, such as an image that cannot be pulled.
    Stuck,
}

/// How much the plan knows of where a pod may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleCoverage {
    Whole,
    /// It also depends on volumes, ports, devices or other pods.
    Partial,
    /// Another scheduler places it, it is one of a gang, which must not be held apart, or no policy paces it.
    Foreign,
}

/// Who picks the node. The scheduler does not score a nominated node, so a nomination would
/// override what a pod prefers of other pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeChooser {
    Plan,
    /// It prefers the company of certain pods. That yields once their node is busy with starts.
    SchedulerFirst,
    /// The scheduler spreads such pods, so they start side by side with no help.
    Scheduler,
}

/// A hash that is the same for the pods of one namespace that have the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RulesHash(u64);

#[derive(Clone, Debug)]
pub struct UnboundInfo {
    pub name: String,
    /// Writes are conditional on it, so that none is made on old knowledge.
    pub version: String,
    pub created: SystemTime,
    /// The uid of the Job that owns the pod.
    pub job: Option<Box<str>>,
    /// The node in its status. While it is gated, the scheduler keeps its room there free.
    pub nominated: Option<Box<str>>,
    pub is_marked: bool,
    pub(super) is_paced: bool,
    /// What its condition says.
    pub(super) reported: Option<WaitReason>,
    /// Why its gate was removed.
    pub(super) release: Option<ReleaseReason>,
    pub(super) coverage: RuleCoverage,
    pub(super) kind: RulesHash,
    pub(super) chooser: NodeChooser,
    pub(super) has_claim: bool,
    pub(super) settings: Option<PaceSettings>,
    /// At its creation, until its own deadline or its framework's.
    pub(super) time_left: Option<Duration>,
    /// What its framework's start time-out allows.
    pub(super) framework_limit: Option<Duration>,
    pub(super) has_other_gate: bool,
    pub(super) may_preempt: bool,
    /// The JSON of a `Placement`.
    pub(super) placement: Box<str>,
    pub(super) cap: Option<PodsPerNodeCap>,
    /// If it has jobpack's preference for spot, or against it.
    pub(super) spot: Option<SpotSettings>,
}

/// `maxPodsPerNode`, which the scheduler counts in each namespace and the plan across them all.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodsPerNodeCap {
    pub most: u32,
    pub labels: LabelSet,
    /// The same labels, as the JSON of a selector.
    pub selector: Box<str>,
}

/// Hashes of labels, which take a tenth of their text's memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LabelSet(Box<[u64]>);

impl LabelSet {
    fn of(labels: &Pairs<'_>) -> Self {
        Self(labels.iter().map(hash).collect())
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|label| self.0.contains(label))
    }
}

impl Pod {
    /// For as long as our gate is on it.
    pub fn gated(&self) -> Option<&UnboundInfo> {
        self.unbound.as_deref().filter(|_| self.stage == Stage::Gated)
    }

    /// While it is gated, or was released and the scheduler finds it no node.
    pub fn waiting(&self) -> Option<(WaitReason, &UnboundInfo)> {
        let refused = self.unbound.as_deref().filter(|it| it.is_paced && self.is_refused());
        self.gated().map(|it| (it.wait(), it)).or(refused.map(|it| (WaitReason::Node, it)))
    }

    pub(super) fn expected_use(&self) -> &Resources {
        self.estimate.as_ref().map_or(&self.requests, |it| &it.expected)
    }

    /// Its requests, and the memory that it is expected to use. A node must have both.
    pub(super) fn footprint(&self) -> Resources {
        self.requests.clone().with(Resource::Memory, self.expected_use().get(Resource::Memory))
    }

    /// Whether the scheduler, which counts only requests, might put it where it does harm.
    pub(super) fn needs_steering(&self) -> bool {
        self.estimate.as_ref().is_some_and(|it| {
            it.reserve != Resources::default() || self.footprint() != self.requests
        })
    }

    /// Its requests, once every raise is taken back.
    pub(super) fn least_requests(&self) -> &Resources {
        self.resizing.as_ref().map_or(&self.requests, |it| &it.least_requests)
    }

    pub(super) fn is_lowered(&self) -> bool {
        self.resizing.as_ref().is_some_and(|it| it.lowered_by != [Quantity::ZERO; 2])
    }

    pub(super) fn is_raised(&self) -> bool {
        *self.least_requests() != self.requests
    }

    pub fn resize_patch(&self, resize: &Resize) -> Option<ResizePatch> {
        Some(self.resizing.as_ref()?.patch(resize))
    }

    /// The node that it is bound to.
    pub(super) fn node(&self) -> Option<&str> {
        match &self.stage {
            Stage::Starting { node, .. } | Stage::Running { node } => Some(node),
            Stage::Failed { node } => node.as_deref(),
            _ => None,
        }
    }

    /// So that a simulation can show what placement by run time saves.
    pub(crate) fn hide_run_time(&mut self) {
        self.run.iter_mut().for_each(|run| (run.expected, run.since) = (None, None));
    }

    pub(super) fn is_refused(&self) -> bool {
        self.stage == Stage::Unbound { is_refused: true }
    }
}

impl UnboundInfo {
    pub fn waited(&self, now: SystemTime) -> Duration {
        now.duration_since(self.created).unwrap_or_default()
    }

    /// As far as the pod itself tells.
    pub fn wait(&self) -> WaitReason {
        self.reported.unwrap_or(if self.has_other_gate {
            WaitReason::OtherGates
        } else {
            WaitReason::Start
        })
    }
}
