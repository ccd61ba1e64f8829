//! The limit on starts, and the limits on the wait.

use std::time::Duration;

use super::{NOTHING, TestCluster, asks, patient, reported};
use crate::pacing::{Job, PodCounts, PodWrite, Step, TimeoutReason, WaitReason, WriteFailure};

#[test]
fn a_start_counts_for_long_while_it_is_created_and_briefly_if_stuck_or_in_an_init_container() {
    let state = |list, state| format!("status: {{{list}: [{{name: a, state: {{{state}}}}}]}}");
    let waiting = |reason| state("containerStatuses", format!("waiting: {{reason: {reason}}}"));
    let init = |text: &str| state("initContainerStatuses", text.into());
    let running = init("running: {startedAt: '1970-01-01T00:00:30Z'}");
    let sidecar = "spec: {initContainers: [{name: a, restartPolicy: Always}]}";
    let cases: [(&str, u64, TimeoutReason); _] = [
        ("", 600, TimeoutReason::Creating),
        (&waiting("ContainerCreating"), 600, TimeoutReason::Creating),
        (&waiting("ImagePullBackOff"), 10, TimeoutReason::Stuck),
        (&waiting("CreateContainerConfigError"), 10, TimeoutReason::Stuck),
        (&init("terminated: {exitCode: 1}"), 10, TimeoutReason::Stuck),
        (&running, 40, TimeoutReason::InitContainer),
        (&format!("{running}, {sidecar}"), 600, TimeoutReason::Creating),
        (&init("terminated: {finishedAt: '1970-01-01T00:00:30Z'}"), 630, TimeoutReason::Creating),
    ];
    for (fields, last_second, timeout) in cases {
        let mut cluster = TestCluster::with_limit(2);
        cluster.node("x", "").starting("not-paced", "x", fields).burst("p", 3, &patient(2));
        assert_eq!(cluster.at(10).plan().timeouts, [], "{fields}");
        let plan = cluster.at(last_second + 1).plan();
        assert_eq!(plan.timeouts, [("not-paced".into(), timeout)], "{fields}");
        let is_creating = timeout == TimeoutReason::Creating;
        assert_eq!(plan.counts.starting, usize::from(is_creating), "{fields}");
        assert_eq!(plan.steps.iter().filter(is_release).count(), 2, "{fields}");
        assert_eq!(cluster.at(last_second).steps(), ["p0 x"], "{fields}");
        assert_eq!(cluster.at(last_second + 1).steps(), ["p1 x"], "{fields}");
        assert_eq!(cluster.plan().timeouts, []);
        assert_eq!(cluster.at(2000).steps(), NOTHING);
        assert_eq!(cluster.running("p0", "x", "").steps(), ["p2 x"]);
    }
}

fn is_release(step: &&Step) -> bool {
    matches!(step.order, PodWrite::Release { .. })
}

#[test]
fn slow_starts_leave_one_slot_so_that_stuck_pods_hold_up_no_other() {
    let mut cluster = TestCluster::with_limit(2);
    cluster.node("x", "status: {allocatable: {cpu: '16'}}").burst("p", 2, &patient(2));
    (0..4).fold(&mut cluster, |it, pod| it.starting(&format!("other/{pod}"), "x", ""));
    assert_eq!(cluster.at(60).steps(), NOTHING);
    assert_eq!(cluster.at(61).steps(), ["p0 x"]);
}

#[test]
fn a_new_leader_counts_the_pods_that_the_last_one_released() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.node("x", "").released("a", "status: {nominatedNodeName: x}");
    assert_eq!(cluster.gated("b", "").steps(), NOTHING);
}

#[test]
fn a_pod_is_paced_by_its_own_settings() {
    let own = r#"metadata: {annotations: {jobpack.dev/pace: '{"maxStartingPerNode":2,"maxWaitSeconds":19}'}}"#;
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(cluster.node("x", "").burst("p", 3, own).steps(), ["p0 x", "p1 x"]);
    assert_eq!(cluster.at(14).steps(), NOTHING);
    assert_eq!(cluster.at(19).steps(), ["p2 x"]);
}

#[test]
fn overdue_pods_that_fit_nowhere_keep_their_turns_behind_one_trial_pod() {
    let (mut cluster, lacking) = (TestCluster::with_limit(1), reported(WaitReason::Node));
    cluster.burst("p", 3, &lacking);
    assert_eq!(cluster.at(600).steps(), ["p0 max_wait"]);
    assert_eq!(cluster.refused("p0", "").at(5000).steps(), NOTHING);
    assert_eq!(cluster.node("x", "").running("p0", "x", "").steps(), ["p1 x"]);
    assert_eq!(cluster.gated("p2", &reported(WaitReason::Start)).steps(), NOTHING);
    assert_eq!(cluster.running("p1", "x", "").steps(), ["p2 x"]);
}

#[test]
fn a_trial_pod_speaks_only_for_pods_with_its_rules_that_ask_for_no_less() {
    let mut cluster = TestCluster::with_limit(8);
    let with = |spec: &str| format!("{}, spec: {{{spec}}}", reported(WaitReason::Node));
    cluster.refused("trial", "").gated("large", &with(&asks("cpu: '2'")));
    cluster.gated("small", &with(&asks("cpu: 500m"))).gated("tiny", &with(&asks("cpu: 100m")));
    cluster.gated("elsewhere", &with("nodeSelector: {a: b}"));
    assert_eq!(cluster.at(600).steps(), ["tiny max_wait", "elsewhere max_wait"]);
}

#[test]
fn if_the_model_is_wrong_trial_pods_follow_each_other_within_twice_the_limit() {
    let gpu = format!("spec: {{{}}}", asks("example.com/gpu: '1'"));
    // A device may come from DRA, so such pods need not be overdue.
    for (fields, second, why) in
        [("spec: {nodeSelector: {a: b}}", 600, "max_wait"), (&gpu, 0, "unmodelled")]
    {
        let mut cluster = TestCluster::with_limit(1);
        cluster
            .node("x", "")
            .burst("p", 3, &format!("{fields}, {}", reported(WaitReason::Node)))
            .at(second);
        let created = "creationTimestamp: '1970-01-01T00:10:00Z'";
        let notes = format!("annotations: {{jobpack.dev/pace: '', jobpack.dev/released: {why}}}");
        let landed = format!("metadata: {{{created}, {notes}}}, {fields}");
        assert_eq!(cluster.steps(), [format!("p0 {why}")]);
        assert_eq!(cluster.starting("p0", "x", &landed).steps(), [format!("p1 {why}")]);
        assert_eq!(cluster.starting("p1", "x", &landed).steps(), NOTHING);
        assert_eq!(cluster.running("p0", "x", "").steps(), [format!("p2 {why}")]);
    }
}

#[test]
fn a_pod_that_cannot_be_shown_to_autoscalers_is_released_at_max_wait() {
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(cluster.refused("trial", "").gated("a", "").steps(), ["a marked"]);
    cluster.finish("a", Some(WriteFailure::Refused));
    assert_eq!(cluster.at(599).steps(), NOTHING);
    assert_eq!(cluster.at(600).steps(), ["a max_wait"]);
}

#[test]
fn a_write_that_may_have_been_made_keeps_its_start_and_a_refused_one_does_not() {
    let after = |failure| {
        let mut cluster = TestCluster::with_limit(1);
        assert_eq!(cluster.node("x", "").burst("p", 2, "").steps(), ["p0 x"]);
        cluster.finish("p0", Some(failure));
        cluster
    };
    assert_eq!(after(WriteFailure::Refused).steps(), ["p1 x"]);
    let mut cluster = after(WriteFailure::Unanswered);
    assert_eq!(cluster.steps(), NOTHING);
    assert_eq!(cluster.running("p1", "x", "").at(3).steps(), ["p0 x"]);
}

#[test]
fn a_pod_waits_for_a_tenth_of_the_time_to_its_deadline_at_most() {
    let argo = |time| {
        format!("spec: {{containers: [{{env: [{{name: ARGO_DEADLINE, value: '{time}'}}]}}]}}")
    };
    let job = r#"{"spec": {"activeDeadlineSeconds": 400}, "status": {"startTime": "1970-01-01T00:00:00Z"}}"#;
    let of_job = "metadata: {creationTimestamp: '1970-01-01T00:01:40Z', ownerReferences: [{kind: Job, uid: j}]}";
    let cases: [(&str, u64, &str); _] = [
        ("", 600, "max_wait"),
        ("spec: {activeDeadlineSeconds: 100}", 10, "deadline"),
        (&argo("1970-01-01T00:03:20Z"), 20, "deadline"),
        (&argo("0001-01-01T00:00:00Z"), 600, "max_wait"),
        (of_job, 130, "deadline"),
    ];
    for (fields, due, why) in cases {
        let mut cluster = TestCluster::with_limit(1);
        cluster.state.set_job("j".into(), Job::read(job).unwrap());
        assert_eq!(cluster.gated("a", fields).at(due - 1).steps(), ["a marked"], "{fields}");
        cluster.at(0).finish("a", Some(WriteFailure::Outdated));
        assert_eq!(cluster.at(due).steps(), [format!("a {why}")], "{fields}");
    }
}

#[test]
fn the_census_says_what_each_pod_waits_for() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.gated("held", "spec: {schedulingGates: [{name: other}, {name: jobpack.dev/pace}]}");
    cluster.node("x", "").starting("earlier", "x", "").burst("p", 5, "");
    let expected = PodCounts {
        for_a_start: 3,
        for_a_node: 2,
        for_other_gates: 1,
        in_a_window: 0,
        refused: 0,
        longest_wait: Duration::from_secs(7),
        starting: 1,
        most_starting_on_a_node: 1,
    };
    assert_eq!(cluster.at(7).plan().counts, expected);
}
