//! Whole bursts: how few nodes they take, and how many starts a node sees at once.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::pods_with;
use crate::support::burst::{add_spot_among_others, create, settle, start};
use crate::support::pacing::{GATE, asking_for, gates_of, is_unschedulable, pod, teams};
use crate::support::wait_for;

fn counts(by_node: BTreeMap<String, usize>) -> Vec<usize> {
    by_node.into_values().collect()
}

#[test]
fn six_hundred_pods_take_fifteen_nodes_and_eight_starts_at_a_time() {
    let paced = start();
    let cluster = paced.cluster();
    cluster.add_nodes("node", 30, &json!({}));
    create(&paced, "plain", 600);
    assert_eq!(counts(settle(&paced, "plain", 600)), [40; 15]);
    let metric = |series| paced.controller().metric(series);
    paced.controller().wait_for_metric("jobpack_pace_nominations_total", 600.0);
    assert_eq!(metric("jobpack_pace_nominations_total{outcome=\"followed\"}"), 600.0);
    assert_eq!(metric("jobpack_pace_nominations_total{outcome=\"ignored\"}"), 0.0);
    assert_eq!(metric("jobpack_pace_wait_seconds_count"), 600.0);
    assert_eq!(metric("jobpack_pace_peak_node_starts"), 8.0);
    assert_eq!(metric("jobpack_api_errors_total"), 0.0);

    paced.clear(&teams());
    add_spot_among_others(cluster);
    create(&paced, "spot", 120);
    let by_node = settle(&paced, "spot", 120);
    assert!(by_node.keys().all(|node| node.starts_with("spot")), "{by_node:?}");
    assert_eq!(counts(by_node), [40; 3]);
}

#[test]
fn nodes_that_arrive_late_are_asked_for_and_not_flooded_even_if_the_leader_is_killed() {
    let mut paced = start();
    create(&paced, "plain", 160);
    paced.controller().wait_for_metric("jobpack_pace_waiting_pods{reason=\"node\"}", 160.0);
    wait_for("autoscalers to see every pod", || {
        let pods = pods_with(&paced, "case=plain");
        assert!(pods.iter().all(|pod| gates_of(pod) == [GATE]));
        pods.iter().all(is_unschedulable).then_some(())
    });
    let released = "jobpack_pace_releases_total";
    paced.cluster().add_nodes("first", 1, &json!({}));
    paced.controller().wait_for_metric(released, 16.0);

    let standby = paced.start_controller();
    standby.wait_until_ready();
    paced.cluster().add_nodes("later", 29, &json!({}));
    paced.controller().wait_for_metric(released, 56.0);
    assert_eq!(standby.metric(released) + standby.metric("jobpack_controller_leader"), 0.0);
    // Dropping it is SIGKILL, here amid writes.
    paced.controller = Some(standby);
    assert_eq!(counts(settle(&paced, "plain", 160)), [40; 4]);
    assert!(paced.controller().metric(released) > 0.0);
}

#[test]
fn base_nodes_fill_first_and_a_ceiling_holds_across_namespaces() {
    let paced = start();
    let cluster = paced.cluster();
    cluster.add_nodes("base", 1, &json!({}));
    cluster.add_nodes("burst", 1, &json!({"metadata": {"labels": {"turbo": "true"}}}));
    let on = |node: &str, cpu: &str| -> Value {
        pod("earlier", 0, &json!({"spec": {"nodeName": node, "containers": asking_for(cpu)}}))
    };
    let mut job = on("burst-0", "3");
    job["metadata"]["labels"]["group"] = "job".into();
    for earlier in [&job, &job, &job, &on("base-0", "8")] {
        cluster.api.create_pod("team-0", earlier).unwrap();
    }
    cluster.running_pods("case=earlier", 4);
    create(&paced, "base", 12);
    assert_eq!(settle(&paced, "base", 12), [("base-0".into(), 12)].into());
    create(&paced, "base", 12);
    assert_eq!(settle(&paced, "base", 24), [("base-0".into(), 20), ("burst-0".into(), 4)].into());

    // By their requests, all would fit these three nodes.
    paced.clear(&teams());
    cluster.add_nodes("node", 3, &json!({}));
    create(&paced, "ceiling", 100);
    cluster.running_pods("case=ceiling", 75);
    let placeholders = |count| {
        wait_for("the placeholders", || {
            let pods = pods_with(&paced, "jobpack.dev/placeholder");
            (pods.len() == count && pods.iter().all(is_unschedulable)).then_some(pods)
        })
    };
    assert_eq!(placeholders(1)[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "10");
    cluster.add_nodes("more", 3, &json!({}));
    assert_eq!(counts(settle(&paced, "ceiling", 100)), [25; 4]);
    placeholders(0);
}
