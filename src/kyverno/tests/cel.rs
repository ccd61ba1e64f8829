//! Policies in CEL.

use serde_json::json;

use super::{Outcome, of_documents};

const NEW_PODS: &str =
    "{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}";
const ANY: &str = "match: [owners: [Any]]";
const TEAM: &str = r#"Object{metadata: Object.metadata{annotations: {"team": "ml"}}}"#;

/// A mutation is an apply configuration unless it has a JSONPatch.
fn mutating_policy(fields: &str, conditions: &[&str], mutations: &[&str]) -> String {
    let mutation = |expression: &&str| match expression.contains("JSONPatch") {
        true => json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}),
        false => {
            json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}})
        }
    };
    let mut spec = json!({
        "matchConstraints": {"resourceRules": [super::parse(NEW_PODS)[0]]},
        "matchConditions": Vec::from_iter(conditions.iter().map(|it| json!({"name": "a", "expression": it}))),
        "mutations": Vec::from_iter(mutations.iter().map(mutation)),
    });
    json_patch::merge(&mut spec, &super::parse(&format!("{{{fields}}}"))[0]);
    let policy = json!({"apiVersion": "policies.kyverno.io/v1", "kind": "MutatingPolicy", "metadata": {"name": "p"}, "spec": spec});
    format!("---\n{policy}\n")
}

fn of_kyverno(fields: &str, conditions: &[&str], mutations: &[&str]) -> Outcome {
    of_documents(&mutating_policy(fields, conditions, mutations))
}

fn of_api_server(bindings: &[&str], conditions: &[&str], mutations: &[&str]) -> Outcome {
    let policy = mutating_policy("", conditions, mutations)
        .replace("policies.kyverno.io/v1", "admissionregistration.k8s.io/v1beta1")
        .replace("MutatingPolicy", "MutatingAdmissionPolicy");
    let binding = |resources: &&str| {
        format!(
            "---\n{{kind: MutatingAdmissionPolicyBinding, metadata: {{name: b}}, spec: {{policyName: p, matchResources: {{{resources}}}}}}}\n"
        )
    };
    of_documents(&(policy + &bindings.iter().map(binding).collect::<String>()))
}

fn add(path: &str, value: &str) -> String {
    format!(r#"[JSONPatch{{op: "add", path: {path}, value: {value}}}]"#)
}

fn on_jobs() -> String {
    let rule = NEW_PODS.replace("''", "batch").replace("pods", "jobs, cronjobs");
    format!("matchConstraints: {{resourceRules: [{rule}]}}")
}

#[test]
fn an_apply_configuration_gives_labels_and_annotations_under_its_selectors() {
    of_kyverno(
        "matchConstraints: {namespaceSelector: {matchLabels: {stage: test}}}",
        &[],
        &[r#"Object{metadata: Object.metadata{labels: Object.metadata.labels{cost: "ci"}, annotations: {"a.io/b": "c"}}}"#],
    )
    .assert_specs(
        &[],
        "{match: [{owners: [Any], namespaceSelector: {matchLabels: {stage: test}}}], overwrite: true,
          labels: {cost: ci}, annotations: {a.io/b: c}}",
    );
}

#[test]
fn the_templates_of_jobs_and_cron_jobs_come_to_one_policy() {
    let expected = "{match: [owners: [Job]], overwrite: true, protect: {clusterAutoscaler: false, karpenter: true}}";
    let template =
        r#"Object.t{metadata: Object.m{annotations: {"karpenter.sh/do-not-disrupt": "true"}}}"#;
    let by_kind = format!(
        r#"object.kind == "Job" ? Object{{spec: Object.s{{template: {template}}}}} :
           object.kind == "CronJob" ? Object{{spec: Object.s{{jobTemplate: Object.j{{spec: Object.s{{template: {template}}}}}}}}} : Object{{}}"#
    );
    let outcome = of_kyverno(&on_jobs(), &[], &[&by_kind]);
    outcome.assert_specs(&[], expected);
    outcome.assert_differs("");

    let variables = r#"variables: [
        {name: at, expression: 'object.kind == "Job" ? "/spec/template" : "/spec/jobTemplate/spec/template"'},
        {name: it, expression: 'object.kind == "Job" ? object.spec.template : object.spec.jobTemplate.spec.template'},
        {name: key, expression: '"karpenter.sh/do-not-disrupt"'}]"#;
    let by_presence = format!(
        "!has(variables.it.metadata) ? {} : has(variables.it.metadata.annotations) ? {} : {}",
        add(r#"variables.at + "/metadata""#, r#"{"annotations": {variables.key: "true"}}"#),
        add(
            r#"variables.at + "/metadata/annotations/" + jsonpatch.escapeKey(variables.key)"#,
            "'true'"
        ),
        add(r#"variables.at + "/metadata/annotations""#, r#"{variables.key: "true"}"#),
    );
    let outcome = of_kyverno(&format!("{}, {variables}", on_jobs()), &[], &[&by_presence]);
    outcome.assert_specs(&[], expected);
    outcome.assert_differs("");
}

#[test]
fn a_toleration_is_appended_unless_the_pod_has_one_with_its_key() {
    let toleration = r#"dyn({"key": "pool", "value": "ci", "effect": "NoExecute"})"#;
    let either = format!(
        "has(object.spec.tolerations) && object.spec.tolerations != null ? {} : {}",
        add("'/spec/tolerations/-'", toleration),
        add("'/spec/tolerations'", &format!("[{toleration}]")),
    );
    let joined = add("'/spec/tolerations'", &format!("object.spec.tolerations + [{toleration}]"));
    for (condition, mutation) in [
        (
            "!has(object.spec.tolerations) || !object.spec.tolerations.exists(t, t.key == 'pool')",
            &either,
        ),
        ("object.spec.tolerations.all(t, !has(t.key) || t.key != 'pool')", &joined),
        ("!('pool' in object.spec.?tolerations.orValue([]).map(t, t.key))", &joined),
    ] {
        of_kyverno("", &[condition], &[mutation]).assert_specs(
            &[],
            &format!("{{{ANY}, exclude: [tolerationKeys: [pool]], tolerations: [{{key: pool, value: ci, effect: NoExecute}}]}}"),
        );
    }
}

#[test]
fn an_empty_map_is_there_for_the_next_mutation_only_under_kyverno() {
    let make =
        format!("has(object.spec.nodeSelector) ? [] : {}", add("'/spec/nodeSelector'", "{}"));
    let fill = add("'/spec/nodeSelector/' + jsonpatch.escapeKey('a.io/disk')", "'nvme'");
    let selector = "objectSelector: {matchLabels: {io: heavy}}";
    let expected = "{match: [{owners: [Any], selector: {matchLabels: {io: heavy}}}], overwrite: true, nodeSelector: {a.io/disk: nvme}}";
    for (outcome, difference) in [
        (of_kyverno(&format!("matchConstraints: {{{selector}}}"), &[], &[&make, &fill]), ""),
        (
            of_api_server(&[selector], &[], &[&make, &fill]),
            "the API server fails where there is no `object.spec.nodeSelector`",
        ),
    ] {
        outcome.assert_specs(&[], expected);
        outcome.assert_differs(difference);
    }
}

#[test]
fn bindings_narrow_an_admission_policy_and_it_needs_one() {
    let of_a_job = [
        "has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(o, o.kind == 'Job')",
    ];
    let protect = [
        r#"Object{metadata: Object.metadata{annotations: {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}}}"#,
    ];
    let named = |names| {
        format!(
            "namespaceSelector: {{matchExpressions: [{{key: kubernetes.io/metadata.name, operator: In, values: [{names}]}}]}}"
        )
    };
    let outcome = of_api_server(&[&named("etl, ml"), &named("ci")], &of_a_job, &protect);
    outcome.assert_specs(
        &["overwrite"],
        "{match: [{owners: [Job], namespaces: [etl, ml, ci]}], protect: {clusterAutoscaler: true, karpenter: false}}",
    );
    outcome.assert_differs("");
    of_api_server(&[], &of_a_job, &protect).assert_refused("without a binding");
    let on_update = format!("resourceRules: [{}]", NEW_PODS.replace("CREATE", "UPDATE"));
    of_api_server(&[&on_update], &[], &protect).assert_refused("never applies");
    of_documents("{kind: MutatingAdmissionPolicyBinding, spec: {policyName: q}}")
        .assert_refused("its policy is not there");
}

#[test]
fn a_guard_on_a_whole_field_is_a_difference_and_one_on_the_key_is_not() {
    let preference = r#"{"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": dyn(7),
        "preference": dyn({"matchExpressions": [{"key": "zone", "operator": "Exists"}]})}]}}"#;
    let outcome = of_api_server(
        &[""],
        &["!has(object.spec.affinity)"],
        &[&add("'/spec/affinity'", preference)],
    );
    outcome.assert_specs(
        &["match"],
        "{nodeAffinity: {preferred: [{weight: 7, preference: {matchExpressions: [{key: zone, operator: Exists}]}}]}}",
    );
    outcome.assert_differs("passes over a pod that has any `affinity`");

    for condition in [
        "!has(object.metadata.annotations) || !object.metadata.annotations.exists(k, k == 'team')",
        "!object.metadata.?annotations.team.hasValue()",
        "!('team' in object.metadata.?annotations.orValue({}))",
    ] {
        let outcome = of_kyverno("", &[condition], &[TEAM]);
        outcome.assert_specs(&[], &format!("{{{ANY}, annotations: {{team: ml}}}}"));
        outcome.assert_differs("");
    }
}

#[test]
fn conditions_on_labels_owners_and_namespaces_become_the_match() {
    let expression =
        |key, rest| format!("selector: {{matchExpressions: [{{key: {key}, operator: {rest}}}]}}");
    for (condition, expected) in [
        (
            "object.metadata.?labels.a.orValue('') == 'b'",
            "match: [{owners: [Any], selector: {matchLabels: {a: b}}}]".into(),
        ),
        (
            "object.metadata.?labels.a.orValue('') != 'b'",
            format!("match: [{{owners: [Any], {}}}]", expression("a", "NotIn, values: [b]")),
        ),
        (
            "has(object.metadata.labels) && 'a' in object.metadata.labels",
            format!("match: [{{owners: [Any], {}}}]", expression("a", "Exists")),
        ),
        (
            "namespaceObject.metadata.labels['a'] == 'b'",
            "match: [{owners: [Any], namespaceSelector: {matchLabels: {a: b}}}]".into(),
        ),
        (
            "request.namespace.startsWith('ci-')",
            "match: [{owners: [Any], namespaces: ['ci-*']}]".into(),
        ),
        (
            "!(object.metadata.namespace in ['a', 'b'])",
            format!("{ANY}, exclude: [namespaces: [a, b]]"),
        ),
        (
            "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['Job', 'Workflow'])",
            "match: [owners: [Workflow, Job]]".into(),
        ),
        ("request.operation == 'CREATE' && oldObject == null", ANY.into()),
    ] {
        of_kyverno("", &[condition], &[TEAM])
            .assert_specs(&["overwrite", "annotations"], &format!("{{{expected}}}"));
    }
}

#[test]
fn a_value_that_a_label_chooses_gives_a_policy_for_each() {
    let variables = r#"variables: [{name: size, expression: "resource.Get('v1', 'namespaces', '', object.metadata.namespace).metadata.labels.size"}]"#;
    let choice = r#"Object{metadata: Object.metadata{annotations: {"lane": variables.size == "l" ? "slow" : "fast"}}}"#;
    of_kyverno(variables, &[], &[choice]).assert_specs(
        &["overwrite"],
        "{annotations: {lane: fast}, match: [{owners: [Any], namespaceSelector: {matchExpressions: [
            {key: size, operator: Exists}, {key: size, operator: NotIn, values: [l]}]}}]},
         {annotations: {lane: slow}, match: [{owners: [Any], namespaceSelector: {matchLabels: {size: l}}}]}",
    );
}

#[test]
fn a_request_for_each_container_that_has_none_is_a_default() {
    let of_each = |cpu: &str| {
        let container =
            format!("Object.c{{name: c.name, resources: Object.r{{requests: {{'cpu': {cpu}}}}}}}");
        of_kyverno(
            "",
            &[],
            &[&format!(
                "Object{{spec: Object.spec{{containers: object.spec.containers.map(c, {container})}}}}"
            )],
        )
    };
    of_each("c.?resources.requests.cpu.orValue('50m')")
        .assert_specs(&["match"], "{defaultRequests: {cpu: 50m}}");
    of_each("'50m'").assert_refused("replaces a container's own request");
}

#[test]
fn a_choice_by_what_the_policy_adds_is_told_if_adding_makes_an_arm_match() {
    let has_lane = "object.metadata.?labels.lane.hasValue()";
    let lane =
        |value| format!("Object{{metadata: Object.metadata{{labels: {{'lane': {value}}}}}}}");
    let (fixed, default) = (lane("'slow'"), lane("object.metadata.?labels.lane.orValue('slow')"));
    let tolerates = "object.spec.tolerations.exists(t, has(t.key) && t.key == 'spot')";
    let tolerate = add("'/spec/tolerations/-'", "{'key': 'spot', 'operator': 'Exists'}");
    let annotate = add("'/metadata/annotations/team'", "'ml'");
    let of = |conditions: &[&str], mutations: &[&str]| of_api_server(&[""], conditions, mutations);

    of(&[], &[&format!("{has_lane} ? {TEAM} : {fixed}")]).assert_differs("selects by `lane`");
    of(&[], &[&format!("{has_lane} ? {TEAM} : Object{{}}"), &default])
        .assert_differs("selects by `lane`");
    of(&[], &[&format!("{tolerates} ? {annotate} : {tolerate}")])
        .assert_differs("selects by `spot`");

    of(&[&format!("!{has_lane}")], &[&fixed, TEAM]).assert_differs("");
    of(&[&format!("!{tolerates}")], &[&tolerate, TEAM]).assert_differs("");
    of(&[&format!("{tolerates} || request.namespace == 'ci'")], &[&tolerate, TEAM])
        .assert_differs("");
}

#[test]
fn a_condition_on_all_containers_is_not_taken_for_one_on_each() {
    let each = "Object{spec: Object.spec{containers: object.spec.containers.map(c,
        Object.c{name: c.name, resources: Object.r{requests: {'cpu': '50m'}}})}}";
    for condition in [
        "!object.spec.containers.exists(c, has(c.resources.requests) && has(c.resources.requests.cpu))",
        "object.spec.containers.all(c, !has(c.resources.requests) || !('cpu' in c.resources.requests))",
        "!object.spec.initContainers.exists(c, has(c.resources))",
        "!('50m' in object.spec.containers.map(c, c.resources.requests.cpu))",
    ] {
        of_kyverno("", &[condition], &[each]).assert_refused("decides for each container");
    }
}

#[test]
fn a_loop_compares_its_item_but_not_a_condition_on_it() {
    let of = |test| of_kyverno("", &[&format!("object.spec.tolerations.{test}")], &[TEAM]);
    for test in [
        "exists(t, has(t.key) && (t.key in ['a', 'b']) == false)",
        "exists(t, false in [t.key == 'a'])",
        "exists(t, (t.key == 'a' ? 'x' : 'y') == 'y')",
        "exists(t, has(t.key) == false)",
        "exists(t, t.key in ['a', 'b'] && t.key in ['b', 'c'])",
        "all(t, t.key != 'a' || t.key != 'b')",
        "all(t, dyn(t.key == 'a') != false)",
    ] {
        of(test).assert_refused("cannot follow this loop");
    }
    for test in ["exists(t, t.?key.orValue('') == 'a')", "exists(t, t.key == (true ? 'a' : 'b'))"] {
        of(test).assert_specs(
            &["overwrite", "annotations"],
            "{match: [{owners: [Any], tolerationKeys: [a]}]}",
        );
    }
}

#[test]
fn text_is_not_taken_for_a_boolean_or_a_number() {
    for condition in [
        "object.metadata.labels['spot'] == true",
        "1 != namespaceObject.metadata.labels.tier",
        "object.metadata.labels.tier in ['a', 1]",
        "object.metadata.labels.spot",
        "request.namespace == 1",
        "object.spec.tolerations.exists(t, t.key == true)",
    ] {
        of_kyverno("", &[condition], &[TEAM]).assert_refused("which is text");
    }
    for test in
        ["hostNetwork.orValue(false)", "hostPID.orValue(false) == true", "priority.orValue(0) == 1"]
    {
        let either_way = format!("object.spec.?{test} ? {TEAM} : {TEAM}");
        of_kyverno("", &[], &[&either_way])
            .assert_specs(&["overwrite", "annotations"], &format!("{{{ANY}}}"));
    }
}

#[test]
fn anything_else_is_refused_whole_and_named() {
    let on_the_account = add("'/spec/nodeSelector'", "{'pool': object.spec.schedulerName}");
    let two_terms = add(
        "'/spec/affinity'",
        "{'nodeAffinity': {'requiredDuringSchedulingIgnoredDuringExecution': {'nodeSelectorTerms': [{'matchExpressions': []}, {}]}}}",
    );
    let doubling =
        format!("[[1]]{} == [] ? Object{{}} : Object{{}}", ".map(x, x + x + x + x)".repeat(20));
    for (conditions, mutation, reason) in [
        (&[][..], &*on_the_account, "it uses `object.spec.schedulerName`, which is not a constant"),
        (&["has(object.spec.volumes)"], TEAM, "it depends on `object.spec.volumes`"),
        (&["object.spec.tolerations.exists(t, t.key != 'a')"], TEAM, "cannot follow this loop"),
        (
            &["object.spec.tolerations.exists(t, t.key == 'a' && t.value == 'b')"],
            TEAM,
            "cannot follow this loop",
        ),
        (&["object.metadata.name.matches('a.*')"], TEAM, "`object.metadata.name`"),
        (
            &["object.metadata.ownerReferences[0].kind == 'Batch'"],
            TEAM,
            "would mean something else",
        ),
        (&["authorizer.path('/').check('get').allowed()"], TEAM, "`authorizer.path`"),
        (&[], "[JSONPatch{op: 'remove', path: '/spec/affinity'}]", "only adds"),
        (&[], "Object{spec: Object.spec{hostNetwork: true}}", "does not set `spec.hostNetwork`"),
        (&[], &two_terms, "no choice of several"),
        (&[], "Object{metadata: ", "cannot be parsed"),
        (&[], &doubling, "computes too much"),
        (&[], &"1 + ".repeat(5000), "over 16 KiB"),
    ] {
        of_kyverno("", conditions, &[TEAM, mutation]).assert_refused(reason);
    }
    for (fields, reason) in [
        ("paramKind: {kind: ConfigMap}", "come from parameters"),
        ("evaluation: {admission: {enabled: false}}", "does not run at admission"),
        (
            "variables: [{name: a, expression: variables.a}], matchConditions: [expression: variables.a]",
            "computes too much",
        ),
        ("future: true", "no `future`"),
    ] {
        of_kyverno(fields, &[], &[TEAM]).assert_refused(reason);
    }
    let atomic = "Object{spec: Object.spec{nodeSelector: {'a': 'b'}}}";
    of_api_server(&[""], &[], &[atomic]).assert_refused("always fails");
}
