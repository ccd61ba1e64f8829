//! Rules that bear on each other.

use super::patches::merging;
use super::*;

fn selecting(entry: &str) -> String {
    merging(&format!("spec: {{nodeSelector: {{{entry}}}}}"))
}

#[test]
fn rules_for_the_same_pods_are_one_policy() {
    let affinity = "spec: {+(affinity): {podAffinity: {PREFERRED: [{weight: 100, podAffinityTerm: \
        {topologyKey: zone, namespaceSelector: {}, labelSelector: {matchLabels: {a: b}}}}]}}}";
    let outcome = of_rules(&[format!("{PODS}, {LABEL}"), merging(affinity), selecting("c: d")]);
    outcome.assert_specs(
        &["match"],
        "{overwrite: true, binPack: {label: {a: b}, topologyKey: zone}, nodeSelector: {c: d}}",
    );
    assert_eq!(outcome.policies[0]["metadata"]["name"], "p");
    assert!(!outcome.warnings.contains("also gives the label"));
}

#[test]
fn of_two_values_for_one_key_the_one_that_kyverno_keeps_has_the_higher_priority() {
    for (later, priority) in [("a: late", 1), ("+(a): late", -1)] {
        let outcome = of_rules(&[selecting("a: early"), selecting(later)]);
        let expected = format!(
            "{{nodeSelector: {{a: early}}}}, {{priority: {priority}, nodeSelector: {{a: late}}}}"
        );
        outcome.assert_specs(&["match", "overwrite"], &expected);
        outcome.assert_differs("");
    }
    let apart =
        [cluster_policy("p", &[selecting("a: b")]), cluster_policy("q", &[selecting("a: c")])];
    of_documents(&apart.concat()).assert_differs("ClusterPolicy `p` sets `a` too");
}

#[test]
fn rules_that_disagree_on_spot_keep_their_plain_fields() {
    let toleration =
        "{key: cloud.google.com/gke-spot, operator: Equal, value: 'true', effect: NoSchedule}";
    let term = "{weight: 100, preference: {matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}";
    let tolerate =
        cluster_policy("p", &[merging(&format!("spec: {{tolerations: [{toleration}]}}"))]);
    let prefer = cluster_policy(
        "q",
        &[merging(&format!("spec: {{affinity: {{nodeAffinity: {{PREFERRED: [{term}]}}}}}}"))],
    );
    of_documents(&tolerate).assert_specs(&["match"], "{spot: {provider: gke, mode: tolerate}}");
    of_documents(&(tolerate + &prefer)).assert_specs(
        &["match"],
        &format!("{{tolerations: [{toleration}]}}, {{nodeAffinity: {{preferred: [{term}]}}}}"),
    );
}

#[test]
fn selecting_by_what_another_rule_adds_is_told_unless_the_order_agrees() {
    let adds = format!("{PODS}, {LABEL}");
    let wants = selecting("c: d").replace("[Pod]", "[Pod], selector: {matchLabels: {a: b}}");
    let shuns = selecting("c: d") + ", exclude: {resources: {selector: {matchLabels: {a: b}}}}";
    for (rules, difference) in [
        ([&adds, &wants], ""),
        ([&wants, &adds], "selects by `a`"),
        ([&adds, &shuns], "selects by `a`"),
        ([&shuns, &adds], ""),
    ] {
        of_rules(&rules).assert_differs(difference);
    }
}

#[test]
fn a_later_rule_outranks_one_whose_globs_or_requirement_it_may_meet() {
    let within =
        |glob: &str, rule: String| rule.replace("[Pod]", &format!("[Pod], namespaces: ['{glob}']"));
    let requiring = |value: &str| {
        let term = format!("matchExpressions: [{{key: k, operator: In, values: [{value}]}}]");
        merging(&format!(
            "spec: {{affinity: {{nodeAffinity: {{REQUIRED: {{nodeSelectorTerms: [{term}]}}}}}}}}"
        ))
    };
    for (rules, expected) in [
        (
            [within("team-*", selecting("a: b")), within("*-prod", selecting("a: c"))],
            Value::from(1),
        ),
        ([within("team-*", selecting("a: b")), within("prod-*", selecting("a: c"))], Value::Null),
        ([requiring("a"), within("prod", requiring("b"))], Value::from(1)),
    ] {
        assert_eq!(of_rules(&rules).policies[1]["spec"]["priority"], expected, "{rules:?}");
    }
}

#[test]
fn a_label_that_only_other_pods_get_is_not_taken_for_packing() {
    let labelled = format!("{PODS}, {LABEL}").replace("[Pod]", "[Pod], namespaces: [cache]");
    let drawn = "spec: {affinity: {podAffinity: {PREFERRED: [{weight: 1, podAffinityTerm: \
        {topologyKey: zone, labelSelector: {matchLabels: {a: b}}}}]}}}";
    let outcome = of_rules(&[labelled, merging(drawn)]);
    assert!(outcome.policies.len() == 1 && outcome.errors.contains("does not give them"));
}

#[test]
fn the_safeguards_of_the_actions_that_are_used_are_told_once() {
    let warnings = of_rules(&[selecting("a: b"), selecting("+(c): d")]).warnings;
    assert_eq!(["rules it out", "not packed"].map(|text| warnings.matches(text).count()), [1, 0]);
}

#[test]
fn protection_that_yields_to_the_other_autoscalers_annotation_is_told() {
    for (key, yields) in
        [("+(karpenter.sh/do-not-disrupt)", true), ("karpenter.sh/do-not-disrupt", false)]
    {
        let rule = merging(&format!("metadata: {{annotations: {{{key}: 'true'}}}}"));
        let warnings = of_rules(&[rule]).warnings;
        assert_eq!(
            ["may be evicted", "Autopilot"].map(|text| warnings.contains(text)),
            [yields, true]
        );
    }
}
