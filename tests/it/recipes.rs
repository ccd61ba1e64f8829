//! The shipped policies do what their comments say.

use serde_json::{Value, json};

use crate::support::command::{jobpack, preview};
use crate::support::{files_in, job_pod, yaml};

const REQUIRED: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
const PREFERRED: &str =
    "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference";

fn with_recipe(recipe: &str, fields: &str) -> Value {
    preview(&["--policies", &format!("policies/examples/{recipe}.yaml")], &job_pod(&yaml(fields)))
}

fn term(key: &str, operator: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]})
}

/// The pod's packing group if it is drawn to one, and whether both autoscalers are told to leave it.
fn packing_and_protection(pod: &Value) -> (Option<&str>, bool) {
    let annotations = &pod["metadata"]["annotations"];
    let is_protected = annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
        && annotations["karpenter.sh/do-not-disrupt"] == "true";
    let is_drawn = pod["spec"]["affinity"]["podAffinity"].is_object();
    (pod["metadata"]["labels"]["group"].as_str().filter(|_| is_drawn), is_protected)
}

#[test]
fn each_passes_a_strict_check_and_all_load_together() {
    let files = [files_in("policies", "yaml"), files_in("policies/examples", "yaml")].concat();
    assert_eq!(files.len(), 8, "give the new recipe a test here");
    for file in files {
        jobpack(&["check", "--strict", "--policies", file.to_str().unwrap()], "").text();
    }
    jobpack(&["check", "--policies", "policies", "--policies", "policies/examples"], "").text();
}

#[test]
fn the_default_takes_jobs_and_pods_that_carry_its_label_and_stops_at_1500m() {
    let bare = |labels: &str| {
        job_pod(&yaml(&format!("metadata: {{ownerReferences: null, labels: {labels}}}")))
    };
    assert_eq!(packing_and_protection(&preview(&[], &job_pod(&json!({})))), (Some("job"), true));
    assert_eq!(packing_and_protection(&preview(&[], &bare("{group: job}"))), (Some("job"), true));
    assert_eq!(packing_and_protection(&preview(&[], &bare("{app: web}"))), (None, false));

    let table = "namespace,workload,container,cpu\n*,nightly-rollup,*,8\n";
    let pod =
        jobpack(&["preview", "--usage", "-", "-o", "json", "docs/examples/cronjob.yaml"], table)
            .json();
    assert_eq!(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"], "1500m");
}

#[test]
fn paced_gates_a_jobs_pod() {
    assert_eq!(
        with_recipe("paced", "{}")["spec"]["schedulingGates"],
        yaml("[name: jobpack.dev/pace]")
    );
}

#[test]
fn eks_spot_tolerates_requires_and_prefers() {
    let pod = with_recipe("eks-spot", "{}");
    assert_eq!(
        pod["spec"]["tolerations"][2],
        yaml("{key: spotInstance, operator: Equal, value: 'true', effect: PreferNoSchedule}")
    );
    assert_eq!(pod.pointer(REQUIRED), Some(&json!([term("nodegroup-type", "In", "stateless")])));
    assert_eq!(pod.pointer(PREFERRED), Some(&term("eks.amazonaws.com/capacityType", "In", "SPOT")));
}

#[test]
fn karpenter_spot_takes_only_retryable_jobs_and_leaves_them_unprotected() {
    let retryable = with_recipe("karpenter-spot", "metadata: {labels: {retryable: 'true'}}");
    assert_eq!(
        retryable.pointer(PREFERRED),
        Some(&term("karpenter.sh/capacity-type", "In", "spot"))
    );
    assert_eq!(
        (retryable.pointer(REQUIRED), packing_and_protection(&retryable)),
        (None, (Some("retryable-job"), false))
    );

    let other = with_recipe("karpenter-spot", "{}");
    assert_eq!(
        other.pointer(REQUIRED),
        Some(&json!([term("karpenter.sh/capacity-type", "NotIn", "spot")]))
    );
    assert_eq!(
        (other.pointer(PREFERRED), packing_and_protection(&other)),
        (None, (Some("job"), true))
    );
}

#[test]
fn burst_nodes_are_forbidden_or_a_last_resort() {
    let not_burst = term("turbo", "NotIn", "true");
    let (only, first) =
        (with_recipe("base-nodes-only", "{}"), with_recipe("base-nodes-first", "{}"));
    assert_eq!(only.pointer(REQUIRED), Some(&json!([not_burst])));
    assert_eq!((first.pointer(REQUIRED), first.pointer(PREFERRED)), (None, Some(&not_burst)));
}

#[test]
fn airflow_and_spark_pods_are_found_by_their_labels_beside_the_default() {
    for (labels, expected) in [
        ("{airflow-worker: '42'}", (Some("job"), true)),
        ("{kubernetes_pod_operator: 'True'}", (Some("job"), true)),
        ("{spark-role: driver}", (Some("job"), true)),
        ("{spark-role: executor}", (Some("spark-executor"), false)),
        ("{component: scheduler}", (None, false)),
    ] {
        let pod = job_pod(&yaml(&format!("metadata: {{ownerReferences: null, labels: {labels}}}")));
        let pod = preview(
            &["--policies", "policies", "--policies", "policies/examples/airflow-spark.yaml"],
            &pod,
        );
        assert_eq!(packing_and_protection(&pod), expected, "{labels}");
    }
}

#[test]
fn the_shadow_rollout_changes_only_the_canary_namespaces() {
    let canary = with_recipe("shadow-rollout", "metadata: {namespace: canary-eu}");
    assert_eq!(packing_and_protection(&canary), (Some("job"), true));
    assert_eq!(canary["metadata"]["annotations"]["jobpack.dev/shadow"], Value::Null);

    let other = with_recipe("shadow-rollout", "metadata: {namespace: prod}");
    assert_eq!(packing_and_protection(&other), (None, false));
    let said = other["metadata"]["annotations"]["jobpack.dev/shadow"].as_str().unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(said).unwrap()["rollout-shadow"]["binPack"][0],
        "label group=job"
    );
}
