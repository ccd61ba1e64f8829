//! The API server is the judge of whether a patched pod is valid.

use serde_json::{Value, json};

use crate::properties::generate::{self, sample};
use crate::support::cluster::Cluster;
use crate::support::webhook::Webhook;

const POLICY_SETS: usize = 25;
const PODS_FOR_EACH: usize = 40;

/// The one that generated pods may name.
pub fn add_runtime_class(cluster: &Cluster) {
    let runtime_class = json!({
        "metadata": {"name": generate::RUNTIME_CLASS},
        "handler": "sandbox",
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"pool": "a"}},
    });
    cluster.api.create("/apis/node.k8s.io/v1/runtimeclasses", &runtime_class).unwrap();
}

#[test]
fn no_generated_pod_that_is_valid_unpatched_is_refused_patched() {
    let cluster = Cluster::start();
    cluster.add_namespaces(&generate::NAMESPACES);
    add_runtime_class(&cluster);

    let pods = sample(generate::placed_pod(), POLICY_SETS * PODS_FOR_EACH);
    let (mut valid, mut patched) = (0, 0);
    for (config, pods) in
        sample(generate::config(), POLICY_SETS).iter().zip(pods.chunks(PODS_FOR_EACH))
    {
        let policies = cluster.scratch.write("policies.yaml", config.policy_file());
        let table = cluster.scratch.write("usage.csv", &config.table);
        let webhook = Webhook::start(&["--policies", &policies, "--usage", &table]);
        cluster.register(&webhook);
        for (namespace, pod) in pods {
            // The registration leaves this namespace out.
            let Ok(unpatched) = cluster.api.dry_run_pod("kube-system", pod) else { continue };
            valid += 1;
            let result = cluster.api.dry_run_pod(namespace, pod);
            let result = result
                .unwrap_or_else(|refusal| panic!("{refusal}\n{pod}\n{}", config.policy_file()));
            let annotations = |pod: &Value| pod["metadata"]["annotations"].clone();
            patched += usize::from(annotations(&result) != annotations(&unpatched));
        }
        assert_eq!(webhook.metric(r#"jobpack_reviews_total{outcome="failed""#), 0.0);
    }
    println!("of {} pods, {valid} were valid and {patched} were patched", pods.len());
    assert!(
        valid * 4 > pods.len() * 3 && patched * 2 > valid,
        "too thin a sample: {valid} valid, {patched} patched"
    );
}
