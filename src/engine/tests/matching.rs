//! Which policies apply, who wins, and what the pod is told.

use super::*;
use crate::k8s::names::{ORIGINAL_REQUESTS, OWN_PROTECTION, POLICIES, SHADOW};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

fn owned_by(api_version: &str, kind: &str) -> String {
    format!("metadata: {{ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: o}}]}}")
}

#[test]
fn a_policy_is_for_the_pods_that_its_clauses_describe() {
    let ownerless = "metadata: {ownerReferences: null, labels: {tier: web}}";
    let volcano = &owned_by("batch.volcano.sh/v1alpha1", "Job");
    for (scope, pod, expected) in [
        ("", "{}", true),
        ("", &owned_by("argoproj.io/v1alpha1", "Workflow"), true),
        ("", &owned_by("apps/v1", "ReplicaSet"), false),
        ("", ownerless, false),
        ("", volcano, false),
        ("match: {owners: Job.batch.volcano.sh}", volcano, true),
        ("match: {owners: Any}", ownerless, true),
        ("match: {namespaces: [a, 't?a*']}", "{}", true),
        ("match: {namespaces: [tea]}", "{}", false),
        ("match: {selector: {matchLabels: {tier: web}}}", ownerless, false),
        (
            "match: [{namespaces: a}, {owners: Any, selector: {matchLabels: {tier: web}}}]",
            ownerless,
            true,
        ),
        (
            "match: {selector: {matchExpressions: [{key: tier, operator: NotIn, values: [web]}]}}",
            "{}",
            true,
        ),
        ("match: {selector: {matchExpressions: [{key: tier, operator: Exists}]}}", "{}", false),
        ("exclude: {}", "{}", true),
        ("exclude: [{selector: {}}, {namespaces: []}]", "{}", true),
        ("exclude: {namespaces: team, owners: Workflow}", "{}", true),
        ("match: {owners: Any}\nexclude: {namespaces: te*}", ownerless, false),
        ("exclude: {owners: Any}", "{}", false),
    ] {
        let outcome = run(&[&format!("protect:\n{scope}")], pod);
        assert_eq!(outcome.pod != outcome.before, expected, "{scope} on {pod}");
    }
}

#[test]
fn system_pods_are_never_touched() {
    for pod in [
        "metadata: {namespace: kube-system}",
        "metadata: {namespace: jobpack-system}",
        "metadata: {annotations: {kubernetes.io/config.mirror: x}}",
        &owned_by("apps/v1", "DaemonSet"),
    ] {
        let outcome = run(&["match: {owners: Any}\nprotect:\nallowSkip: false"], pod);
        assert_eq!(outcome.pod, outcome.before, "{pod}");
    }
}

#[test]
fn a_pod_with_a_node_gets_metadata_only() {
    let everything = "binPack:\nprotect:\nspot: {provider: gke}\nlabels: {a: b}\nannotations: {c: d}\n\
        nodeSelector: {e: f}\ntolerations: [{key: g}]\nrightSize: {cpu: {min: 1, max: 2}}";
    let outcome = run(&[everything], "spec: {nodeName: node}");
    assert_eq!(outcome.pod["spec"], outcome.before["spec"]);
    assert_eq!(outcome.pod["metadata"]["labels"], json!({"a": "b"}));
    assert_eq!(
        outcome.pod["metadata"]["annotations"],
        json!({SAFE_TO_EVICT: "false", DO_NOT_DISRUPT: "true", "c": "d", POLICIES: "p0"})
    );
}

#[test]
fn protection_takes_each_autoscalers_own_values() {
    let outcome = run(&["protect: {clusterAutoscaler: on-completion, karpenter: 1h30m}"], "{}");
    assert_eq!(outcome.annotation(SAFE_TO_EVICT), "on-completion");
    assert_eq!(outcome.annotation(DO_NOT_DISRUPT), "1h30m");
    let outcome = run(&["protect: {clusterAutoscaler: false}"], "{}");
    assert_eq!(
        outcome.pod["metadata"]["annotations"],
        json!({DO_NOT_DISRUPT: "true", POLICIES: "p0"})
    );
}

#[test]
fn a_pod_that_tells_one_autoscaler_that_it_may_go_holds_back_neither() {
    for own in [format!("{SAFE_TO_EVICT}: 'true'"), format!("{DO_NOT_DISRUPT}: 'false'")] {
        let pod = format!("metadata: {{annotations: {{{own}}}}}");
        run(&["protect:"], &pod).assert_untouched(Reason::Evictable);
        let outcome = run(&["protect:\noverwrite: true"], &pod);
        assert_eq!(
            [SAFE_TO_EVICT, DO_NOT_DISRUPT].map(|key| outcome.annotation(key)),
            ["false", "true"]
        );
    }
}

#[test]
fn the_pods_own_values_win_unless_a_policy_overwrites_and_labels_always_do() {
    let policy = "protect: {karpenter: false}\nlabels: {a: new}\nannotations: {b: new}\nnodeSelector: {c: new}";
    let pod = format!(
        "metadata: {{labels: {{a: own}}, annotations: {{b: own, {SAFE_TO_EVICT}: 'true'}}}}\nspec: {{nodeSelector: {{c: own}}}}"
    );
    run(&[policy], &pod).assert_untouched(Reason::OwnValue);

    let outcome = run(&[&format!("{policy}\noverwrite: true")], &pod);
    assert_eq!(outcome.pod["metadata"]["labels"], json!({"a": "own"}));
    assert_eq!(
        outcome.pod["metadata"]["annotations"],
        json!({"b": "new", SAFE_TO_EVICT: "false", POLICIES: "p0", OWN_PROTECTION: "true"})
    );
    assert_eq!(outcome.pod["spec"]["nodeSelector"], json!({"c": "new"}));
}

#[test]
fn the_first_policy_to_set_a_value_wins_even_over_a_later_overwrite() {
    let outcome = run(
        &["annotations: {a: low, b: low}\noverwrite: true", "annotations: {a: high}\npriority: 1"],
        "{}",
    );
    assert_eq!(
        outcome.pod["metadata"]["annotations"],
        json!({"a": "high", "b": "low", POLICIES: "p1,p0"})
    );
}

#[test]
fn a_label_from_one_policy_brings_in_another_at_its_own_priority() {
    let selecting =
        "priority: 1\nmatch: {selector: {matchLabels: {group: job}}}\nannotations: {a: high}";
    assert_eq!(run(&["binPack:\nannotations: {a: low}", selecting], "{}").annotation("a"), "high");
}

#[test]
fn a_policy_may_add_the_label_whose_absence_it_matches() {
    let once = "priority: 1\nexclude: {selector: {matchLabels: {seen: y}}}\nlabels: {seen: y}\nannotations: {a: once}";
    assert_eq!(run(&[once], "{}").annotation("a"), "once");
    // From then on only the overwriting policy matches, so that is where the pod settles.
    assert_eq!(
        run(&[once, "annotations: {a: always}\noverwrite: true"], "{}").annotation("a"),
        "always"
    );
}

#[test]
fn a_pod_opts_out_of_what_the_policy_allows() {
    for (allow, skip, expected) in [
        ("true", "'true'", [false, false]),
        ("true", "'True'", [false, false]),
        ("true", "'false'", [true, true]),
        ("true", "'rightSize, binpack'", [false, true]),
        ("true", "packing", [true, true]),
        ("false", "'true'", [true, true]),
        ("[protect]", "'true'", [true, false]),
    ] {
        let pod = format!("metadata: {{annotations: {{jobpack.dev/skip: {skip}}}}}");
        let outcome = run(&[&format!("binPack:\nprotect:\nallowSkip: {allow}")], &pod);
        let got = [
            outcome.pod["spec"]["affinity"].is_object(),
            outcome.annotation(DO_NOT_DISRUPT).is_string(),
        ];
        assert_eq!(got, expected, "allowSkip {allow}, skip {skip}");
    }
}

#[test]
fn a_shadow_policy_writes_only_its_annotation() {
    let outcome = run(&["mode: shadow\nlabels: {a: b}\nrightSize: {cpu: {min: 1, max: 2}}"], "{}");
    let said = r#"{"p0":{"labels":["label a=b"],"rightSize":["app cpu unset -> 1 (min)"]}}"#;
    assert_eq!(outcome.pod, job_pod(&format!("metadata: {{annotations: {{{SHADOW}: '{said}'}}}}")));
}

#[test]
fn a_shadow_policy_does_not_pre_empt_an_enforcing_one() {
    let shadow = "mode: shadow\npriority: 9\nrightSize: {cpu: {max: 4}}";
    let outcome =
        run_with_rows(&["rightSize: {cpu: {max: 1}}", shadow], "team,report,app,3", job_pod("{}"));
    assert_eq!(outcome.pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "1");
    assert_eq!(outcome.annotation(POLICIES), "p0");
    assert_eq!(
        outcome.annotation(SHADOW),
        r#"{"p1":{"rightSize":["app cpu 1 -> 3 (row report)"]}}"#
    );
}

#[test]
fn copied_annotations_decide_nothing_and_are_corrected() {
    let copied =
        format!("metadata: {{annotations: {{{POLICIES}: 'gone,p0', {ORIGINAL_REQUESTS}: junk}}}}");
    let outcome = run(&["rightSize: {cpu: {min: 1, max: 2}}"], &copied);
    assert_eq!(outcome.annotation(POLICIES), "p0");
    assert_eq!(outcome.annotation(ORIGINAL_REQUESTS), r#"{"app":{"cpu":null}}"#);
}

#[test]
fn a_pod_that_returns_with_a_new_sidecar_keeps_its_first_record() {
    let policies = ["protect:", "rightSize: {cpu: {min: 1, max: 4}}"];
    let mut pod =
        run(&policies, "spec: {containers: [{name: app, resources: {requests: {cpu: 5m}}}]}").pod;
    pod["spec"]["containers"].as_array_mut().unwrap().push(json!({"name": "proxy"}));
    let outcome = run_with_rows(&policies, "", pod);
    assert_eq!(outcome.annotation(POLICIES), "p0,p1");
    assert_eq!(
        outcome.annotation(ORIGINAL_REQUESTS),
        r#"{"app":{"cpu":"5m"},"proxy":{"cpu":null}}"#
    );
}

#[test]
fn annotations_are_never_taken_past_the_api_servers_limit() {
    let with_room = |bytes: usize| {
        let mut pod = job_pod("{}");
        pod["metadata"]["annotations"] =
            json!({"a": "x".repeat(names::MAX_ANNOTATION_BYTES - 1 - bytes)});
        run_with_rows(&["labels: {a: b}", "mode: shadow\nprotect:"], "", pod)
    };
    let needed = POLICIES.len() + "p0".len();
    with_room(needed - 1).assert_untouched(Reason::AnnotationLimit);
    let outcome = with_room(needed);
    assert_eq!(
        (outcome.annotation(POLICIES), outcome.annotation(SHADOW)),
        (&json!("p0"), &Value::Null)
    );
}

#[test]
fn a_shadow_policy_says_that_it_would_displace_only_a_policy_that_it_outranks() {
    let shadowing = |priority| {
        let shadow = format!("mode: shadow\npriority: {priority}\nnodeSelector: {{pool: new}}");
        run(&["nodeSelector: {pool: old}", &shadow], "{}")
    };
    assert_eq!(shadowing(1).pod["spec"]["nodeSelector"], json!({"pool": "old"}));
    assert_eq!(
        shadowing(1).annotation(SHADOW),
        r#"{"p1":{"nodeSelector":["node selector pool=new"]}}"#
    );
    assert_eq!(shadowing(-1).skipped, [Reason::EarlierPolicy]);
}

#[test]
fn a_shadow_policy_does_not_imagine_a_selector_that_an_enforced_requirement_rules_out() {
    let enforced = "nodeSelector: {pool: old}\nnodeAffinity: {required: [{key: pool, operator: In, values: [old]}]}";
    let outcome =
        run(&[enforced, "mode: shadow\npriority: 1\nnodeSelector: {pool: new, zone: a}"], "{}");
    assert_eq!(outcome.annotation(SHADOW), r#"{"p1":{"nodeSelector":["node selector zone=a"]}}"#);
}

#[test]
fn toleration_keys_see_the_pods_tolerations_and_those_that_policies_add() {
    const IF_TOLERANT: &str = "match: {tolerationKeys: [gpu, spot]}\nlabels: {tolerant: 'yes'}";
    const ADD: &str = "exclude: {tolerationKeys: spot}\ntolerations: [{key: spot, value: a}]";
    let tolerant = "spec: {tolerations: [{key: spot, value: b}]}";
    for (specs, pod, expected) in [
        (&[IF_TOLERANT][..], "{}", false),
        (&[IF_TOLERANT], "spec: {tolerations: [{operator: Exists}]}", false),
        (&[IF_TOLERANT], tolerant, true),
        (&[IF_TOLERANT, ADD], "{}", true),
    ] {
        let labels = &run(specs, pod).pod["metadata"]["labels"];
        assert_eq!(labels["tolerant"] == "yes", expected, "{specs:?} {pod}");
    }
    let excluded = run(&[ADD], tolerant);
    assert_eq!(excluded.pod, excluded.before);
}
