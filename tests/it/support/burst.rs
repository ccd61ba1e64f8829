//! The burst that the tests count and the benchmark times: pods in ten namespaces, paced and sized.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::pacing::{Paced, count_by_node, create_burst, pod, teams};
use super::turn::Turn;
use super::{wait_for, yaml};

pub const LIMIT: usize = 8;
pub const START_MS: u64 = 3000;

/// With a policy for each of the cases `plain`, `spot`, `ceiling` and `base`, and for `packed`, which is
/// not paced.
pub fn start() -> Paced {
    let mut policies = yaml(
        "{plain: {}, packed: {pace: null}, spot: {spot: {provider: karpenter, mode: prefer}},
          ceiling: {binPack: {maxPodsPerNode: 25}},
          base: {nodeAffinity: {preferred: [
            {weight: 100, preference: {matchExpressions: [{key: turbo, operator: DoesNotExist}]}}]}}}",
    );
    for spec in policies.as_object_mut().unwrap().values_mut() {
        let mut common =
            yaml("{binPack: {}, rightSize: {cpu: {max: 4}}, pace: {maxStartingPerNode: 8}}");
        json_patch::merge(&mut common, spec);
        *spec = common;
    }
    let cluster = Cluster::start_with(Turn::heavy(), &[]);
    cluster.add_namespaces(&teams());
    Paced::on(cluster, &policies, &json!({}))
}

pub fn create(paced: &Paced, case: &str, count: usize) {
    create_burst(paced.cluster(), &teams(), count, &pod(case, START_MS, &json!({})));
}

#[track_caller]
pub fn wait_until_started(paced: &Paced, case: &str) {
    // Listing all the pods this often would take the machine from the burst.
    let pending = format!(
        "/api/v1/pods?limit=1&fieldSelector=status.phase=Pending&labelSelector=case={case}"
    );
    wait_for("the burst to start", || {
        (paced.cluster().api.get(&pending).unwrap()["items"] == json!([])).then_some(())
    });
}

/// The pods on each node, once all run and no node has had too many starts.
#[track_caller]
pub fn settle(paced: &Paced, case: &str, count: usize) -> BTreeMap<String, usize> {
    wait_until_started(paced, case);
    let pods = paced.cluster().running_pods(&format!("case={case}"), count);
    let peaks = paced.cluster().kubelet.take_peaks();
    assert_eq!(peaks.values().max(), Some(&LIMIT), "{case}: {peaks:?}");
    count_by_node(&pods)
}

/// 30 of 300 nodes. Beyond 100 the scheduler scores only a sample, and these are last by name.
pub fn add_spot_among_others(cluster: &Cluster) {
    cluster.add_nodes("demand", 270, &json!({}));
    let spot = json!({"metadata": {"labels": {"karpenter.sh/capacity-type": "spot"}}});
    cluster.add_nodes("spot", 30, &spot);
}

/// Adds a claim that is bound, and gives the field of a pod that mounts it. `volume` is merged into the
/// volume's spec.
pub fn add_claim(cluster: &Cluster, namespace: &str, name: &str, volume: &str) -> Value {
    let mut spec = yaml(&format!(
        "{{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteMany], nfs: {{server: a, path: /a}},
          claimRef: {{namespace: {namespace}, name: {name}}}}}"
    ));
    json_patch::merge(&mut spec, &yaml(volume));
    let volume = json!({"metadata": {"name": name}, "spec": spec});
    cluster.api.create("/api/v1/persistentvolumes", &volume).unwrap();
    let claim = yaml(&format!(
        "{{metadata: {{name: {name}, annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}},
          spec: {{volumeName: {name}, accessModes: [ReadWriteMany], resources: {{requests: {{storage: 1Gi}}}}}}}}"
    ));
    let claims = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims");
    cluster.api.create(&claims, &claim).unwrap();
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]})
}

/// Adds 30 nodes in 3 zones, and gives specs by name that the plan does not fully model, for pods of
/// the case `plain` in the first team's namespace. Each has room for 300 pods.
pub fn add_zones_for_unmodelled_pods(cluster: &Cluster) -> [(&'static str, Value); 4] {
    for zone in ["a", "b", "c"] {
        cluster.add_nodes(zone, 10, &json!({"metadata": {"labels": {"zone": zone}}}));
    }
    let namespace = &teams()[0];
    let spec = json!({"nodeName": "c-9"});
    let database = pod("database", 0, &json!({"spec": spec}));
    cluster.api.create_pod(namespace, &database).unwrap();
    let in_last_zone = "nodeAffinity: {required: {nodeSelectorTerms: [
        {matchExpressions: [{key: zone, operator: In, values: [c]}]}]}}";
    let beside_database =
        "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
        {topologyKey: zone, labelSelector: {matchLabels: {case: database}}}]}}";
    let over_zones = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone,
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {case: plain}}}]";
    [
        ("one shared claim", add_claim(cluster, namespace, "shared", "{}")),
        ("a claim in one zone", add_claim(cluster, namespace, "zonal", in_last_zone)),
        ("an affinity to one zone", yaml(beside_database)),
        ("a spread over zones", yaml(over_zones)),
    ]
}

pub fn create_unmodelled(paced: &Paced, spec: &Value, count: usize) {
    let pod = pod("plain", START_MS, &json!({"spec": spec}));
    create_burst(paced.cluster(), &teams()[..1], count, &pod);
}

pub fn delete(paced: &Paced, case: &str) {
    let pods = format!("/api/v1/namespaces/{}/pods", teams()[0]);
    paced
        .cluster()
        .api
        .delete(&format!("{pods}?gracePeriodSeconds=0&labelSelector=case={case}"))
        .unwrap();
}
