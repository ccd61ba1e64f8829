//! For how long a pod queues, and what keeps its turn and its room meanwhile.

use super::{NOTHING, TestCluster, asks, patient, takes};
use crate::pacing::{CronJob, Job, PodWrite, WaitReason};

const AIRFLOW: &str = "metadata: {labels: {kubernetes_pod_operator: 'True'}}";
const LARGE: &str = "status: {allocatable: {cpu: '100'}}";

fn nodes_of(steps: &[String]) -> String {
    String::from_iter(steps.iter().filter_map(|step| Some(step.split_once(' ')?.1)))
}

#[test]
fn long_jobs_queue_on_one_node_and_short_ones_use_the_idle_nodes() {
    for (run_time, nodes) in [("1h", "xx"), ("60s", "xyxy"), ("2s", "xyzxyz")] {
        let mut cluster = TestCluster::with_limit(2);
        cluster.node("x", LARGE).node("y", LARGE).node("z", LARGE).burst("p", 8, &takes(run_time));
        assert_eq!(nodes_of(&cluster.steps()), nodes, "{run_time}");
    }
}

#[test]
fn the_only_node_gets_as_few_more_slots_as_its_pods_need() {
    let mut cluster = TestCluster::with_limit(2);
    // In 30 s, starts of 5 s have seven turns.
    assert_eq!(cluster.node("x", LARGE).burst("p", 70, "").steps().len(), 10);
    assert_eq!(cluster.at(30).steps().len(), 60);
}

#[test]
fn siblings_that_have_just_ended_tell_the_run_time() {
    let of_job = "metadata: {ownerReferences: [{apiVersion: batch/v1, kind: Job, name: a, uid: j}]}, spec: {restartPolicy: Never}";
    let mut cluster = TestCluster::with_limit(1);
    cluster
        .node("x", LARGE)
        .node("y", LARGE)
        .running("first", "x", of_job)
        .starting("slow", "x", "");
    assert_eq!(cluster.gated("next", of_job).steps(), NOTHING);
    cluster.at(2).pod("first", serde_json::json!({"nodeName": "x"}), "Succeeded", of_job);
    assert_eq!(cluster.steps(), ["next y"]);
}

#[test]
fn patience_runs_from_when_the_room_came_so_a_late_node_is_not_flooded() {
    let mut cluster = TestCluster::with_limit(2);
    cluster.burst("p", 9, &takes("1h")).begin(|_| false);
    assert_eq!(cluster.at(5000).node("x", LARGE).steps(), ["p0 x", "p1 x"]);
}

/// The time by which a pod that has another gate is told that it is released.
fn latest_release(cluster: &mut TestCluster) -> u64 {
    let told = cluster.at(10).plan().steps.into_iter().find_map(|step| match step.order {
        PodWrite::Explain(condition) => condition.due,
        _ => None,
    });
    told.unwrap().duration_since(std::time::SystemTime::UNIX_EPOCH).unwrap().as_secs()
}

#[test]
fn the_start_limit_is_the_earliest_of_all_that_could_give_up_on_the_pod() {
    let of_cron_job = "ownerReferences: [{kind: Job, uid: j}]";
    let job = r#"{"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z", "ownerReferences": [{"apiVersion": "", "kind": "CronJob", "name": "c", "uid": "c"}]}}"#;
    let tekton = "ownerReferences: [{apiVersion: tekton.dev/v1, kind: TaskRun, name: a, uid: a}]";
    for (metadata, spec, policy, expected) in [
        ("", "", "Allow", 600),
        ("labels: {kubernetes_pod_operator: 'True'}", "", "Allow", 60),
        ("", "activeDeadlineSeconds: 900", "Allow", 90),
        (tekton, "activeDeadlineSeconds: 900", "Allow", 60),
        ("", "activeDeadlineSeconds: 520", "Allow", 20),
        (of_cron_job, "", "Allow", 600),
        (of_cron_job, "", "Replace", 100),
        (of_cron_job, "", "Forbid", 100),
    ] {
        let mut cluster = TestCluster::with_limit(1);
        let cron_job = format!(
            r#"{{"spec": {{"schedule": "*/10 * * * *", "concurrencyPolicy": "{policy}"}}}}"#
        );
        cluster.state.set_cron_job("c".into(), CronJob::read(&cron_job).unwrap());
        cluster.state.set_job("j".into(), Job::read(job).unwrap());
        let metadata = format!("annotations: {{jobpack.dev/expected-duration: 400s}}, {metadata}");
        let gates = "schedulingGates: [{name: other}, {name: jobpack.dev/pace}]";
        cluster.gated("a", &format!("metadata: {{{metadata}}}, spec: {{{gates}, {spec}}}"));
        assert_eq!(latest_release(&mut cluster), expected, "{metadata} {spec} {policy}");
    }
}

#[test]
fn a_pod_that_queues_has_its_room_reserved_and_keeps_to_that_node() {
    let reserves = |order: &PodWrite| matches!(order, PodWrite::Reserve(_));
    let mut cluster = TestCluster::with_limit(1);
    cluster
        .node("x", "")
        .starting("slow", "x", "")
        .gated("a", &patient(1))
        .gated("urgent", AIRFLOW);
    assert_eq!(cluster.begin(reserves), ["urgent reserved"]);
    assert_eq!(cluster.at(5).begin(reserves), ["a reserved"]);

    let mut cluster = TestCluster::with_limit(1);
    cluster.node("x", "").running("earlier", "x", "").node("z", "");
    assert_eq!(cluster.gated("a", "status: {nominatedNodeName: z}").steps(), ["a z"]);
}

#[test]
fn a_reservation_holds_its_room_before_the_watch_shows_it() {
    let large = format!("{}; spec: {{{}}}", patient(1), asks("cpu: '3'"));
    let mut cluster = TestCluster::with_limit(1);
    cluster.node("x", "").starting("slow", "x", "").gated("a", &large).steps();
    assert_eq!(cluster.at(5).begin(|it| matches!(it, PodWrite::Reserve(_))), ["a reserved"]);
    cluster.node("z", "").gated("longer", &format!("{large}; {}", takes("200h")));
    assert_eq!(cluster.steps(), ["longer z"]);
}

#[test]
fn the_next_in_line_wait_at_the_scheduler_and_urgent_pods_follow_once_they_are_overtaken() {
    let mut cluster = TestCluster::with_limit(2);
    let whole_node = format!("spec: {{restartPolicy: Never, {}}}", asks("cpu: '4'"));
    cluster
        .node("x", "")
        .running("earlier", "x", &whole_node)
        .burst("p", 3, "")
        .gated("urgent", AIRFLOW);
    assert_eq!(cluster.steps(), ["p0 no_room", "p1 no_room", "p2 marked", "urgent marked"]);
    let marked = format!("{AIRFLOW}, {}", super::reported(WaitReason::Node));
    cluster.finish("urgent", None);
    cluster.gated("urgent", &marked.replace("metadata: {", "metadata: {resourceVersion: '2', "));
    assert_eq!(cluster.steps(), NOTHING);
    let refused = "status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}";
    assert_eq!(
        cluster.pod("executor", serde_json::json!({}), "Pending", refused).steps(),
        ["urgent no_room"]
    );
}

#[test]
fn an_urgent_pod_stays_ahead_of_the_younger_pods_of_other_namespaces() {
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "").burst("airflow/", 4, AIRFLOW).burst("other/", 1, "");
    assert_eq!(nodes_of(&cluster.steps()), "xxxxmarked");
}

#[test]
fn an_idle_node_that_cluster_autoscaler_has_tainted_is_used_all_the_same() {
    let unneeded =
        "spec: {taints: [{key: DeletionCandidateOfClusterAutoscaler, effect: PreferNoSchedule}]}";
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(
        cluster.node("x", "").node("z", unneeded).burst("p", 2, &takes("2s")).steps(),
        ["p0 x", "p1 z"]
    );
}
