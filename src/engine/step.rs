//! What an action did, or why it did not. Words are made only when someone asks for them.

use std::fmt;

use strum::EnumMessage;

use crate::input::words::count;
use crate::k8s::pod::{NodeTerm, Preference, Toleration};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::{duration, names};
use crate::policy::pace::PaceSettings;
use crate::policy::{Action, BinPack, OffSpot, Policy};
use crate::workload::start_timeouts::StartTimeout;

/// How much of an annotation's value is shown. Warnings and annotations have size limits.
const MAX_SHOWN_BYTES: usize = 48;

#[derive(Debug)]
pub struct Step<'a> {
    pub policy: &'a Policy,
    pub action: Action,
    pub item: Item<'a>,
    /// `None` when the item was applied.
    pub skipped: Option<Reason>,
}

/// The part of an action that a step is about.
#[derive(Debug)]
pub enum Item<'a> {
    Whole,
    Label(&'a str, &'a str),
    Annotation(&'a str, &'a str),
    NodeSelector(&'a str, &'a str),
    Toleration(&'a Toleration<'a>),
    Required(&'a NodeTerm<'a>),
    Preferred(&'a Preference<'a>),
    Packing(&'a BinPack),
    Counterweight(&'a BinPack),
    OtherNamespaces,
    PodsPerNode(i32),
    Gate(PaceSettings, Option<StartTimeout>),
    OwnWindow,
    OffSpot(OffSpot),
    /// The keys of the labels that name it.
    Workload(&'a [String]),
    Resource(Resource),
    MemoryLimit {
        container: &'a str,
        from: Quantity,
        to: Quantity,
    },
    Request {
        container: &'a str,
        resource: Resource,
        from: Option<Quantity>,
        /// `None` when the request stays.
        to: Option<Quantity>,
        target: Option<Target<'a>>,
    },
}

/// The request that a container should have, before any bound.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub amount: Quantity,
    pub basis: Basis<'a>,
    /// The policy's `min`.
    pub least: Quantity,
    /// The bound that kept the request from it.
    pub held_by: Option<Reason>,
}

/// Where a target's amount comes from.
#[derive(Clone, Copy, Debug)]
pub enum Basis<'a> {
    /// The row of this workload.
    Row(&'a str),
    /// The same, learned from this many runs.
    Learned(&'a str, usize),
    Min,
    Default,
}

/// Why something was skipped, the most telling first. Its name is a metric label.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::EnumCount,
    strum::EnumMessage,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum Reason {
    #[strum(message = "the pod opts out with jobpack.dev/skip")]
    OptedOut,
    #[strum(serialize = "node_name", message = "the pod already names its node")]
    Bound,
    #[strum(
        message = "namespaceSelector needs the namespace's labels, and no cluster is configured"
    )]
    NoCluster,
    #[strum(message = "the cluster has not been read yet")]
    NotSynced,
    #[strum(message = "namespaceSelector needs a namespace that was not found")]
    UnknownNamespace,
    #[strum(message = "the usage table could not be loaded")]
    NoTable,
    #[strum(message = "no controller is there to release the pod")]
    NoController,
    #[strum(message = "this namespace does not let the controller remove a gate")]
    ReleaseRefused,
    #[strum(message = "the pod's annotations would pass 256 KiB")]
    AnnotationLimit,
    #[strum(message = "on GKE Autopilot it could get the pod refused")]
    Autopilot,
    #[strum(message = "the pod may run for ever; label it group=job if it does not")]
    MayNotEnd,
    #[strum(message = "the pod must start together with others")]
    Gang,
    #[strum(message = "Luigi fails a task whose pod has a scheduling gate")]
    FailsAtGate,
    #[strum(message = "the pod cannot be paced, so packing could flood a node")]
    Unpaced,
    #[strum(message = "the pod lacks one of these labels")]
    LacksLabel,
    #[strum(message = "the pod asks for less than its row says it uses")]
    Undersized,
    #[strum(message = "the pod has no CPU request, so it fills no node")]
    NoRequest,
    #[strum(message = "other jobs would follow the pod onto a GPU node")]
    Accelerator,
    #[strum(message = "it would outweigh the pod's anti-affinity or spread")]
    OwnSpread,
    #[strum(message = "the pod says that it may be evicted")]
    Evictable,
    #[strum(message = "it contradicts the pod's node selector or affinity")]
    Contradiction,
    #[strum(message = "the pod has several required node affinity terms")]
    SeveralTerms,
    #[strum(message = "the pod has its own value")]
    OwnValue,
    #[strum(message = "the pod tolerates it for less time, which cannot be lengthened")]
    ShorterToleration,
    #[strum(message = "the pod's own placement rules depend on this label")]
    LabelInUse,
    #[strum(message = "the pod's runtime class may demand its value")]
    RuntimeClass,
    #[strum(message = "an earlier policy or action decided it")]
    EarlierPolicy,
    #[strum(message = "the pod is Guaranteed")]
    Guaranteed,
    #[strum(message = "the pod has pod-level resources")]
    PodResources,
    #[strum(message = "a quantity in the pod cannot be read")]
    UnreadableQuantity,
    #[strum(message = "it is no length of time up to 24h, such as 30m, so the pod has no window")]
    UnreadableWindow,
    #[strum(message = "a quota has the scope CrossNamespacePodAffinity")]
    CrossNamespaceQuota,
    #[strum(message = "Kueue has admitted the pod with the requests that it has")]
    Kueue,
    #[strum(message = "a VerticalPodAutoscaler sizes the pod")]
    VerticalPodAutoscaler,
    #[strum(
        message = "a raise by a learned row could not be taken back if it kept the pod from a node"
    )]
    NoResize,
    #[strum(message = "a quota counts it, and useQuota is off")]
    QuotaCounts,
    #[strum(message = "a NotBestEffort quota would then refuse the pod")]
    QuotaScope,
    #[strum(message = "a quota has too little left")]
    Quota,
    #[strum(message = "it is at a bound of the namespace's LimitRange")]
    LimitRange,
    #[strum(message = "the pod is at the policy's max")]
    AtMax,
    #[strum(message = "more would make the pod Guaranteed")]
    StaysBurstable,
    #[strum(message = "the container is at its limit")]
    AtLimit,
    #[strum(message = "the container's limit is zero")]
    ZeroLimit,
    #[strum(message = "it asks for more, and direction is up")]
    AsksMore,
    #[strum(message = "it uses about what it asks for")]
    AboutRight,
    #[strum(message = "too few whole runs have been seen to lower it")]
    TooFewRuns,
    #[strum(message = "the container has a request")]
    HasRequest,
    #[strum(message = "the usage table has no figure for it")]
    NoRow,
    #[strum(message = "this provider has no standard spot taint")]
    NoTaint,
    #[strum(message = "already so")]
    AlreadySet,
    #[strum(message = "there is no default for this kind of container")]
    NoDefault,

    #[strum(message = "an init, helper or injected container that no row names")]
    HelperContainer,
}

impl Step<'_> {
    pub fn is_applied(&self) -> bool {
        self.skipped.is_none()
    }

    pub fn is_of(&self, policy: &Policy) -> bool {
        self.policy.rank == policy.rank
    }

    pub fn is_same_action(&self, other: &Self) -> bool {
        self.is_of(other.policy) && self.action == other.action
    }

    pub(super) fn withdraw(&mut self, reason: Reason) {
        self.skipped.get_or_insert(reason);
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.item, self.skipped) {
            (item, None) => write!(f, "{item}"),
            (Item::Whole, Some(reason)) => write!(f, "skipped: {reason}"),
            (item, Some(reason)) => write!(f, "skipped {item}: {reason}"),
        }
    }
}

impl fmt::Display for Item<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Whole => Ok(()),
            Self::Label(key, value) => write!(f, "label {key}={value}"),
            Self::Annotation(key, value) => {
                let shown = &value[..value.floor_char_boundary(MAX_SHOWN_BYTES)];
                let cut = if shown.len() < value.len() { "..." } else { "" };
                write!(f, "annotation {key}={}{cut}", shown.replace(char::is_control, " "))
            }
            Self::NodeSelector(key, value) => write!(f, "node selector {key}={value}"),
            Self::Toleration(toleration) => write!(f, "toleration {toleration}"),
            Self::Required(term) => write!(f, "requirement for nodes with {term}"),
            Self::Preferred(Preference { weight, preference }) => {
                write!(f, "preference for nodes with {preference} (weight {weight})")
            }
            Self::Packing(pack) => write!(f, "affinity for pods with {}", pack.labels),
            Self::Counterweight(pack) => {
                write!(f, "anti-affinity that cancels the pull of pods with {}", pack.labels)
            }
            Self::OtherNamespaces => f.write_str("pods in other namespaces"),
            Self::PodsPerNode(most) => {
                write!(f, "cap of {most} such pods a node in each namespace")
            }
            Self::Gate(settings, Some(timeout))
                if timeout.start_limit() < settings.longest_wait() =>
            {
                let [limit, after] = [timeout.start_limit(), timeout.after].map(duration::format);
                write!(
                    f,
                    "gate {} ({} starts a node, a wait of at most {limit}, as {} gives up after {after})",
                    names::PACE,
                    settings.max_starting_per_node,
                    timeout.framework
                )
            }
            Self::Gate(settings, _) => write!(f, "gate {} ({settings})", names::PACE),
            Self::OffSpot(why) => write!(f, "kept off spot: {why}"),
            Self::OwnWindow => f.write_str(names::START_WITHIN),
            Self::Workload(keys) => write!(f, "workload name from the labels {}", keys.join(", ")),
            Self::Resource(resource) => write!(f, "{resource}"),
            Self::MemoryLimit { container, from, to } => {
                let [from, to] = [from, to].map(|it| Resource::Memory.format(it));
                write!(
                    f,
                    "{container} memory limit {from} -> {to}, since an earlier run was OOM-killed"
                )
            }
            Self::Request { container, resource, from, to, target } => {
                let from = from.map_or_else(|| "unset".to_owned(), |from| resource.format(from));
                write!(f, "{container} {resource} {from}")?;
                if let Some(to) = to {
                    write!(f, " -> {}", resource.format(to))?;
                }
                let Some(Target { amount, basis, held_by, .. }) = target else {
                    return Ok(());
                };
                match basis {
                    Basis::Row(workload) => write!(f, " (row {workload}")?,
                    Basis::Learned(workload, runs) => {
                        write!(f, " (row {workload}, learned from {}", count(runs, "run", "runs"))?;
                        f.write_str(if to == Some(amount) { "" } else { "," })?;
                    }
                    Basis::Min => f.write_str(" (min")?,
                    Basis::Default => f.write_str(" (default")?,
                }
                if to != Some(amount) {
                    write!(f, " is {}", resource.format(amount))?;
                }
                match held_by.filter(|_| to.is_some()) {
                    Some(bound) => write!(f, "; {bound})"),
                    None => f.write_str(")"),
                }
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get_message().unwrap_or_default())
    }
}
