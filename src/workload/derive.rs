//! Derives the pods that a Kubernetes object would create, as the webhook would meet them.
//!
//! This works on plain JSON, so that fields unknown to jobpack carry over.

mod defaults;
mod limit_range;
mod misplaced;
mod replicated;

use serde_json::Value;

pub use self::limit_range::apply_limit_ranges;
pub use self::misplaced::misplaced_opt_out;
use super::frameworks;
use super::template::{Derived, NoPods, SCHEDULED_MINUTE, SCHEDULED_SECOND};
use crate::input::object::{GENERATED_SUFFIX, group, kind, namespace, set};

/// API groups in which no kind creates pods. Others' operators use `k8s.io` too, so that tells nothing.
const GROUPS_WITHOUT_PODS: [&str; 9] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "autoscaling",
    "jobpack.dev",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub fn pods(object: &Value) -> Result<Vec<Derived>, NoPods> {
    let framework = frameworks::of_kind(group(object), kind(object));
    let mut derived = match (group(object), kind(object)) {
        _ if let Some(framework) = framework => (framework.derive)(object)?,
        ("", "Pod") => vec![Derived::at("", object.clone())],
        ("keda.sh", "ScaledJob") => vec![frameworks::job::scaled_job(object)?],
        ("apps" | "", "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet") => {
            vec![replicated::replicated(object)?]
        }
        ("", kind) if kind != "ReplicationController" => return Err(NoPods::OtherKind),
        (group, _) if GROUPS_WITHOUT_PODS.contains(&group) => return Err(NoPods::OtherKind),
        _ => return Err(NoPods::UnknownKind),
    };
    for Derived { pod, .. } in &mut derived {
        if let Some(namespace) = namespace(object) {
            set(pod, &["metadata", "namespace"], namespace);
        }
        defaults::fill(pod);
    }
    Ok(derived)
}

/// Whether a name holds a part that was made up here, and so will not recur in a real pod.
pub fn has_stand_in(name: &str) -> bool {
    name.split(['-', '/'])
        .any(|part| [GENERATED_SUFFIX, SCHEDULED_MINUTE, SCHEDULED_SECOND].contains(&part))
}
