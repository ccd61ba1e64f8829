//! Plays every node's kubelet: a pod that is bound to a node is reported as running.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::json;

use super::cluster::Api;
use super::list;

const BOUND_AND_PENDING: &str = "/api/v1/pods?fieldSelector=spec.nodeName!=,status.phase=Pending";

pub struct Kubelet {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Kubelet {
    pub fn start(api: Api) -> Self {
        let (stop, stopped) = channel();
        let thread = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout)
            {
                start_pods(&api);
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

/// A failed call is tried again in the next round, and a deleted pod needs no status.
fn start_pods(api: &Api) {
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    for pod in list(&api.get(BOUND_AND_PENDING).unwrap_or_default()["items"]) {
        let [namespace, name] =
            ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
        let _ = api.patch(&format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), &running);
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
