//! A namespace whose admission policy does not let a gate be removed.

use serde_json::{Value, json};

use super::{count_gated, run, wait_until_described, why_released};
use crate::support::cluster::Cluster;
use crate::support::pacing::{GATE, Paced, create_burst, gates_of, pod};
use crate::support::{SHORT_LEASE, list, wait_for, yaml};

/// Of the status too, so that only an Event can tell of it.
const FREEZE: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: freeze}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: frozen}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE]}]
  validations: [{expression: 'false', message: pods are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: freeze}
spec: {policyName: freeze, validationActions: [Deny]}";

fn finding(paced: &Paced) -> Value {
    let diagnosis: Value = serde_json::from_str(&run(paced, "doctor -o json").stdout).unwrap();
    let mut findings = list(&diagnosis["findings"]).iter();
    findings.find(|it| it["check"] == "pacing").cloned().unwrap_or_default()
}

#[test]
fn a_refusal_stops_the_gating_in_its_namespace_alone_and_the_stuck_pods_say_why() {
    let policies = yaml("{job: {pace: {maxStartingPerNode: 4}}, stuck: {pace: {}}}");
    let paced = Paced::with_flags(Cluster::start(), &policies, &json!({}), &[SHORT_LEASE]);
    let (cluster, api) = (paced.cluster(), &paced.cluster().api);
    cluster.add_namespaces(&["frozen"]);
    let wait_until_gating_is = |is_on: bool| {
        wait_for("the webhook to follow", || {
            let pod = api.dry_run_pod("frozen", &pod("stuck", 0, &json!({}))).unwrap();
            (gates_of(&pod).contains(&GATE) == is_on).then_some(())
        });
    };
    // There is no node and the pod is far from due, so only a dry run can tell.
    let strand_a_pod = || {
        cluster.kubectl(&["create", "-f", "-"], FREEZE).text();
        let stuck = api.create_pod("frozen", &pod("stuck", 0, &json!({}))).unwrap();
        assert_eq!(gates_of(&stuck), [GATE]);
        wait_until_gating_is(false);
        stuck
    };
    let stuck = strand_a_pod();
    assert!(wait_until_described(&paced, &stuck, "FailedRelease").contains("pods are frozen"));
    let found = finding(&paced);
    assert_eq!(
        [&found["id"], &found["severity"], &found["object"]["name"]],
        ["release-refused", "error", "frozen"]
    );
    assert!(found["problem"].as_str().unwrap().contains("pods are frozen"), "{found}");
    assert!(
        run(&paced, "status")
            .stdout
            .contains("1 pod has waited because jobpack may not remove its gate")
    );
    let release = run(&paced, "release --all");
    assert_eq!(release.code, Some(1));
    for words in ["cannot release frozen/report-", "pods are frozen", "1 pod is still gated"] {
        assert!(release.stderr.contains(words), "{}", release.stderr);
    }

    // For longer than it takes the controller to pause over failures of its own.
    cluster.add_nodes("node", 1, &json!({}));
    paced.controller().wait_for_metric("jobpack_pace_longest_wait_seconds", 8.0);
    create_burst(cluster, &["default".into()], 16, &pod("job", 1000, &json!({})));
    cluster.running_pods("case=job", 16);
    assert_eq!(cluster.kubelet.take_peaks()["node-0"], 4);
    assert_eq!(count_gated(&paced, "case=stuck"), 1);

    cluster.kubectl(&["delete", "-f", "-"], FREEZE).text();
    assert_eq!(why_released(&paced, &stuck), "nominated");
    wait_until_gating_is(true);
    assert_eq!(finding(&paced), Value::Null);

    // To delete the stuck pods proves nothing, so their replacements are not gated.
    paced.clear(&["frozen"]);
    strand_a_pod();
    cluster.delete_pods("frozen");
    let found =
        wait_for("a warning", || Some(finding(&paced)).filter(|it| it["severity"] == "warning"));
    wait_until_gating_is(false);
    let command = shlex::split(found["command"].as_str().unwrap()).unwrap();
    wait_for("the cure to hold", || {
        cluster.kubectl(&Vec::from_iter(command[1..].iter().map(String::as_str)), "").text();
        finding(&paced).is_null().then_some(())
    });
    wait_until_gating_is(true);
}
