//! What people are shown of a pod that waits.

use serde_json::{Value, json};

use super::{create, run, wait_until_described, why_released};
use crate::support::cluster::Cluster;
use crate::support::pacing::{Paced, asking_for, pod};
use crate::support::{list, yaml};

#[test]
fn a_waiting_pod_says_why_and_until_when_and_the_commands_list_it() {
    let paced =
        Paced::on(Cluster::start(), &yaml("job: {pace: {maxStartingPerNode: 1}}"), &json!({}));
    paced.cluster().add_nodes("node", 1, &json!({}));
    why_released(&paced, &create(&paced, &pod("job", 3_600_000, &json!({}))));
    let cases = [
        ("large", json!({"containers": asking_for("99")}), "until a node has room", "node"),
        ("next", json!({}), "until fewer pods are starting", "start"),
        (
            "queued",
            yaml("schedulingGates: [{name: example.com/a}]"),
            "other scheduling gates",
            "other_gates",
        ),
    ];
    let pods = cases.each_ref().map(|(name, spec, ..)| {
        create(&paced, &pod("job", 0, &json!({"metadata": {"name": name}, "spec": spec})))
    });
    for (pod, (_, _, words, reason)) in pods.iter().zip(&cases) {
        let created: jiff::Timestamp =
            pod["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
        let due =
            format!("released by {} at the latest", created + jiff::SignedDuration::from_mins(10));
        let described = wait_until_described(&paced, pod, words);
        // A pod that no node has room for keeps its turn, however long that takes.
        assert_eq!(described.contains(&due), *reason != "node", "{described}");
    }

    for command in ["status", "report"] {
        let all: Value =
            serde_json::from_str(run(&paced, &format!("{command} -o json")).text()).unwrap();
        let listed =
            list(&all["waitingPods"]).iter().map(|it| json!([it["pods"][0]["name"], it["reason"]]));
        assert_eq!(
            Vec::from_iter(listed),
            cases.each_ref().map(|(name, .., reason)| json!([name, reason]))
        );
        let table = run(&paced, command);
        assert!(
            table.text().contains("1 pod has waited for a node, for up to "),
            "{}",
            table.stdout
        );
        assert!(
            table.stdout.contains(": default/large.\n") && table.stderr.is_empty(),
            "{}",
            table.stderr
        );
    }
    let events = paced.cluster().api.get("/api/v1/events?fieldSelector=reason=Paced").unwrap();
    assert_eq!(list(&events["items"]).len(), 3);
}
