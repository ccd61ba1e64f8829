//! The paced pods that have no node, by what they wait for.

use jiff::Timestamp;
use serde::Serialize;

use crate::input::words::{age, count, some_of};
use crate::inspect::inventory::grouped;
use crate::k8s::object::ObjectRef;
use crate::pacing::{Pod, WaitReason, timestamp};

#[derive(Debug, Serialize)]
pub struct WaitingPods {
    pub reason: &'static str,
    /// The oldest first.
    pub pods: Vec<WaitingPod>,
    /// What it has said about the oldest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaler: Option<String>,
    #[serde(skip)]
    pub wait: WaitReason,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct WaitingPod {
    pub since: Timestamp,
    #[serde(flatten)]
    pub pod: ObjectRef,
}

impl WaitingPods {
    /// A namespace that refuses a release may also keep the pod from saying so.
    pub fn of<'a>(
        pods: impl Iterator<Item = &'a Pod>,
        refuses: impl Fn(&str) -> bool,
    ) -> Vec<Self> {
        let keyed = pods.filter_map(|pod| {
            let (wait, unbound) = pod.waiting()?;
            let wait = if pod.gated().is_some() && refuses(&pod.namespace) {
                WaitReason::Refused
            } else {
                wait
            };
            let pod = ObjectRef::new("Pod", &pod.namespace, &unbound.name);
            Some((wait, WaitingPod { since: timestamp(unbound.created), pod }))
        });
        let groups = grouped(keyed).into_iter().map(|(wait, mut pods)| {
            pods.sort();
            Self { reason: wait.label(), pods, autoscaler: None, wait }
        });
        groups.collect()
    }

    pub fn sentence(&self, now: Timestamp) -> String {
        let what = match self.wait {
            WaitReason::Refused => "because jobpack may not remove its gate",
            WaitReason::Node => "for a node",
            WaitReason::Start => "for a turn to start",
            WaitReason::OtherGates => "for other scheduling gates",
            WaitReason::Window => "to save nodes",
        };
        let longest = self.pods.first().map_or(now, |pod| pod.since);
        format!(
            "{} {what}, for up to {}: {}.{}",
            count(self.pods.len(), "pod has waited", "pods have waited"),
            age(longest, now),
            some_of(self.pods.iter().map(|it| it.pod.path())),
            self.autoscaler.as_ref().map(|it| format!(" {it}.")).unwrap_or_default(),
        )
    }
}
