//! What can hold a node, and the cure for each.

use serde::Serialize;
use strum::EnumMessage;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::EnumMessage,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case", const_into_str)]
#[serde(into = "&str")]
pub enum Reason {
    #[strum(message = "the node is new, and takes no pods yet")]
    Starting,
    #[strum(message = "pods are waiting that fit the node")]
    Awaited,
    #[strum(message = "no autoscaler looks after it, or scale-down is switched off")]
    NoAutoscaler,
    #[strum(
        message = "the node is annotated scale-down-disabled or do-not-disrupt; remove that to let it go"
    )]
    Pinned,
    #[strum(
        message = "its NodePool is static, or consolidates never or only empty nodes; see its `disruption`"
    )]
    PoolPolicy,
    #[strum(
        message = "the pod is protected but stuck before its start; see `kubectl describe pod`, then mend or delete it"
    )]
    NeverStarted,
    #[strum(
        message = "the pod is protected and its work has ended; delete it, and make the sidecar an init container with `restartPolicy: Always`"
    )]
    SidecarRunsOn,
    #[strum(
        message = "the pod is protected and keeps crashing; see `kubectl logs --previous`, then mend or delete it"
    )]
    CrashLoop,
    #[strum(
        message = "the pod is protected and has run far longer than its row says; if it hangs, delete it"
    )]
    Overdue,
    #[strum(message = "the node stays until the pod ends; activeDeadlineSeconds limits that")]
    Protected,
    #[strum(
        message = "the pod's PodDisruptionBudget allows no eviction; add a replica, or loosen it"
    )]
    Budget,
    #[strum(
        message = "no controller that Cluster Autoscaler knows would replace the pod; annotate it safe-to-evict"
    )]
    Unmanaged,
    #[strum(
        message = "the pod has an emptyDir or a hostPath; annotate it safe-to-evict if its data may go"
    )]
    LocalStorage,
    #[strum(message = "a pod of kube-system has no PodDisruptionBudget; give it one")]
    SystemPod,
    #[strum(message = "its requests are above Cluster Autoscaler's threshold, as packing intends")]
    Busy,
    #[strum(message = "its pods do not all fit on the other nodes")]
    NoRoom,
}

impl Reason {
    /// What it means, and the cure.
    pub fn advice(self) -> &'static str {
        self.get_message().unwrap_or_default()
    }
}
