//! However the controller fails or goes, no pod keeps its gate, and jobpack can write nothing else.

use serde_json::{Value, json};

use super::{create, path_of, pods_with, run, why_released};
use crate::support::cluster::Cluster;
use crate::support::daemon::Daemon;
use crate::support::installation::{NAMESPACE, REGISTRATION};
use crate::support::pacing::{GATE, Paced, gates_of, pod};
use crate::support::process::Scratch;
use crate::support::{SHORT_LEASE, list, wait_for, yaml};

const LIVE: &str = "jobpack_controller_live";

/// With no node, so that pods wait.
fn start() -> Paced {
    let policies = yaml("{long: {pace: {}}, brief: {pace: {maxWait: 3s}}}");
    Paced::with_flags(Cluster::start(), &policies, &json!({}), &[SHORT_LEASE])
}

fn waiting_pod(paced: &Paced, case: &str) -> Value {
    let pod = create(paced, &pod(case, 0, &json!({})));
    assert_eq!(gates_of(&pod), [GATE]);
    pod
}

#[track_caller]
fn wait_until_pods_go_ungated(paced: &Paced) {
    wait_for("the webhook to miss the controller", || {
        (paced.webhook.metric(LIVE) == 0.0).then_some(())
    });
    assert_eq!(gates_of(&create(paced, &pod("long", 0, &json!({})))), [""; 0]);
}

#[test]
fn the_pods_of_a_frozen_controller_go_a_few_at_a_time_long_before_they_are_due() {
    let paced = start();
    let pods = Vec::from_iter((0..24).map(|_| waiting_pod(&paced, "long")));
    paced.controller().process.send_signal("STOP");
    wait_until_pods_go_ungated(&paced);
    pods.iter().for_each(|pod| assert_eq!(why_released(&paced, pod), "no_controller"));
    paced.webhook.wait_for_metric("jobpack_pace_rescued_total", 24.0);
    let log = paced.webhook.process.log();
    let batches = log.lines().filter(|line| line.contains("in the controller's place"));
    assert!(
        batches.clone().count() > 1 && batches.into_iter().all(|it| it.contains(r#""pods":2"#)),
        "{log}"
    );

    paced.controller().process.send_signal("CONT");
    paced.webhook.wait_for_metric(LIVE, 1.0);
    let long = waiting_pod(&paced, "long");
    let release = run(&paced, "release --all");
    assert_eq!((release.text(), &*release.stderr), ("", "Released 1 pod.\n"));
    assert_eq!(why_released(&paced, &long), "manual");
}

#[test]
fn a_controller_that_loses_its_right_to_pods_pauses_pacing_and_blames_no_namespace() {
    let mut paced = start();
    let account = paced.cluster().kubeconfig_of(NAMESPACE, "jobpack-controller");
    let no_patch = r#"[{"op": "replace", "path": "/rules/0/verbs", "value": ["list", "watch"]}]"#;
    let edit = ["patch", "clusterrole/jobpack-controller", "--type=json", "-p", no_patch];
    paced.cluster().kubectl(&edit, "").text();
    let brief = waiting_pod(&paced, "brief");
    wait_until_pods_go_ungated(&paced);
    assert_eq!(paced.controller().metric("jobpack_pace_paused"), 1.0);
    assert_eq!(why_released(&paced, &brief), "no_controller");
    assert_eq!(paced.webhook.metric("jobpack_pace_refusing_namespaces"), 0.0);

    // A leader that stops hands the Lease over, and none takes it who could not remove a gate.
    let powerless =
        Daemon::start(&["controller", SHORT_LEASE, "--kubeconfig", &account], Scratch::new());
    let log = paced.controller.take().unwrap().stop();
    assert!(log.iter().any(|line| line["message"] == "Gave up the Lease"));
    powerless.wait_for_log("let it patch pods in all namespaces");
    wait_until_pods_go_ungated(&paced);
}

#[test]
fn the_rights_to_pods_are_confined_and_go_with_the_controller_which_releases_all() {
    let mut paced = start();
    refuses_all_but_pacing(&paced);
    grants_only_to_its_cleanup_account(&paced);

    let waiting = waiting_pod(&paced, "long");
    paced.controller = None;
    // Or it would release the pod before the hook does.
    paced.webhook.process.send_signal("STOP");
    let switch = |paced: &Paced, value: &str| {
        let args = ["upgrade", "jobpack", "deploy/chart", "--reuse-values", "--set", value];
        // Helm 4 would not apply over the failure policy that the tests set.
        paced.cluster().api.delete(REGISTRATION).unwrap();
        paced.installation.helm(&args, &Value::Null).text().to_owned()
    };
    paced.installation.with_hooks(&["release"], || switch(&paced, "controller.enabled=false"));
    assert_eq!(why_released(&paced, &waiting), "manual");
    let as_webhook = format!("--as=system:serviceaccount:{NAMESPACE}:jobpack");
    let may_patch = paced.cluster().kubectl(&["auth", "can-i", "patch", "pods", &as_webhook], "");
    assert_eq!(may_patch.stdout, "no\n");

    paced.webhook.process.send_signal("CONT");
    switch(&paced, "controller.enabled=true");
    let gated = json!({"spec": {"schedulingGates": [{"name": GATE}]}});
    let waiting = create(&paced, &pod("long", 0, &gated));
    let uninstall = || paced.installation.helm(&["uninstall", "jobpack"], &Value::Null);
    paced.installation.with_hooks(&["release"], || uninstall().text().to_owned());
    assert_eq!(why_released(&paced, &waiting), "manual");
    let kinds =
        "clusterroles,clusterrolebindings,roles,serviceaccounts,validatingadmissionpolicies";
    let left = ["get", kinds, "-A", "-l", "app.kubernetes.io/name=jobpack", "-o", "name"];
    assert_eq!(paced.cluster().kubectl(&left, "").text(), "");
}

fn refuses_all_but_pacing(paced: &Paced) {
    let theirs = json!({"spec": {"schedulingGates": [{"name": "example.com/quota"}]}});
    let gated = create(paced, &pod("long", 0, &theirs));
    let unpaced = create(paced, &pod("none", 0, &json!({})));
    let api_of = |account: &str| paced.cluster().api.acting_as(NAMESPACE, account);
    let refusal = |account: &str, pod: &Value, patch: &str| {
        let (patch, api) = (yaml(patch), api_of(account));
        let end = if patch["status"].is_null() { "" } else { "/status" };
        api.patch(&format!("{}{end}?dryRun=All", path_of(pod)), &patch).err()
    };
    let own_note = "metadata: {annotations: {jobpack.dev/released: x}}";
    wait_for("the policy to hold", || refusal("jobpack", &unpaced, own_note));
    paced.controller().wait_for_log("Made the cleanup account");
    for account in ["jobpack", "jobpack-controller", "jobpack-cleanup-pods"] {
        assert_eq!(refusal(account, &gated, own_note), None);
        for (pod, patch, words) in [
            (&unpaced, own_note, "only to a pod that has its gate"),
            (&gated, "spec: {schedulingGates: null}", "only the gate"),
            (&gated, "spec: {activeDeadlineSeconds: 1}", "pod's spec"),
            (&gated, "spec: {nodeSelector: {a: b}}", "pod's spec"),
            (&gated, "metadata: {labels: {case: null}}", "pod's metadata"),
            (&gated, "metadata: {annotations: {a: b}}", "pod's metadata"),
            (&gated, "metadata: {ownerReferences: null}", "pod's metadata"),
        ] {
            assert!(refusal(account, pod, patch).unwrap().contains(words), "{account}: {patch}");
        }
    }
    for patch in
        ["status: {phase: Failed}", "status: {conditions: [{type: Ready, status: 'True'}]}"]
    {
        assert!(refusal("jobpack-controller", &gated, patch).unwrap().contains("pod's status"));
    }
    let own_pod = pods_with(paced, "app.kubernetes.io/component=webhook").remove(0);
    let copy = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": own_pod["spec"]});
    let created = api_of("jobpack-controller").create_pod(NAMESPACE, &copy);
    for refused in [created, api_of("jobpack").delete(&path_of(&own_pod))] {
        assert!(refused.unwrap_err().contains("only placeholder pods"));
    }

    for policy in ["jobpack-controller", "jobpack-cleanup"] {
        let path =
            format!("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/{policy}");
        let status = wait_for("the policy's type check", || {
            let status = paced.cluster().api.get(&path).unwrap()["status"].take();
            status["observedGeneration"].is_number().then_some(status)
        });
        assert_eq!(list(&status["typeChecking"]["expressionWarnings"]), [Value::Null; 0]);
    }
}

fn grants_only_to_its_cleanup_account(paced: &Paced) {
    let api = paced.cluster().api.acting_as(NAMESPACE, "jobpack-controller");
    let rbac = |rest: &str| format!("/apis/rbac.authorization.k8s.io/v1/{rest}");
    let (role, binding) = (
        rbac("clusterroles/jobpack-cleanup-pods"),
        rbac("clusterrolebindings/jobpack-cleanup-pods"),
    );
    let account = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/jobpack-cleanup-pods");
    let subject = |fields| format!("subjects: [{{{fields}}}]");
    let cases: [(&str, &str, &str); _] = [
        (
            &binding,
            &subject("kind: User, name: jobpack-cleanup-pods"),
            "only to the cleanup account",
        ),
        (
            &binding,
            &subject("kind: ServiceAccount, name: default, namespace: jobpack-system"),
            "only to the cleanup account",
        ),
        (
            &binding,
            &subject("kind: ServiceAccount, name: jobpack-cleanup-pods, namespace: default"),
            "only to the cleanup account",
        ),
        (
            &role,
            "metadata: {labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}",
            "only its own labels",
        ),
        (&role, "metadata: {finalizers: [example.com/a]}", "only its own labels"),
        (
            &account,
            "metadata: {annotations: {eks.amazonaws.com/role-arn: a}}",
            "only its own labels",
        ),
        (
            &role,
            "rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]",
            "not currently held",
        ),
        (&rbac("clusterroles/jobpack-controller"), "rules: []", "403"),
    ];
    for (path, patch, words) in cases {
        let refusal = api.patch(path, &yaml(patch)).unwrap_err();
        assert!(refusal.contains(words), "{patch}: {refusal}");
    }
}
