use super::{NOTHING, TestCluster};
use crate::pacing::{Job, LostWork, WriteFailure};
use crate::policy::OffSpot;

const SPOT: &str = "labels: {karpenter.sh/capacity-type: spot}";
const EVICTED: &str = "status: {conditions: [{type: DisruptionTarget, status: 'True', reason: EvictionByEvictionAPI}]}";
const SHUT_DOWN: &str = "status: {phase: Failed, reason: Terminated}";

/// The fields of a pod of the Job `j` that jobpack has sent to spot, or kept off it as a retry.
fn attempt(is_retry: bool, metadata: &str, rest: &str) -> String {
    let (operator, note) = match is_retry {
        true => ("NotIn", format!("jobpack.dev/off-spot: {}", OffSpot::RECLAIMED)),
        false => ("In", String::new()),
    };
    format!(
        r#"metadata: {{ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: j, uid: j}}],
          annotations: {{jobpack.dev/pace: '', jobpack.dev/spot: '{{"provider":"karpenter","maxRunTimeSeconds":600}}', {note}}}, {metadata}}},
        spec: {{restartPolicy: Never, affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 100,
          preference: {{matchExpressions: [{{key: karpenter.sh/capacity-type, operator: {operator}, values: [spot]}}]}}}}]}}}}}}, {rest}"#
    )
}

fn new_attempt() -> String {
    attempt(false, "", "")
}

fn retry() -> String {
    attempt(true, "resourceVersion: '2'", "")
}

fn deleted(status: &str) -> String {
    attempt(false, "deletionTimestamp: '1970-01-01T00:01:00Z'", status)
}

/// The pod `first` has run for a minute on the spot node `doomed`.
fn running_on_spot() -> TestCluster {
    let (mut cluster, spot) = (TestCluster::with_limit(8), format!("metadata: {{{SPOT}}}"));
    cluster.node("doomed", &spot).node("a-spot", &spot).node("on-demand", "");
    cluster.running("first", "doomed", &new_attempt()).at(60);
    cluster
}

#[test]
fn a_reclaim_is_told_from_any_other_end() {
    let target = |reason: &str| EVICTED.replace("EvictionByEvictionAPI", reason);
    let failed =
        |status: &str| attempt(false, "", &status.replace("status: {", "status: {phase: Failed, "));
    let taint = |key: &str| format!("spec: {{taints: [{{key: {key}, effect: NoSchedule}}]}}");
    let event = |kind: &str| {
        format!(
            "status: {{conditions: [{{type: VMEventScheduled, status: 'True', message: {kind}}}]}}"
        )
    };
    let cordon = || "spec: {unschedulable: true}".to_owned();
    for (node, pod, is_reclaim) in [
        (taint("karpenter.sh/disrupted"), deleted(EVICTED), true),
        (taint("karpenter.sh/disrupted"), deleted(""), true),
        (taint("aws-node-termination-handler/spot-itn"), deleted(EVICTED), true),
        (cordon(), deleted(EVICTED), true),
        (event("Preempt Scheduled"), deleted(EVICTED), true),
        (String::new(), attempt(false, "", SHUT_DOWN), true),
        (String::new(), failed(&target("DeletionByPodGC")), true),
        (String::new(), failed(&target("DeletionByGCPControllerManager")), true),
        (String::new(), deleted(&target("DeletionByTaintManager")), true),
        (event("Freeze Scheduled"), deleted(EVICTED), false),
        (String::new(), deleted(EVICTED), false),
        (cordon(), failed("status: {}"), false),
        (cordon(), deleted(&target("PreemptionByScheduler")), false),
        (cordon(), failed(&target("TerminationByKubelet")), false),
    ] {
        let mut cluster = running_on_spot();
        cluster
            .node("doomed", &format!("metadata: {{{SPOT}}}, {node}"))
            .running("first", "doomed", &pod);
        // Whatever is done to it later says nothing of its end.
        cluster.running("first", "doomed", &deleted("status: {phase: Failed}"));
        let (expected, jobs) = if is_reclaim { ("next off spot", 1) } else { ("next a-spot", 0) };
        assert_eq!(
            cluster.gated("next", &new_attempt()).at(61).steps(),
            [expected],
            "{node} {pod}"
        );
        assert_eq!(
            cluster.state.take_lost_work(cluster.now),
            LostWork { jobs, cpu_seconds: 60.0 * jobs as f64 }
        );
    }
}

#[test]
fn a_retry_that_comes_at_once_awaits_word_of_the_node_although_the_old_pod_is_gone() {
    let mut cluster = running_on_spot();
    cluster.running("first", "doomed", &deleted(EVICTED));
    cluster.state.set_pod("first".into(), None, cluster.now);
    assert_eq!(cluster.gated("next", &new_attempt()).steps(), NOTHING);
    cluster.state.set_node("doomed".into(), None);
    assert_eq!(cluster.steps(), ["next off spot"]);
}

#[test]
fn each_reclaim_gets_one_retry_and_that_keeps_off_spot_for_good() {
    let mut cluster = running_on_spot();
    cluster.gated("earlier", &new_attempt()).running(
        "first",
        "doomed",
        &attempt(false, "", SHUT_DOWN),
    );
    cluster.gated("next", &new_attempt()).gated("sibling", &new_attempt());
    assert_eq!(cluster.steps(), ["next off spot", "earlier a-spot", "sibling a-spot"]);
    assert_eq!(
        cluster.gated("next", &retry()).gated("other", &new_attempt()).steps(),
        ["other a-spot", "next on-demand"]
    );
    cluster.running("next", "on-demand", &attempt(true, "", "status: {phase: Failed}"));
    assert_eq!(cluster.gated("third", &new_attempt()).steps(), ["third off spot"]);
}

#[test]
fn a_controller_that_has_just_started_reads_the_reclaim_from_the_failed_pod() {
    let mut cluster = TestCluster::with_limit(8);
    cluster.gated("next", &new_attempt()).running("first", "gone", &attempt(false, "", SHUT_DOWN));
    assert_eq!(cluster.steps(), ["next off spot"]);
    assert_eq!(cluster.state.take_lost_work(cluster.now), LostWork::default());
}

#[test]
fn a_retry_asks_for_another_node_only_where_there_has_been_one_and_only_for_a_while() {
    let mut only_spot = TestCluster::with_limit(8);
    // It gets its label only after it has joined.
    only_spot
        .node("a-spot", "")
        .node("a-spot", &format!("metadata: {{{SPOT}}}"))
        .node("system", "spec: {taints: [{key: a, effect: NoSchedule}]}");
    assert_eq!(only_spot.gated("next", &retry()).steps(), ["next a-spot"]);

    let mut cluster = running_on_spot();
    cluster.state.set_node("on-demand".into(), None);
    assert_eq!(cluster.gated("next", &retry()).steps(), ["next marked"]);
    cluster.finish("next", None);
    assert_eq!(cluster.at(300).steps(), ["next doomed"]);
}

#[test]
fn a_pod_that_may_not_be_changed_runs_all_the_same() {
    let mut cluster = running_on_spot();
    cluster.running("first", "doomed", &attempt(false, "", SHUT_DOWN));
    assert_eq!(cluster.gated("next", &new_attempt()).steps(), ["next off spot"]);
    cluster.finish("next", Some(WriteFailure::Refused));
    assert_eq!(cluster.at(63).steps(), ["next a-spot"]);
}

#[test]
fn a_jobs_deadline_counts_only_without_history_and_an_unpaced_pod_passes_at_once() {
    for (deadline, note, expected) in [
        (7200, "jobpack.dev/pace: ''", "new off spot"),
        (7200, "jobpack.dev/pace: '', jobpack.dev/expected-duration: 5m", "new a-spot"),
        (600, "jobpack.dev/pace: ''", "new a-spot"),
        (600, "other: ''", "new unmodelled"),
    ] {
        let mut cluster = TestCluster::with_limit(8);
        let job = format!(r#"{{"spec": {{"activeDeadlineSeconds": {deadline}}}}}"#);
        cluster.state.set_job("j".into(), Job::read(&job).unwrap());
        cluster.node("a-spot", &format!("metadata: {{{SPOT}}}"));
        assert_eq!(
            cluster.gated("new", &new_attempt().replace("jobpack.dev/pace: ''", note)).steps(),
            [expected]
        );
    }
}

#[test]
fn a_long_job_that_landed_on_spot_is_a_retry_like_any_other() {
    let (mut cluster, long) =
        (running_on_spot(), retry().replace(OffSpot::RECLAIMED, "it is long"));
    cluster.running("first", "doomed", &format!("{long} {SHUT_DOWN}"));
    assert_eq!(cluster.gated("next", &long).steps(), ["next off spot"]);
}

#[test]
fn a_retry_is_not_released_to_preempt_since_the_scheduler_would_take_spot_first() {
    let mut cluster = running_on_spot();
    (0..4).for_each(|it| {
        _ = cluster.running(&format!("low{it}"), "on-demand", "spec: {priority: -1}")
    });
    assert_eq!(cluster.gated("next", &retry()).steps(), ["next marked"]);
}
