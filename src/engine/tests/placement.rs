//! Packing, spot, tolerations and node affinity.

use super::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NEEDS_POOL_A: &str = "nodeAffinity: {required: [{key: pool, operator: In, values: [a]}]}";

fn requiring(terms: &str) -> String {
    format!("spec: {{affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: {terms}}}}}}}}}")
}

fn node_affinity(outcome: &Outcome) -> &Value {
    &outcome.pod["spec"]["affinity"]["nodeAffinity"]
}

#[test]
fn packing_adds_a_label_a_preferred_affinity_and_a_cap() {
    let outcome = run(&["binPack: {maxPodsPerNode: 25}"], "{}");
    assert_eq!(outcome.pod["metadata"]["labels"], json!({"group": "job"}));
    let selector =
        "labelSelector: {matchLabels: {group: job}}, topologyKey: kubernetes.io/hostname";
    assert_eq!(
        outcome.pod["spec"]["affinity"],
        yaml(&format!(
            "podAffinity: {{{PREFERRED}: [{{weight: 100, podAffinityTerm: {{{selector}, namespaceSelector: {{}}}}}}]}}"
        ))
    );
    assert_eq!(
        outcome.pod["spec"]["topologySpreadConstraints"],
        yaml(&format!(
            "[{{{selector}, maxSkew: 25, minDomains: 1000000, whenUnsatisfiable: DoNotSchedule}}]"
        ))
    );

    let outcome = run(
        &["binPack: {label: {a/b: c}, weight: 7, topologyKey: zone, acrossNamespaces: false}"],
        "{}",
    );
    assert_eq!(
        outcome.pod["spec"]["affinity"]["podAffinity"][PREFERRED],
        yaml(
            "[{weight: 7, podAffinityTerm: {labelSelector: {matchLabels: {a/b: c}}, topologyKey: zone}}]"
        )
    );
}

#[test]
fn a_pod_of_another_group_is_not_packed() {
    run(&["binPack: {maxPodsPerNode: 9}"], "metadata: {labels: {group: web}}")
        .assert_untouched(Reason::OwnValue);
}

#[test]
fn a_label_that_the_pods_own_rules_would_pick_up_is_not_added() {
    let pod = "spec: {topologySpreadConstraints: [{topologyKey: zone, matchLabelKeys: [group]}]}";
    run(&["binPack:\nlabels: {group: job}"], pod).assert_untouched(Reason::LabelInUse);
}

#[test]
fn the_pods_own_affinity_and_spread_constraint_stand() {
    let pod = format!(
        "metadata: {{labels: {{group: job}}}}
spec:
  topologySpreadConstraints: [{{topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, maxSkew: 1}}]
  affinity:
    podAffinity:
      {PREFERRED}:
      - weight: 1
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector: {{matchExpressions: [{{key: group, operator: In, values: [job]}}]}}"
    );
    run(&["binPack: {maxPodsPerNode: 9}"], &pod).assert_untouched(Reason::OwnValue);
}

#[test]
fn a_pod_with_several_required_terms_gets_the_label_but_no_pod_affinity() {
    let terms = "[{matchExpressions: [{key: a, operator: Exists}]}, {matchExpressions: [{key: b, operator: Exists}]}]";
    let outcome = run(&["binPack:"], &requiring(terms));
    assert_eq!(outcome.pod["metadata"]["labels"]["group"], "job");
    assert_eq!(outcome.pod["spec"], outcome.before["spec"]);
    assert_eq!(outcome.skipped, [Reason::SeveralTerms]);
}

#[test]
fn every_spot_mode_uses_its_providers_label_and_taint() {
    for (provider, key, value, is_tainted) in [
        ("eks", "eks.amazonaws.com/capacityType", "SPOT", false),
        ("karpenter", "karpenter.sh/capacity-type", "spot", false),
        ("gke", "cloud.google.com/gke-spot", "true", true),
        ("aks", "kubernetes.azure.com/scalesetpriority", "spot", true),
    ] {
        let term = |operator| json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]});
        for (mode, affinity) in [
            ("prefer", json!({PREFERRED: [{"weight": 100, "preference": term("In")}]})),
            ("require", json!({REQUIRED: {"nodeSelectorTerms": [term("In")]}})),
            ("avoid", json!({REQUIRED: {"nodeSelectorTerms": [term("NotIn")]}})),
            ("tolerate", Value::Null),
        ] {
            let outcome = run(&[&format!("spot: {{provider: {provider}, mode: {mode}}}")], "{}");
            let tolerations = (is_tainted && mode != "avoid")
                .then(|| json!([{"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}]));
            assert_eq!(node_affinity(&outcome), &affinity, "{provider} {mode}");
            assert_eq!(outcome.pod["spec"]["tolerations"], json!(tolerations), "{provider} {mode}");
        }
    }
}

#[test]
fn a_pod_that_chose_its_capacity_is_not_steered() {
    let on_demand = "spec: {nodeSelector: {cloud.google.com/gke-spot: 'false'}}";
    for mode in ["prefer", "require"] {
        run(&[&format!("spot: {{provider: gke, mode: {mode}}}")], on_demand)
            .assert_untouched(Reason::Contradiction);
    }
    let preference =
        "{matchExpressions: [{key: cloud.google.com/gke-spot, operator: DoesNotExist}]}";
    let pod = format!(
        "spec: {{affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 1, preference: {preference}}}]}}}}}}"
    );
    run(&["spot: {provider: gke}"], &pod).assert_untouched(Reason::OwnValue);
}

#[test]
fn only_the_first_policys_spot_mode_counts() {
    let outcome =
        run(&["spot: {provider: aks, mode: avoid}", "spot: {provider: aks, mode: tolerate}"], "{}");
    assert_eq!(outcome.pod["spec"]["tolerations"], Value::Null);
    assert_eq!(outcome.skipped, [Reason::EarlierPolicy]);
}

#[test]
fn tolerations_are_appended_unless_covered() {
    let policy = "tolerations: [{key: a, value: b, effect: NoSchedule}, {key: c, operator: Exists}, {key: c, value: d}]";
    let outcome = run(&[policy], "spec: {tolerations: [{key: a, operator: Exists}]}");
    assert_eq!(
        outcome.pod["spec"]["tolerations"],
        yaml("[{key: a, operator: Exists}, {key: c, operator: Exists}]")
    );
    run(&[policy], "spec: {tolerations: [{operator: Exists}]}")
        .assert_untouched(Reason::AlreadySet);
}

#[test]
fn a_requirement_narrows_every_term_that_is_not_empty() {
    let (ours, own) = ("{key: pool, operator: In, values: [a]}", "{key: zone, operator: Exists}");
    let field = "matchFields: [{key: metadata.name, operator: In, values: [node]}]";
    let before = format!(
        "[{{matchExpressions: [{own}]}}, {{}}, {{{field}}}, {{matchExpressions: [{ours}]}}]"
    );
    let after = format!(
        "[{{matchExpressions: [{own}, {ours}]}}, {{}}, {{{field}, matchExpressions: [{ours}]}}, {{matchExpressions: [{ours}]}}]"
    );
    let outcome = run(&[NEEDS_POOL_A], &requiring(&before));
    assert_eq!(node_affinity(&outcome)[REQUIRED]["nodeSelectorTerms"], yaml(&after));
}

#[test]
fn what_would_leave_the_pod_no_node_is_skipped() {
    let needs_pool_b =
        requiring("[{matchExpressions: [{key: pool, operator: In, values: [b]}]}, {}]");
    run(&[NEEDS_POOL_A], "spec: {nodeSelector: {pool: b}}").assert_untouched(Reason::Contradiction);
    run(&[NEEDS_POOL_A], &needs_pool_b).assert_untouched(Reason::Contradiction);
    run(&["nodeSelector: {pool: a}"], &needs_pool_b).assert_untouched(Reason::Contradiction);

    let outcome = run(&[NEEDS_POOL_A, "nodeSelector: {pool: b}"], "{}");
    assert_eq!(outcome.pod["spec"]["nodeSelector"], Value::Null);
    assert_eq!(outcome.skipped, [Reason::Contradiction]);
}

#[test]
fn a_replaced_selector_lifts_the_contradiction_in_the_same_review() {
    let outcome = run(
        &[NEEDS_POOL_A, "nodeSelector: {pool: a}\noverwrite: true"],
        "spec: {nodeSelector: {pool: b}}",
    );
    assert!(node_affinity(&outcome)[REQUIRED].is_object());
    assert_eq!(outcome.skipped, []);
}

#[test]
fn a_selector_that_a_runtime_class_may_have_set_is_not_replaced() {
    run(
        &["nodeSelector: {pool: a}\noverwrite: true"],
        "spec: {runtimeClassName: kata, nodeSelector: {pool: b}}",
    )
    .assert_untouched(Reason::RuntimeClass);
}

#[test]
fn a_label_that_would_set_the_pods_of_a_job_against_each_other_is_not_added() {
    for (side, operator, is_added) in [
        ("podAntiAffinity", "In", false),
        ("podAntiAffinity", "NotIn", true),
        ("podAffinity", "In", true),
        ("podAffinity", "NotIn", false),
    ] {
        let selector =
            format!("{{matchExpressions: [{{key: group, operator: {operator}, values: [job]}}]}}");
        let pod = format!(
            "spec: {{affinity: {{{side}: {{{REQUIRED}: [{{labelSelector: {selector}}}]}}}}}}"
        );
        let outcome = run(&["binPack:"], &pod);
        assert_eq!(outcome.pod != outcome.before, is_added, "{side} {operator}");
    }
}

#[test]
fn a_toleration_that_cannot_be_lengthened_is_not_reported_as_in_place() {
    let lasting = |seconds| {
        format!("tolerations: [{{key: a, effect: NoExecute, tolerationSeconds: {seconds}}}]")
    };
    run(&[&lasting(3600)], &format!("spec: {{{}}}", lasting(300)))
        .assert_untouched(Reason::ShorterToleration);
}
