//! Pods that do not simply wait their turn, and a scheduler that does not do as it is asked.

use serde_json::{Value, json};

use super::{create, current, path_of, pods_with, why_released};
use crate::support::cluster::Cluster;
use crate::support::pacing::{
    GATE, Paced, asking_for, create_burst, gates_of, is_unschedulable, pod,
};
use crate::support::{wait_for, yaml};

const NEVER_MS: u64 = 3_600_000;

#[test]
fn pods_leave_the_queue_by_other_doors() {
    let policies = yaml("{one: {pace: {maxStartingPerNode: 1}}, brief: {pace: {maxWait: 2s}}}");
    let paced =
        Paced::on(Cluster::start(), &policies, &json!({"controller": {"startTimeout": "3s"}}));
    for case in [
        limits_on_the_wait_release_a_pod_that_has_no_node,
        a_stuck_pod_gives_up_its_place,
        another_gate_is_kept_and_takes_no_place,
        another_schedulers_pod_is_not_nominated,
        a_pod_whose_claim_is_missing_is_not_hidden_from_autoscalers,
        a_pod_that_can_preempt_is_not_held,
        a_refused_nomination_does_not_hide_a_pod_from_autoscalers,
        ignored_nominations_slow_the_releases_down,
    ] {
        case(&paced);
        paced.clear(&["default"]);
    }
}

fn with_spec(spec: &Value) -> Value {
    pod("one", 0, &json!({"spec": spec}))
}

fn limits_on_the_wait_release_a_pod_that_has_no_node(paced: &Paced) {
    let patient = create(paced, &with_spec(&json!({})));
    let brief = create(paced, &pod("brief", 0, &json!({"spec": {"nodeSelector": {"a": "b"}}})));
    // Of the pods that want the same nodes, only one would be sent to find out whether there are any.
    let spec = json!({"activeDeadlineSeconds": 20, "nodeSelector": {"a": "c"}});
    let own_deadline = create(paced, &with_spec(&spec));
    let soon = jiff::Timestamp::now().checked_add(jiff::SignedDuration::from_secs(20)).unwrap();
    let mut step = with_spec(&json!({"nodeSelector": {"a": "d"}}));
    step["spec"]["containers"][0]["env"] =
        json!([{"name": "ARGO_DEADLINE", "value": soon.to_string()}]);
    let step = create(paced, &step);
    let job = yaml(
        "{metadata: {name: timed}, spec: {activeDeadlineSeconds: 40, template: {
          metadata: {labels: {case: one}},
          spec: {restartPolicy: Never, nodeSelector: {a: e}, containers: [{name: a, image: a}]}}}}",
    );
    let jobs = "/apis/batch/v1/namespaces/default/jobs";
    paced.cluster().api.create(jobs, &job).unwrap();
    let of_job = wait_for("the Job's pod", || pods_with(paced, "job-name=timed").pop());

    let reasons = [&brief, &own_deadline, &step, &of_job].map(|pod| why_released(paced, pod));
    assert_eq!(reasons, ["max_wait", "deadline", "deadline", "deadline"]);
    assert_eq!(gates_of(&current(paced, &patient)), [GATE]);
    paced.cluster().api.delete(&format!("{jobs}/timed?propagationPolicy=Background")).unwrap();
}

fn a_stuck_pod_gives_up_its_place(paced: &Paced) {
    paced.cluster().add_nodes("node", 1, &json!({}));
    let stuck = create(paced, &pod("one", NEVER_MS, &json!({})));
    assert_eq!(why_released(paced, &stuck), "nominated");
    let waiting = yaml(
        "status: {containerStatuses: [{name: app, state: {waiting: {reason: ImagePullBackOff}}}]}",
    );
    paced.cluster().api.patch(&format!("{}/status", path_of(&stuck)), &waiting).unwrap();
    assert_eq!(why_released(paced, &create(paced, &with_spec(&json!({})))), "nominated");
    assert_eq!(current(paced, &stuck)["status"]["phase"], "Pending");
    paced.controller().wait_for_metric(r#"jobpack_pace_start_timeouts_total{reason="stuck"}"#, 1.0);
}

fn another_gate_is_kept_and_takes_no_place(paced: &Paced) {
    paced.cluster().add_nodes("node", 1, &json!({}));
    let theirs = json!({"schedulingGates": [{"name": "example.com/quota"}]});
    let held = create(paced, &with_spec(&theirs));
    let overdue = create(paced, &pod("brief", 0, &json!({"spec": theirs})));
    assert_eq!(why_released(paced, &create(paced, &with_spec(&json!({})))), "nominated");
    assert_eq!(why_released(paced, &overdue), "max_wait");
    assert_eq!(gates_of(&current(paced, &overdue)), ["example.com/quota"]);
    assert_eq!(gates_of(&current(paced, &held)), ["example.com/quota", GATE]);

    let only_ours = json!({"spec": {"schedulingGates": [{"name": GATE}]}});
    paced.cluster().api.patch(&path_of(&held), &only_ours).unwrap();
    assert_eq!(why_released(paced, &held), "nominated");
}

fn another_schedulers_pod_is_not_nominated(paced: &Paced) {
    paced.cluster().add_nodes("node", 1, &json!({}));
    let pod = create(paced, &with_spec(&json!({"schedulerName": "other"})));
    assert_eq!(why_released(paced, &pod), "unmodelled");
    assert_eq!(current(paced, &pod)["status"]["nominatedNodeName"], Value::Null);
}

fn a_pod_whose_claim_is_missing_is_not_hidden_from_autoscalers(paced: &Paced) {
    paced.cluster().add_nodes("node", 1, &json!({}));
    let claim = json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}]});
    let first = create(paced, &with_spec(&claim));
    assert_eq!(why_released(paced, &first), "nominated");
    let second = create(paced, &with_spec(&claim));
    for pod in [&first, &second] {
        wait_for("autoscalers to see it", || is_unschedulable(&current(paced, pod)).then_some(()));
    }
    assert_eq!(why_released(paced, &create(paced, &with_spec(&json!({})))), "nominated");
    assert_eq!(gates_of(&current(paced, &second)), [GATE]);
}

fn a_pod_that_can_preempt_is_not_held(paced: &Paced) {
    let cluster = paced.cluster();
    cluster.kubectl(&["create", "priorityclass", "urgent", "--value=100"], "").text();
    cluster.add_nodes("node", 1, &json!({}));
    let whole_node = |class: Value| {
        with_spec(&json!({"containers": asking_for("16"), "priorityClassName": class}))
    };
    let victim = create(paced, &whole_node(Value::Null));
    cluster.running_pods("case=one", 1);
    let equal = create(paced, &whole_node(Value::Null));
    wait_for("a mark", || is_unschedulable(&current(paced, &equal)).then_some(()));
    assert_eq!(why_released(paced, &create(paced, &whole_node("urgent".into()))), "preempts");
    wait_for("the scheduler to preempt", || {
        current(paced, &victim)["metadata"]["deletionTimestamp"].is_string().then_some(())
    });
}

/// The plan does not read other pods' anti-affinity, so it sends pods where the scheduler will not.
fn add_repelling_nodes(paced: &Paced, count: usize) {
    paced.cluster().add_nodes("full", count, &json!({}));
    let repel = yaml(
        "podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
          {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {case: one}}}]}",
    );
    for node in (0..count).map(|index| format!("full-{index}")) {
        let spec = json!({"nodeName": node, "affinity": repel, "containers": asking_for("8")});
        create(paced, &pod("loner", 0, &json!({"spec": spec})));
    }
    paced.cluster().running_pods("case=loner", count);
}

fn a_refused_nomination_does_not_hide_a_pod_from_autoscalers(paced: &Paced) {
    let class = ["create", "priorityclass", "polite", "--preemption-policy=Never"];
    paced.cluster().kubectl(&class, "").text();
    add_repelling_nodes(paced, 1);
    let pod = create(paced, &with_spec(&json!({"priorityClassName": "polite"})));
    assert_eq!(why_released(paced, &pod), "nominated");
    wait_for("autoscalers to see it", || is_unschedulable(&current(paced, &pod)).then_some(()));
}

fn ignored_nominations_slow_the_releases_down(paced: &Paced) {
    let cluster = paced.cluster();
    add_repelling_nodes(paced, 8);
    cluster.add_nodes("open", 1, &json!({}));
    create_burst(cluster, &["default".into()], 10, &with_spec(&json!({})));
    let pods = cluster.running_pods("case=one", 10);
    assert!(pods.iter().all(|pod| pod["spec"]["nodeName"] == "open-0"));
    paced.controller().wait_for_log("Slowing down");
    paced.controller().wait_for_metric("jobpack_pace_nominations_total{outcome=\"ignored\"}", 6.0);
}
