//! Shares the time of the nodes among the jobs on them.
//!
//! A job node runs no service, and has had a job or is like one that has. Its jobs pay for all of it. On any
//! other node they pay only for what they take.

use std::collections::{HashMap, HashSet};

use super::State;
use super::state::TrackedPod;
use super::workloads::hash;
use crate::cost::{Charge, Payer};
use crate::k8s::node::Node;
use crate::k8s::object::Uid;
use crate::k8s::quantity::{CPU, MEMORY, Resource};

/// In seconds. A node's first jobs pay for at most this much of its time before them.
const LONGEST_WAIT_FOR_A_JOB: f64 = 1800.0;

/// Of the job nodes at one moment. Their CPU is what daemons leave.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeUse {
    pub busy_nodes: f64,
    pub empty_nodes: f64,
    pub busy_cpu: f64,
    pub empty_cpu: f64,
    /// By the jobs' requests, or their use where that is higher.
    pub needed_cpu: f64,
}

#[derive(Default)]
pub struct JobNodes {
    nodes: HashMap<Box<str>, Account>,
    /// Hashes of the labels of the nodes that have had a job.
    kinds: HashSet<u64>,
    is_latest_job_patched: bool,
}

#[derive(Default)]
struct Account {
    kind: u64,
    /// Its last jobs with their shares, which pay for as long as it stays empty.
    last_jobs: Vec<(Payer, f64)>,
    seconds_before_a_job: f64,
}

/// What the last few seconds cost.
#[derive(Default)]
pub struct Reading {
    pub current: NodeUse,
    pub charges: Vec<(Payer, Charge)>,
}

impl JobNodes {
    pub fn measure(
        &mut self,
        state: &State,
        seconds: f64,
        workload_of: impl Fn(&Uid) -> Box<str>,
    ) -> Reading {
        let mut by_node = HashMap::<&str, Vec<_>>::new();
        for (uid, tracked) in &state.pods {
            tracked
                .pod
                .node()
                .into_iter()
                .for_each(|node| by_node.entry(node).or_default().push((uid, tracked.as_ref())));
        }
        let (mut earlier, mut reading) = (std::mem::take(&mut self.nodes), Reading::default());
        for node in state.nodes.values() {
            let (daemons, others): (Vec<_>, Vec<_>) = by_node
                .remove(node.name())
                .into_iter()
                .flatten()
                .partition(|(_, it)| it.pod.is_daemon);
            let mut size = node.allocatable().clone();
            daemons.iter().for_each(|(_, it)| size.subtract(&it.pod.requests));
            let size = size.amounts().map(|it| it.units());
            let jobs = Vec::from_iter(others.iter().filter(|(_, it)| it.pod.run.is_some()).map(
                |(uid, it)| {
                    let (namespace, is_enforced) = (it.pod.namespace.clone(), it.pod.is_patched);
                    self.is_latest_job_patched = is_enforced;
                    (Payer { namespace, workload: workload_of(uid), is_enforced }, *it)
                },
            ));
            let shares = shares_of(&jobs, size);
            if jobs.len() < others.len() {
                reading.charges.extend(
                    shares.into_iter().map(|(payer, it)| (payer, it.map(|it| it * seconds))),
                );
                continue;
            }
            let mut account = earlier.remove(node.name()).unwrap_or_default();
            account.kind = kind_of(node);
            if !jobs.is_empty() {
                self.kinds.insert(account.kind);
                reading.current.busy_nodes += 1.0;
                reading.current.busy_cpu += size[CPU];
                let needs =
                    jobs.iter().map(|(_, it)| it.pod.expected_use().get(Resource::Cpu).units());
                reading.current.needed_cpu += needs.sum::<f64>();
            } else if self.kinds.contains(&account.kind) {
                reading.current.empty_nodes += 1.0;
                reading.current.empty_cpu += size[CPU];
            }
            account.charge(shares, seconds, &mut reading.charges);
            if account.seconds_before_a_job > LONGEST_WAIT_FOR_A_JOB {
                reading.charges.extend(self.charge_nobody(&mut account));
            }
            self.nodes.insert(node.name().into(), account);
        }
        reading.charges.extend(earlier.values_mut().filter_map(|gone| self.charge_nobody(gone)));
        reading
    }

    /// For a job node that has waited for its first job in vain.
    fn charge_nobody(&self, account: &mut Account) -> Option<(Payer, Charge)> {
        let empty = std::mem::take(&mut account.seconds_before_a_job);
        let nobody = Payer { is_enforced: self.is_latest_job_patched, ..Payer::default() };
        (empty > 0.0 && self.kinds.contains(&account.kind))
            .then(|| (nobody, Charge { empty, ..Charge::default() }))
    }
}

impl Account {
    fn charge(
        &mut self,
        jobs: Vec<(Payer, Charge)>,
        seconds: f64,
        charges: &mut Vec<(Payer, Charge)>,
    ) {
        if jobs.is_empty() {
            self.seconds_before_a_job += if self.last_jobs.is_empty() { seconds } else { 0.0 };
            let empty = |share: f64| Charge { empty: share * seconds, ..Charge::default() };
            return charges.extend(
                self.last_jobs.iter().map(|(payer, share)| (payer.clone(), empty(*share))),
            );
        }
        // Jobs that ask for nothing share the node equally.
        let weight = |charge: &Charge| charge.total() + f64::from(f32::EPSILON);
        let taken: f64 = jobs.iter().map(|(_, it)| weight(it)).sum();
        self.last_jobs =
            jobs.iter().map(|(payer, it)| (payer.clone(), weight(it) / taken)).collect();
        let before = std::mem::take(&mut self.seconds_before_a_job);
        charges.extend(jobs.into_iter().map(|(payer, it)| {
            let share = weight(&it) / taken;
            let charge =
                Charge { spare: (1.0 - taken).max(0.0) * share, ..it }.map(|it| it * seconds);
            (payer, Charge { empty: before * share, ..charge })
        }));
    }
}

fn kind_of(node: &Node) -> u64 {
    hash(Vec::from_iter(node.shared_labels()))
}

/// For one second, by whichever of CPU and memory fills the node more. A job with no sample counts as using
/// what it asks for.
fn shares_of(jobs: &[(Payer, &TrackedPod)], size: [f64; 2]) -> Vec<(Payer, Charge)> {
    let asked = |it: &TrackedPod, index: usize| it.pod.requests.amounts()[index].units();
    let used =
        |it: &TrackedPod, index: usize| it.sample.map_or(asked(it, index), |sample| sample[index]);
    let totals = [0, 1]
        .map(|index| jobs.iter().map(|(_, it)| asked(it, index).max(used(it, index))).sum::<f64>());
    let index = usize::from(totals[MEMORY] * size[CPU] > totals[CPU] * size[MEMORY]);
    let whole = size[index].max(totals[index]).max(f64::EPSILON);
    let share = |it: &TrackedPod| Charge {
        used: used(it, index) / whole,
        unused: (asked(it, index) - used(it, index)).max(0.0) / whole,
        cpu: used(it, 0),
        ..Charge::default()
    };
    jobs.iter().map(|(payer, it)| (payer.clone(), share(it))).collect()
}
