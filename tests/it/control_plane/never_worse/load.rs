//! Packing overloads no node, and nobody's claims unpack another's pods.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::metrics_api::MEMORY;
use crate::support::pacing::count_by_node;
use crate::support::turn::Turn;
use crate::support::twins::{Twins, cpu_of};

const LONG: &str = "jobpack.dev/expected-duration: 2h";

fn most_on_a_node(pods: &[Value]) -> usize {
    count_by_node(pods).into_values().max().unwrap()
}

#[test]
fn pods_that_use_more_than_they_ask_for_overload_no_node() {
    Twins::measured(Cluster::start_with(Turn::heavy(), &[]), &json!({})).check(&[
        a_first_burst_has_the_cpu_that_it_uses,
        memory_counts_though_it_is_not_sized,
        one_light_run_is_not_trusted,
    ]);
}

fn a_first_burst_has_the_cpu_that_it_uses(twins: &Twins) {
    let most = twins.play("cpu", |side| {
        side.add_nodes("node", 6, "");
        side.create(120, &side.job_using("first", "100m", 400, ""));
        most_on_a_node(&side.bound("first"))
    });
    assert!(most.iter().all(|pods| pods * 400 <= 16_000), "{most:?}");
}

fn memory_counts_though_it_is_not_sized(twins: &Twins) {
    let most = twins.play("memory", |side| {
        side.add_nodes("node", 5, "");
        let uses = format!("metadata: {{annotations: {{{MEMORY}: '4096'}}}}");
        let pod = side.job_using("render", "100m", 100, &uses);
        [(); 2].map(|()| most_on_a_node(&side.run(40, &pod)))
    });
    assert!(most.as_flattened().iter().all(|pods| pods * 4 <= 64), "{most:?}");
}

fn one_light_run_is_not_trusted(twins: &Twins) {
    let most = twins.play("grows", |side| {
        side.add_nodes("node", 4, "");
        side.run(1, &side.job_using("task", "500m", 300, ""));
        side.create(24, &side.job_using("task", "500m", 1500, ""));
        most_on_a_node(&side.bound("task"))
    });
    assert!(most.iter().all(|pods| pods * 1500 <= 16_000), "{most:?}");
}

#[test]
fn without_a_metrics_api_every_pod_runs_and_is_placed_by_what_it_says() {
    Twins::start(Cluster::start(), &json!({})).check(&[
        a_second_run_starts_as_the_first_did,
        a_sized_empty_dir_counts_against_the_disk,
        another_namespaces_claims_unpack_nobody,
    ]);
}

fn a_second_run_starts_as_the_first_did(twins: &Twins) {
    let asked = twins.play("blind", |side| {
        side.add_nodes("node", 1, "");
        let pod = side.job_using("task", "1", 4000, "");
        [(); 2].map(|()| cpu_of(&side.run(16, &pod)[0]).to_owned())
    });
    assert_eq!(asked, [["1"; 2]; 2]);
}

fn a_sized_empty_dir_counts_against_the_disk(twins: &Twins) {
    let most = twins.play("disk", |side| {
        side.add_nodes("node", 4, "status: {allocatable: {ephemeral-storage: 100Gi}}");
        let scratch = "spec: {volumes: [{name: scratch, emptyDir: {sizeLimit: 40Gi}}]}";
        side.create(6, &side.job("task", "1", 0, scratch));
        most_on_a_node(&side.bound("task"))
    });
    assert_eq!(most, [2, 2]);
}

fn another_namespaces_claims_unpack_nobody(twins: &Twins) {
    let nodes = twins.play("claim", |side| {
        side.add_nodes("node", 8, "");
        for node in (0..8).map(|index| side.node("node", index)) {
            let claim = r#"metadata: {annotations: {jobpack.dev/expected-use: '{"cpu":"15"}'}}"#;
            let tiny = side.job("tiny", "1m", 0, &format!("{claim}, spec: {{nodeName: {node}}}"));
            side.create_for_neighbour(1, &tiny);
        }
        side.create(
            8,
            &side.job("task", "1", 0, &format!("metadata: {{annotations: {{{LONG}}}}}")),
        );
        count_by_node(&side.bound("task")).len()
    });
    assert_eq!(nodes, [8, 1]);
}
