use super::{TestCluster, takes};

const UNKNOWN: &str = "spec: {restartPolicy: Never}";

fn two_nodes(limit: u32) -> TestCluster {
    let mut cluster = TestCluster::with_limit(limit);
    cluster.node("x", "").node("y", "");
    cluster
}

#[test]
fn long_jobs_share_a_node_although_their_namespaces_take_turns() {
    let mut cluster = two_nodes(4);
    cluster.burst("a/short", 4, &takes("2m")).burst("b/long", 4, &takes("1h"));
    let steps = cluster.steps();
    assert_eq!(steps[..4], ["b/long0 x", "a/short0 y", "b/long1 x", "a/short1 y"]);
    let is_sorted = |step: &String| step.contains("long") == step.ends_with('x');
    assert!(steps.len() == 8 && steps.iter().all(is_sorted), "{steps:?}");
}

#[test]
fn a_job_goes_to_the_node_that_stays_longest_and_not_to_the_fullest() {
    for (on_y, minute, expected) in [
        (takes("3h"), 0, "y"),
        (takes("1m"), 0, "x"),
        // It has outlived its estimate, so far that it will outlast the others.
        (takes("1m"), 110, "y"),
        (UNKNOWN.into(), 110, "y"),
        // A service.
        (String::new(), 0, "y"),
    ] {
        let mut cluster = two_nodes(4);
        cluster.running("c", "y", &on_y).at(minute * 60);
        let created = jiff::Timestamp::try_from(cluster.now).unwrap();
        let on_x = format!("{}, status: {{startTime: '{created}'}}", takes("15m"));
        cluster.running("a", "x", &on_x).running("b", "x", &on_x);
        cluster.gated("new", &format!("{UNKNOWN}, metadata: {{creationTimestamp: '{created}'}}"));
        assert_eq!(cluster.steps(), [format!("new {expected}")], "{on_y} at {minute}");
    }
}

#[test]
fn a_job_keeps_to_the_node_of_its_like_for_as_long_as_its_patience_lasts() {
    let mut cluster = two_nodes(2);
    cluster.burst("long", 3, &takes("1h")).gated("medium", &takes("20m"));
    cluster.gated("short", &takes("1m"));
    assert_eq!(cluster.steps(), ["long0 x", "short y", "long1 x"]);
}

#[test]
fn run_time_decides_only_within_a_priority_and_until_a_pod_is_late() {
    let long = takes("1h")
        .replace("metadata: {", "metadata: {creationTimestamp: '1970-01-01T00:01:00Z', ");
    for (short, second, first) in [
        (takes("1m"), 299, "long x"),
        (takes("1m"), 300, "short x"),
        (takes("1m") + ", spec: {priority: 1}", 60, "short x"),
    ] {
        let mut cluster = TestCluster::with_limit(1);
        cluster.gated("short", &short).gated("long", &long).begin(|_| false);
        assert_eq!(
            cluster.at(second).node("x", "status: {allocatable: {cpu: '1'}}").steps()[0],
            first
        );
    }
}

#[test]
fn a_preference_comes_before_run_times() {
    let mut cluster = TestCluster::with_limit(4);
    cluster.node("x", "").node("y", "metadata: {labels: {tier: base}}");
    let term = "{weight: 1, preference: {matchExpressions: [{key: tier, operator: Exists}]}}";
    let prefers = format!(
        "spec: {{affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}"
    );
    cluster.running("a", "x", &takes("2h")).gated("new", &format!("{}, {prefers}", takes("2h")));
    assert_eq!(cluster.steps(), ["new y"]);
}
