//! The chart's life on a cluster: install, upgrade, switch off, uninstall.

use std::collections::HashSet;

use serde_json::json;

use crate::support::cluster::Cluster;
use crate::support::installation::{Installation, NAMESPACE, REGISTRATION, SECRET};
use crate::support::wait_for;

const OWN_PODS: &str = "app.kubernetes.io/name=jobpack";

#[track_caller]
fn wait_until_patched(installation: &Installation, namespace: &str, expected: bool) {
    wait_for(&format!("pods in {namespace} to be patched or not: {expected}"), || {
        let pod = installation.dry_run(namespace).unwrap();
        ((pod["metadata"]["labels"]["group"] == "job") == expected).then_some(())
    });
}

#[test]
fn it_installs_under_the_restricted_profile_upgrades_and_leaves_nothing_behind() {
    let cluster = Cluster::start();
    let linux = json!({"metadata": {"labels": {"kubernetes.io/os": "linux"}}});
    let mut spot = linux.clone();
    spot["metadata"]["labels"]["karpenter.sh/capacity-type"] = "spot".into();
    cluster.add_nodes("spot", 8, &spot);
    cluster.add_nodes("base", 2, &linux);
    cluster.add_namespaces(&["opted-in", "opted-out", "excluded"]);
    for (namespace, enabled) in [("opted-in", "true"), ("opted-out", "false"), ("excluded", "true")]
    {
        cluster
            .kubectl(
                &["label", "namespace", namespace, &format!("jobpack.dev/enabled={enabled}")],
                "",
            )
            .text();
    }
    let mut values = json!({"networkPolicy": {"enabled": true}, "dashboard": {"enabled": true}});
    let mut installation = Installation::on(cluster, &values);
    let pods = installation.cluster.running_pods(OWN_PODS, 2);
    let nodes: HashSet<_> =
        pods.iter().map(|pod| pod["spec"]["nodeName"].as_str().unwrap()).collect();
    assert_eq!(nodes, ["base-0", "base-1"].into());

    assert!(installation.dry_run(NAMESPACE).unwrap_err().contains("violates PodSecurity"));

    // With no replica, pods are let through, and the API server counts that as the alert expects.
    wait_for("the API server to fail open", || {
        installation.dry_run("reports").unwrap();
        let metrics = installation.cluster.api.get("/metrics").unwrap();
        let series = r#"apiserver_admission_webhook_fail_open_count{name="pods.jobpack.dev""#;
        metrics.as_str().unwrap().contains(series).then_some(())
    });
    let replica = installation.add_replica();
    for (namespace, expected) in [("reports", true), ("opted-out", false)] {
        wait_until_patched(&installation, namespace, expected);
    }
    assert_eq!(replica.metric("jobpack_api_errors_total"), 0.0, "{}", replica.process.log());
    assert_may_do_nothing_else(&installation.cluster);

    let stored =
        |at: &Installation| (at.cluster.api.get(SECRET).unwrap()["data"].take(), at.ca_bundle());
    let before = stored(&installation);
    values["namespaces"] = json!({"mode": "opt-in", "exclude": ["excluded"]});
    values["usage"] = json!({"existingConfigMap": "not-yet-there"});
    installation.upgrade(&values);
    assert_eq!(stored(&installation), before);
    assert_eq!(replica.process.log().matches("Set the caBundle").count(), 1);
    for (namespace, expected) in [("reports", false), ("opted-in", true), ("excluded", false)] {
        wait_until_patched(&installation, namespace, expected);
    }

    // The kill switch. jobpack does not undo it, can start without it, and resumes when it is back.
    installation.cluster.api.delete(REGISTRATION).unwrap();
    wait_until_patched(&installation, "opted-in", false);
    let _second = installation.add_replica();
    assert!(installation.cluster.api.get(REGISTRATION).is_err());
    installation.upgrade(&values);
    wait_until_patched(&installation, "opted-in", true);

    installation.helm(&["uninstall", "jobpack"], &json!({})).text();
    let kinds = "mutatingwebhookconfigurations,priorityclasses,clusterroles,clusterrolebindings,roles,\
        rolebindings,serviceaccounts,secrets,configmaps,services,deployments,poddisruptionbudgets,networkpolicies";
    let left = installation.cluster.kubectl(&["get", kinds, "-A", "-o", "name"], "");
    assert!(!left.text().contains("jobpack"), "{}", left.text());

    let plain = installation.cluster.kubectl(&["apply", "-k", "deploy/manifests"], "");
    assert!(
        plain.text().contains("deployment.apps/jobpack created") && plain.stderr.is_empty(),
        "{plain:?}"
    );
}

fn assert_may_do_nothing_else(cluster: &Cluster) {
    for action in [
        "get secret/other",
        "list secrets",
        "create secrets",
        "delete secret/jobpack-ca",
        "patch mutatingwebhookconfiguration/other",
        "create mutatingwebhookconfigurations",
        "patch namespaces",
        "list pods",
        "get configmaps",
    ] {
        let call = format!(
            "auth can-i {action} -n {NAMESPACE} --as=system:serviceaccount:{NAMESPACE}:jobpack"
        );
        assert_eq!(
            cluster.kubectl(&call.split(' ').collect::<Vec<_>>(), "").stdout,
            "no\n",
            "{action}"
        );
    }
}
