//! No pod waits longer than it can, and no node is flooded for that.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::burst::LIMIT;
use crate::support::cluster::Cluster;
use crate::support::kubelet::RUN_TIME;
use crate::support::pacing::{count_by_node, gates_of, is_unschedulable, path_of};
use crate::support::turn::Turn;
use crate::support::twins::{Side, Twins, wait_of};
use crate::support::{wait_for, yaml};

const SLOW_START_MS: u64 = 15_000;
const NEVER_MS: u64 = 3_600_000;

fn start() -> Twins {
    Twins::start(Cluster::start_with(Turn::heavy(), &[]), &json!({}))
}

#[test]
fn pods_get_their_nodes_in_time() {
    let twins = start();
    // By itself, since any change in the cluster can reorder the scheduler's queue.
    pods_with_no_gate_do_not_overtake(&twins);
    twins.check(&[
        airflow_gives_up_on_no_task,
        a_deadline_floods_no_node,
        another_namespaces_stuck_pods_hold_up_nobody,
        another_namespaces_missing_claims_hold_up_nobody,
        pods_with_no_gate_do_not_take_the_room_of_a_pod_that_queues,
        luigi_never_sees_a_gate,
    ]);
}

fn airflow_gives_up_on_no_task(twins: &Twins) {
    let [without, with] = twins.play("airflow", |side| {
        side.add_nodes("node", 10, "");
        let labels = "metadata: {ownerReferences: null, labels: {kubernetes_pod_operator: 'True'}}";
        side.create(100, &side.job("task", "100m", SLOW_START_MS, labels));
        let in_time = Duration::from_secs(120) - Duration::from_millis(SLOW_START_MS);
        let late = side.bound("task").iter().filter(|pod| wait_of(pod) > in_time).count();
        (late, side.most_starts())
    });
    assert_eq!((without.0, with.0), (0, 0));
    assert!(with.1 <= without.1.max(2 * LIMIT), "{with:?} {without:?}");
}

fn a_deadline_floods_no_node(twins: &Twins) {
    let [without, with] = twins.play("deadline", |side| {
        side.add_nodes("node", 10, "");
        let deadline = "spec: {activeDeadlineSeconds: 300}";
        side.create(100, &side.job("task", "100m", SLOW_START_MS, deadline));
        side.bound("task");
        side.most_starts()
    });
    assert!(with <= without.max(2 * LIMIT), "{with} starts, and {without} without jobpack");
}

/// Whether a new pod gets a free start slot, or has none to wait for.
fn starts_at_once(side: &Side<'_>) -> bool {
    side.create(1, &side.job("next", "100m", 0, ""));
    let why = &side.bound("next")[0]["metadata"]["annotations"]["jobpack.dev/released"];
    *why == if side.has_jobpack { "nominated".into() } else { Value::Null }
}

fn another_namespaces_stuck_pods_hold_up_nobody(twins: &Twins) {
    let outcomes = twins.play("stuck", |side| {
        side.add_nodes("node", 2, "");
        for node in [0, 1].map(|index| side.node("node", index)) {
            let stuck = side.job("stuck", "100m", NEVER_MS, &format!("spec: {{nodeName: {node}}}"));
            side.create_for_neighbour(LIMIT, &stuck);
        }
        let since = Timestamp::now() - SignedDuration::from_mins(2);
        let bound = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": since});
        for pod in side.neighbours_pods("stuck") {
            let status = json!({"status": {"conditions": [bound]}});
            side.api.patch(&format!("{}/status", path_of(&pod)), &status).unwrap();
        }
        starts_at_once(side)
    });
    assert_eq!(outcomes, [true, true]);
}

fn another_namespaces_missing_claims_hold_up_nobody(twins: &Twins) {
    let outcomes = twins.play("claims", |side| {
        side.add_nodes("node", 2, "");
        let claim = "spec: {resourceClaims: [{name: gpu, resourceClaimName: missing}]}";
        side.create_for_neighbour(24, &side.job("claim", "1", 0, claim));
        let at_once = starts_at_once(side);
        wait_for("the claims' pods to be released", || {
            side.neighbours_pods("claim").iter().all(|pod| gates_of(pod).is_empty()).then_some(())
        });
        // They keep no room either.
        side.create(2, &side.job("large", "15", 0, ""));
        (at_once, count_by_node(&side.bound("large")).len())
    });
    assert_eq!(outcomes, [(true, 2), (true, 2)]);
}

fn executor(side: &Side<'_>) -> Value {
    let metadata = "metadata: {ownerReferences: null, labels: {spark-role: executor}}";
    side.job("executor", "1", 0, metadata)
}

fn wait_until_refused(side: &Side<'_>, job: &str) {
    wait_for("the scheduler to refuse them", || {
        let is_refused = |pod: &Value| is_unschedulable(pod) && gates_of(pod).is_empty();
        side.pods(job).iter().all(is_refused).then_some(())
    });
}

fn count_bound(side: &Side<'_>, job: &str) -> usize {
    side.pods(job).iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count()
}

fn pods_with_no_gate_do_not_overtake(twins: &Twins) {
    // One side after the other, since a new node or a deleted pod on either reorders the scheduler's queue.
    let outcomes = [false, true].map(|has_jobpack| {
        let side = &twins.side("overtake", has_jobpack);
        side.add_nodes("node", 1, "");
        let on_the_node = format!("spec: {{nodeName: {}}}", side.node("node", 0));
        side.create(1, &side.job("ends", "4", 0, &on_the_node));
        side.create(1, &side.job("stays", "12", 0, &on_the_node));
        side.create(4, &side.job("first", "1", 0, ""));
        wait_until_refused(side, "first");
        side.create(12, &executor(side));
        wait_until_refused(side, "executor");
        side.api
            .delete(&format!("{}?gracePeriodSeconds=0", path_of(&side.pods("ends")[0])))
            .unwrap();
        wait_for("the room to be taken", || {
            let counts = ["first", "executor"].map(|job| count_bound(side, job));
            (counts[0] + counts[1] == 4).then_some(counts[0])
        })
    });
    assert_eq!(outcomes, [4, 4]);
}

fn pods_with_no_gate_do_not_take_the_room_of_a_pod_that_queues(twins: &Twins) {
    let outcomes = twins.play("reserve", |side| {
        side.add_nodes("node", 1, "");
        let on_the_node = format!("spec: {{nodeName: {}}}", side.node("node", 0));
        side.create(2 * LIMIT, &side.job("slow", "500m", NEVER_MS, &on_the_node));
        side.create(1, &side.job("first", "8", 0, ""));
        wait_for("it to have a node, or a claim to one", || {
            let pod = &side.pods("first")[0];
            let node = [&pod["spec"]["nodeName"], &pod["status"]["nominatedNodeName"]];
            node.iter().any(|name| name.is_string()).then_some(())
        });
        side.create(2, &executor(side));
        (side.bound("first").len(), count_bound(side, "executor"))
    });
    assert_eq!(outcomes, [(1, 0), (1, 0)]);
}

fn luigi_never_sees_a_gate(twins: &Twins) {
    let gates = twins.play("luigi", |side| {
        side.add_nodes("node", 1, "");
        let name = "sum-20270102030405-0123456789abcdef";
        let pod = side.api.create_pod(&side.name, &side.job(name, "1", 0, "")).unwrap();
        side.bound(name);
        gates_of(&pod).len()
    });
    assert_eq!(gates, [0, 0]);
}

/// Both Jobs run at the same time, so that a busy machine slows both alike.
#[test]
fn a_job_of_short_tasks_takes_at_most_half_as_long_again() {
    let twins = start();
    let [without, with] = twins.play("short", |side| {
        side.add_nodes("node", 10, "");
        let mut template = side.job("short", "100m", 2000, "metadata: {ownerReferences: null}");
        template["metadata"]["annotations"][RUN_TIME] = "2000".into();
        let mut job = yaml("{metadata: {name: short}, spec: {completions: 150, parallelism: 50}}");
        job["spec"]["template"] =
            json!({"metadata": template["metadata"], "spec": template["spec"]});
        let (jobs, begun) =
            (format!("/apis/batch/v1/namespaces/{}/jobs", side.name), Instant::now());
        side.api.create(&jobs, &job).unwrap();
        wait_for("the Job to end", || {
            let status = &side.api.get(&format!("{jobs}/short")).unwrap()["status"];
            (status["succeeded"] == 150).then(|| begun.elapsed())
        })
    });
    println!("{with:?} with jobpack, and {without:?} without");
    assert!(with <= without.mul_f64(1.5));
}
