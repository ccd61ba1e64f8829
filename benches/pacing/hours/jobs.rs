//! Jobs that start on the hour, and others that come at any time. Most are short and a few are long.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{HOURS, PROFILE, real};
use crate::support::kubelet::RUN_TIME;
use crate::support::pacing::{asking_for, pod};

pub const NUMBER: &str = "test/job";
const ON_THE_HOUR: usize = 200;
const IN_BETWEEN: usize = 90;
const START_MINUTES: f64 = 0.5;
/// The millicores that a workload asks for and uses: half ask too little, and a quarter too much.
const WORKLOADS: [(u64, u64); 4] = [(100, 400), (250, 750), (1000, 1000), (1000, 500)];

pub struct Job {
    number: usize,
    pub minute: f64,
    run_minutes: f64,
    workload: usize,
}

/// In the order of their times.
pub fn generate() -> Vec<Job> {
    let (mut rng, mut jobs) = (Rng::with_seed(1), Vec::new());
    for hour in 0..HOURS {
        for index in 0..ON_THE_HOUR + IN_BETWEEN {
            let minute =
                hour as f64 * 60.0 + if index < ON_THE_HOUR { 0.0 } else { rng.f64() * 60.0 };
            // Pareto: half take under 7 minutes, and one in twenty over half an hour.
            let run_minutes = (4.0 / (1.0 - rng.f64()).powf(0.7)).min(120.0);
            jobs.push(Job {
                number: 0,
                minute,
                run_minutes,
                workload: rng.usize(..WORKLOADS.len()),
            });
        }
    }
    jobs.sort_by(|a, b| a.minute.total_cmp(&b.minute));
    jobs.into_iter().enumerate().map(|(number, job)| Job { number, ..job }).collect()
}

pub fn usage_table() -> String {
    let rows =
        WORKLOADS.iter().enumerate().map(|(index, (_, used))| format!("*,w{index},*,{used}m\n"));
    format!("namespace,workload,container,cpu\n{}", String::from_iter(rows))
}

impl Job {
    pub fn millicores_used(&self) -> u64 {
        WORKLOADS[self.workload].1
    }

    pub fn pod(&self, case: &str) -> Value {
        let annotations = json!({
            NUMBER: self.number.to_string(),
            RUN_TIME: real(self.run_minutes).as_millis().to_string(),
            "jobpack.dev/workload": format!("w{}", self.workload),
        });
        let spec = json!({
            "containers": asking_for(&format!("{}m", WORKLOADS[self.workload].0)),
            "schedulerName": (case == PROFILE).then_some(PROFILE),
        });
        let fields = json!({"metadata": {"annotations": annotations}, "spec": spec});
        pod(case, real(START_MINUTES).as_millis() as u64, &fields)
    }
}
