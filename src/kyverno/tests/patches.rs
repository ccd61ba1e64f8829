//! `mutate`.

use super::*;

const PACKING: &str = "affinity: {podAffinity: {PREFERRED: [{weight: 5, podAffinityTerm: \
    {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: etl}}}}]}}";

pub fn mutating(mutate: &str) -> String {
    let mutate = mutate.replace("PREFERRED", "preferredDuringSchedulingIgnoredDuringExecution");
    format!(
        "{PODS}, mutate: {{{}}}",
        mutate.replace("REQUIRED", "requiredDuringSchedulingIgnoredDuringExecution")
    )
}

pub fn merging(patch: &str) -> String {
    mutating(&format!("patchStrategicMerge: {{{patch}}}"))
}

fn patching(operations: &str) -> String {
    mutating(&format!("patchesJson6902: '[{operations}]'"))
}

fn looping(list: &str, containers: &str) -> String {
    let containers = containers.replace("ELEMENT", "'{{ element.name }}'");
    mutating(&format!(
        "foreach: [{{list: 'request.object.spec.{list}', patchStrategicMerge: {{spec: {{{containers}}}}}}}]"
    ))
}

#[test]
fn a_patch_becomes_actions_and_its_differences_are_told() {
    const GKE: &str = "{key: cloud.google.com/gke-spot, operator: In, values: [\"true\"]}";
    const GKE_TOLERATION: &str =
        "{key: cloud.google.com/gke-spot, operator: Equal, value: 'true', effect: NoSchedule}";
    let requiring = |expressions: &str| {
        format!(
            "+(affinity): {{nodeAffinity: {{REQUIRED: {{nodeSelectorTerms: [matchExpressions: [{expressions}]]}}}}}}"
        )
    };
    for (rule, expected, difference) in [
        (merging("metadata: {labels: {a: b}}"), "{labels: {a: b}}", "own `a` label"),
        (merging("metadata: {+(annotations): {a: b}}"), "{annotations: {a: b}}", "has any `annotations`"),
        (merging("spec: {nodeSelector: {a: b, +(c): d}}"), "{overwrite: true, nodeSelector: {a: b}}, {nodeSelector: {c: d}}", ""),
        (
            merging("metadata: {annotations: {+(cluster-autoscaler.kubernetes.io/safe-to-evict): 'false', +(karpenter.sh/do-not-evict): 'true'}}"),
            "{protect: {}}",
            "so jobpack sets `karpenter.sh/do-not-disrupt`",
        ),
        (
            merging("metadata: {annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true', karpenter.sh/do-not-disrupt: 4h}}"),
            "{overwrite: true, protect: {clusterAutoscaler: false, karpenter: 4h}, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'}}",
            "",
        ),
        (
            merging(&format!("metadata: {{labels: {{+(app): etl, +(a): b}}}}, spec: {{{PACKING}}}")),
            "{binPack: {label: {app: etl}, weight: 5, acrossNamespaces: false}, labels: {a: b}}",
            "replaces a pod's preferred pod affinity",
        ),
        (
            merging(&format!("spec: {{{}}}", PACKING.replace("matchLabels: {app: etl}}", "matchExpressions: [{key: group, operator: In, values: [job]}]}, namespaceSelector: {}"))),
            "{binPack: {weight: 5}}",
            "also gives the label `group=job`",
        ),
        (merging("spec: {tolerations: [{key: a, operator: Exists}]}"), "{tolerations: [{key: a, operator: Exists}]}", "replaces a pod's tolerations, and jobpack appends"),
        (merging(&format!("spec: {{tolerations: [{GKE_TOLERATION}], {}}}", requiring(GKE))), "{spot: {provider: gke, mode: require}}", "has any `affinity`"),
        // `spot` would add a toleration that the rule does not.
        (merging(&format!("spec: {{{}}}", requiring(GKE))), &format!("{{nodeAffinity: {{required: [{GKE}]}}}}"), "has any"),
        (
            merging(&format!("spec: {{{}}}", requiring("{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}, {key: a, operator: Exists}"))),
            "{spot: {provider: karpenter, mode: avoid}, nodeAffinity: {required: [{key: a, operator: Exists}]}}",
            "has any",
        ),
        (
            patching("{op: add, path: /spec/affinity/nodeAffinity/PREFERRED/-, value: {weight: 7, preference: \
                {matchExpressions: [{key: eks.amazonaws.com/capacityType, operator: In, values: [SPOT]}]}}}"),
            "{spot: {provider: eks, mode: prefer, weight: 7}}",
            "",
        ),
        (patching("{op: add, path: /metadata/annotations/a.b~1c, value: d}"), "{overwrite: true, annotations: {a.b/c: d}}", ""),
        (patching("{op: replace, path: /spec/nodeSelector/a, value: b}"), "{overwrite: true, nodeSelector: {a: b}}", "to replace"),
        (patching("{op: add, path: /spec/nodeSelector, value: {a: b}}"), "{overwrite: true, nodeSelector: {a: b}}", "replaces all of"),
        (patching("{op: add, path: /spec/tolerations/-1, value: {key: a}}"), "{tolerations: [key: a]}", ""),
        (
            patching("{op: add, path: /spec/affinity/nodeAffinity/REQUIRED/nodeSelectorTerms/-, value: {matchExpressions: [{key: a, operator: Exists}]}}"),
            "{nodeAffinity: {required: [{key: a, operator: Exists}]}}",
            "as an alternative",
        ),
        (
            looping("[initContainers, containers][]", "containers: [{(name): ELEMENT, resources: {requests: {+(cpu): 1, +(memory): 1Gi}}}]"),
            "{defaultRequests: {cpu: '1', memory: 1Gi}}",
            "with a limit and no request",
        ),
        (
            looping("initContainers", "initContainers: [{name: ELEMENT, resources: {requests: {+(cpu): 10m}}}]"),
            "{defaultRequests: {initContainers: {cpu: 10m}}}",
            "with a limit",
        ),
        (merging("spec: {containers: [{(name): '*', resources: {+(requests): {cpu: 1}}}]}"), "{defaultRequests: {cpu: '1'}}", "has any `requests`"),
    ] {
        let outcome = of_rules(&[&rule]);
        outcome.assert_specs(&["match"], expected);
        outcome.assert_differs(difference);
    }
}

#[test]
fn a_patch_with_one_part_that_cannot_be_kept_is_refused_whole() {
    let beside_a_label =
        |spec: &str| merging(&format!("metadata: {{labels: {{a: b}}}}, spec: {{{spec}}}"));
    let requests = |list, name: &str, resources: &str| {
        looping(list, &format!("containers: [{{{name}, resources: {{{resources}}}}}]"))
    };
    for (rule, reason) in [
        (beside_a_label("priorityClassName: low"), "`priorityClassName`"),
        (beside_a_label("dnsPolicy: None"), "does not set `spec.dnsPolicy`"),
        (beside_a_label("nodeSelector: {a: '{{request.namespace}}'}"), "variable"),
        (beside_a_label("nodeSelector: {'{{a}}': b}"), "variable"),
        (beside_a_label("nodeSelector: {a: null}"), "removes"),
        (beside_a_label("nodeSelector: {a: 1}"), "in quotes"),
        (beside_a_label("(hostNetwork): true"), "depend on a field"),
        (beside_a_label("tolerations: [key: node.kubernetes.io/unreachable]"), "replaces none"),
        (merging("metadata: {labels: {(k): 'v*', a: b}}"), "depend on a field"),
        (beside_a_label("tolerations: [operator: Exists]"), "no key"),
        (beside_a_label("tolerations: [{(key): a, effect: NoSchedule}]"), "unknown key `(key)`"),
        (beside_a_label(PACKING), "`app=etl`, which it does not give them"),
        (
            beside_a_label(&PACKING.replace("topologyKey", "namespaces: [a], topologyKey")),
            "no `namespaces`",
        ),
        (beside_a_label(&PACKING.replace("podAffinity:", "podAntiAffinity:")), "podAntiAffinity"),
        (
            beside_a_label("affinity: {nodeAffinity: {REQUIRED: {nodeSelectorTerms: [{}, {}]}}}"),
            "no choice of several",
        ),
        (beside_a_label("containers: [{name: sidecar, image: a}]"), "container"),
        (merging("metadata: {labels: {job-name: a}}"), "belongs to the Job controller"),
        (patching("{op: remove, path: /spec/tolerations}"), "only adds"),
        (patching("{op: replace, path: /spec/tolerations/0, value: {key: a}}"), "only adds"),
        (
            patching("{op: add, path: /spec/tolerations/0/effect, value: NoExecute}"),
            "own tolerations",
        ),
        (patching("{op: add"), "invalid YAML"),
        (requests("containers[]", "(name): ELEMENT", "requests: {cpu: 1}"), "write `+(cpu)`"),
        (requests("containers[]", "(name): ELEMENT", "limits: {+(cpu): 1}"), "`resources.limits`"),
        (requests("containers[]", "(name): main", "requests: {+(cpu): 1}"), "picks some out"),
        (
            requests("initContainers[]", "(name): ELEMENT", "requests: {+(cpu): 1}"),
            "picks some out",
        ),
        (
            requests("containers[?image]", "(name): ELEMENT", "requests: {+(cpu): 1}"),
            "the only `foreach`",
        ),
        (looping("initContainers[]", "nodeSelector: {a: b}"), "the only `foreach`"),
    ] {
        of_rules(&[&rule]).assert_refused(reason);
    }
}
