//! Bursts that once flooded a node. None gives a node more than twice the limit, and every pod runs.

use serde_json::{Value, json};

use super::{count_gated, create, path_of, pods_with};
use crate::support::burst::{self, LIMIT};
use crate::support::cluster::Cluster;
use crate::support::pacing::{Paced, asking_for, create_burst, is_unschedulable, pod};
use crate::support::turn::Turn;
use crate::support::{wait_for, yaml};

const START_MS: u64 = 1000;

fn start(policy: &str, values: &str) -> Paced {
    Paced::on(Cluster::start(), &json!({"job": yaml(policy)}), &yaml(values))
}

fn create_jobs(paced: &Paced, count: usize, start_ms: u64, spec: &Value) {
    let pod = pod("job", start_ms, &json!({"spec": spec}));
    create_burst(paced.cluster(), &["default".into()], count, &pod);
}

/// The most starts on a node, once all the pods run.
#[track_caller]
fn peak(paced: &Paced, case: &str, count: usize) -> usize {
    burst::wait_until_started(paced, case);
    paced.cluster().running_pods(&format!("case={case}"), count);
    paced.cluster().kubelet.take_peaks().into_values().max().unwrap()
}

fn released(paced: &Paced, why: &str) -> f64 {
    paced.controller().metric(&format!("jobpack_pace_releases_total{{reason=\"{why}\"}}"))
}

#[test]
fn a_node_that_arrives_after_max_wait_is_not_flooded() {
    let paced = start("{binPack: {}, pace: {maxStartingPerNode: 8, maxWait: 4s}}", "{}");
    create_jobs(&paced, 60, START_MS, &json!({}));
    let overdue = || paced.controller().metric("jobpack_pace_longest_wait_seconds") > 8.0;
    wait_for("maxWait to pass", || {
        (overdue() || count_gated(&paced, "case=job") == 0).then_some(())
    });
    assert_eq!(count_gated(&paced, "case=job"), 59);
    wait_for("autoscalers to see every pod", || {
        pods_with(&paced, "case=job").iter().all(is_unschedulable).then_some(())
    });
    paced.cluster().add_nodes("late", 1, &json!({}));
    assert!(peak(&paced, "job", 60) <= 2 * LIMIT);
}

#[test]
fn pods_that_the_plan_does_not_fully_model_fill_nodes_side_by_side() {
    let paced = burst::start();
    let mut cases = Vec::from(burst::add_zones_for_unmodelled_pods(paced.cluster()));
    let port =
        yaml("containers: [{name: app, image: a, ports: [{containerPort: 80, hostPort: 80}]}]");
    cases.push(("a host port", port));
    for (name, spec) in cases {
        let count = if name == "a host port" { 30 } else { 160 };
        burst::create_unmodelled(&paced, &spec, count);
        let peak = peak(&paced, "plain", count);
        let nodes = paced.cluster().kubelet.take_most_nodes();
        println!("{name}: {peak} starts on a node, and {nodes} nodes at once");
        assert!(peak <= 2 * LIMIT && nodes >= 4, "{name}");
        burst::delete(&paced, "plain");
    }
}

#[test]
fn headroom_pods_do_not_let_a_burst_go_at_once() {
    let paced =
        start("{binPack: {}, rightSize: {cpu: {max: 4}}, pace: {maxStartingPerNode: 8}}", "{}");
    let cluster = paced.cluster();
    cluster.kubectl(&["create", "priorityclass", "headroom", "--value=-10"], "").text();
    cluster.add_nodes("node", 3, &json!({}));
    for node in ["node-0", "node-1", "node-2"] {
        let spec = json!({
            "nodeName": node,
            "priorityClassName": "headroom",
            "terminationGracePeriodSeconds": 0,
            "containers": asking_for("14"),
        });
        create(&paced, &pod("headroom", 0, &json!({"spec": spec})));
    }
    cluster.running_pods("case=headroom", 3);
    create_jobs(&paced, 120, START_MS, &json!({}));
    let peak = peak(&paced, "job", 120);
    println!("{peak} starts on a node; {} went to preempt", released(&paced, "preempts"));
    assert!(peak <= 2 * LIMIT);
}

#[test]
fn pods_that_preempt_do_not_all_land_on_the_first_node_that_is_cleared() {
    let paced =
        start("{binPack: {}, rightSize: {cpu: {max: 4}}, pace: {maxStartingPerNode: 8}}", "{}");
    let cluster = paced.cluster();
    cluster.kubectl(&["create", "priorityclass", "headroom", "--value=-10"], "").text();
    cluster.add_nodes("node", 8, &json!({}));
    for node in (0..8).map(|index| format!("node-{index}")) {
        let spec = json!({"nodeName": node, "priorityClassName": "headroom", "containers": asking_for("16")});
        create(&paced, &pod("headroom", 0, &json!({"spec": spec})));
    }
    cluster.running_pods("case=headroom", 8);
    create_jobs(&paced, 120, START_MS, &json!({}));
    // The victims take their time to end, and end one after another.
    wait_for("every pod to start", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        let mut victims = pods_with(&paced, "case=headroom").into_iter();
        if let Some(victim) = victims.find(|it| it["metadata"]["deletionTimestamp"].is_string()) {
            cluster.api.delete(&format!("{}?gracePeriodSeconds=0", path_of(&victim))).unwrap();
        }
        pods_with(&paced, "case=job")
            .iter()
            .all(|it| it["spec"]["nodeName"].is_string())
            .then_some(())
    });
    let peak = peak(&paced, "job", 120);
    assert!(peak <= 2 * LIMIT, "{peak}");
}

#[test]
fn starts_that_outlast_the_timeout_leave_one_slot_and_are_counted() {
    let paced = start("{pace: {maxStartingPerNode: 4}}", "{controller: {startTimeout: 2s}}");
    paced.cluster().add_nodes("slow", 1, &json!({}));
    create_jobs(&paced, 12, 6000, &json!({}));
    // One more begins with each timeout.
    let peak = peak(&paced, "job", 12);
    assert!((5..=8).contains(&peak), "{peak}");
    assert_eq!(paced.controller().metric("jobpack_pace_peak_node_starts"), peak as f64);
    assert_eq!(
        paced.controller().metric(r#"jobpack_pace_start_timeouts_total{reason="creating"}"#),
        12.0
    );
}

const GKE_SCHEDULER: &str = "gke.io/optimize-utilization-scheduler";
const DRA_GATE: (&str, &str) = ("feature-gates", "DRAExtendedResource=true");
const DEVICES: &str = "
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: widgets}
spec: {extendedResourceName: example.com/widget}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: widgets}
spec:
  driver: widgets.example.com
  nodeName: node-0
  pool: {name: node-0, generation: 1, resourceSliceCount: 1}
  devices: [{name: a}, {name: b}, {name: c}, {name: d}, {name: e}, {name: f}]";

#[test]
fn the_pods_of_gkes_scheduler_are_paced_and_those_with_dra_devices_do_not_wait_to_be_due() {
    let cluster = Cluster::start_with(Turn::light(), &[DRA_GATE]);
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": cluster.kubeconfig},
        "leaderElection": {"leaderElect": false},
        "profiles": [{"schedulerName": GKE_SCHEDULER}],
    });
    let config = cluster.scratch.write("scheduler.json", config.to_string());
    let _scheduler = cluster.start_another("kube-scheduler", &[("config", &config), DRA_GATE]);
    let paced = Paced::on(cluster, &yaml("job: {pace: {maxStartingPerNode: 2}}"), &json!({}));
    paced.cluster().add_nodes("node", 1, &json!({}));
    paced.cluster().kubectl(&["create", "-f", "-"], DEVICES).text();

    let mut spec = json!({"schedulerName": GKE_SCHEDULER});
    create_jobs(&paced, 8, START_MS, &spec);
    assert_eq!((peak(&paced, "job", 8), released(&paced, "nominated")), (2, 8.0));

    spec["containers"] =
        yaml("[{name: a, image: a, resources: {limits: {cpu: 100m, example.com/widget: 1}}}]");
    create_jobs(&paced, 6, START_MS, &spec);
    assert!(peak(&paced, "job", 14) <= 4);
}
