//! Plays every node's kubelet: a pod that is bound to a node starts, runs and perhaps ends, in the
//! times that its annotations give.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::api::Api;
use super::list;
use super::pacing::path_of;

/// In milliseconds. Without it, a pod starts at once.
pub const START_TIME: &str = "test/start-ms";
/// In milliseconds. Without it, a pod runs for ever.
pub const RUN_TIME: &str = "test/run-ms";
/// In mebibytes. The kernel kills a container whose limit is lower.
pub const MEMORY_NEEDED: &str = "test/needs-mebibytes";
const RESTART_PAUSE: Duration = Duration::from_secs(3);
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
    let (metadata, path) = (&pod["metadata"], path_of(pod));
    let report_after = |delay: Duration, phase: &str, container: Value| {
        std::thread::sleep(delay);
        let ready =
            json!({"type": "Ready", "status": if phase == "Running" { "True" } else { "False" }});
        let conditions = [list(&pod["status"]["conditions"]), &[ready]].concat();
        // Without `resources`, the API server refuses to resize a running pod.
        let mut first = json!({"name": pod["spec"]["containers"][0]["name"], "resources": {}});
        json_patch::merge(&mut first, &container);
        let status =
            json!({"phase": phase, "conditions": conditions, "containerStatuses": [first]});
        let patch = json!({"metadata": {"uid": metadata["uid"]}, "status": status});
        // A pod that is gone needs no status, but an API server that restarts is waited for.
        let is_unanswered = |error: String| !error.starts_with("40") && !error.starts_with("422");
        while shared.strong_count() > 0
            && api.patch(&format!("{path}/status"), &patch).is_err_and(is_unanswered)
        {
            std::thread::sleep(RETRY_PAUSE);
        }
    };
    let number = |key| metadata["annotations"][key].as_str()?.parse::<u64>().ok();
    let time = |key| number(key).map(Duration::from_millis);
    let running = json!({"state": {"running": {}}});
    report_after(time(START_TIME).unwrap_or_default(), "Running", running);
    let started = Timestamp::now();
    let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    for restarts in 0.. {
        let too_little = number(MEMORY_NEEDED).and_then(|needed| {
            let resources = api.get(&path).ok()?["spec"]["containers"][0]["resources"].take();
            (mebibytes(&resources["limits"]["memory"]) < needed).then_some(resources)
        });
        let Some(resources) = too_little else { break };
        if pod["spec"]["restartPolicy"] == "Never" {
            return report_after(Duration::ZERO, "Failed", json!({"state": killed}));
        }
        let waiting = json!({"state": {"waiting": {}}, "lastState": killed, "restartCount": restarts, "resources": resources});
        report_after(Duration::ZERO, "Running", waiting);
        std::thread::sleep(RESTART_PAUSE);
    }
    if let Some(run_time) = time(RUN_TIME) {
        std::thread::sleep(run_time);
        let end = json!({"exitCode": 0, "startedAt": started, "finishedAt": Timestamp::now()});
        report_after(Duration::ZERO, "Succeeded", json!({"state": {"terminated": end}}));
    }
}

pub fn mebibytes(quantity: &Value) -> u64 {
    let (number, unit) = quantity.as_str().unwrap().split_at(quantity.as_str().unwrap().len() - 2);
    number.parse::<u64>().unwrap() * if unit == "Gi" { 1024 } else { 1 }
}
