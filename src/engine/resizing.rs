//! Which pods the controller can resize, and so take a raise back from.

use super::{Reason, Snapshot};
use crate::k8s::pod::Pod;
use crate::workload::frameworks::KUEUE_POD_SET;

pub fn bar(snapshot: &Snapshot, namespace: &str, pod: &Pod<'_>) -> Option<Reason> {
    let selected_os = pod.spec.node_selector.as_ref().and_then(|it| it.get("kubernetes.io/os"));
    let is_windows = pod.spec.os.as_ref().map(|os| &*os.name).or(selected_os) == Some("windows");
    // Kueue deletes a pod that differs from what it has admitted.
    if pod.label(KUEUE_POD_SET).is_some() {
        Some(Reason::Kueue)
    } else if is_windows
        || [namespace, "*"].iter().any(|it| snapshot.refusing_resizes.contains(*it))
    {
        Some(Reason::NoResize)
    } else {
        None
    }
}
