use super::{NOTHING, TestCluster, asks, reported, takes};
use crate::pacing::{CronJob, Job, PodWrite, WaitReason};

/// The field of a pod of the Job `j` that takes 5 minutes, and may wait 30.
const RELAXED: &str = r#"metadata: {ownerReferences: [{kind: Job, uid: j}], annotations: {
    jobpack.dev/expected-duration: 5m,
    jobpack.dev/pace: '{"maxStartingPerNode":8,"maxWaitSeconds":600,"startWithinSeconds":1800}'}}"#;

/// Its one node is full for this long.
fn full_for(time: &str) -> TestCluster {
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "");
    (0..4).for_each(|index| _ = cluster.running(&format!("running{index}"), "x", &takes(time)));
    cluster
}

#[test]
fn only_the_nodes_that_it_takes_to_start_all_in_time_are_asked_for() {
    // Each node's room is used five times more by the time that is kept for a new node.
    for (waiting, marked) in [(20, 0), (44, 4), (68, 8)] {
        let mut cluster = full_for("5m");
        let counts = cluster.burst("p", waiting, RELAXED).plan().counts;
        assert_eq!((counts.for_a_node, counts.in_a_window), (marked, waiting - marked));
        assert_eq!(cluster.steps(), Vec::from_iter((0..marked).map(|it| format!("p{it} marked"))));
    }
}

#[test]
fn with_no_node_room_is_asked_for_only_some_and_those_of_other_nodes_do_not_count() {
    let mut cluster = full_for("1m");
    cluster.burst("p", 12, &format!("{RELAXED}, spec: {{nodeSelector: {{tier: gpu}}}}"));
    assert_eq!(cluster.steps(), ["p0 marked", "p1 marked"]);
}

#[test]
fn a_pod_says_until_when_it_waits_and_gets_a_node_in_time_if_the_forecast_was_wrong() {
    let mut cluster = full_for("1s");
    let steps = cluster.gated("a", RELAXED).at(10).plan().steps;
    let Some(PodWrite::Explain(condition)) = steps.last().map(|it| &it.order) else { panic!() };
    assert_eq!(
        condition.message(None),
        "jobpack holds this pod to save nodes, until other jobs have made room. Its window ends at \
         1970-01-01T00:30:00Z"
    );
    assert_eq!(cluster.at(1499).steps(), NOTHING);
    assert_eq!(cluster.at(1500).steps(), ["a no_room"]);
    assert_eq!(cluster.at(0).gated("a", RELAXED).at(1800).plan().counts.in_a_window, 0);
}

#[test]
fn a_mark_is_taken_back_once_no_node_is_needed() {
    let marked = format!("{RELAXED}, {}", reported(WaitReason::Node));
    assert_eq!(full_for("5m").gated("a", &marked).steps(), ["a unmarked"]);
}

#[test]
fn room_is_taken_at_once_and_first_by_a_pod_that_has_no_window() {
    let mut cluster = full_for("5m");
    cluster.state.set_pod("running0".into(), None, cluster.now);
    assert_eq!(cluster.gated("a", RELAXED).plan().steps[0].pod, "a".into());
    assert_eq!(cluster.gated("b", &takes("5m")).steps(), ["b x"]);
}

#[test]
fn a_deadline_and_the_next_run_shorten_the_window() {
    let of_cron_job = r#"{"metadata": {"ownerReferences": [{"kind": "CronJob", "uid": "c"}]}}"#;
    for (job, schedule, marked_at) in [
        ("{}", None, 1500),
        (r#"{"spec": {"activeDeadlineSeconds": 7200}}"#, None, 420),
        (of_cron_job, Some("@hourly"), 1500),
        (of_cron_job, Some("*/20 * * * *"), 525),
        // These two have no window, but no node would come before the room does.
        (of_cron_job, Some("*/5 * * * *"), 90),
        (of_cron_job, None, 90),
        (
            &of_cron_job.replacen('{', r#"{"spec": {"completions": 4, "parallelism": 2}, "#, 1),
            Some("@hourly"),
            1125,
        ),
    ] {
        let mut cluster = full_for("1s");
        cluster.state.set_job("j".into(), Job::read(job).unwrap());
        let cron_job = schedule.map(|it| format!(r#"{{"spec": {{"schedule": "{it}"}}}}"#));
        cluster.state.set_cron_job("c".into(), cron_job.and_then(|it| CronJob::read(&it).unwrap()));
        cluster.gated("a", RELAXED);
        let first =
            (0..=1500).step_by(15).find(|it| cluster.at(*it).plan().counts.in_a_window == 0);
        assert_eq!(first, Some(marked_at), "{job} {schedule:?}");
    }
}

#[test]
fn a_window_ends_in_time_for_the_job_to_run_before_a_pool_sleeps() {
    let mut cluster = full_for("1s");
    cluster.state.next_sleep = Some(cluster.now + std::time::Duration::from_mins(20));
    assert_eq!(cluster.gated("a", RELAXED).at(524).steps(), NOTHING);
    assert_eq!(cluster.at(525).steps(), ["a no_room"]);
}

#[test]
fn pods_of_higher_priority_are_marked_along_with_one_that_cannot_wait() {
    let mut cluster = full_for("5m");
    cluster.burst("high", 2, &format!("{RELAXED}, spec: {{priority: 1, preemptionPolicy: Never}}"));
    assert_eq!(cluster.gated("low", "").steps(), ["low no_room", "high0 marked", "high1 marked"]);
}

#[test]
fn a_pod_that_needs_a_gpu_waits_in_its_window_too() {
    let (mut cluster, gpu) =
        (TestCluster::with_limit(8), format!("spec: {{{}}}", asks("nvidia.com/gpu: '1'")));
    cluster.node("x", "status: {allocatable: {nvidia.com/gpu: '1'}}");
    cluster.running("running", "x", &format!("{}, {gpu}", takes("5m")));
    assert_eq!(cluster.burst("p", 3, &format!("{RELAXED}, {gpu}")).steps(), NOTHING);
}
