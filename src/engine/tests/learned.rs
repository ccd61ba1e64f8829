//! What a learned row may do to a request, and to a limit.

use super::*;
use crate::k8s::names;

const RAISES: &str = "rightSize: {cpu: {max: 16}}\npace:";
const LOWERS: &str =
    "rightSize: {cpu: {max: 16, direction: both}, memory: {max: 64Gi, direction: both}}\npace:";
const RESCUES: &str = "rightSize: {memory: {max: 3Gi, raiseLimit: true}}\npace:";

/// The row has what was used and its headroom.
fn sized(policy: &str, row: &str, resources: &str, metadata: &str) -> Outcome {
    let spec =
        format!("restartPolicy: Never, containers: [{{name: app, resources: {{{resources}}}}}]");
    let pod = job_pod(&format!("{{metadata: {{{metadata}}}, spec: {{{spec}}}}}"));
    run_with_rows(&[policy], &format!("team,report,app,{row}"), pod)
}

fn resources(outcome: &Outcome) -> &Value {
    &outcome.pod["spec"]["containers"][0]["resources"]
}

#[test]
fn a_job_that_uses_about_what_it_asks_for_is_left_alone() {
    for (row, expected) in [("1093m", "1"), ("1250m", "1"), ("1380m", "1380m")] {
        let outcome =
            sized(RAISES, &format!("{row},,,3,free=3 whole=3"), "requests: {cpu: '1'}", "");
        assert_eq!(resources(&outcome)["requests"]["cpu"], expected, "{row}");
    }
    let own_row = sized(RAISES, "1093m", "requests: {cpu: '1'}", "");
    assert_eq!(resources(&own_row)["requests"]["cpu"], "1093m");
}

#[test]
fn a_learned_row_raises_only_a_pod_from_which_that_can_be_taken_back() {
    let with =
        |metadata| sized(RAISES, "4600m,,,3,free=3 whole=3", "requests: {cpu: '1'}", metadata);
    assert_eq!(with("").annotation(names::RESIZABLE), "app:cpu=1");
    for (metadata, reason) in [
        ("labels: {scheduling.x-k8s.io/pod-group: a}", Reason::NoResize),
        ("labels: {kueue.x-k8s.io/podset: main}", Reason::Kueue),
        ("annotations: {vpaUpdates: a}", Reason::VerticalPodAutoscaler),
    ] {
        let outcome = with(metadata);
        assert_eq!(resources(&outcome)["requests"]["cpu"], "1", "{metadata}");
        assert!(outcome.skipped.contains(&reason), "{metadata}: {:?}", outcome.skipped);
    }
}

#[test]
fn only_direction_both_lowers_and_never_a_limit_or_on_too_few_runs() {
    let asks = "requests: {cpu: '4', memory: 8Gi}, limits: {memory: 8Gi}";
    for (policy, whole_runs, cpu, memory) in
        [(RAISES, 3, "4", "8Gi"), (LOWERS, 2, "1050m", "8Gi"), (LOWERS, 3, "1050m", "460Mi")]
    {
        let row =
            format!("1150m,460Mi,,3,free=3 whole={whole_runs} cpu=1 memory=400Mi least=400Mi");
        assert_eq!(
            *resources(&sized(policy, &row, asks, "")),
            json!({"requests": {"cpu": cpu, "memory": memory}, "limits": {"memory": "8Gi"}})
        );
    }
}

#[test]
fn a_limit_that_has_killed_a_run_rises_only_with_raise_limit_and_keeps_the_qos_class() {
    let guaranteed = "requests: {cpu: '1', memory: 1Gi}, limits: {cpu: '1', memory: 1Gi}";
    for (policy, killed, expected) in [
        (RESCUES, "killed=1Gi", "2Gi"),
        (RESCUES, "killed=2Gi", "3Gi"),
        (RESCUES, "", "1Gi"),
        (LOWERS, "killed=1Gi", "1Gi"),
    ] {
        let outcome = sized(policy, &format!(",1766Mi,,1,free=0 whole=0 {killed}"), guaranteed, "");
        let memory = ["requests", "limits"].map(|side| &resources(&outcome)[side]["memory"]);
        assert_eq!(memory, [expected; 2], "{policy} {killed}");
    }
}
