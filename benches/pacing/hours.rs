//! The same hours of jobs, placed in five ways by the real scheduler. Kubelets, the autoscaler and the
//! jobs' use of CPU are simulated.

mod autoscaler;
mod chart;
mod jobs;
mod observer;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use self::autoscaler::{Autoscaler, NODE_MILLICORES};
use self::jobs::Job;
use self::observer::Observer;
use crate::quantile;
use crate::support::binaries::program;
use crate::support::cluster::Cluster;
use crate::support::pacing::{Paced, create_all, teams};
use crate::support::process::Process;
use crate::support::yaml;

const HOURS: usize = 3;
/// Simulated time runs this much faster. The control plane's own delays grow by as much.
const SPEED: f64 = 60.0;
const SCAN_MINUTES: f64 = 0.25;
const PROFILE: &str = "most-allocated";
/// Each one's name, and the label by which its pods get their policy.
const CONTENDERS: [(&str, &str); 5] = [
    ("unpatched", "unpatched"),
    ("affinity alone", "affinity"),
    ("MostAllocated", PROFILE),
    ("sized, protected", "safe"),
    ("jobpack", "jobpack"),
];
const MEASURES: [&str; 6] = [
    "node-hours",
    "real CPU of the fullest node, %",
    "most starts at once on a node",
    "interrupted jobs",
    "minutes until running, median",
    "minutes until running, p99",
];

type Figures = [f64; MEASURES.len()];

fn real(minutes: f64) -> Duration {
    Duration::from_secs_f64(minutes * 60.0 / SPEED)
}

fn minutes(real: Duration) -> f64 {
    real.as_secs_f64() * SPEED / 60.0
}

pub fn run() -> Result<()> {
    let max_wait = format!("{}s", real(10.0).as_secs());
    let safe = yaml("{protect: {}, rightSize: {cpu: {max: 4}}}");
    let mut all = json!({"binPack": {}, "pace": {"maxWait": max_wait}});
    json_patch::merge(&mut all, &safe);
    let policies = json!({"affinity": {"binPack": {}}, "safe": safe, "jobpack": all});
    let cluster = Cluster::start();
    cluster.add_namespaces(&teams());
    let _profile = start_profile(&cluster);
    let paced = Paced::on(cluster, &policies, &json!({"usage": {"csv": jobs::usage_table()}}));

    let jobs = jobs::generate();
    println!("{} jobs in {HOURS} hours: {}", jobs.len(), MEASURES.join("; "));
    let mut results = Vec::new();
    for (name, case) in CONTENDERS {
        let figures = play(&paced, &jobs, case)?;
        println!("{name:16}{}", figures.map(|figure| format!("{figure:10.1}")).concat());
        results.push((name, figures));
        paced.clear(&teams());
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hours.svg");
    std::fs::write(&path, chart::draw(&results, jobs.len()))?;
    println!("the chart is in {}", path.display());
    Ok(())
}

/// A second scheduler, for the pods that name it.
fn start_profile(cluster: &Cluster) -> Process {
    let fit =
        json!({"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}});
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": cluster.kubeconfig, "qps": 500, "burst": 500},
        "leaderElection": {"leaderElect": false},
        "profiles": [{"schedulerName": PROFILE, "pluginConfig": [fit]}],
    });
    let config = cluster.scratch.write("profile.json", config.to_string());
    let mut scheduler = program("kube-scheduler");
    Process::start(
        PROFILE,
        scheduler.args(["--secure-port=0", "--config", &config]),
        &cluster.scratch,
    )
}

fn play(paced: &Paced, jobs: &[Job], case: &str) -> Result<Figures> {
    let (cluster, teams) = (paced.cluster(), teams());
    let (observer, mut autoscaler) = (Observer::start(&cluster.api), Autoscaler::new(cluster));
    let create = |numbers: Vec<usize>| {
        let pods: Vec<Value> = numbers.into_iter().map(|number| jobs[number].pod(case)).collect();
        create_all(&cluster.api, &teams, &Vec::from_iter(&pods));
    };
    let (begun, mut last_scan, mut next_job) = (Instant::now(), 0.0, 0);
    let (mut node_minutes, mut fullest, mut interrupted) = (0.0, 0, 0);
    std::thread::scope(|scope| {
        while last_scan < HOURS as f64 * 60.0 {
            std::thread::sleep(real(SCAN_MINUTES));
            let (now, pods) = (minutes(begun.elapsed()), observer.pods());
            node_minutes += autoscaler.paid_nodes() as f64 * (now - last_scan);
            fullest = fullest.max(observer::most_used_on_a_node(&pods, jobs));
            let evicted = autoscaler.scan(&pods, now);
            interrupted += evicted.len();
            let due = jobs.partition_point(|job| job.minute <= now);
            let numbers = (next_job..due).chain(evicted).collect();
            scope.spawn(|| create(numbers));
            (last_scan, next_job) = (now, due);
        }
    });
    let waits = observer.minutes_until_running();
    ensure!(waits.len() * 100 >= jobs.len() * 99, "only {} jobs of {case} started", waits.len());
    let peak_starts = cluster.kubelet.take_peaks().into_values().max().unwrap_or_default();
    Ok([
        node_minutes / 60.0,
        100.0 * fullest as f64 / NODE_MILLICORES as f64,
        peak_starts as f64,
        interrupted as f64,
        quantile(waits.clone(), 0.5),
        quantile(waits, 0.99),
    ])
}
