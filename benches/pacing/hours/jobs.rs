//! Workloads that run each hour, most of them on the hour. Most are short and a few are long.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Contender, HOURS, PROFILE, real};
use crate::support::kubelet::RUN_TIME;
use crate::support::metrics_api::DEMAND;
use crate::support::pacing::pod;

pub const NUMBER: &str = "test/job";
pub const START_MINUTES: f64 = 0.5;
const ON_THE_HOUR: usize = 200;
const WORKLOADS: usize = ON_THE_HOUR + 90;
/// The millicores that a workload asks for and uses: half ask too little, and a quarter too much.
const SIZES: [(u64, u64); 4] = [(100, 400), (250, 750), (1000, 1000), (1000, 500)];

#[derive(Clone)]
pub struct Jobs {
    /// In the order of their times.
    pub all: Vec<Job>,
}

#[derive(Clone)]
pub struct Job {
    pub minute: f64,
    pub run_minutes: f64,
    pub millicores_used: u64,
    millicores_asked: u64,
    workload: usize,
}

impl Jobs {
    pub fn generate(hours: usize, seed: u64) -> Self {
        let (mut rng, mut all) = (Rng::with_seed(seed), Vec::new());
        for workload in 0..WORKLOADS {
            let offset = if workload < ON_THE_HOUR { 0.0 } else { f64::from(rng.u8(1..60)) };
            let (millicores_asked, millicores_used) = SIZES[rng.usize(..SIZES.len())];
            // Pareto: half take under 7 minutes, and one in twenty over half an hour.
            let usual = (4.0 / (1.0 - rng.f64()).powf(0.7)).min(55.0);
            let mut run = || usual * (0.7 + 0.6 * rng.f64());
            all.extend((0..hours).map(|hour| {
                let minute = hour as f64 * 60.0 + offset;
                Job { minute, run_minutes: run(), millicores_used, millicores_asked, workload }
            }));
        }
        rng.shuffle(&mut all);
        all.sort_by(|a, b| a.minute.total_cmp(&b.minute));
        Self { all }
    }

    pub fn of_the_graph() -> Self {
        Self::generate(HOURS, 1)
    }

    /// The rows of a trace. Each workload has this many runs side by side.
    pub fn trace(&self, namespaces: &[String], copies: usize) -> String {
        const BEGINS: f64 = 1_767_571_200.0;
        let rows = self.all.iter().map(|job| {
            let Job {
                minute,
                run_minutes,
                millicores_used: used,
                millicores_asked: asked,
                workload,
            } = job;
            let (namespace, at) = (job.namespace(namespaces), BEGINS + minute * 60.0);
            format!("{namespace},job{workload},{at},{:.0},{used}m,{asked}m\n", run_minutes * 60.0)
                .repeat(copies)
        });
        format!("namespace,workload,submitted,duration,cpu,requested\n{}", String::from_iter(rows))
    }

    pub fn pod(&self, number: usize, contender: &Contender) -> Value {
        let job = &self.all[number];
        let annotations = json!({
            NUMBER: number.to_string(),
            RUN_TIME: real(job.run_minutes).as_millis().to_string(),
            DEMAND: job.millicores_used.to_string(),
            // Each contender learns by itself.
            "jobpack.dev/workload": format!("{}{}", contender.case, job.workload),
        });
        let requests = json!({"cpu": format!("{}m", job.millicores_asked)});
        let spec = json!({
            "containers": [{"name": "app", "image": "a", "resources": {"requests": requests}}],
            "restartPolicy": "Never",
            "schedulerName": (contender.case == PROFILE).then_some(PROFILE),
        });
        let fields = json!({"metadata": {"annotations": annotations}, "spec": spec});
        pod(contender.case, real(START_MINUTES).as_millis() as u64, &fields)
    }
}

impl Job {
    pub fn namespace<'a>(&self, namespaces: &'a [String]) -> &'a str {
        &namespaces[self.workload % namespaces.len()]
    }
}
