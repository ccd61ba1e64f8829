//! Paced pods on the real scheduler. Starts are counted where the kubelet sees them.

mod bursts;
mod exceptions;
mod stranding;

use serde_json::Value;

use crate::support::pacing::Paced;
use crate::support::{list, wait_for};

fn path_of(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn pods_with(paced: &Paced, label: &str) -> Vec<Value> {
    list(&paced.cluster().api.get(&format!("/api/v1/pods?labelSelector={label}")).unwrap()["items"])
        .to_vec()
}

fn create(paced: &Paced, pod: &Value) -> Value {
    paced.cluster().api.create_pod("default", pod).unwrap()
}

fn current(paced: &Paced, pod: &Value) -> Value {
    paced.cluster().api.get(&path_of(pod)).unwrap()
}

/// Waits for the release, and gives its reason.
#[track_caller]
fn why_released(paced: &Paced, pod: &Value) -> String {
    wait_for("a release", || {
        let annotations = &current(paced, pod)["metadata"]["annotations"];
        annotations["jobpack.dev/released"].as_str().map(str::to_owned)
    })
}
