//! Clusters and loads for the twin test.

use std::fmt;
use std::time::{Duration, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::k8s::quantity::Quantity;
use crate::simulation::model::{self, Model};
use crate::simulation::trace::{Trace, Traits};
use crate::usage::measure::PodRun;

const START: Duration = Duration::from_secs(1_767_571_200);
const GIB_PER_CPU: u64 = 4;

#[derive(Clone)]
pub struct Case {
    pub is_fixed: bool,
    /// The CPUs of each node that never goes. A fixed cluster has one more, of `node_cpus`.
    standing_nodes: Vec<u64>,
    node_cpus: u64,
    pub workloads: Vec<Workload>,
}

/// Its pods come in bursts, an hour apart.
#[derive(Clone, Debug)]
pub struct Workload {
    pub kind: Kind,
    namespace: u8,
    pub priority: i32,
    pods: u64,
    bursts: u64,
    first_second: u64,
    seconds_between_pods: u64,
    pub start_seconds: u64,
    pub run_seconds: u64,
    pub millicores: u64,
    /// What it uses, as a share of what it asks for.
    cpu_percent: u64,
    mebibytes: u64,
    memory_percent: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Job,
    JobWithDeadline,
    Airflow,
    GitLab,
    Luigi,
    Gang,
    SparkExecutor,
    Service,
    /// It is never created, as for want of a Secret, and is deleted after an hour.
    Stuck,
}

pub fn cases() -> impl Strategy<Value = Case> {
    let sizes = || select(&[16, 4, 8, 64][..]);
    (any::<bool>(), vec(sizes(), 0..10), sizes(), vec(workloads(), 1..6)).prop_map(
        |(is_fixed, mut standing_nodes, node_cpus, workloads)| {
            standing_nodes.truncate(if is_fixed { usize::MAX } else { standing_nodes.len() / 4 });
            Case { is_fixed, standing_nodes, node_cpus, workloads }
        },
    )
}

/// Cases that are too rare for the suite's few hundred to include.
pub fn rare_cases() -> [Case; 2] {
    let job = Workload {
        kind: Kind::Job,
        namespace: 0,
        priority: 0,
        pods: 16,
        bursts: 1,
        first_second: 0,
        seconds_between_pods: 0,
        start_seconds: 3,
        run_seconds: 1200,
        millicores: 100,
        cpu_percent: 100,
        mebibytes: 1024,
        memory_percent: 100,
    };
    let autoscaled = |standing_nodes, workloads| Case {
        is_fixed: false,
        standing_nodes,
        node_cpus: 4,
        workloads,
    };
    // The second burst is raised past the only size of node that can be added, and has a deadline.
    let hungry = Workload {
        kind: Kind::JobWithDeadline,
        pods: 100,
        bursts: 2,
        run_seconds: 40,
        millicores: 2000,
        cpu_percent: 400,
        ..job
    };
    // The autoscaler sees room for these beside jobs that use more memory than they ask for.
    let hurried = Workload {
        kind: Kind::Airflow,
        pods: 40,
        first_second: 200,
        run_seconds: 300,
        millicores: 1000,
        ..job
    };
    [
        autoscaled(vec![16], vec![hungry]),
        autoscaled(vec![], vec![Workload { memory_percent: 300, ..job }, hurried]),
    ]
}

fn workloads() -> impl Strategy<Value = Workload> {
    use Kind::*;
    const KINDS: &[Kind] = &[
        Job,
        Job,
        Job,
        Job,
        JobWithDeadline,
        Airflow,
        Airflow,
        GitLab,
        Luigi,
        Gang,
        SparkExecutor,
        Service,
        Stuck,
    ];
    let who = (select(KINDS), 0..3u8, select(&[0, 0, 0, 100][..]));
    let when = (
        select(&[1, 4, 16, 40, 100][..]),
        1..4u64,
        select(&[0, 0, 3, 20, 200, 1000][..]),
        select(&[0, 0, 1, 20][..]),
    );
    let times = (select(&[3, 1, 15, 15, 80][..]), select(&[300, 2, 40, 1200, 3000][..]));
    let cpu = (select(&[1000, 100, 250, 2000][..]), select(&[100, 30, 95, 150, 400][..]));
    let memory = (select(&[256, 1024, 4096][..]), select(&[100, 100, 30, 30, 300][..]));
    (who, when, times, cpu, memory).prop_map(|(who, when, times, cpu, memory)| {
        let mut workload = Workload {
            kind: who.0,
            namespace: who.1,
            priority: who.2,
            pods: when.0,
            bursts: when.1,
            first_second: when.2,
            seconds_between_pods: when.3,
            start_seconds: times.0,
            run_seconds: times.1,
            millicores: cpu.0,
            cpu_percent: cpu.1,
            mebibytes: memory.0,
            memory_percent: memory.1,
        };
        if workload.start_limit().is_zero() {
            // jobpack cannot steer a pod that has no gate, so such a pod must ask for its memory.
            workload.memory_percent = workload.memory_percent.min(100);
        }
        match workload.kind {
            Service => {
                (workload.pods, workload.bursts, workload.run_seconds) =
                    (workload.pods.min(4), 1, 3 * 3600)
            }
            Stuck => {
                (workload.pods, workload.bursts) = (workload.pods.min(16), 1);
                (workload.start_seconds, workload.run_seconds) = (3600, 1);
                (workload.cpu_percent, workload.memory_percent) = (30, 30);
            }
            _ => {}
        }
        workload
    })
}

impl Workload {
    /// From a pod's creation, when its framework gives up unless it has a node.
    pub fn start_timeout(&self) -> Option<Duration> {
        match self.kind {
            Kind::Airflow => Some(120),
            Kind::GitLab => Some(180 - self.start_seconds),
            // Its Job is ended at the deadline, so it must have its node this long after its creation.
            Kind::JobWithDeadline => {
                Some(self.deadline_seconds() - self.start_seconds - self.run_seconds)
            }
            _ => None,
        }
        .map(Duration::from_secs)
    }

    pub fn start_limit(&self) -> Duration {
        Duration::from_secs(match self.kind {
            Kind::Job | Kind::Stuck => 600,
            Kind::JobWithDeadline => self.deadline_seconds() / 10,
            Kind::Airflow => 60,
            Kind::GitLab => 90,
            Kind::Luigi | Kind::Gang | Kind::SparkExecutor | Kind::Service => 0,
        })
    }

    fn deadline_seconds(&self) -> u64 {
        2 * self.run_seconds + 300
    }

    fn fields(&self) -> Value {
        let owned_by =
            |api, kind, name| json!([{"apiVersion": api, "kind": kind, "name": name, "uid": ""}]);
        let mut fields = match self.kind {
            Kind::Job | Kind::Stuck => json!({}),
            Kind::JobWithDeadline => {
                json!({"spec": {"activeDeadlineSeconds": self.deadline_seconds()}})
            }
            Kind::Airflow => {
                json!({"metadata": {"ownerReferences": null, "labels": {"kubernetes_pod_operator": "True"}}})
            }
            Kind::GitLab => {
                json!({"metadata": {"ownerReferences": null, "annotations": {"job.runner.gitlab.com/name": "lint"}}})
            }
            Kind::Luigi => {
                json!({"metadata": {"ownerReferences": owned_by("batch/v1", "Job", "sum-20270102030405-0123456789abcdef")}})
            }
            Kind::Gang => {
                json!({"metadata": {"labels": {"jobset.sigs.k8s.io/jobset-name": "train"}}})
            }
            Kind::SparkExecutor => {
                json!({"metadata": {"ownerReferences": null, "labels": {"spark-role": "executor"}}})
            }
            Kind::Service => json!({
                "metadata": {"ownerReferences": owned_by("apps/v1", "ReplicaSet", "web")},
                "spec": {"restartPolicy": "Always"},
            }),
        };
        fields["spec"]["priority"] = self.priority.into();
        fields
    }

    /// In cores and bytes. A first run that uses more than twice its request, and more than a quarter of the
    /// smallest node, can overload a node that the stock scheduler would have spared.
    pub fn used(&self) -> [Quantity; 2] {
        [
            millicores(
                (self.millicores * self.cpu_percent / 100).min(1000.max(2 * self.millicores)),
            ),
            mebibytes(
                (self.mebibytes * self.memory_percent / 100).min(4096.max(2 * self.mebibytes)),
            ),
        ]
    }

    pub fn asked(&self) -> [Quantity; 2] {
        [millicores(self.millicores), mebibytes(self.mebibytes)]
    }

    fn runs(&self, name: usize) -> impl Iterator<Item = PodRun> {
        let seconds = (0..self.bursts).flat_map(move |burst| {
            (0..self.pods)
                .map(move |pod| self.first_second + burst * 3600 + pod * self.seconds_between_pods)
        });
        let ([cpu, memory], [requested, requested_memory]) = (self.used(), self.asked().map(Some));
        seconds.zip([100, 93, 104, 97, 108, 90, 102].into_iter().cycle()).map(
            move |(second, percent)| PodRun {
                namespace: format!("team-{}", self.namespace),
                workload: name.to_string(),
                submitted: SystemTime::UNIX_EPOCH + START + Duration::from_secs(second),
                duration: Duration::from_secs((self.run_seconds * percent).div_ceil(108)),
                cpu,
                requested,
                memory,
                requested_memory,
            },
        )
    }
}

fn millicores(amount: u64) -> Quantity {
    Quantity::from_thousandths(amount)
}

fn mebibytes(amount: u64) -> Quantity {
    Quantity::from_thousandths((amount << 20) * 1000)
}

impl Case {
    pub fn workload_of(&self, trace: &Trace, index: usize) -> &Workload {
        &self.workloads[trace.workloads[index].name.parse::<usize>().unwrap()]
    }

    pub fn uses_more_than_it_asks(&self) -> bool {
        self.workloads.iter().any(|it| it.cpu_percent > 100)
    }

    pub fn trace(&self) -> Trace {
        let runs =
            self.workloads.iter().enumerate().flat_map(|(name, workload)| workload.runs(name));
        let mut trace = Trace::new(runs.collect());
        for index in 0..trace.workloads.len() {
            let workload = self.workload_of(&trace, index);
            let start_time = Some(Duration::from_secs(workload.start_seconds));
            trace.traits.insert(index, Traits { fields: workload.fields(), start_time });
        }
        trace
    }

    pub fn model(&self) -> Model {
        let size = |cpus: u64| [millicores(cpus * 1000), mebibytes(cpus * GIB_PER_CPU * 1024)];
        let standing =
            self.standing_nodes.iter().copied().chain(self.is_fixed.then_some(self.node_cpus));
        let [node_cpu, node_memory] = size(self.node_cpus);
        Model {
            node_cpu,
            node_memory,
            scale_up_delay: Duration::from_secs(90),
            scale_down_delay: Duration::from_mins(10),
            start_time: Duration::ZERO,
            price: None,
            spot: None,
            standing_nodes: standing
                .map(size)
                .map(|[cpu, memory]| model::allocatable(cpu, memory))
                .collect(),
            has_autoscaler: !self.is_fixed,
        }
    }
}

/// With a line for each workload.
impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let more = if self.is_fixed { "one more" } else { "an autoscaler that adds nodes" };
        writeln!(f, "nodes of {:?} CPUs, and {more} of {}", self.standing_nodes, self.node_cpus)?;
        self.workloads.iter().enumerate().try_for_each(|(name, it)| writeln!(f, "{name}: {it:?}"))
    }
}
