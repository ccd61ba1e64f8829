//! What the plan keeps of a pod. Every pod of the cluster is watched, so that is little.

mod view;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime};

use super::{Job, Release, Settings};
use crate::pod::Pairs;
use crate::scheduling::Resources;

/// The message that tells our `Unschedulable` from the scheduler's.
pub const NO_ROOM: &str = "jobpack holds this pod until a node has room for it";
/// A pod waits for this part of the time left to a deadline. The rest is for the job to run in.
const SHARES_OF_A_DEADLINE: u32 = 10;

#[derive(Debug)]
pub struct Pod {
    pub namespace: Box<str>,
    pub stage: Stage,
    /// For a paced pod, until it has a node.
    pub ticket: Option<Box<Ticket>>,
    /// For a paced pod, until it runs.
    pub(super) model: Option<Model>,
    pub(super) requests: Resources,
    pub(super) priority: i32,
    /// A new node would have one like it.
    pub(super) is_daemon: bool,
    pub(super) labels: LabelSet,
}

#[derive(Debug, PartialEq)]
pub enum Stage {
    /// By us, and perhaps by others too.
    Gated,
    /// Before the scheduler, which may have tried it and failed.
    Unbound {
        nominated: Option<Box<str>>,
        is_refused: bool,
    },
    Starting {
        node: Box<str>,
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
    /// Gated by others only, or deleted before it had a node.
    Aside,
}

/// How much the plan knows of where a pod may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Whole,
    /// It also depends on volumes, ports, devices or other pods.
    Partial,
    /// Another scheduler places it, or it is one of a gang, which must not be held apart.
    Foreign,
}

#[derive(Debug)]
pub struct Ticket {
    pub name: String,
    /// Writes are conditional on it, so that none is made on old knowledge.
    pub version: String,
    pub created: SystemTime,
    /// The uid of the Job that owns the pod.
    pub job: Option<Box<str>>,
    pub is_nominated: bool,
    pub is_marked: bool,
    pub(super) settings: Option<Settings>,
    /// At its creation, until its own deadline or Argo's.
    pub(super) time_left: Option<Duration>,
    pub(super) has_other_gate: bool,
    pub(super) may_preempt: bool,
    /// The JSON of a `Placement`.
    pub(super) placement: Box<str>,
    pub(super) ceiling: Option<Ceiling>,
}

/// `maxPodsPerNode`, which the scheduler counts in each namespace and the plan across them all.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Ceiling {
    pub most: u32,
    pub labels: LabelSet,
    /// The same labels, as the JSON of a selector.
    pub selector: Box<str>,
}

/// Hashes of labels, which take a tenth of their text's memory.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct LabelSet(Box<[u64]>);

impl LabelSet {
    fn of(labels: &Pairs<'_>) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self(labels.iter().map(|label| hasher.hash_one(label)).collect())
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|label| self.0.contains(label))
    }
}

impl Pod {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        Ok(serde_json::from_str::<view::View<'_>>(json)?.condense())
    }

    /// For as long as our gate is on it.
    pub fn gated(&self) -> Option<&Ticket> {
        self.ticket.as_deref().filter(|_| self.stage == Stage::Gated)
    }

    /// The scheduler clears or replaces a refused nomination only on its way to preempting.
    pub(super) fn has_stale_nomination(&self) -> bool {
        matches!(self.stage, Stage::Unbound { nominated: Some(_), is_refused: true })
            && self.ticket.as_ref().is_some_and(|ticket| !ticket.may_preempt)
    }
}

impl Ticket {
    pub fn waited(&self, now: SystemTime) -> Duration {
        now.duration_since(self.created).unwrap_or_default()
    }

    /// Why the pod must go now, whatever the nodes are doing.
    pub fn overdue(
        &self,
        job: Option<Job>,
        fallback: Settings,
        now: SystemTime,
    ) -> Option<Release> {
        let waited = self.waited(now);
        let deadlines = [self.time_left, job.map(|job| job.time_left_at(self.created))];
        if deadlines.into_iter().flatten().any(|left| waited >= left / SHARES_OF_A_DEADLINE) {
            return Some(Release::Deadline);
        }
        (waited >= self.settings.unwrap_or(fallback).max_wait()).then_some(Release::MaxWait)
    }
}
