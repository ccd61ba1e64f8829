//! `match`, `exclude` and `preconditions`.

use super::*;

fn scoped(scope: &str) -> Outcome {
    of_rules(&[format!("{scope}, {LABEL}")])
}

fn on_pods(preconditions: &str) -> Outcome {
    let spelled_out = preconditions.replace("LABEL", "request.object.metadata.labels");
    scoped(&format!(
        "{PODS}, preconditions: {}",
        spelled_out.replace("OWNERS", "request.object.metadata.ownerReferences")
    ))
}

#[test]
fn any_all_and_bare_filters_become_clauses() {
    for (kyverno, expected) in [
        (
            "match: {resources: {kinds: [v1/Pod], namespaces: ['a-*']}}",
            "match: [{owners: [Any], namespaces: ['a-*']}]",
        ),
        (
            "match: {any: [resources: {kinds: [Pod], namespaces: [a]}, resources: {kinds: [Pod], namespaces: [b]}, \
             resources: {kinds: [Pod], operations: [UPDATE]}]}",
            "match: [{owners: [Any], namespaces: [a, b]}]",
        ),
        (
            "match: {all: [resources: {kinds: [Pod], namespaces: ['a*', b, 'c*']}, resources: {namespaces: [ax, 'ay*'], \
             namespaceSelector: {matchLabels: {k: '*'}}}]}",
            "match: [{owners: [Any], namespaces: [ax, 'ay*'], namespaceSelector: {matchExpressions: [{key: k, operator: Exists}]}}]",
        ),
        (
            "match: {resources: {kinds: [Pod]}}, exclude: {any: [resources: {namespaces: [a]}, \
             resources: {selector: {matchLabels: {k: v}}}, resources: {kinds: [Job], names: [x]}]}",
            "match: [owners: [Any]], exclude: [namespaces: [a], selector: {matchLabels: {k: v}}]",
        ),
        (
            "match: {resources: {kinds: [Pod]}}, exclude: {all: [resources: {namespaces: [a]}, resources: {selector: {matchLabels: {k: v}}}]}",
            "match: [owners: [Any]], exclude: [{namespaces: [a], selector: {matchLabels: {k: v}}}]",
        ),
    ] {
        scoped(kyverno).assert_specs(&["labels"], &format!("{{{expected}}}"));
    }
}

#[test]
fn a_filter_that_cannot_be_kept_refuses_the_rule_rather_than_widen_it() {
    for (kyverno, reason) in [
        ("match: {resources: {kinds: [Pod], names: ['a*']}}", "an object's name"),
        ("match: {resources: {kinds: [Pod], annotations: {a: b}}}", "annotations"),
        (
            "match: {resources: {kinds: [Pod]}}, exclude: {any: [clusterRoles: [admin]]}",
            "who sends",
        ),
        ("match: {resources: {kinds: [Pod], selector: {matchLabels: {k: 'v*'}}}}", "no wildcards"),
        ("match: {resources: {kinds: [Pod], namespace: a}}", "no `namespace`"),
        (
            "match: {all: [resources: {kinds: [Pod], namespaces: ['a*']}, resources: {namespaces: ['*b']}]}",
            "do not fit",
        ),
        ("match: {resources: {kinds: [Pod], operations: [DELETE]}}", "never applies"),
        (
            "match: {resources: {kinds: [Pod]}}, exclude: {resources: {namespaces: ['*']}}",
            "never applies",
        ),
        (
            "match: {resources: {kinds: [Pod]}}, exclude: {resources: {selector: {}}}",
            "never applies",
        ),
        (
            "match: {resources: {kinds: [Pod/binding, batch.volcano.sh/v1alpha1/Job]}}",
            "changes only new pods",
        ),
    ] {
        scoped(kyverno).assert_refused(reason);
    }
}

#[test]
fn a_rule_for_more_than_pods_is_imported_for_pods_and_named_for_the_rest() {
    for (kinds, rest) in
        [("Pod, Service", "`Service`"), ("'*'", "`*`"), ("Pod, Job", "for Job: it sets `metadata`")]
    {
        let outcome = scoped(&format!("match: {{resources: {{kinds: [{kinds}]}}}}"));
        assert!(outcome.policies.len() == 1 && outcome.errors.contains(rest), "{}", outcome.errors);
    }
}

#[test]
fn a_namespaced_policy_stays_in_its_namespace() {
    let namespaced = |filters: &str| {
        let policy = cluster_policy(
            "p, namespace: team",
            &[format!("match: {{any: [{filters}]}}, {LABEL}")],
        );
        of_documents(&policy.replace("ClusterPolicy", "Policy"))
    };
    for namespaces in ["", "'*'", "'t*', other"] {
        namespaced(&format!("resources: {{kinds: [Pod], namespaces: [{namespaces}]}}"))
            .assert_specs(&["labels"], "match: [{owners: [Any], namespaces: [team]}]");
    }
    namespaced("resources: {kinds: [Pod], namespaces: [other]}").assert_refused("Policy `team/p`");
}

#[test]
fn the_usual_preconditions_become_clauses() {
    const ANY: &str = "match: [owners: [Any]]";
    let by_label = |expressions: &str| {
        format!("match: [{{owners: [Any], selector: {{matchExpressions: [{expressions}]}}}}]")
    };
    for (conditions, expected) in [
        (r#"{any: [{key: "{{request.operation || 'BACKGROUND'}}", operator: AnyIn, value: [CREATE, UPDATE]}]}"#, ANY.into()),
        (r#"[{key: "{{ request.operation }}", operator: NotEquals, value: DELETE}]"#, ANY.into()),
        (r#"{all: [{key: "{{ OWNERS[0].kind || '' }}", operator: Equals, value: Job}]}"#, "match: [owners: [Job]]".into()),
        (
            r#"{any: [{key: Job, operator: In, value: "{{OWNERS[].kind}}"}, {key: "{{OWNERS[*].kind}}", operator: AnyIn, value: [Workflow]}]}"#,
            "match: [owners: [Job, Workflow]]".into(),
        ),
        (r#"{all: [{key: "{{ OWNERS[].kind || `[]` }}", operator: AllNotIn, value: [Job]}]}"#, format!("{ANY}, exclude: [owners: [Job]]")),
        (
            r#"{any: [{key: spot, operator: AnyNotIn, value: "{{ request.object.spec.tolerations[].key || `[]` }}"}]}"#,
            format!("{ANY}, exclude: [tolerationKeys: [spot]]"),
        ),
        (
            r#"{all: [{key: spot, operator: AnyIn, value: "{{ request.object.spec.tolerations[].key }}"}]}"#,
            "match: [{owners: [Any], tolerationKeys: [spot]}]".into(),
        ),
        (r#"{all: [{key: "{{request.namespace}}", operator: NotEquals, value: "a-*"}]}"#, format!("{ANY}, exclude: [namespaces: [a-*]]")),
        (
            r#"{all: [{key: '{{ LABEL."example.com/k" || `""` }}', operator: Equals, value: v}]}"#,
            "match: [{owners: [Any], selector: {matchLabels: {example.com/k: v}}}]".into(),
        ),
        (r#"{all: [{key: "{{ LABEL.k || '' }}", operator: AnyNotIn, value: [v, w]}]}"#, by_label("{key: k, operator: NotIn, values: [v, w]}")),
        (r#"{all: [{key: "{{ LABEL.k }}", operator: NotEquals, value: v}]}"#, by_label("{key: k, operator: Exists}, {key: k, operator: NotIn, values: [v]}")),
        (r#"{all: [{key: "{{ LABEL.k || '' }}", operator: Equals, value: "?*"}]}"#, by_label("{key: k, operator: Exists}, {key: k, operator: NotIn, values: ['']}")),
        (
            r#"{all: [{key: "{{ LABEL.k || 'v' }}", operator: Equals, value: v}]}"#,
            "match: [{owners: [Any], selector: {matchExpressions: [{key: k, operator: In, values: [v, '']}]}}, \
             {owners: [Any], selector: {matchExpressions: [{key: k, operator: DoesNotExist}]}}]".into(),
        ),
    ] {
        on_pods(conditions).assert_specs(&["labels"], &format!("{{{expected}}}"));
    }
}

#[test]
fn counting_containing_and_anchoring_are_the_same_conditions() {
    const TOLERATIONS: &str = "request.object.spec.tolerations";
    let (jobs, intolerant) =
        ("{match: [owners: [Job]]}", "{match: [owners: [Any]], exclude: [tolerationKeys: [a]]}");
    for (key, rest, expected) in [
        ("OWNERS[?kind=='Job'] | length(@)".to_owned(), "GreaterThanOrEquals, value: 1", jobs),
        ("length(OWNERS[?kind == 'Job'] || `[]`)".to_owned(), "GreaterThan, value: 0", jobs),
        (format!("{TOLERATIONS}[?key=='a'] || `[]` | length(@)"), "Equals, value: 0", intolerant),
        (format!("contains({TOLERATIONS}[].key || `[]`, 'a')"), "Equals, value: false", intolerant),
    ] {
        on_pods(&format!(r#"[{{key: "{{{{ {key} }}}}", operator: {rest}}}]"#))
            .assert_specs(&["labels"], expected);
    }
    of_rules(&[patches::merging(
        "metadata: {ownerReferences: [<(kind): Job], labels: {(k): v, <(l): w, +(a): b}}",
    )])
    .assert_specs(
        &[],
        "{match: [{owners: [Job], selector: {matchLabels: {k: v, l: w}}}], labels: {a: b}}",
    );
}

#[test]
fn a_precondition_that_kyverno_would_see_otherwise_is_told() {
    let label = |fallback| {
        format!(r#"{{key: "{{{{ LABEL.k {fallback} }}}}", operator: Equals, value: v}}"#)
    };
    let not_owned = |fallback| {
        format!(
            r#"[{{key: "{{{{ OWNERS[0].kind {fallback} }}}}", operator: NotEquals, value: Job}}]"#
        )
    };
    for (conditions, difference) in [
        (format!("[{}]", label("")), ""),
        (format!("{{any: [{0}, {0}]}}", label("|| ''")), ""),
        (format!("{{any: [{0}, {0}]}}", label("")), "Kyverno fails where"),
        (not_owned(""), "Kyverno fails where"),
        (not_owned("|| ''"), "on controllers' templates"),
        (
            r#"[{key: '{{ LABEL."job-name" || `""` }}', operator: Equals, value: ''}]"#.into(),
            "on controllers' templates",
        ),
    ] {
        on_pods(&conditions).assert_differs(difference);
    }
}

#[test]
fn any_other_precondition_refuses_the_rule() {
    for (condition, reason) in [
        (
            r#"{key: "{{ request.userInfo.username }}", operator: Equals, value: a}"#,
            "request.userInfo.username",
        ),
        (r#"{key: "{{ LABEL.a }}", operator: Equals, value: "{{ LABEL.b }}"}"#, "cannot evaluate"),
        (r#"{key: "{{ LABEL.a }}", operator: GreaterThan, value: "1"}"#, "cannot evaluate"),
        (r#"{key: "{{ LABEL.a || LABEL.b }}", operator: Equals, value: a}"#, "cannot evaluate"),
        (r#"{key: "{{ LABEL.a | to_lower(@) }}", operator: Equals, value: a}"#, "this use of"),
        (r#"{key: "{{ LABEL.a }}", operator: Equals, value: true}"#, "cannot evaluate"),
        (r#"{key: "{{ request.namespace }}", operator: NotIn, value: prod}"#, "cannot evaluate"),
        (
            r#"{key: "{{ OWNERS[?kind=='Job'] | length(@) }}", operator: Equals, value: 2}"#,
            "cannot evaluate",
        ),
        (
            r#"{key: "{{ contains(LABEL.a, 'b') }}", operator: Equals, value: true}"#,
            "cannot evaluate",
        ),
        ("", "never applies"),
        (r#"{key: "{{ OWNERS[].kind }}", operator: AnyNotIn, value: [Job]}"#, "cannot evaluate"),
        (
            r#"{key: "{{ OWNERS[0].kind || 'none' }}", operator: Equals, value: none}"#,
            "this use of",
        ),
        (r#"{key: "{{ request.operation }}", operator: Equals, value: UPDATE}"#, "never applies"),
        (
            r#"{key: "{{ OWNERS[0].kind }}", operator: NotEquals, value: Job}, {key: "{{ LABEL.a }}", operator: Equals, value: a}"#,
            "do not fit",
        ),
    ] {
        on_pods(&format!("{{any: [{condition}]}}")).assert_refused(reason);
    }
}

#[test]
fn rules_on_templates_select_by_owner_and_say_what_that_changes() {
    let template = "{spec: {template: {metadata: {labels: {+(a): b}}}}}";
    let job = |rest: &str| {
        format!(
            "match: {{resources: {{kinds: [batch/v1/Job]{rest}}}}}, mutate: {{patchStrategicMerge: {template}}}"
        )
    };
    let cron_job = format!(
        "match: {{resources: {{kinds: [CronJob]}}}}, mutate: {{patchStrategicMerge: {{spec: {{jobTemplate: {template}}}}}}}"
    );
    for (rules, difference) in [
        (vec![job("")], ""),
        (vec![job(""), cron_job.clone()], ""),
        (vec![cron_job], "those of other Jobs too"),
    ] {
        let outcome = of_rules(&rules);
        outcome.assert_specs(&[], "{match: [owners: [Job]], labels: {a: b}}");
        outcome.assert_differs(difference);
    }
    of_rules(&[job(", selector: {matchLabels: {k: v}}")]).assert_differs("the Job's own labels");
    let by = |path| {
        format!(
            r#"{}, preconditions: [{{key: "{{{{request.object.{path}.k}}}}", operator: Equals, value: v}}]"#,
            job("")
        )
    };
    of_rules(&[by("metadata.labels")]).assert_differs("the Job's own labels");
    of_rules(&[by("spec.template.metadata.labels")]).assert_differs("");
}
