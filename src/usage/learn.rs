//! Learns rows from the pods that run in the cluster. No I/O and no clock.
//!
//! ```text
//! pods ──────────┬► a run in progress ─► runs that have ended ─► the table
//! pods' metrics ─┘
//! ```
//!
//! The table is all that lasts. Every replica follows the runs, but only the leader has their samples.

mod metrics;
mod pod;
mod row;
mod run;
mod table;

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

pub use self::metrics::{ContainerMetrics, MetricsList, Name, NodeMetrics, PodMetrics};
pub use self::pod::JobPod;
use self::run::{ContainerRun, Run};
pub use self::table::LearnedUse;
use super::document::Key;
use super::size_class::SizeClass;
use crate::k8s::object::Uid;
use crate::k8s::quantity::{CPU, Quantity, Resource};

/// Above this share of a node's CPU, its pods compete for it.
const FULL_NODE: f64 = 0.97;
/// For how long a run that has ended waits to be written. On a replica that stands by, it never is.
const KEPT_FOR: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub struct Learner {
    running: HashMap<Uid, Run>,
    /// By namespace and name, as metrics name a pod.
    uids: HashMap<(Box<str>, Box<str>), Uid>,
    /// The pods that have ended and are still there.
    counted: HashSet<Uid>,
    /// In the order in which they were seen to end.
    ended: VecDeque<EndedRun>,
}

/// One container's run, which is not in the table yet.
#[derive(Clone)]
pub struct EndedRun {
    pub ended: Timestamp,
    /// When this replica saw that it had ended.
    pub seen: Timestamp,
    key: Key,
    class: SizeClass,
    run: ContainerRun,
}

impl Learner {
    pub fn ended(&self) -> impl Iterator<Item = &EndedRun> {
        self.ended.iter()
    }

    pub fn forget_runs(&mut self, is_in_the_table: impl Fn(&EndedRun) -> bool) {
        self.ended.retain(|run| !is_in_the_table(run));
    }

    /// Empty for a pod that has no name to file it under.
    pub fn workload_of(&self, uid: &Uid) -> &str {
        self.running.get(uid).map_or("", |run| &run.pod.workload)
    }

    /// Those in which a job runs.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let all = BTreeSet::from_iter(self.running.values().map(|run| &*run.pod.namespace));
        all.into_iter().map(str::to_owned).collect()
    }

    /// `None` is a pod that is gone, or that is no job.
    pub fn set_pod(&mut self, uid: &Uid, pod: Option<JobPod>, now: Timestamp) {
        let Some(pod) = pod else {
            self.counted.remove(uid);
            return self.close(uid, now);
        };
        if self.counted.contains(uid) {
            return;
        }
        let has_ended = pod.ended.is_some();
        self.uids.insert((pod.namespace.clone(), pod.name.clone()), uid.clone());
        // A kill that is already there when a running pod is first seen may be in the table.
        let (run, is_killed) = match self.running.entry(uid.clone()) {
            Entry::Occupied(known) => {
                let run = known.into_mut();
                let is_killed =
                    pod.kill.as_ref().is_some_and(|it| it.follows(run.pod.kill.as_ref()));
                // A resize must not move the run to another row.
                run.pod = JobPod { class: run.pod.class, ..pod };
                (run, is_killed)
            }
            Entry::Vacant(new) => (new.insert(Run::new(pod)), has_ended),
        };
        let (ended, class) = (run.pod.ended.unwrap_or(now), run.pod.class);
        let killed = is_killed.then(|| run.killed()).flatten();
        self.ended.extend(killed.map(|(key, run)| EndedRun { ended, seen: now, key, class, run }));
        if has_ended {
            self.counted.insert(uid.clone());
            self.close(uid, now);
        }
    }

    fn close(&mut self, uid: &Uid, now: Timestamp) {
        let Some(run) = self.running.remove(uid) else { return };
        let name = (run.pod.namespace.clone(), run.pod.name.clone());
        if self.uids.get(&name) == Some(uid) {
            self.uids.remove(&name);
        }
        while self.ended.pop_front_if(|it| now.duration_since(it.seen) > KEPT_FOR).is_some() {}
        let (ended, class) = (run.pod.ended.unwrap_or(now), run.pod.class);
        self.ended.extend(run.finish().map(|(key, run)| EndedRun {
            ended,
            seen: now,
            key,
            class,
            run,
        }));
    }

    /// `cpu_of` gives a node's allocatable CPU. Returns the nodes whose CPU is all in use.
    pub fn sample(
        &mut self,
        pods: &[PodMetrics],
        nodes: &[NodeMetrics],
        cpu_of: impl Fn(&str) -> Option<Quantity>,
    ) -> HashSet<Box<str>> {
        let uid_of = |it: &PodMetrics| {
            self.uids.get(&(it.metadata.namespace.clone(), it.metadata.name.clone())).cloned()
        };
        let known = Vec::from_iter(pods.iter().filter_map(|it| Some((uid_of(it)?, it))));
        // A node's own figure is missing while its kubelet is too busy to answer.
        let mut used = HashMap::<Box<str>, f64>::new();
        for (uid, metrics) in &known {
            let Some(run) = self.running.get(uid) else { continue };
            *used.entry(run.pod.node.clone()).or_default() += metrics.used()[CPU];
        }
        for node in nodes {
            let cores = used.entry(node.metadata.name.clone()).or_default();
            *cores = cores.max(node.usage.get(Resource::Cpu).units());
        }
        used.retain(|node, cores| {
            cpu_of(node).is_some_and(|all| *cores >= FULL_NODE * all.units())
        });
        for (uid, metrics) in known {
            if let Some(run) = self.running.get_mut(&uid) {
                run.add(metrics, used.contains_key(&run.pod.node));
            }
        }
        used.into_keys().collect()
    }
}

#[cfg(test)]
mod tests;
