//! The limit on starts, and the limits on the wait.

use std::time::Duration;

use super::{NOTHING, World};
use crate::pace::{Census, Failure, Job};

const HAS_VOLUME: &str = "spec: {volumes: [{ephemeral: {}}]}";

#[test]
fn every_start_on_a_node_counts_until_it_runs_or_is_stuck() {
    let mut world = World::with_limit(1);
    world.node("x", "").starting("not-paced", "x", "").burst("p", 2, "");
    assert_eq!(world.at(60).steps(), NOTHING);
    assert_eq!(world.at(61).steps(), ["p0 x"]);
    assert_eq!(world.at(200).steps(), NOTHING);
    assert_eq!(world.running("p0", "x", "").steps(), ["p1 x"]);
}

#[test]
fn a_new_leader_counts_the_pods_that_the_last_one_released() {
    let mut world = World::with_limit(1);
    world.node("x", "").released("a", "status: {nominatedNodeName: x}");
    assert_eq!(world.gated("b", "").steps(), NOTHING);
}

#[test]
fn a_pod_is_paced_by_its_own_settings() {
    let own = r#"metadata: {annotations: {jobpack.dev/pace: '{"maxStartingPerNode":2,"maxWaitSeconds":9}'}}"#;
    let mut world = World::with_limit(1);
    assert_eq!(world.node("x", "").burst("p", 3, own).at(8).steps(), ["p0 x", "p1 x"]);
    assert_eq!(world.at(9).steps(), ["p2 max_wait"]);
}

#[test]
fn pods_that_cannot_be_steered_go_no_faster_than_one_node_could_take_them() {
    let mut world = World::with_limit(2);
    world.node("x", "").node("y", "").burst("p", 8, HAS_VOLUME);
    assert_eq!(world.steps(), ["p0 unmodelled", "p1 unmodelled"]);
    assert_eq!(world.steps(), NOTHING);
    assert_eq!(world.released("p0", HAS_VOLUME).at(60).steps(), NOTHING);
    assert_eq!(world.at(61).steps(), ["p2 unmodelled"], "p0 never got its volume");
}

#[test]
fn a_pod_that_cannot_be_steered_waits_for_the_node_that_packing_will_take_it_to() {
    let mut world = World::with_limit(1);
    world.node("x", "").node("y", "").starting("earlier", "x", "").burst("p", 5, HAS_VOLUME);
    assert_eq!(world.steps(), NOTHING);
    assert_eq!(world.running("earlier", "x", "").steps(), ["p0 unmodelled"]);
}

#[test]
fn a_write_that_may_have_been_made_keeps_its_start_and_a_refused_one_does_not() {
    for (failure, meanwhile) in [(Failure::Unanswered, &[][..]), (Failure::Refused, &["p1 x"])] {
        let mut world = World::with_limit(1);
        assert_eq!(world.node("x", "").burst("p", 2, "").steps(), ["p0 x"]);
        world.state.fail("p0", failure, world.now);
        assert_eq!(world.steps(), meanwhile);
        assert_eq!(world.running("p1", "x", "").at(3).steps(), ["p0 x"]);
    }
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
        let mut world = World::with_limit(1);
        world.state.set_job("j".into(), Job::read(job).unwrap());
        assert_eq!(world.gated("a", fields).at(due - 1).steps(), ["a marked"], "{fields}");
        world.state.fail("a", Failure::Refused, world.now - Duration::from_secs(9));
        assert_eq!(world.at(due).steps(), [format!("a {why}")], "{fields}");
    }
}

#[test]
fn the_census_says_what_each_pod_waits_for() {
    let mut world = World::with_limit(1);
    world.gated("held", "spec: {schedulingGates: [{name: other}, {name: jobpack.dev/pace}]}");
    world.node("x", "").starting("earlier", "x", "").burst("p", 5, "");
    let expected = Census {
        for_a_start: 3,
        for_a_node: 2,
        for_other_gates: 1,
        longest_wait: Duration::from_secs(7),
        starting: 1,
        most_starting_on_a_node: 1,
    };
    assert_eq!(world.at(7).plan().census, expected);
}
