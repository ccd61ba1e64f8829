//! Paced pods on the real scheduler. Starts are counted where the kubelet sees them.

mod apart;
mod bursts;
mod exceptions;
mod limit;
mod refusals;
mod removal;
mod run_times;
mod stranding;
mod waiting;

use serde_json::Value;

use crate::support::command::{Finished, jobpack};
use crate::support::pacing::{GATE, Paced, gates_of, path_of};
use crate::support::{list, wait_for};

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

fn count_gated(paced: &Paced, label: &str) -> usize {
    pods_with(paced, label).iter().filter(|pod| gates_of(pod).contains(&GATE)).count()
}

fn run(paced: &Paced, words: &str) -> Finished {
    let cluster = ["--kubeconfig", &paced.cluster().kubeconfig];
    jobpack(&Vec::from_iter(words.split(' ').chain(cluster)), "")
}

/// Waits until `kubectl describe` shows the words, and gives all that it shows.
#[track_caller]
fn wait_until_described(paced: &Paced, pod: &Value, words: &str) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    wait_for(words, || {
        let described = paced.cluster().kubectl(&["describe", "pod", "-n", namespace, name], "");
        Some(described.stdout).filter(|text| text.contains(words))
    })
}
