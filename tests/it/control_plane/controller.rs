//! The controller's one view of the cluster, and what the loss of the lead or of an API does to it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::metrics_api::MetricsApi;
use crate::support::pacing::{GATE, Paced, asking_for, create_burst, gates_of, pod};
use crate::support::plain::{LEARNED, install, job, row_of, succeed};
use crate::support::process::Scratch;
use crate::support::turn::Turn;
use crate::support::{SHORT_LEASE, list, wait_for, yaml};

const QUICKLY: &str = "--learn-interval=250ms";
const AUDIT_WATCHES: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [ResponseStarted, ResponseComplete],
    rules: [{level: Metadata, verbs: [watch], users: ['system:serviceaccount:jobpack-system:jobpack-controller']}]}";

#[test]
fn a_metrics_api_that_hangs_stalls_neither_protection_nor_the_learning_of_run_times() {
    let cluster = Cluster::start();
    cluster.add_nodes("node", 1, &json!({}));
    // Kubernetes 1.37 has this version, and will lose the other.
    let metrics = MetricsApi::serving(&cluster, "v1");
    let installation = install(cluster);
    let (cluster, controller) = (&installation.cluster, installation.start_controller(&[QUICKLY]));
    cluster.api.create_pod("default", &job("sampled", 0)).unwrap();
    metrics.wait_until_sampled(1);
    controller.wait_for_metric("jobpack_protected_late_total", 1.0);

    metrics.hang();
    create_burst(cluster, &["default".into()], 20, &job("missed", 0));
    controller.wait_for_metric("jobpack_protected_late_total", 21.0);
    succeed(&cluster.api, &cluster.running_pods("case=sampled", 1)[0]);
    let row = wait_for("a row", || row_of(&installation, "sampled"));
    assert_eq!([&row["cpu"], &row["duration"]], ["460m", "20s"]);
    // A controller that waited for each call to time out would have begun dozens.
    assert!(metrics.hanging_calls() <= 3, "{}", metrics.hanging_calls());
}

#[test]
fn one_watch_of_each_kind_outlasts_the_api_server_and_so_do_windows_and_samples() {
    let audit = Scratch::new();
    let (policy, log) =
        (audit.write("policy.json", yaml(AUDIT_WATCHES).to_string()), audit.write("log", ""));
    let flags = [("audit-policy-file", &*policy), ("audit-log-path", &*log)];
    let cluster = Cluster::start_with(Turn::light(), &flags);
    cluster.add_nodes("node", 1, &json!({}));
    let metrics = MetricsApi::start(&cluster);
    let values =
        json!({"usage": {"csv": "namespace,workload,container,cpu,duration\n*,report,*,,1m\n"}});
    let policies = yaml("held: {pace: {startWithin: 2h}}");
    let mut paced = Paced::with_flags(cluster, &policies, &values, &[QUICKLY]);
    let api = paced.cluster().api.clone();
    let mut sampled = job("sampled", 0);
    sampled["spec"]["containers"][0]["resources"]["requests"]["memory"] = "64Gi".into();
    api.create_pod("default", &sampled).unwrap();
    metrics.wait_until_sampled(1);
    let mut held = pod("held", 0, &json!({"spec": {"containers": asking_for("100m")}}));
    held["spec"]["containers"][0]["resources"]["requests"]["memory"] = "1Gi".into();
    create_burst(paced.cluster(), &["default".into()], 24, &held);

    let watches = std::fs::read_to_string(&log).unwrap();
    let watches = watches.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut kinds = Vec::from_iter(watches.map(|it| it["objectRef"]["resource"].to_string()));
    kinds.sort();
    assert_eq!(kinds.join(" "), r#""cronjobs" "events" "jobs" "namespaces" "nodes" "pods""#);

    let standby = paced.start_controller();
    standby.wait_until_ready();
    metrics.hang();
    paced.installation.cluster.kill_api_server();
    // For longer than the Lease holds, and than it takes failures to pause pacing.
    wait_for("the Lease to run out", || {
        (paced.webhook.metric("jobpack_controller_live") == 0.0).then_some(())
    });
    std::thread::sleep(Duration::from_secs(4));
    paced.installation.cluster.start_api_server();
    paced.controller().wait_for_metric("jobpack_controller_leader", 1.0);
    // The webhook would have begun to release the pods by then.
    let waited = "jobpack_pace_longest_wait_seconds";
    paced.controller().wait_for_metric(waited, 1.0);
    paced.controller().wait_for_metric(waited, paced.controller().metric(waited) + 8.0);
    let pods = api.get("/api/v1/pods?labelSelector=case=held").unwrap();
    assert_eq!(list(&pods["items"]).iter().filter(|it| gates_of(it) == [GATE]).count(), 24);

    succeed(&api, &paced.cluster().running_pods("case=sampled", 1)[0]);
    assert_eq!(wait_for("a row", || row_of(&paced.installation, "sampled"))["cpu"], "460m");
}

#[test]
fn a_replica_that_has_lost_the_lead_writes_nothing_more() {
    let installation = install(Cluster::start());
    let cluster = &installation.cluster;
    cluster.add_nodes("node", 1, &json!({}));
    // After its first write, it has no time for a second.
    let mut first = installation.start_controller(&[SHORT_LEASE, "--learn-interval=1h"]);
    first.wait_for_metric("jobpack_learned_writes_total", 1.0);
    cluster.api.create_pod("default", &job("report", 0)).unwrap();
    succeed(&cluster.api, &cluster.running_pods("case=report", 1)[0]);
    // Once it has protected a later pod, it has seen that run end.
    cluster.api.create_pod("default", &job("later", 0)).unwrap();
    first.wait_for_metric("jobpack_protected_late_total", 2.0);

    first.process.send_signal("STOP");
    let second = installation.start_controller(&[SHORT_LEASE, QUICKLY]);
    second.wait_for_metric("jobpack_learned_runs_total", 1.0);
    cluster.api.create_pod("default", &job("last", 0)).unwrap();
    second.wait_for_metric("jobpack_protected_late_total", 1.0);
    let learned = cluster.api.get(LEARNED).unwrap();
    first.process.send_signal("CONT");
    first.wait_for_log("No longer leading");
    assert_eq!(first.metric("jobpack_protected_late_total"), 2.0);
    first.shut_down();
    assert_eq!(cluster.api.get(LEARNED).unwrap(), learned);
}
