//! Imported MutatingAdmissionPolicies, against their originals on the API server.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::command::jobpack;
use crate::support::turn::Turn;
use crate::support::{in_repository, job_pod, list, wait_for, yaml, yaml_documents};

const PODS: usize = 40;
/// A generated pod has one value of each list.
const VARIANTS: [&str; 7] = [
    "[{}, metadata: {ownerReferences: null}, metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: a, uid: '1'}]}]",
    "[{}, metadata: {labels: {size: large}}, metadata: {labels: {size: large, lane: own}}, metadata: {labels: {size: small}}]",
    "[{}, metadata: {annotations: {note: own}}, metadata: {annotations: {other: own}}]",
    "[{}, spec: {nodeSelector: {os: linux}}, spec: {nodeSelector: {example.com/disk: own}}]",
    "[{}, spec: {tolerations: [{key: pool, value: own}]}, spec: {tolerations: [key: other]}, spec: {tolerations: [{operator: Exists, effect: PreferNoSchedule}]}]",
    "[{}, spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [topologyKey: zone]}}}]",
    "[{}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}, {name: b, image: b, resources: {requests: {memory: 1Mi}}}]}]",
];

/// What the import may print, and the pods that it then speaks of.
type Difference = (&'static str, fn(&Value) -> bool);

const DIFFERENCES: [Difference; 4] = [
    ("replaces a pod's own `lane` label", |pod| pod["metadata"]["labels"]["lane"].is_string()),
    ("fails where there is no `object.spec.nodeSelector`", |pod| {
        pod["spec"]["nodeSelector"].is_null()
    }),
    ("a toleration without a key", |pod| {
        list(&pod["spec"]["tolerations"]).iter().any(|it| it["key"].is_null())
    }),
    ("passes over a pod that has any `affinity`", |pod| pod["spec"]["affinity"].is_object()),
];

/// The policy and its binding.
fn completed(written: &Value) -> String {
    let (name, api_version) =
        (&written["metadata"]["name"], "admissionregistration.k8s.io/v1beta1");
    let rule =
        yaml("{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}");
    let mut policy = json!({"apiVersion": api_version, "kind": "MutatingAdmissionPolicy", "spec": {
        "failurePolicy": "Ignore", "reinvocationPolicy": "Never", "matchConstraints": {"resourceRules": [rule]},
    }});
    json_patch::merge(&mut policy, written);
    let binding = json!({
        "apiVersion": api_version,
        "kind": "MutatingAdmissionPolicyBinding",
        "metadata": {"name": name},
        "spec": {"policyName": name, "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}},
    });
    json!({"apiVersion": "v1", "kind": "List", "items": [policy, binding]}).to_string()
}

fn essence(pod: &Value) -> Value {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let mut annotations = metadata["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with("jobpack.dev/"));
    let resources = Vec::from_iter(list(&spec["containers"]).iter().map(|it| &it["resources"]));
    json!([
        metadata["labels"],
        annotations,
        spec["nodeSelector"],
        spec["tolerations"],
        spec["affinity"],
        resources
    ])
}

#[test]
fn an_import_makes_the_same_of_each_pod_as_its_original_but_for_what_it_prints() {
    let cluster = Cluster::start_with(
        Turn::light(),
        &[
            ("feature-gates", "MutatingAdmissionPolicy=true"),
            ("runtime-config", "admissionregistration.k8s.io/v1beta1=true"),
        ],
    );
    let mut random = fastrand::Rng::with_seed(1);
    let mut generate = || {
        let mut pod = job_pod(&json!({}));
        for variants in VARIANTS.map(yaml) {
            json_patch::merge(&mut pod, random.choice(list(&variants)).unwrap());
        }
        pod
    };
    let pods = Vec::from_iter((0..PODS).map(|_| generate()));
    let create_in = |namespace: &str| {
        Vec::from_iter(pods.iter().map(|pod| cluster.api.dry_run_pod(namespace, pod).unwrap()))
    };
    let policies = yaml_documents(&in_repository("tests/fixtures/cel/admission-policies.yaml"));
    let names = Vec::from_iter(policies.iter().map(|it| it["metadata"]["name"].as_str().unwrap()));
    cluster.add_namespaces(&names);
    let mut unpatched = create_in("default");
    for policy in &policies {
        cluster.kubectl(&["create", "-f", "-"], &completed(policy)).text();
    }

    let mut seen = [false; DIFFERENCES.len()];
    for (policy, name) in policies.iter().zip(names) {
        let is_changed =
            |made: &Vec<Value>| made.iter().map(essence).ne(unpatched.iter().map(essence));
        wait_for("the policy to take effect", || Some(create_in(name)).filter(is_changed));
        let by_the_original = create_in(name);

        let import = jobpack(&["import", "kyverno", "-"], completed(policy));
        let imported = cluster.scratch.write("imported.yaml", import.text());
        unpatched.iter_mut().for_each(|pod| pod["metadata"]["namespace"] = name.into());
        let all = json!({"apiVersion": "v1", "kind": "List", "items": unpatched});
        let run =
            jobpack(&["preview", "-o", "json", "--policies", &imported, "-"], all.to_string());
        let by_the_import = list(&run.json()["items"]).to_vec();
        assert_eq!(by_the_import.len(), PODS);

        for ((pod, original), imported) in unpatched.iter().zip(by_the_original).zip(by_the_import)
        {
            let told = DIFFERENCES
                .iter()
                .position(|(text, is_of)| import.stderr.contains(text) && is_of(pod));
            match told {
                Some(index) => seen[index] |= essence(&imported) != essence(&original),
                None => {
                    assert_eq!(essence(&imported), essence(&original), "{name} on {}", essence(pod))
                }
            }
        }
    }
    assert_eq!(seen, [true; DIFFERENCES.len()], "a printed difference is none");
}
