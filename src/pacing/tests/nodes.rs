//! Which node a pod is sent to.

use super::{TestCluster, asks};

/// The node `full` is the fuller, so `empty` is chosen only for a reason.
#[track_caller]
fn chosen(full: &str, spec: &str) -> String {
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("empty", "metadata: {labels: {zone: b, size: '2'}}").node("full", full);
    cluster.running("earlier", "full", "").gated("a", &format!("spec: {{{spec}}}"));
    cluster.steps().concat().replace("a ", "")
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
        (&asks("example.com/gpu: '1'"), "unmodelled"),
        (&init(""), "full"),
        (&init(", restartPolicy: Always"), "empty"),
        ("overhead: {cpu: 2100m}", "empty"),
        ("resources: {requests: {cpu: '4'}}", "empty"),
    ];
    for (spec, expected) in cases {
        assert_eq!(chosen("", spec), expected, "{spec}");
    }
    let gpu = "status: {allocatable: {example.com/gpu: '1'}}";
    assert_eq!(chosen(gpu, &asks("cpu: '1', example.com/gpu: '1'")), "full");
}

#[test]
fn a_pod_is_nominated_unless_the_scheduler_would_choose_better() {
    let term = "{topologyKey: a, labelSelector: {matchLabels: {app: db}}}";
    let required = format!("requiredDuringSchedulingIgnoredDuringExecution: [{term}]");
    let preferred =
        format!("preferredDuringSchedulingIgnoredDuringExecution: [{{podAffinityTerm: {term}}}]");
    let spread = |unmet| {
        format!(
            "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: {unmet}}}]"
        )
    };
    let cases: [(&str, &str); _] = [
        ("volumes: [{persistentVolumeClaim: {}}]", "full"),
        ("volumes: [{ephemeral: {}}]", "full"),
        ("resourceClaims: [{name: a}]", "unmodelled"),
        (&format!("affinity: {{podAffinity: {{{required}}}}}"), "full"),
        ("volumes: [{emptyDir: {}}], schedulerName: default-scheduler", "full"),
        ("schedulerName: gke.io/optimize-utilization-scheduler", "full"),
        (&format!("affinity: {{podAffinity: {{{preferred}}}}}"), "unmodelled"),
        (&format!("affinity: {{podAntiAffinity: {{{preferred}}}}}"), "unmodelled"),
        (&format!("affinity: {{podAntiAffinity: {{{required}}}}}"), "unmodelled"),
        (&spread("DoNotSchedule"), "unmodelled"),
        (&spread("ScheduleAnyway"), "unmodelled"),
        (
            "containers: [{resources: {requests: {cpu: '1'}}, ports: [{hostPort: 80}]}]",
            "unmodelled",
        ),
        ("containers: [{name: asks-for-nothing}]", "unmodelled"),
        ("schedulerName: other", "unmodelled"),
        ("tolerations: [{key: a, operator: Gt, value: '1'}]", "unmodelled"),
    ];
    for (spec, expected) in cases {
        assert_eq!(chosen("", spec), expected, "{spec}");
    }
}

#[test]
fn gpu_nodes_and_those_of_jobpacks_replicas_are_the_last_resort() {
    let offering = |resource| format!("status: {{allocatable: {{{resource}: '1'}}}}");
    assert_eq!(chosen(&offering("nvidia.com/gpu"), ""), "empty");
    assert_eq!(chosen(&offering("vpc.amazonaws.com/pod-eni"), ""), "full");

    let replica = "metadata: {labels: {app.kubernetes.io/name: jobpack, app.kubernetes.io/component: webhook}}";
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "").node("y", "").running("replica", "x", replica).burst("p", 5, "");
    assert_eq!(cluster.steps(), ["p4 x", "p0 y", "p1 y", "p2 y", "p3 y"]);
}

#[test]
fn a_pod_counts_at_its_expected_use_but_is_never_held_for_it() {
    let hungry = r#"metadata: {annotations: {jobpack.dev/expected-use: '{"cpu":"2"}'}}"#;
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "").node("y", "").burst("p", 6, hungry);
    assert_eq!(cluster.steps(), ["p0 x", "p2 y", "p1 x", "p3 y", "p4 x", "p5 y"]);

    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "").node("y", "").running("a", "x", hungry).running("b", "x", hungry);
    assert_eq!(cluster.gated("modest", "").steps(), ["modest y"]);
}

#[test]
fn a_burst_starts_on_all_the_nodes_that_it_needs_and_on_no_other() {
    let mut cluster = TestCluster::with_limit(1);
    cluster.node("x", "").node("y", "").node("z", "").burst("p", 8, "");
    assert_eq!(cluster.steps(), ["p0 x", "p4 y"]);
}

#[test]
fn a_node_that_ignored_a_nomination_is_tried_last_for_a_while() {
    let mut cluster = TestCluster::with_limit(8);
    cluster.node("x", "").node("y", "").running(
        "earlier",
        "x",
        &format!("spec: {{{}}}", asks("cpu: '2'")),
    );
    assert_eq!(cluster.gated("a", "").steps(), ["a x"]);
    cluster.running("a", "y", "");
    assert_eq!(cluster.gated("other/a", "").steps(), ["other/a x"]);
    assert_eq!(cluster.gated("b", "").steps(), ["b y"]);
    cluster.state.set_pod("b".into(), None, cluster.now);
    cluster.at(60).steps();
    assert_eq!(cluster.at(61).gated("c", "").steps(), ["c x"]);
}
