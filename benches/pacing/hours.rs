//! The same hours of jobs, placed in several ways by the real scheduler. Kubelets, the autoscaler and the
//! metrics API are simulated. jobpack begins with no table, and learns.

mod autoscaler;
mod chart;
pub mod jobs;
mod observer;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use self::autoscaler::{NODE_MILLICORES, NodeGroup, SCALE_DOWN_MINUTES};
use self::jobs::{Jobs, START_MINUTES};
use self::observer::Observer;
use crate::quantile;
use crate::support::binaries::program;
use crate::support::cluster::Cluster;
use crate::support::command::jobpack;
use crate::support::metrics_api::MetricsApi;
use crate::support::pacing::{Paced, teams};
use crate::support::process::{Process, Scratch};
use crate::support::{policy, yaml};

const HOURS: usize = 3;
/// Simulated time runs this much faster. The control plane's own delays grow by as much.
const SPEED: f64 = 60.0;
const SCAN_MINUTES: f64 = 0.25;
const LEARN_INTERVAL: &str = "--learn-interval=500ms";
const PROFILE: &str = "most-allocated";
const WINDOW_MINUTES: f64 = 30.0;
/// By which `simulate` may differ from the real scheduler.
const TOLERANCE: f64 = 0.1;
const CREATORS: usize = 8;
const CONTENDERS: [Contender; 6] = [
    Contender { name: "unpatched", case: "unpatched" },
    Contender { name: "MostAllocated", case: PROFILE },
    Contender { name: "sized, protected", case: "safe" },
    Contender { name: "affinity alone", case: "affinity" },
    Contender { name: "jobpack", case: "jobpack" },
    Contender { name: "+ window", case: "window" },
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

pub struct Contender {
    name: &'static str,
    /// The label by which its pods get their policy.
    case: &'static str,
}

impl Contender {
    fn is_paced(&self) -> bool {
        policies(real)[self.case]["pace"].is_object()
    }
}

struct Played {
    figures: Figures,
    /// Until the last job has ended and its node has gone, if no job is evicted.
    node_hours_to_the_end: f64,
    longest_wait: f64,
    /// With the times at which their pods were created, which for a burst takes some minutes.
    jobs: Jobs,
}

fn real(minutes: f64) -> Duration {
    Duration::from_secs_f64(minutes * 60.0 / SPEED)
}

fn minutes(real: Duration) -> f64 {
    real.as_secs_f64() * SPEED / 60.0
}

fn simulated(minutes: f64) -> Duration {
    Duration::from_secs_f64(minutes * 60.0)
}

/// By case, with times on this clock.
fn policies(clock: fn(f64) -> Duration) -> serde_json::Value {
    let [max_wait, window] = [10.0, WINDOW_MINUTES].map(|it| format!("{}s", clock(it).as_secs()));
    let mut spec = json!({});
    let additions = [
        ("safe", yaml("{protect: {}, rightSize: {cpu: {max: 4}}}")),
        ("jobpack", json!({"binPack": {}, "pace": {"maxWait": max_wait}})),
        ("window", json!({"pace": {"startWithin": window}})),
    ];
    let each_with_more = additions.into_iter().map(|(case, more)| {
        json_patch::merge(&mut spec, &more);
        (case, spec.clone())
    });
    each_with_more.chain([("affinity", json!({"binPack": {}}))]).collect()
}

pub fn run() -> Result<()> {
    let jobs = &Jobs::of_the_graph();
    // Two clusters share the machine, with the bursts of one between those of the other.
    let lanes = CONTENDERS.chunks(CONTENDERS.len() / 2).map(|lane| (lane, start_cluster()));
    let (lanes, begun) = (Vec::from_iter(lanes), Instant::now());
    let played = std::thread::scope(|scope| {
        let threads = lanes.into_iter().zip([0.0, 30.0]).map(|((lane, cluster), offset)| {
            scope.spawn(move || {
                let (_profile, _metrics, paced) = &cluster;
                Result::<Vec<_>>::from_iter(lane.iter().map(|contender| {
                    std::thread::sleep(real((offset - minutes(begun.elapsed())).rem_euclid(60.0)));
                    play(paced, jobs, contender)
                }))
            })
        });
        let threads = Vec::from_iter(threads).into_iter();
        Result::<Vec<_>>::from_iter(threads.map(|it| it.join().expect("a lane has failed")))
    })?;
    let played = Vec::from_iter(CONTENDERS.iter().zip(played.into_iter().flatten()));

    println!("{} jobs in {HOURS} hours: {}", jobs.all.len(), MEASURES.join("; "));
    for (Contender { name, .. }, Played { figures, .. }) in &played {
        println!("{name:18}{}", figures.map(|figure| format!("{figure:10.1}")).concat());
    }
    let results = Vec::from_iter(played.iter().map(|(it, played)| (it.name, played.figures)));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hours.svg");
    std::fs::write(&path, chart::draw(&results, jobs.all.len()))?;
    println!("the chart is in {}", path.display());
    compare_with_simulate(&played)
}

fn compare_with_simulate(played: &[(&Contender, Played)]) -> Result<()> {
    println!("node-hours to the end: real scheduler; simulate; ratio; longest wait in minutes");
    let (scratch, specs, mut is_sound) = (Scratch::new(), policies(simulated), true);
    let start_time = format!("--start-time={}s", simulated(START_MINUTES).as_secs());
    for (contender, played) in played.iter().filter(|(it, _)| it.is_paced()) {
        let file = scratch.write("policy.yaml", policy("a", &specs[contender.case]).to_string());
        let args = ["simulate", "-", "-o", "json", "--policies", &file, &start_time];
        let all = jobpack(&args, played.jobs.trace(&teams(), 1)).json();
        let outcome = &all["jobpack"];
        let modelled = outcome["nodeHours"].as_f64().unwrap_or_default();
        let Played { node_hours_to_the_end: measured, longest_wait, .. } = played;
        let ratio = modelled / measured;
        println!(
            "{:18}{measured:10.1}{modelled:10.1}{ratio:10.2}{longest_wait:10.1}",
            contender.name
        );
        // Until it has learned a run time, the planner guesses ten minutes, which on this clock is ten hours.
        // So a window saves nothing in the first hour here, while it does in `simulate`.
        let is_comparable = specs[contender.case]["pace"]["startWithin"].is_null();
        is_sound &=
            (!is_comparable || (ratio - 1.0).abs() <= TOLERANCE) && *longest_wait <= WINDOW_MINUTES;
    }
    ensure!(is_sound, "simulate is off by more than a tenth, or a job was late");
    Ok(())
}

fn start_cluster() -> (Process, MetricsApi, Paced) {
    let cluster = Cluster::start();
    cluster.add_namespaces(&teams());
    let (profile, metrics) = (start_profile(&cluster), MetricsApi::start(&cluster));
    let no_table = json!({"usage": null});
    (profile, metrics, Paced::with_flags(cluster, &policies(real), &no_table, &[LEARN_INTERVAL]))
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

fn play(paced: &Paced, jobs: &Jobs, contender: &Contender) -> Result<Played> {
    let (cluster, teams, end) = (paced.cluster(), teams(), HOURS as f64 * 60.0);
    let (observer, mut autoscaler) = (Observer::start(&cluster.api), NodeGroup::new(cluster));
    let (api, all) = (&cluster.api, &jobs.all);
    let (begun, as_created) = (Instant::now(), Mutex::new(jobs.clone()));
    let create = &|numbers: Vec<usize>| {
        for number in numbers {
            let created =
                api.create_pod(all[number].namespace(&teams), &jobs.pod(number, contender));
            created.expect("the pod is valid");
            let mut as_created = as_created.lock().unwrap_or_else(PoisonError::into_inner);
            as_created.all[number].minute = minutes(begun.elapsed());
        }
    };
    let (mut last_scan, mut next_job) = (0.0, 0);
    let (mut node_minutes, mut in_the_hours, mut fullest, mut interrupted) = (0.0, 0.0, 0, 0);
    let mut pods = Vec::new();
    let is_playing = AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while is_playing.load(Ordering::Relaxed) {
                paced.installation.sync_volumes();
                std::thread::sleep(real(1.0));
            }
        });
        while last_scan < end || last_scan < end + WINDOW_MINUTES && observer::any_waits(&pods) {
            std::thread::sleep(real(SCAN_MINUTES));
            let now = minutes(begun.elapsed());
            pods = observer.pods();
            node_minutes += autoscaler.paid_nodes() as f64 * (now - last_scan);
            in_the_hours += autoscaler.paid_nodes() as f64 * (now.min(end) - last_scan).max(0.0);
            fullest = fullest.max(observer::most_used_on_a_node(&pods, all));
            let evicted = autoscaler.scan(&pods, now);
            interrupted += evicted.len();
            let due = all.partition_point(|job| job.minute <= now);
            let numbers = Vec::from_iter((next_job..due).chain(evicted));
            for share in numbers.chunks(numbers.len().div_ceil(CREATORS).max(1)).map(Vec::from) {
                scope.spawn(move || create(share));
            }
            (last_scan, next_job) = (now, due);
        }
        is_playing.store(false, Ordering::Relaxed);
    });
    let (waits, name) = (observer.minutes_until_running(), contender.name);
    ensure!(waits.len() >= all.len(), "only {} jobs of {name} started", waits.len());
    let last_ends = observer::minutes_left_on_each_node(&pods, all);
    let draining = last_ends.values().map(|left| left + SCALE_DOWN_MINUTES).sum::<f64>();
    node_minutes += draining + autoscaler.minutes_left_on_empty_nodes(&last_ends, last_scan);
    let peak_starts = cluster.kubelet.take_peaks().into_values().max().unwrap_or_default();
    paced.clear(&teams);
    Ok(Played {
        jobs: as_created.into_inner().unwrap_or_else(PoisonError::into_inner),
        node_hours_to_the_end: node_minutes / 60.0,
        longest_wait: waits.iter().copied().fold(0.0, f64::max),
        figures: [
            in_the_hours / 60.0,
            100.0 * fullest as f64 / NODE_MILLICORES as f64,
            peak_starts as f64,
            interrupted as f64,
            quantile(waits.clone(), 0.5),
            quantile(waits, 0.99),
        ],
    })
}
