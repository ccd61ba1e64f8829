//! The chart with its controller, so that every write passes the shipped roles and their confinement.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::Api;
use super::cluster::Cluster;
use super::daemon::Daemon;
use super::installation::Installation;
use super::kubelet::START_TIME;
use super::webhook::Webhook;
use super::{job_pod, list, wait_for};

pub const GATE: &str = "jobpack.dev/pace";
pub const AT_ITS_MAXIMUM: &str = "pod didn't trigger scale-up: 1 max node group size reached";
/// The pods of the Job `report` ask for 100m and use more. They run for long, and so are patient.
const USAGE: &str =
    "namespace,workload,container,cpu,duration\n*,report,app,400m,\n*,report,*,,1h\n";
const CREATORS: usize = 8;

pub struct Paced {
    pub controller: Option<Daemon>,
    pub webhook: Webhook,
    pub installation: Installation,
    flags: &'static [&'static str],
}

impl Paced {
    /// Each policy is for the pods whose label `case` has its name. Returns once pods are gated.
    pub fn on(cluster: Cluster, policies: &Value, own_values: &Value) -> Self {
        Self::with_flags(cluster, policies, own_values, &[])
    }

    /// The flags are for every controller.
    pub fn with_flags(
        cluster: Cluster,
        policies: &Value,
        own_values: &Value,
        flags: &'static [&'static str],
    ) -> Self {
        let files = policies.as_object().unwrap().iter().map(|(name, spec)| {
            let mut spec = spec.clone();
            spec["match"] = json!({"selector": {"matchLabels": {"case": name}}});
            (name.clone(), super::policy(name, &spec))
        });
        let mut values = json!({
            "policies": {"files": Value::from_iter(files)},
            "usage": {"csv": USAGE},
            "controller": {"enabled": true},
        });
        json_patch::merge(&mut values, own_values);
        let installation = Installation::on(cluster, &values);
        installation.fail_closed();
        // In this order, the webhook finds the Lease at its first look.
        let controller = installation.start_controller(flags);
        controller.wait_for_metric("jobpack_controller_leader", 1.0);
        let webhook = installation.add_replica();
        let this = Self { controller: Some(controller), webhook, installation, flags };
        this.webhook.wait_for_metric("jobpack_controller_live", 1.0);
        wait_for("the API server to trust the webhook", || {
            this.installation.dry_run("default").ok()
        });
        this
    }

    pub fn cluster(&self) -> &Cluster {
        &self.installation.cluster
    }

    pub fn controller(&self) -> &Daemon {
        self.controller.as_ref().unwrap()
    }

    pub fn start_controller(&self) -> Daemon {
        self.installation.start_controller(self.flags)
    }

    /// Leaves the cluster with no node, and no pod in these namespaces.
    pub fn clear(&self, namespaces: &[impl AsRef<str>]) {
        namespaces.iter().for_each(|namespace| self.cluster().delete_pods(namespace.as_ref()));
        self.cluster().api.delete("/api/v1/nodes").unwrap();
        self.cluster().kubelet.take_peaks();
    }
}

pub fn teams() -> Vec<String> {
    (0..10).map(|index| format!("team-{index}")).collect()
}

/// It asks for 100m. `fields` is merged in.
pub fn pod(case: &str, start_ms: u64, fields: &Value) -> Value {
    let mut pod = job_pod(&json!({"metadata": {
        "labels": {"case": case},
        "annotations": {START_TIME: start_ms.to_string()},
    }}));
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "100m"}});
    json_patch::merge(&mut pod, fields);
    pod
}

/// A pod's containers, for which the table has no row.
pub fn asking_for(cpu: &str) -> Value {
    json!([{"name": "unsized", "image": "a", "resources": {"requests": {"cpu": cpu}}}])
}

pub fn create_burst(cluster: &Cluster, namespaces: &[String], count: usize, pod: &Value) {
    create_all(&cluster.api, namespaces, &vec![pod; count]);
}

/// As fast as the API server takes them, in turn in each namespace.
pub fn create_all(api: &Api, namespaces: &[String], pods: &[&Value]) {
    std::thread::scope(|scope| {
        for first in 0..CREATORS.min(pods.len()) {
            scope.spawn(move || {
                for (index, pod) in pods.iter().enumerate().skip(first).step_by(CREATORS) {
                    api.create_pod(&namespaces[index % namespaces.len()], pod).unwrap();
                }
            });
        }
    });
}

pub fn count_by_node(pods: &[Value]) -> BTreeMap<String, usize> {
    let mut by_node = BTreeMap::new();
    for pod in pods {
        *by_node.entry(pod["spec"]["nodeName"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    by_node
}

pub fn path_of(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

pub fn gates_of(pod: &Value) -> Vec<&str> {
    list(&pod["spec"]["schedulingGates"]).iter().filter_map(|gate| gate["name"].as_str()).collect()
}

/// What both autoscalers look for.
pub fn is_unschedulable(pod: &Value) -> bool {
    list(&pod["status"]["conditions"])
        .iter()
        .any(|condition| condition["reason"] == "Unschedulable")
        && pod["status"]["nominatedNodeName"].is_null()
}

/// Records the Event with which Cluster Autoscaler declines to add a node for this pod.
pub fn refuse_a_node(api: &Api, pod: &Value) {
    let (namespace, uid) =
        (pod["metadata"]["namespace"].as_str().unwrap(), &pod["metadata"]["uid"]);
    let event = json!({
        "metadata": {"generateName": "refusal-"}, "source": {"component": "cluster-autoscaler"},
        "involvedObject": {"kind": "Pod", "namespace": namespace, "name": pod["metadata"]["name"], "uid": uid},
        "reason": "NotTriggerScaleUp", "message": AT_ITS_MAXIMUM,
    });
    api.create(&format!("/api/v1/namespaces/{namespace}/events"), &event).unwrap();
}
