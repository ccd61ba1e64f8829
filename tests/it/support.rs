//! What the tests run on: the jobpack binary, a real control plane and a real Prometheus.

pub mod api;
mod balancer;
pub mod binaries;
pub mod burst;
pub mod cluster;
pub mod command;
pub mod connection;
mod control_plane;
pub mod daemon;
mod etcd;
pub mod forward_proxy;
pub mod history;
pub mod installation;
pub mod karpenter;
pub mod kubelet;
pub mod metrics_api;
pub mod pacing;
pub mod pki;
pub mod plain;
pub mod pod_stream;
pub mod process;
pub mod prometheus;
pub mod tools;
pub mod tripwire;
pub mod turn;
pub mod twins;
pub mod volume;
pub mod webhook;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

/// Long enough for a loaded machine. Nothing is asserted about how long anything takes.
const PATIENCE: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// For a controller whose Lease a test waits for. A third of the default still outlasts a loaded machine's pauses.
pub const SHORT_LEASE: &str = "--lease-duration=5s";

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The files of a folder of the repository that have this extension, in order.
pub fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(in_repository(folder)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    files
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn yaml_stream(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).unwrap()
}

pub fn yaml_documents(path: &Path) -> Vec<Value> {
    yaml_stream(&std::fs::read_to_string(path).unwrap())
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn policy(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "jobpack.dev/v1", "kind": "Policy", "metadata": {"name": name}, "spec": spec})
}

/// A pod of the Job `report`, with `fields` merged in.
pub fn job_pod(fields: &Value) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "report", "uid": "1"});
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"generateName": "report-", "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    });
    json_patch::merge(&mut pod, fields);
    pod
}

pub fn review_of(namespace: &str, pod: &Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review-1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "operation": "CREATE",
        "namespace": namespace,
        "object": pod,
    }})
}

/// The pod after the patch in an answer, or `None` if there is no patch.
pub fn patched(pod: &Value, answer: &Value) -> Option<Value> {
    assert_eq!(answer["response"]["allowed"], true, "{answer}");
    let patch = BASE64_STANDARD.decode(answer["response"]["patch"].as_str()?).unwrap();
    let mut pod = pod.clone();
    json_patch::patch(&mut pod, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap())
        .unwrap();
    Some(pod)
}

/// From below the range that the kernel hands out, so that no other test gets one before it is bound.
pub fn free_ports<const N: usize>() -> [u16; N] {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || {
        // Two runs of the suite start far apart.
        let offset = std::process::id() % 60 * 200 + TRIED.fetch_add(1, Ordering::Relaxed);
        20_000 + u16::try_from(offset % 12_000).unwrap()
    };
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    [(); N].map(|()| std::iter::repeat_with(next).take(1000).find(is_free).unwrap())
}

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let began = Instant::now();
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        // A probe that is much work must not take the machine from what it waits for.
        std::thread::sleep((began.elapsed() * 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// For a server that a test plays.
pub fn one_thread_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}
