//! Plays every node's kubelet: a pod that is bound to a node starts, runs and perhaps ends, in the
//! times that its annotations give.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use super::api::Api;
use super::list;

/// In milliseconds. Without it, a pod starts at once.
pub const START_TIME: &str = "test/start-ms";
/// In milliseconds. Without it, a pod runs for ever.
pub const RUN_TIME: &str = "test/run-ms";
/// A pod enters this watch when it is bound and leaves it when it runs, in the API server's order.
const STARTING: &str = "/api/v1/pods?fieldSelector=spec.nodeName!=,status.phase=Pending";
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Its threads end when they find it gone.
pub struct Kubelet(Arc<Mutex<Starts>>);

#[derive(Default)]
struct Starts {
    /// The node of each pod, by uid.
    under_way: HashMap<String, String>,
    peaks: BTreeMap<String, usize>,
    most_nodes: usize,
}

impl Kubelet {
    pub fn start(api: Api) -> Self {
        let starts = Arc::default();
        let shared = Arc::downgrade(&starts);
        api.clone().follow(STARTING, shared, move |event, shared| note(&api, event, shared));
        Self(starts)
    }

    /// The most nodes that had starts at once, since the last call.
    pub fn take_most_nodes(&self) -> usize {
        std::mem::take(&mut self.0.lock().unwrap().most_nodes)
    }

    /// The most starts at once on each node that had any.
    pub fn peaks(&self) -> BTreeMap<String, usize> {
        self.0.lock().unwrap().peaks.clone()
    }

    /// The same, since the last call.
    pub fn take_peaks(&self) -> BTreeMap<String, usize> {
        std::mem::take(&mut self.0.lock().unwrap().peaks)
    }
}

fn note(api: &Api, event: &Value, shared: &Weak<Mutex<Starts>>) {
    let pod = &event["object"];
    let (Some(starts), Some(uid), Some(node)) =
        (shared.upgrade(), pod["metadata"]["uid"].as_str(), pod["spec"]["nodeName"].as_str())
    else {
        return;
    };
    let Starts { under_way, peaks, most_nodes } = &mut *starts.lock().unwrap();
    if event["type"] == "DELETED" {
        under_way.remove(uid);
    } else if under_way.insert(uid.into(), node.into()).is_none() {
        let peak = peaks.entry(node.into()).or_default();
        *peak = under_way.values().filter(|other| *other == node).count().max(*peak);
        *most_nodes = HashSet::<_>::from_iter(under_way.values()).len().max(*most_nodes);
        let (api, pod, shared) = (api.clone(), pod.clone(), shared.clone());
        std::thread::spawn(move || run(&api, &pod, &shared));
    }
}

fn run(api: &Api, pod: &Value, shared: &Weak<Mutex<Starts>>) {
    let metadata = &pod["metadata"];
    let [namespace, name] = ["namespace", "name"].map(|key| metadata[key].as_str().unwrap());
    let report_after = |delay: Duration, phase: &str, is_ready: &str| {
        std::thread::sleep(delay);
        let ready = json!({"type": "Ready", "status": is_ready});
        let conditions = [list(&pod["status"]["conditions"]), &[ready]].concat();
        let status = json!({"phase": phase, "conditions": conditions});
        let patch = json!({"metadata": {"uid": metadata["uid"]}, "status": status});
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
        // A pod that is gone needs no status, but an API server that restarts is waited for.
        let is_unanswered = |error: String| !error.starts_with("40") && !error.starts_with("422");
        while shared.strong_count() > 0 && api.patch(&path, &patch).is_err_and(is_unanswered) {
            std::thread::sleep(RETRY_PAUSE);
        }
    };
    let time = |key| metadata["annotations"][key].as_str()?.parse().ok().map(Duration::from_millis);
    report_after(time(START_TIME).unwrap_or_default(), "Running", "True");
    if let Some(run_time) = time(RUN_TIME) {
        report_after(run_time, "Succeeded", "False");
    }
}
