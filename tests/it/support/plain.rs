//! The chart with its defaults, and jobs whose use and run time are known.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::api::Api;
use super::cluster::Cluster;
use super::command::{Finished, jobpack};
use super::installation::Installation;
use super::list;
use super::metrics_api::DEMAND;
use super::pacing::pod;

pub const LEARNED: &str = "/api/v1/namespaces/jobpack-system/configmaps/jobpack-learned";
/// One sample's window covers most of it.
pub const RUN_SECONDS: i64 = 20;

pub fn install(cluster: Cluster) -> Installation {
    install_with(cluster, &json!({}))
}

pub fn install_with(cluster: Cluster, values: &Value) -> Installation {
    let mut values = values.clone();
    values["controller"] = Value::Null;
    Installation::on(cluster, &values)
}

/// Of the Job with that name, which is also its label `case`. It asks for 100m and uses 400m.
pub fn job(name: &str, start_ms: u64) -> Value {
    let mut pod = pod(name, start_ms, &json!({"metadata": {"annotations": {DEMAND: "400"}}}));
    pod["metadata"]["ownerReferences"][0]["name"] = name.into();
    pod["metadata"]["generateName"] = format!("{name}-").into();
    pod["spec"]["restartPolicy"] = "Never".into();
    pod
}

/// As its kubelet would report it.
pub fn succeed(api: &Api, pod: &Value) {
    succeed_after(api, pod, RUN_SECONDS);
}

pub fn succeed_after(api: &Api, pod: &Value, run_seconds: i64) {
    // Times in a status are whole seconds, and this one must not be in the past.
    let end = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
    let start = end - SignedDuration::from_secs(run_seconds);
    let state = json!({"terminated": {"exitCode": 0, "startedAt": start, "finishedAt": end}});
    let container = json!({"name": "app", "image": "app:1", "imageID": "", "state": state});
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    let status = json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}});
    api.patch(&format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), &status).unwrap();
}

pub fn show_usage(installation: &Installation, args: &[&str]) -> Finished {
    let command = ["usage", "show", "--kubeconfig", &installation.cluster.kubeconfig];
    jobpack(&[&command, args].concat(), "")
}

pub fn row_of(installation: &Installation, workload: &str) -> Option<Value> {
    let rows: Value =
        serde_json::from_str(show_usage(installation, &["-o", "json"]).text()).unwrap();
    list(&rows).iter().find(|row| row["workload"] == workload).cloned()
}
