//! Placement by run time, and start windows.

use serde_json::{Value, json};

use super::{create, current, pods_with, wait_until_described, why_released};
use crate::support::cluster::Cluster;
use crate::support::kubelet::RUN_TIME;
use crate::support::pacing::{Paced, asking_for, count_by_node, create_all, is_unschedulable, pod};
use crate::support::{wait_for, yaml};

const TABLE: &str = "namespace,workload,container,cpu,duration\n*,long,*,,1h\n*,short,*,,2m\n";

fn start() -> Paced {
    let policies = yaml("job: {binPack: {}, pace: {maxStartingPerNode: 2, startWithin: 30m}}");
    Paced::on(Cluster::start(), &policies, &json!({"usage": {"csv": TABLE}}))
}

/// Four fill a node.
fn job(workload: &str, annotations: &Value) -> Value {
    let metadata =
        json!({"labels": {"jobpack.dev/workload": workload}, "annotations": annotations});
    pod("job", 300, &json!({"metadata": metadata, "spec": {"containers": asking_for("4")}}))
}

#[test]
fn the_long_jobs_of_a_burst_share_a_node_and_the_hours_are_counted() {
    let paced = start();
    let hurried = json!({"jobpack.dev/start-within": "0"});
    let [long, short] = ["long", "short"].map(|workload| job(workload, &hurried));
    create_all(&paced.cluster().api, &["default".into()], &[&short, &long, &short].repeat(4));
    wait_for("marks", || pods_with(&paced, "case").iter().all(is_unschedulable).then_some(()));
    paced.cluster().add_nodes("node", 3, &json!({}));
    paced.cluster().running_pods("case", 12);
    assert_eq!(count_by_node(&pods_with(&paced, "jobpack.dev/workload=long")).len(), 1);

    paced.controller().wait_for_metric("jobpack_job_needed_cpu_seconds_total", 48.0);
    let [nodes, cpu] = ["jobpack_job_node_seconds_total", "jobpack_job_node_cpu_seconds_total"]
        .map(|series| paced.controller().metric(series));
    assert!((cpu / nodes - 16.0).abs() < 1e-6, "{cpu} {nodes}");
}

#[test]
fn a_pod_waits_for_room_with_no_node_asked_for_unless_its_cron_job_runs_again_soon() {
    let paced = start();
    paced.cluster().add_nodes("node", 1, &json!({}));
    let earlier = job("short", &json!({RUN_TIME: "25000"}));
    create_all(&paced.cluster().api, &["default".into()], &[&earlier; 4]);
    paced.cluster().running_pods("case", 4);

    let held = create(&paced, &job("short", &json!({})));
    let mut template = job("short", &json!({}));
    template["metadata"] = json!({"labels": {"case": "job", "often": "true"}});
    template["spec"]["restartPolicy"] = "Never".into();
    let spec = json!({"schedule": "*/2 * * * *", "suspend": true, "jobTemplate": {"spec": {"template": template}}});
    let cron_job = json!({"metadata": {"name": "short"}, "spec": spec});
    paced.cluster().api.create("/apis/batch/v1/namespaces/default/cronjobs", &cron_job).unwrap();
    paced.cluster().kubectl(&["create", "job", "short-1", "--from=cronjob/short"], "").text();
    wait_for("a mark", || {
        pods_with(&paced, "often").first().filter(|it| is_unschedulable(it)).map(drop)
    });

    let created: jiff::Timestamp =
        held["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    let described = wait_until_described(&paced, &held, "holds this pod to save nodes");
    assert!(described.contains(&(created + jiff::SignedDuration::from_mins(30)).to_string()));
    assert!(!is_unschedulable(&current(&paced, &held)));
    assert_eq!(why_released(&paced, &held), "nominated");
}
