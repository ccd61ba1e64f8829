//! Asking Cluster Autoscaler for the kind of node that pods prefer.

use super::{NOTHING, TestCluster, asks};
use crate::pacing::Placeholder;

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
    assert_eq!(asked_for(&cluster), ["In 800m", "In 400m", "NotIn 1000m"]);
    assert_eq!(cluster.steps(), NOTHING);

    let for_spot = cluster.plan().placeholders[0].name();
    cluster.state.preferences.note_refusal(&for_spot, cluster.now);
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
