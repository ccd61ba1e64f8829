//! What the packing affinity costs kube-scheduler.

use anyhow::Result;
use serde_json::json;

use crate::support::burst::{self, wait_until_started};
use crate::support::pacing::{create_burst, pod, teams};
use crate::{process, quantile};

const PODS: usize = 2000;
const NODES: usize = 100;
const ROUNDS: usize = 3;
/// No policy has the first name, and the second only packs and sizes.
const CASES: [&str; 2] = ["unpatched", "packed"];

pub fn run() -> Result<()> {
    let paced = burst::start();
    let cluster = paced.cluster();
    let milliseconds_a_pod = |case| {
        cluster.add_nodes("node", NODES, &json!({}));
        let before = process::cpu_time(cluster.control_plane().scheduler.id())?;
        create_burst(cluster, &teams(), PODS, &pod(case, 0, &json!({})));
        wait_until_started(&paced, case);
        let spent = process::cpu_time(cluster.control_plane().scheduler.id())? - before;
        paced.clear(&teams());
        anyhow::Ok(spent.as_secs_f64() * 1000.0 / PODS as f64)
    };
    println!(
        "{:34}{:>10}{:>10}{:>8}",
        "the scheduler's CPU, ms a pod", CASES[0], CASES[1], "ratio"
    );
    let mut ratios = Vec::new();
    for round in 1..=ROUNDS {
        let [plain, packed] = [milliseconds_a_pod(CASES[0])?, milliseconds_a_pod(CASES[1])?];
        println!("{round:34}{plain:10.2}{packed:10.2}{:8.2}", packed / plain);
        ratios.push(packed / plain);
    }
    println!("median ratio {:.2}", quantile(ratios, 0.5));
    Ok(())
}
