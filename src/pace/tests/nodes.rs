//! Which node a pod is sent to.

use super::{World, asks};

/// The node `full` is the fuller, so `empty` is chosen only for a reason.
#[track_caller]
fn chosen(full: &str, spec: &str) -> String {
    let mut world = World::with_limit(8);
    world.node("empty", "metadata: {labels: {zone: b, size: '2'}}").node("full", full);
    world.running("earlier", "full", "").gated("a", &format!("spec: {{{spec}}}"));
    world.steps().concat().replace("a ", "")
}

fn requires(terms: &str) -> String {
    format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
    )
}

#[test]
fn the_fullest_node_is_chosen_of_those_that_take_the_pod() {
    let taint = |effect| format!("spec: {{taints: [{{key: k, value: v, effect: {effect}}}]}}");
    let expression = |text| requires(&format!("{{matchExpressions: [{{{text}}}]}}"));
    let prefers = "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
        {weight: 1, preference: {matchExpressions: [{key: zone, operator: In, values: [b]}]}}]}}";
    let by_name = "{matchFields: [{key: metadata.name, operator: In, values: [empty]}]}";
    let cases: [(&str, &str, &str); _] = [
        ("", "", "full"),
        ("spec: {unschedulable: true}", "", "empty"),
        ("metadata: {deletionTimestamp: '1970-01-01T00:00:00Z'}", "", "empty"),
        ("status: {conditions: [{type: Ready, status: Unknown}]}", "", "empty"),
        ("status: {conditions: [{type: Ready, status: 'True'}]}", "", "full"),
        ("status: {allocatable: {pods: '1'}}", "", "empty"),
        (&taint("NoSchedule"), "", "empty"),
        (&taint("NoExecute"), "tolerations: [{key: k, value: other}]", "empty"),
        (&taint("NoSchedule"), "tolerations: [{key: k, operator: Exists}]", "full"),
        (&taint("PreferNoSchedule"), "", "empty"),
        (&taint("PreferNoSchedule"), &expression("key: zone, operator: DoesNotExist"), "full"),
        ("", "nodeSelector: {zone: b}", "empty"),
        ("", "nodeSelector: {zone: c}", "marked"),
        ("", &expression("key: zone, operator: NotIn, values: [b]"), "full"),
        ("", &expression("key: size, operator: Gt, values: ['1']"), "empty"),
        ("", &requires(&format!("{{}}, {by_name}")), "empty"),
        ("", prefers, "empty"),
    ];
    for (full, spec, expected) in cases {
        assert_eq!(chosen(full, spec), expected, "{full} {spec}");
    }
}

#[test]
fn a_pod_is_as_large_as_the_scheduler_takes_it_to_be() {
    let init =
        |extra| format!("initContainers: [{{resources: {{requests: {{cpu: '3'}}}}{extra}}}]");
    let cases: [(&str, &str); _] = [
        (&asks("cpu: '3'"), "full"),
        (&asks("cpu: 3001m"), "empty"),
        (&asks("memory: 9Gi"), "marked"),
        (&asks("example.com/gpu: '1'"), "marked"),
        (&init(""), "full"),
        (&init(", restartPolicy: Always"), "empty"),
        ("overhead: {cpu: 2100m}", "empty"),
        ("resources: {requests: {cpu: '4'}}", "empty"),
    ];
    for (spec, expected) in cases {
        assert_eq!(chosen("", spec), expected, "{spec}");
    }
    let gpu = "status: {allocatable: {example.com/gpu: '1'}}";
    assert_eq!(chosen(gpu, &asks("example.com/gpu: '1'")), "full");
}

#[test]
fn what_the_plan_does_not_model_is_left_to_the_scheduler() {
    for spec in [
        "volumes: [{persistentVolumeClaim: {}}]",
        "volumes: [{ephemeral: {}}]",
        "resourceClaims: [{name: a}]",
        "containers: [{ports: [{hostPort: 80}]}]",
        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]",
        "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}",
        "schedulerName: other",
        "tolerations: [{key: a, operator: Gt, value: '1'}]",
    ] {
        assert_eq!(chosen("", spec), "unmodelled", "{spec}");
    }
    assert_eq!(chosen("", "volumes: [{emptyDir: {}}], schedulerName: default-scheduler"), "full");
}

#[test]
fn a_burst_starts_on_all_the_nodes_that_it_needs_and_on_no_other() {
    let mut world = World::with_limit(1);
    world.node("x", "").node("y", "").node("z", "").burst("p", 8, "");
    assert_eq!(world.steps(), ["p0 x", "p1 y"]);
}

#[test]
fn a_node_that_ignored_a_nomination_is_tried_last_for_a_while() {
    let mut world = World::with_limit(8);
    world.node("x", "").node("y", "").running(
        "earlier",
        "x",
        &format!("spec: {{{}}}", asks("cpu: '2'")),
    );
    assert_eq!(world.gated("a", "").steps(), ["a x"]);
    world.running("a", "y", "");
    assert_eq!(world.gated("b", "").steps(), ["b y"]);
    world.state.set_pod("b".into(), None, world.now);
    assert_eq!(world.at(61).gated("c", "").steps(), ["c x"]);
}
