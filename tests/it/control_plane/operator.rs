//! The questions that an operator asks of a plain install. The tests play Cluster Autoscaler's part.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::command::{Finished, finish, jobpack, jobpack_command};
use crate::support::installation::NAMESPACE;
use crate::support::pacing::{AT_ITS_MAXIMUM, gates_of, is_unschedulable, refuse_a_node};
use crate::support::twins::{Side, Twins, cpu_of};
use crate::support::{list, wait_for, yaml};

fn run(side: &Side<'_>, args: &str, stdin: &str) -> Finished {
    let kubeconfig = &side.twins.installation.cluster.kubeconfig;
    jobpack(&Vec::from_iter(args.split(' ').chain(["--kubeconfig", kubeconfig])), stdin)
}

fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

#[track_caller]
fn assert_says(text: &str, all: &[&str]) {
    all.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

#[test]
fn the_commands_say_what_jobpack_did_what_that_cost_and_why_pods_wait() {
    let twins = Twins::measured(Cluster::start(), &json!({}));
    explain_preview_and_cost_agree_with_the_cluster(&twins.side("sized", true));
    the_autoscalers_reason_is_relayed(&twins.side("full", true));
    one_namespace_can_be_released_or_turned_off(&twins.side("night", true));
    a_preference_is_asked_for_until_the_autoscaler_refuses(&twins.side("prefers", true));
}

fn explain_preview_and_cost_agree_with_the_cluster(side: &Side<'_>) {
    side.add_nodes("node", 1, "");
    let pod = side.job_using("rollup", "100m", 400, "");
    side.run(1, &pod);
    side.create(1, &pod);
    let bound = side.bound("rollup").remove(0);
    assert_says(
        run(side, &format!("explain {} -n {}", name_of(&bound), side.name), "").text(),
        &[
            "under the policy jobs.",
            "app asked for 100m cpu, and has 460m.",
            "The row rollup gives app 460m of cpu. That rests on 1 run",
            "since a node had room and a free start slot.",
            "+ binPack    label group=job",
            "app cpu 100m -> 460m",
        ],
    );
    let preview = run(
        side,
        &format!("preview - -o json --default-namespace {}", side.name),
        &pod.to_string(),
    );
    assert_eq!(cpu_of(&preview.json()), cpu_of(&bound));

    let bill = wait_for("the ledger", || {
        Some(run(side, "cost -o json --price 2", "")).filter(|it| it.code == Some(0))
    })
    .json();
    let figure = |name: &str| bill["total"][name].as_f64().unwrap();
    assert!(
        (figure("used") + figure("unused") + figure("idle") - figure("cost") / 2.0).abs() < 1e-9,
        "{bill}"
    );
    assert!(figure("idle") > 20.0 * figure("used"), "{bill}");
    assert_eq!(bill["workloads"][0]["name"], format!("{}/rollup", side.name));
    assert_says(run(side, "cost", "").text(), &["No saving can be measured", &side.name]);
    let series =
        format!(r#"jobpack_cost_node_seconds_total{{job_namespace="{}",part="used"#, side.name);
    assert!(side.twins.controller.metric(&series) > 0.0);
}

fn wait_until_marked(side: &Side<'_>, job: &str) -> Vec<Value> {
    wait_for("marks", || Some(side.pods(job)).filter(|pods| pods.iter().all(is_unschedulable)))
}

fn the_autoscalers_reason_is_relayed(side: &Side<'_>) {
    side.create(1, &side.job("stuck", "1", 0, ""));
    let pod = wait_until_marked(side, "stuck").remove(0);
    refuse_a_node(side.api, &pod);
    let said = format!("Cluster Autoscaler said: {AT_ITS_MAXIMUM}");
    assert_says(run(side, "status", "").text(), &["1 pod has waited for a node", &said]);
    assert_says(
        run(side, &format!("explain pod/{} -n {}", name_of(&pod), side.name), "").text(),
        &["It has waited", &said],
    );
    let cluster = &side.twins.installation.cluster;
    let later = cluster
        .scratch
        .write("clock", (jiff::Timestamp::now() + jiff::SignedDuration::from_mins(2)).to_string());
    let mut doctor = jobpack_command(&["doctor", "--kubeconfig", &cluster.kubeconfig]);
    let found = finish(doctor.env("JOBPACK_TEST_CLOCK", later), "");
    assert_says(&found.stdout, &["warning[no-scale-up]", &said]);
    cluster.delete_pods(&side.name);
}

fn one_namespace_can_be_released_or_turned_off(side: &Side<'_>) {
    let pod = side.job("night", "1", 0, "metadata: {annotations: {jobpack.dev/start-within: 2h}}");
    side.create(3, &pod);
    side.create_for_neighbour(3, &pod);
    let gated = |pods: Vec<Value>| pods.iter().filter(|pod| !gates_of(pod).is_empty()).count();
    assert_eq!(run(side, &format!("release --all -n {NAMESPACE}"), "").code, Some(2));
    assert_says(
        &run(side, &format!("release --all -n {}", side.name), "").stderr,
        &["Released 3 pods in"],
    );
    assert_eq!([side.pods("night"), side.neighbours_pods("night")].map(gated), [0, 3]);

    let off = yaml("metadata: {labels: {jobpack.dev/enabled: 'false'}}");
    side.api.patch(&format!("/api/v1/namespaces/{}", side.neighbour), &off).unwrap();
    wait_for("the releases", || {
        let why =
            |pod: &Value| pod["metadata"]["annotations"]["jobpack.dev/released"] == "disabled";
        side.neighbours_pods("night").iter().all(why).then_some(())
    });
    wait_for("status to show the released pods, which still have no node", || {
        run(side, "status", "").text().contains("6 pods have waited for a node").then_some(())
    });
}

fn a_preference_is_asked_for_until_the_autoscaler_refuses(side: &Side<'_>) {
    let status = yaml("{metadata: {name: cluster-autoscaler-status}, data: {status: running}}");
    side.api.create("/api/v1/namespaces/kube-system/configmaps", &status).unwrap();
    let preference = "spec: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: \
        [{weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [fast]}]}}]}}}";
    side.create(1, &side.job("picky", "1", 0, preference));
    let placeholders =
        format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=jobpack.dev/placeholder");
    let placeholder = wait_for("a placeholder", || {
        let found = list(&side.api.get(&placeholders).unwrap()["items"]).first().cloned();
        found.filter(|it| is_unschedulable(it) && !is_unschedulable(&side.pods("picky")[0]))
    });
    let required = &placeholder["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(required["nodeSelectorTerms"][0]["matchExpressions"][0]["key"], "disk");
    refuse_a_node(side.api, &placeholder);
    wait_until_marked(side, "picky");
}
