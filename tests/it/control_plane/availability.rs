//! Whatever happens to jobpack or the API server, no pod is refused or goes unpatched.

use serde_json::{Value, json};

use crate::support::installation::Installation;
use crate::support::pod_stream::{NAMESPACE, PodStream};
use crate::support::{policy, wait_for};

const OWN_POLICIES: &str = "/api/v1/namespaces/jobpack-system/configmaps/jobpack-policies";

fn packing_and_labelling(version: &str) -> Value {
    policy("jobs", &json!({"binPack": {}, "labels": {"version": version}}))
}

#[test]
fn a_rolling_restart_and_good_and_bad_policy_edits_miss_no_pod() {
    let values = json!({"policies": {"files": {"jobs": packing_and_labelling("1")}}});
    let mut installation = Installation::new(&values);
    installation.fail_closed();
    let old = [(); 2].map(|()| installation.add_replica());
    let pods = PodStream::start(&installation.cluster.api);

    let replicas = old.map(|mut old| {
        old.wait_for_metric("jobpack_reviews_total", 20.0);
        let new = installation.add_replica();
        old.process.send_sigterm();
        wait_for("unreadiness", || old.why_unready());
        // A Service goes on sending new connections for a moment.
        pods.let_pass(20);
        installation.balancer.remove(&old.address);
        assert!(old.process.wait().success());
        new
    });

    let mut edit = |text: String, outcome: &str, version: &str| {
        let series = format!(r#"jobpack_reloads_total{{outcome="{outcome}",source="policies"}}"#);
        let before = replicas.each_ref().map(|replica| replica.metric(&series));
        installation
            .cluster
            .api
            .patch(OWN_POLICIES, &json!({"data": {"jobs.yaml": text}}))
            .unwrap();
        installation.sync();
        replicas
            .iter()
            .zip(before)
            .for_each(|(r, before)| r.wait_for_metric(&series, before + 1.0));
        pods.let_pass(50);
        assert_eq!(
            installation.dry_run(NAMESPACE).unwrap()["metadata"]["labels"]["version"],
            version
        );
        assert_eq!(
            replicas[0].metric("jobpack_config_hash"),
            replicas[1].metric("jobpack_config_hash")
        );
    };
    edit(packing_and_labelling("2").to_string(), "loaded", "2");
    edit(packing_and_labelling("not a label value").to_string(), "failed", "2");
    edit("spec: [".to_owned(), "failed", "2");
    edit(packing_and_labelling("3").to_string(), "loaded", "3");
    pods.finish();
}

#[test]
fn replicas_outlast_the_api_server_on_their_last_facts_and_then_catch_up() {
    let spec =
        json!({"match": {"namespaceSelector": {"matchLabels": {"tier": "batch"}}}, "binPack": {}});
    let mut installation =
        Installation::new(&json!({"policies": {"files": {"jobs": policy("jobs", &spec)}}}));
    let api = installation.cluster.api.clone();
    let label = |tier| {
        api.patch(
            &format!("/api/v1/namespaces/{NAMESPACE}"),
            &json!({"metadata": {"labels": {"tier": tier}}}),
        )
        .unwrap();
    };
    label("batch");
    installation.fail_closed();
    let replica = installation.add_replica();
    let pods = PodStream::start(&api);
    pods.let_pass(50);

    pods.expect_api_server_down(true);
    installation.cluster.kill_api_server();
    let newcomer = installation.start_replica();
    for each in [&replica, &newcomer] {
        each.wait_for_metric(r#"jobpack_api_errors_total{source="namespaces"}"#, 2.0);
    }
    assert_eq!(replica.why_unready(), None);
    assert_eq!(newcomer.why_unready().unwrap(), "the cluster has not been read yet");

    installation.cluster.start_api_server();
    pods.let_pass(50);
    pods.expect_api_server_down(false);
    newcomer.wait_until_ready();
    pods.finish();

    label("web");
    wait_for("the watch to resume", || {
        installation.dry_run(NAMESPACE).unwrap()["metadata"]["labels"].is_null().then_some(())
    });
}
