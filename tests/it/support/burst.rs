//! The burst that the tests count and the benchmark times: pods in ten namespaces, paced and sized.

use std::collections::BTreeMap;

use serde_json::json;

use super::cluster::Cluster;
use super::pacing::{Paced, count_by_node, create_burst, pod, teams};
use super::turn::Turn;
use super::{wait_for, yaml};

pub const LIMIT: usize = 8;
pub const START_MS: u64 = 3000;

/// With a policy for each of the cases `plain`, `spot`, `ceiling` and `base`.
pub fn start() -> Paced {
    let mut policies = yaml(
        "{plain: {}, spot: {spot: {provider: karpenter, mode: prefer}},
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
    let cluster = Cluster::start_with(Turn::alone(), &[]);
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
