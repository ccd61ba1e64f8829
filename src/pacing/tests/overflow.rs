//! Pods for which there is no room.

use serde_json::json;

use super::{NOTHING, TestCluster, asks, reported};
use crate::pacing::WaitReason;

const CEILING_OF_TWO: &str = "topologySpreadConstraints: [{maxSkew: 2, minDomains: 1000000,
    topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {group: job}}}]";

fn marked() -> String {
    reported(WaitReason::Node)
}

#[test]
fn autoscalers_are_shown_the_pods_that_lack_a_seat_and_those_whose_seats_they_would_give_away() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.node("x", "status: {allocatable: {cpu: '2'}}").starting("earlier", "x", "");
    assert_eq!(cluster.gated("seated", "").steps(), NOTHING);
    assert_eq!(cluster.gated("odd", "spec: {nodeSelector: {a: b}}").steps(), ["odd marked"]);
    assert_eq!(cluster.gated("late", "").steps(), ["late marked", "seated marked"]);
}

#[test]
fn a_mark_is_made_once_and_again_over_a_nomination_that_was_left_behind() {
    let mut cluster = TestCluster::with_limit(1);
    assert_eq!(cluster.gated("a", &marked()).steps(), NOTHING);
    let nominated = marked().replace("status: {", "status: {nominatedNodeName: gone, ");
    assert_eq!(cluster.gated("a", &nominated).steps(), ["a marked"]);
}

#[test]
fn as_many_pods_are_released_to_preempt_as_their_victims_have_room_for() {
    let mut cluster = TestCluster::with_limit(8);
    let two_cpus = asks("cpu: '2'");
    cluster.node("x", "").running("victim", "x", &format!("spec: {{{two_cpus}}}"));
    cluster.running("peer", "x", &format!("spec: {{priority: 5, {two_cpus}}}"));
    cluster.gated("polite", "spec: {priority: 5, preemptionPolicy: Never}");
    cluster.burst("p", 3, "spec: {priority: 5}");
    assert_eq!(cluster.steps(), ["p0 preempts", "p1 preempts", "polite marked", "p2 marked"]);
    assert_eq!(cluster.gated("later", "spec: {priority: 5}").steps(), ["later marked"]);
}

#[test]
fn pods_that_await_victims_on_several_nodes_count_together() {
    let mut cluster = TestCluster::with_limit(2);
    let headroom = format!("spec: {{priority: -5, {}}}", asks("cpu: '4'"));
    for node in ["x", "z"] {
        let notes = "{jobpack.dev/pace: '', jobpack.dev/released: preempts}";
        let status = format!(
            "conditions: [{{type: PodScheduled, reason: Unschedulable}}], nominatedNodeName: {node}"
        );
        let awaiting = format!("metadata: {{annotations: {notes}}}, status: {{{status}}}");
        cluster.node(node, "").running(&format!("victim-{node}"), node, &headroom);
        cluster.pod(&format!("for-{node}"), json!({}), "Pending", &awaiting);
    }
    assert_eq!(cluster.burst("p", 3, &marked()).steps(), NOTHING);
}

#[test]
fn pods_that_preempt_go_no_faster_than_one_node_could_take_them() {
    let mut cluster = TestCluster::with_limit(2);
    let headroom = format!("spec: {{priority: -5, {}}}", asks("cpu: '4'"));
    cluster.node("x", "").running("headroom", "x", &headroom).burst("p", 3, &marked());
    assert_eq!(cluster.steps(), ["p0 preempts", "p1 preempts"]);
    let awaiting = |nomination: &str| {
        let notes = "{jobpack.dev/pace: '', jobpack.dev/released: preempts}";
        let refused = "conditions: [{type: PodScheduled, reason: Unschedulable}]";
        format!("metadata: {{annotations: {notes}}}, status: {{{refused}, {nomination}}}")
    };
    cluster.pod("p0", json!({}), "Pending", &awaiting("nominatedNodeName: x"));
    assert_eq!(cluster.pod("p1", json!({}), "Pending", &awaiting("")).steps(), NOTHING);
    cluster.state.set_pod("headroom".into(), None, cluster.now);
    assert_eq!(
        cluster.landed("p0", "x", "preempts", "").landed("p1", "x", "preempts", "").steps(),
        NOTHING
    );
    assert_eq!(cluster.running("p0", "x", "").steps(), ["p2 x"]);
}

#[test]
fn a_refused_nomination_is_taken_back_unless_it_may_be_the_schedulers_own() {
    let refused =
        "status: {nominatedNodeName: x, conditions: [{type: PodScheduled, reason: Unschedulable}]}";
    let mut cluster = TestCluster::with_limit(1);
    cluster.released("polite", &format!("spec: {{preemptionPolicy: Never}}, {refused}"));
    assert_eq!(cluster.released("preemptor", refused).steps(), ["polite withdrawn"]);
    assert_eq!(cluster.steps(), NOTHING);

    let notes = "{jobpack.dev/pace: '', jobpack.dev/released: nominated}";
    let ours = format!("metadata: {{annotations: {notes}}}, {refused}");
    assert_eq!(cluster.pod("a", json!({}), "Pending", &ours).steps(), ["a withdrawn"]);
    cluster.node("x", "").running("victim", "x", "spec: {priority: -1}");
    assert_eq!(cluster.pod("b", json!({}), "Pending", &ours).steps(), NOTHING);
}

#[test]
fn a_placeholder_outlasts_most_arrivals() {
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "status: {allocatable: {cpu: '16'}}");
    (0..6).fold(&mut cluster, |cluster, pod| cluster.running(&pod.to_string(), "x", ""));
    let spec = format!("spec: {{{}}}", CEILING_OF_TWO.replace("maxSkew: 2", "maxSkew: 6"));
    let names = (1..=6).map(|pods| cluster.burst("p", pods, &spec).plan().placeholders[0].name());
    let names = Vec::from_iter(names);
    assert_eq!(Vec::from_iter(names.chunk_by(String::eq).map(<[_]>::len)), [1, 2, 2, 1]);
}

#[test]
fn a_placeholder_stands_for_each_node_that_only_the_ceiling_calls_for() {
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "metadata: {labels: {pool: a}}, status: {allocatable: {cpu: '16'}}");
    let spec = format!("spec: {{nodeSelector: {{pool: a}}, {CEILING_OF_TWO}}}");
    cluster.running("one/a", "x", "").running("other", "x", "metadata: {labels: null}");
    cluster.burst("two/", 3, &spec).gated("two/3", &format!("{spec}, {}", marked()));
    let manifests = cluster.plan().placeholders.into_iter().map(|p| p.manifest("image").unwrap());
    let wishes = manifests.map(|pod| {
        let spec = &pod["spec"];
        json!([spec["containers"][0]["resources"]["requests"]["cpu"], spec["nodeSelector"]["pool"]])
    });
    assert_eq!(Vec::from_iter(wishes), [json!(["2000m", "a"]), json!(["1000m", "a"])]);
    assert_eq!(cluster.steps(), ["two/0 x", "two/3 unmarked"]);
}
