//! Asking Cluster Autoscaler for the kind of node that pods prefer.

use super::{NOTHING, TestCluster, asks};
use crate::pacing::Placeholder;
use crate::pacing::placeholder::NodeRequest;
use crate::pacing::preferences::ScaleUp;

const SPOT: &str = "metadata: {labels: {karpenter.sh/capacity-type: spot}}";
const STEERED: &str = r#"metadata: {annotations: {jobpack.dev/pace: '', jobpack.dev/spot: '{"provider":"karpenter"}'}}"#;

fn prefers(operator: &str) -> String {
    let term = format!("{{key: karpenter.sh/capacity-type, operator: {operator}, values: [spot]}}");
    let preference = format!("[{{weight: 100, preference: {{matchExpressions: [{term}]}}}}]");
    format!(
        "spec: {{affinity: {{nodeAffinity: {{preferredDuringSchedulingIgnoredDuringExecution: {preference}}}}}}}"
    )
}

fn cluster() -> TestCluster {
    let mut cluster = TestCluster::with_limit(8);
    cluster.state.preferences.has_cluster_autoscaler = true;
    cluster
}

fn request(cluster: &TestCluster, index: usize) -> NodeRequest {
    NodeRequest::of_placeholder(&cluster.plan().placeholders[index].name()).unwrap()
}

/// The operator that each placeholder requires, and its CPU.
fn asked_for(cluster: &TestCluster) -> Vec<String> {
    let describe = |it: &Placeholder| {
        let spec = &it.manifest("").unwrap()["spec"];
        let required =
            &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let operator = &required["nodeSelectorTerms"][0]["matchExpressions"][0]["operator"];
        format!("{operator} {}", spec["containers"][0]["resources"]["requests"]["cpu"])
            .replace('"', "")
    };
    cluster.plan().placeholders.iter().map(describe).collect()
}

#[test]
fn placeholders_ask_in_the_pods_place_until_they_are_refused_or_half_of_max_wait_is_over() {
    let mut cluster = cluster();
    cluster.burst("short", 3, &format!("{}; spec: {{{}}}", prefers("In"), asks("cpu: 400m")));
    cluster.gated("long", &prefers("NotIn"));
    assert_eq!(asked_for(&cluster), ["In 400m", "In 400m", "In 400m", "NotIn 1000m"]);
    assert_eq!(cluster.steps(), NOTHING);

    let for_spot = request(&cluster, 0);
    cluster.state.preferences.note(for_spot, ScaleUp::Refused, cluster.now);
    assert_eq!(cluster.steps(), ["short0 marked", "short1 marked", "short2 marked"]);
    assert_eq!(cluster.at(299).steps(), NOTHING);
    assert_eq!(cluster.at(300).steps(), ["long marked"]);
}

#[test]
fn only_jobpacks_own_preference_keeps_a_pod_from_room_and_only_under_cluster_autoscaler() {
    for (has_autoscaler, fields, node, has_service, expected) in [
        (true, format!("{}; {STEERED}", prefers("NotIn")), SPOT, true, &NOTHING[..]),
        (true, format!("{}; {STEERED}", prefers("In")), "", false, &NOTHING),
        (true, format!("{}; {STEERED}", prefers("In")), "", true, &["a x"]),
        (true, prefers("In"), "", false, &["a x"]),
        (false, format!("{}; {STEERED}", prefers("NotIn")), SPOT, false, &["a x"]),
    ] {
        let mut cluster = cluster();
        cluster.state.preferences.has_cluster_autoscaler = has_autoscaler;
        if has_service {
            cluster.running("service", "x", "");
        }
        assert_eq!(
            cluster.node("x", node).gated("a", &fields).steps(),
            expected,
            "{fields} {node}"
        );
    }
}

#[test]
fn silence_is_a_refusal_unless_a_node_of_that_kind_is_on_its_way() {
    let mut cluster = cluster();
    cluster.gated("short", &prefers("In")).gated("long", &prefers("NotIn"));
    let (requests, asked) = ([0, 1].map(|index| request(&cluster, index)), cluster.now);
    cluster.state.preferences.note(requests[1], ScaleUp::Triggered, asked);
    for (second, expected) in [(29, &NOTHING[..]), (30, &["short marked"])] {
        let now = cluster.at(second).now;
        requests.iter().for_each(|it| cluster.state.preferences.note_asked_since(*it, asked, now));
        assert_eq!(cluster.steps(), expected);
    }
}

#[test]
fn a_pod_that_no_node_could_hold_does_not_speak_for_smaller_ones() {
    let mut cluster = cluster();
    cluster.gated("huge", &format!("{}; spec: {{{}}}", prefers("In"), asks("cpu: 64")));
    let huge = request(&cluster, 0);
    cluster.state.preferences.note(huge, ScaleUp::Refused, cluster.now);
    assert_eq!(asked_for(cluster.gated("small", &prefers("In"))), ["In 1000m"]);
}

#[test]
fn a_pod_that_a_placeholder_would_misrepresent_asks_for_itself() {
    for spec in [
        "priority: -100",
        "priority: 1",
        "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]",
        "containers: [{name: app, ports: [{hostPort: 80}]}]",
    ] {
        let mut cluster = cluster();
        cluster.gated("a", &format!("{}; spec: {{{spec}}}", prefers("In")));
        assert_eq!(asked_for(&cluster), NOTHING, "{spec}");
        assert_eq!(cluster.steps(), ["a marked"], "{spec}");
    }
}

#[test]
fn room_that_is_promised_to_gated_pods_does_not_hide_a_placeholder() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.state.preferences.has_cluster_autoscaler = true;
    cluster.node("x", &format!("{SPOT}; status: {{allocatable: {{cpu: 2}}}}")).burst(
        "p",
        3,
        &prefers("In"),
    );
    assert_eq!(asked_for(&cluster), ["In 1000m"]);
    assert_eq!(cluster.steps(), ["p0 x", "p1 marked"]);
}

#[test]
fn a_placeholder_stands_only_for_pods_with_its_node_rules() {
    let mut cluster = cluster();
    let name = cluster.gated("short", &prefers("In")).plan().placeholders[0].name();
    cluster.gated("long", &prefers("NotIn")).gated("plain", "");
    let stands_for = |pod: &str| Placeholder::may_stand_for(&name, &cluster.state.pods[pod].pod);
    assert_eq!(["short", "long", "plain"].map(stands_for), [true, false, false]);
}
