//! What users have stored in format version 2 opens whole.
//!
//! jobpack at commit 9611058 wrote the JSON fixtures, from the policies and the table beside them. They are
//! never regenerated. Its learned table has a guess, and a row with no value that stopped all learning.

use serde_json::{Value, json};

use crate::support::command::jobpack;
use crate::support::installation::{Installation, NAMESPACE};
use crate::support::plain::{LEARNED, job, row_of, succeed};
use crate::support::{in_repository, wait_for};

const FOLDER: &str = "tests/fixtures/format-2";
const WRITTEN_ON: &str = "2027-01-02";

fn text(file: &str) -> String {
    std::fs::read_to_string(in_repository(FOLDER).join(file)).unwrap()
}

/// Rows and kinds of node expire, so they are taken to be from today.
fn stored(name: &str) -> Value {
    let today = jiff::Timestamp::now().strftime("%F").to_string();
    serde_json::from_str(&text(&format!("{name}.json")).replace(WRITTEN_ON, &today)).unwrap()
}

#[test]
fn policies_and_a_table_with_run_times_give_the_same_pod() {
    let [policies, usage, input] =
        ["policies.yaml", "usage.csv", "cronjob.yaml"].map(|file| format!("{FOLDER}/{file}"));
    let args = ["preview", "-o", "json", "--policies", &policies, "--usage", &usage, &input];
    let mut expected = stored("patched-pod");
    let added = json!({"jobpack.dev/resizable": "app:cpu=100m", "jobpack.dev/expected-use": r#"{"memory":"1Gi"}"#});
    json_patch::merge(&mut expected["metadata"]["annotations"], &added);
    assert_eq!(jobpack(&args, "").json(), expected);
}

#[test]
fn the_learned_table_the_lease_and_a_pod_in_its_window_are_taken_over() {
    let values =
        json!({"controller": null, "policies": {"files": {"stored": text("policies.yaml")}}});
    let mut installation = Installation::new(&values);
    let api = installation.cluster.api.clone();
    api.create(&format!("/api/v1/namespaces/{NAMESPACE}/configmaps"), &stored("learned")).unwrap();
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases");
    let mut given_up = stored("lease");
    given_up["spec"]["holderIdentity"].take();
    api.create(&leases, &given_up).unwrap();
    let waiting = stored("gated-pod");
    api.create_pod("default", &waiting).unwrap();
    let path = "/api/v1/namespaces/default/pods/report-waiting";
    api.patch(&format!("{path}/status"), &json!({"status": waiting["status"]})).unwrap();

    // With no node, the ceiling of `max: auto` can only come from the stored kinds of node.
    installation.sync();
    let controller = installation.start_controller(&["--learn-interval=250ms"]);
    controller.wait_for_metric("jobpack_controller_leader", 1.0);
    let _webhook = installation.add_replica();
    let cpu_of = |workload| {
        let pod = api.dry_run_pod("default", &job(workload, 0)).unwrap();
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone()
    };
    wait_for("the stored rows", || (cpu_of("report") == "460m").then_some(()));
    assert_eq!(cpu_of("starved"), "16");

    wait_for("the table to heal", || {
        (!api.get(LEARNED).unwrap().to_string().contains("cancelled")).then_some(())
    });
    installation.cluster.add_nodes("node", 1, &json!({}));
    let pod = installation.cluster.running_pods("stored=gated", 1).remove(0);
    assert_eq!(pod["metadata"]["annotations"]["jobpack.dev/released"], "nominated");
    succeed(&api, &pod);
    controller.wait_for_metric("jobpack_learned_runs_total", 1.0);
    let row = row_of(&installation, "report").unwrap();
    assert_eq!([&row["cpu"], &row["memory"], &row["duration"]], ["460m", "115Mi", "20s"]);
    assert_eq!(row_of(&installation, "starved").unwrap()["memory"], "115Mi");
}
