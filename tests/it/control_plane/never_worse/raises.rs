//! A raise keeps no pod from a node.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::installation::NAMESPACE;
use crate::support::metrics_api::MEMORY;
use crate::support::pacing::path_of;
use crate::support::plain::LEARNED;
use crate::support::twins::{Side, Twins, cpu_of};
use crate::support::{wait_for, yaml};

#[test]
fn every_pod_runs_that_ran_without_jobpack() {
    Twins::measured(Cluster::start(), &json!({})).check(&[
        a_gang_is_not_raised,
        jobs_that_use_what_they_ask_for_run_in_one_wave,
        a_job_that_takes_any_idle_core_fits_beside_its_launcher,
        a_job_that_is_tied_to_a_node_by_affinity_runs,
        a_job_that_is_tied_to_a_node_by_a_volume_runs,
        the_controller_may_resize_a_pod_only_as_the_webhook_allowed,
        a_raise_preempts_nobody,
        raises_hold_up_no_other_namespace,
        a_job_that_asks_for_nothing_fits_a_full_node,
        one_odd_run_does_not_hold_up_the_next_burst,
    ]);
}

/// The CPU that the pod was created with, and that it has once it is on a node.
fn asks_and_gets(side: &Side<'_>, pod: &Value) -> [String; 2] {
    let created = side.api.create_pod(&side.name, pod).unwrap();
    let bound = side.bound(pod["metadata"]["labels"]["case"].as_str().unwrap());
    [&created, &bound[0]].map(|pod| cpu_of(pod).into())
}

fn a_gang_is_not_raised(twins: &Twins) {
    let asked = twins.play("gang", |side| {
        side.add_nodes("node", 2, "");
        let group = "metadata: {labels: {scheduling.x-k8s.io/pod-group: train}}";
        let worker = side.job_using("worker", "7", 7900, group);
        [(); 2].map(|()| cpu_of(&side.run(4, &worker)[0]).to_owned())
    });
    assert_eq!(asked, [["7"; 2]; 2]);
}

fn jobs_that_use_what_they_ask_for_run_in_one_wave(twins: &Twins) {
    let asked = twins.play("wave", |side| {
        side.add_nodes("node", 1, "");
        let pod = side.job_using("task", "1", 950, "");
        [(); 2].map(|()| cpu_of(&side.run(16, &pod)[0]).to_owned())
    });
    assert_eq!(asked, [["1"; 2]; 2]);
}

fn a_job_that_takes_any_idle_core_fits_beside_its_launcher(twins: &Twins) {
    let asked = twins.play("greedy", |side| {
        side.add_nodes("node", 1, "");
        let greedy = side.job_using("greedy", "1", 16_000, "");
        side.run(1, &greedy);
        side.create(1, &side.job_using("launcher", "100m", 10, ""));
        side.bound("launcher");
        asks_and_gets(side, &greedy)
    });
    assert_eq!(asked, [["1", "1"], ["16", "1"]]);
}

/// Of the neighbour, on the first node.
fn add_service(side: &Side<'_>, cpu: &str) {
    let node = side.node("node", 0);
    let fields = format!(
        "metadata: {{ownerReferences: null}}, spec: {{nodeName: {node}, restartPolicy: Always}}"
    );
    side.create_for_neighbour(1, &side.job_using("service", cpu, 500, &fields));
}

/// Teaches that the job uses 4 CPUs, and then leaves it 1.2 on the first of two nodes.
fn tied_job(side: &Side<'_>, tie: &str) -> [String; 2] {
    side.add_nodes("node", 2, "");
    side.run(1, &side.job_using("tied", "1", 4000, ""));
    add_service(side, "14800m");
    asks_and_gets(side, &side.job_using("tied", "1", 4000, tie))
}

fn only_the_first_node(side: &Side<'_>) -> String {
    let node = side.node("node", 0);
    format!(
        "{{nodeSelectorTerms: [{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}]}}"
    )
}

fn a_job_that_is_tied_to_a_node_by_affinity_runs(twins: &Twins) {
    let [without, with] = twins.play("affinity", |side| {
        let required = format!(
            "requiredDuringSchedulingIgnoredDuringExecution: {}",
            only_the_first_node(side)
        );
        tied_job(side, &format!("spec: {{affinity: {{nodeAffinity: {{{required}}}}}}}"))
    });
    assert_eq!([&without[1], &with[1]], ["1", "1"], "{with:?}");
}

fn a_job_that_is_tied_to_a_node_by_a_volume_runs(twins: &Twins) {
    let [without, with] = twins.play("volume", |side| {
        let (name, node) = (&side.name, only_the_first_node(side));
        let volume = yaml(&format!(
            "{{metadata: {{name: {name}}}, spec: {{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], \
             local: {{path: /data}}, nodeAffinity: {{required: {node}}}}}}}"
        ));
        let claim = yaml(&format!(
            "{{metadata: {{name: data, annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, spec: {{volumeName: {name}, \
             accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}"
        ));
        side.api.create("/api/v1/persistentvolumes", &volume).unwrap();
        side.api.create(&format!("/api/v1/namespaces/{name}/persistentvolumeclaims"), &claim).unwrap();
        tied_job(side, "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}")
    });
    assert_eq!([&without[1], &with[1]], ["1", "1"], "{with:?}");
}

/// Teaches the pod's row, and then gives a neighbour's service this much of the only node.
fn squeeze(side: &Side<'_>, pod: &Value, cpu: &str) -> [String; 2] {
    side.add_nodes("node", 1, "");
    side.run(1, pod);
    add_service(side, cpu);
    asks_and_gets(side, pod)
}

fn a_raise_preempts_nobody(twins: &Twins) {
    let is_preempted = twins.play("preempt", |side| {
        let class = json!({"metadata": {"name": side.name}, "value": 1000});
        side.api.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).unwrap();
        squeeze(
            side,
            &side.job_using(
                "task",
                "1",
                4000,
                &format!("spec: {{priorityClassName: {}}}", side.name),
            ),
            "13",
        );
        side.neighbours_pods("service")[0]["metadata"]["deletionTimestamp"].is_string()
    });
    assert_eq!(is_preempted, [false; 2]);
}

fn a_job_that_asks_for_nothing_fits_a_full_node(twins: &Twins) {
    let asked =
        twins.play("nothing", |side| squeeze(side, &side.job_using("task", "0", 500, ""), "16"));
    assert_eq!(asked, [["0", "0"], ["575m", "0"]]);
}

fn raises_hold_up_no_other_namespace(twins: &Twins) {
    let bound = twins.play("bystander", |side| {
        side.add_nodes("node", 1, "");
        let pod = side.job_using("task", "1", 4000, "");
        side.run(1, &pod);
        side.create(3, &pod);
        side.bound("task");
        let short = "metadata: {annotations: {jobpack.dev/expected-duration: 20s}}";
        side.create_for_neighbour(1, &side.job_using("other", "3", 500, short));
        wait_for("the neighbour's pod to get a node", || {
            side.neighbours_pods("other")[0]["spec"]["nodeName"].as_str().map(drop)
        });
        side.bound("task").len()
    });
    assert_eq!(bound, [3, 3]);
}

fn one_odd_run_does_not_hold_up_the_next_burst(twins: &Twins) {
    let bound = twins.play("odd", |side| {
        side.add_nodes("node", 1, "");
        side.run(
            1,
            &side.job_using(
                "task",
                "1",
                10_000,
                &format!("metadata: {{annotations: {{{MEMORY}: '36000'}}}}"),
            ),
        );
        side.create(10, &side.job_using("task", "1", 300, ""));
        side.bound("task").len()
    });
    assert_eq!(bound, [10, 10]);
}

fn the_controller_may_resize_a_pod_only_as_the_webhook_allowed(twins: &Twins) {
    let allowed = twins.play("confined", |side| {
        side.add_nodes("node", 1, "");
        let pod = side.job_using("task", "1", 4000, "");
        side.run(1, &pod);
        asks_and_gets(side, &pod);
        let path = format!("{}/resize?dryRun=All", path_of(&side.pods("task")[0]));
        let controller = side.api.acting_as(NAMESPACE, "jobpack-controller");
        ["requests: {cpu: '1'}", "requests: {cpu: '2'}", "requests: {cpu: '1'}, limits: {cpu: '1'}"].map(|resources| {
            let patch = yaml(&format!("spec: {{containers: [{{name: app, image: 'app:1', resources: {{{resources}}}}}]}}"));
            let refusal = controller.patch(&path, &patch).err();
            assert!(refusal.as_ref().is_none_or(|it| it.contains("jobpack may resize")), "{refusal:?}");
            refusal.is_none()
        })
    });
    // Without jobpack, the first changes nothing.
    assert_eq!(allowed, [[true, false, false]; 2]);
}

/// By itself, since the kinds of node are the whole cluster's.
#[test]
fn a_job_that_was_raised_for_a_pool_that_is_gone_runs() {
    let asked = Twins::measured(Cluster::start(), &json!({})).play("pool", |side| {
        side.add_nodes("large", 1, "metadata: {labels: {size: large}}");
        let pod = side.job_using("task", "1", 8000, "");
        side.run(1, &pod);
        side.api.delete(&format!("/api/v1/nodes/{}", side.node("large", 0))).unwrap();
        side.add_nodes("small", 1, "status: {allocatable: {cpu: '4'}}");
        asks_and_gets(side, &pod)
    });
    assert_eq!(asked, [["1", "1"], ["9200m", "1"]]);
}

#[test]
fn where_a_resize_is_refused_a_learned_row_raises_nothing() {
    let cluster = Cluster::start();
    let refusal = "
        {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: no-resize}, spec: {
          matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [pods/resize]}]},
          validations: [{expression: 'false'}]}}\n---
        {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: no-resize},
          spec: {policyName: no-resize, validationActions: [Deny]}}";
    for document in refusal.split("---") {
        cluster.kubectl(&["create", "-f", "-"], &yaml(document.trim()).to_string()).text();
    }
    let asked = Twins::measured(cluster, &json!({})).play("refused", |side| {
        side.add_nodes("node", 1, "");
        let greedy = side.job_using("greedy", "1", 16_000, "");
        side.create(1, &side.job_using("launcher", "100m", 10, ""));
        wait_for("the controller to find out", || {
            side.api.get(LEARNED).ok().filter(|it| it["data"]["no-resize"].is_string())
        });
        side.run(1, &greedy);
        asks_and_gets(side, &greedy)
    });
    assert_eq!(asked, [["1"; 2]; 2]);
}
