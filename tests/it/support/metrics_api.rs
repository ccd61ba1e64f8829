//! Plays metrics-server, behind the real API server's aggregation. A running pod uses the CPU that its
//! annotation gives, or its share of a node on which the pods want more than there is.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::routing::get;
use axum_server::tls_rustls::RustlsConfig;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::pki::Pki;
use super::process::Scratch;
use super::{one_thread_runtime, wait_for};

/// In millicores. A pod without it has no metrics.
pub const DEMAND: &str = "test/millicores";
/// In mebibytes. Without it, a pod uses 100.
pub const MEMORY: &str = "test/mebibytes";
/// As `Cluster::add_nodes` makes them.
pub const NODE_MILLICORES: u64 = 16_000;

const IS_JSON: [(&str, &str); 1] = [("content-type", "application/json")];

pub struct MetricsApi {
    load: Arc<Mutex<Load>>,
    _runtime: tokio::runtime::Runtime,
}

#[derive(Default)]
struct Load {
    /// By uid: its metadata, its node and its demand.
    pods: HashMap<String, (Value, String, u64)>,
    by_node: HashMap<String, u64>,
    peak: u64,
    /// How often pods' metrics were asked for.
    lists: usize,
    /// `None` while it answers.
    hanging_calls: Option<usize>,
}

impl MetricsApi {
    pub fn start(cluster: &Cluster) -> Self {
        Self::serving(cluster, "v1beta1")
    }

    pub fn serving(cluster: &Cluster, version: &str) -> Self {
        let load = Arc::<Mutex<Load>>::default();
        let running = "/api/v1/pods?fieldSelector=status.phase=Running";
        cluster.api.clone().follow(running, Arc::downgrade(&load), |event, load| {
            load.upgrade().inspect(|load| load.lock().unwrap().note(event));
        });
        let serve = |answer: fn(&mut Load) -> Value| {
            let load = Arc::clone(&load);
            get(async move || {
                let hangs = load.lock().unwrap().hanging_calls.as_mut().map(|calls| *calls += 1);
                if hangs.is_some() {
                    std::future::pending::<()>().await;
                }
                (IS_JSON, answer(&mut load.lock().unwrap()).to_string())
            })
        };
        let path = format!("/apis/metrics.k8s.io/{version}");
        let discovery = json!({"kind": "APIResourceList", "apiVersion": "v1", "resources": [],
            "groupVersion": format!("metrics.k8s.io/{version}")});
        let routes = Router::new()
            .route(&path, get(async move || (IS_JSON, discovery.to_string())))
            .route(&format!("{path}/pods"), serve(Load::pods))
            .route(&format!("{path}/nodes"), serve(|load| load.nodes()));

        let (runtime, scratch) = (one_thread_runtime(), Scratch::new());
        let (pki, listener) = (Pki::new(&scratch), TcpListener::bind("127.0.0.1:0").unwrap());
        let port = listener.local_addr().unwrap().port();
        listener.set_nonblocking(true).unwrap();
        let tls = runtime.block_on(RustlsConfig::from_pem_file(pki.certificate_file, pki.key_file));
        runtime.spawn(async move {
            let server = axum_server::from_tcp_rustls(listener, tls.unwrap()).unwrap();
            server.serve(routes.into_make_service()).await
        });
        register(cluster, version, port);
        wait_for("the metrics API", || cluster.api.get(&format!("{path}/nodes")).ok());
        Self { load, _runtime: runtime }
    }

    /// Returns once `count` pods run, and a whole round of sampling has seen them.
    pub fn wait_until_sampled(&self, count: usize) {
        wait_for("the pods to run", || {
            (self.load.lock().unwrap().pods.len() == count).then_some(())
        });
        self.wait_for_a_round();
    }

    pub fn wait_for_a_round(&self) {
        let before = self.load.lock().unwrap().lists;
        wait_for("samples", || (self.load.lock().unwrap().lists >= before + 3).then_some(()));
    }

    /// Returns once a call hangs. No later one is answered either.
    pub fn hang(&self) {
        self.load.lock().unwrap().hanging_calls = Some(0);
        wait_for("a call", || (self.hanging_calls() > 0).then_some(()));
    }

    pub fn hanging_calls(&self) -> usize {
        self.load.lock().unwrap().hanging_calls.unwrap_or_default()
    }

    /// The most that the pods of one node wanted at once since the last call, as a share of its CPU.
    pub fn take_peak(&self) -> f64 {
        std::mem::take(&mut self.load.lock().unwrap().peak) as f64 / NODE_MILLICORES as f64
    }
}

impl Load {
    fn note(&mut self, event: &Value) {
        let (metadata, node) = (&event["object"]["metadata"], &event["object"]["spec"]["nodeName"]);
        let (Some(uid), Some(node), Some(demand)) =
            (metadata["uid"].as_str(), node.as_str(), metadata["annotations"][DEMAND].as_str())
        else {
            return;
        };
        let total = self.by_node.entry(node.into()).or_default();
        *total -= self.pods.remove(uid).map_or(0, |(.., demand)| demand);
        if event["type"] != "DELETED" {
            let name = json!({"namespace": metadata["namespace"], "name": metadata["name"],
                "annotations": {MEMORY: metadata["annotations"][MEMORY].as_str().unwrap_or("100")}});
            let demand = demand.parse().unwrap();
            self.pods.insert(uid.into(), (name, node.into(), demand));
            *total += demand;
        }
        self.peak = self.peak.max(*total);
    }

    fn pods(&mut self) -> Value {
        self.lists += 1;
        let now = jiff::Timestamp::now().to_string();
        let items = self.pods.values().map(|(name, node, demand)| {
            let used = demand * NODE_MILLICORES / self.by_node[node].max(NODE_MILLICORES);
            let memory = format!("{}Mi", name["annotations"][MEMORY].as_str().unwrap());
            let usage = json!({"cpu": format!("{used}000000n"), "memory": memory});
            json!({"metadata": name, "timestamp": now, "window": "15s",
                "containers": [{"name": "app", "usage": usage}]})
        });
        // As metrics-server lists a pod whose counters have gone backwards.
        let odd = json!({"metadata": {"name": "odd"}, "timestamp": null, "containers": null});
        json!({"items": Value::from_iter(items.chain([odd]))})
    }

    fn nodes(&self) -> Value {
        let items = self.by_node.iter().map(|(name, demand)| {
            let cpu = format!("{}m", demand.min(&NODE_MILLICORES));
            json!({"metadata": {"name": name}, "usage": {"cpu": cpu, "memory": "1Gi"}})
        });
        json!({"items": Value::from_iter(items)})
    }
}

fn register(cluster: &Cluster, version: &str, port: u16) {
    let service = json!({"metadata": {"name": "metrics"},
        "spec": {"type": "ExternalName", "externalName": "127.0.0.1"}});
    cluster.api.create("/api/v1/namespaces/kube-system/services", &service).unwrap();
    let registration = json!({"metadata": {"name": format!("{version}.metrics.k8s.io")}, "spec": {
        "group": "metrics.k8s.io", "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "kube-system", "name": "metrics", "port": port},
        "insecureSkipTLSVerify": true,
    }});
    cluster.api.create("/apis/apiregistration.k8s.io/v1/apiservices", &registration).unwrap();
}
