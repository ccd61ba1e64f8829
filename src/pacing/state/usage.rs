//! Keeps each pod's estimate current, as samples, learned rows and kills come in.

use std::collections::HashSet;
use std::time::SystemTime;

use foldhash::HashMap;

use super::State;
use crate::k8s::memory_kill::MemoryKill;
use crate::k8s::object::Uid;
use crate::k8s::quantity::{CPU, MEMORY, Quantity, Resource};
use crate::pacing::known_use::has_settled;
use crate::pacing::workloads::hash;
use crate::pacing::{Pod, Resize};
use crate::usage::learn::{LearnedUse, PodMetrics};

/// By resource, the share of a peak that still counts one sample later.
const PEAK_LASTS: [f64; 2] = [0.8, 0.99];

/// A job's pod, for an Event.
#[derive(Clone, Debug)]
pub struct KilledPod {
    pub kill: MemoryKill,
    pub need: Quantity,
    /// Whether the next attempt gets a higher limit.
    pub is_rescued: bool,
    /// Whether the policy lets its limit rise at all.
    pub may_be_rescued: bool,
}

impl State {
    pub(crate) fn note_samples(
        &mut self,
        samples: &[PodMetrics],
        full_nodes: &HashSet<Box<str>>,
        now: SystemTime,
    ) {
        // The kubelet reports zeros as a container exits.
        let samples = samples.iter().filter(|it| it.used()[MEMORY] > 0.0);
        let by_name = HashMap::from_iter(
            samples.map(|it| (hash((&it.metadata.namespace, &it.metadata.name)), it.used())),
        );
        let running = self.pods.values_mut().filter_map(|tracked| {
            let (node, latest) = (tracked.pod.node()?, by_name.get(&tracked.pod.name_hash)?);
            let earlier = tracked.sample.unwrap_or_default();
            let used =
                [CPU, MEMORY].map(|index| latest[index].max(earlier[index] * PEAK_LASTS[index]));
            tracked.sample = Some(used);
            Some((tracked.pod.run?.workload?, used, !full_nodes.contains(node)))
        });
        self.known_use.note_siblings(running, now);
        let settled =
            self.pods.values().filter(|it| has_settled(&it.pod, now)).filter_map(|tracked| {
                tracked.pod.node().filter(|node| !full_nodes.contains(*node))?;
                Some((tracked.pod.run?.workload?, tracked.sample?))
            });
        self.known_use.note_settled(settled, now);
        self.set_metrics_api(true, now);
    }

    pub(crate) fn set_metrics_api(&mut self, answers: bool, now: SystemTime) {
        self.known_use.has_metrics_api = answers;
        self.estimate_all(now);
    }

    pub(crate) fn note_learned<'a>(
        &mut self,
        rows: impl Iterator<Item = LearnedUse<'a>>,
        now: SystemTime,
    ) {
        self.known_use.set_learned(rows);
        self.estimate_all(now);
    }

    fn estimate_all(&mut self, now: SystemTime) {
        for tracked in self.pods.values_mut() {
            tracked.pod.estimate = self.known_use.estimate(&tracked.pod, tracked.sample, now);
        }
    }

    /// Call it before the pod is set. Only a kill that this replica sees happen counts.
    pub(crate) fn note_kill(&mut self, uid: &Uid, pod: &Pod, now: SystemTime) -> Option<KilledPod> {
        let (kill, earlier) = (pod.kill.as_deref()?, self.pods.get_mut(uid)?);
        let workload =
            earlier.pod.run.filter(|_| kill.follows(earlier.pod.kill.as_deref()))?.workload;
        let need = kill.need(earlier.sample.map_or(0.0, |[_, bytes]| bytes));
        let could_raise = |killed_at| {
            let raise = Resize::RaiseLimit(kill.container.clone(), killed_at);
            pod.resizing.as_ref().is_some_and(|it| it.is_changed_by(&raise))
        };
        workload
            .into_iter()
            .for_each(|workload| self.known_use.note_kill(workload, kill, need, now));
        self.estimate_all(now);
        Some(KilledPod {
            kill: kill.clone(),
            need: Resource::Memory.rounded(need),
            is_rescued: workload.is_some() && kill.limit.is_some_and(could_raise),
            may_be_rescued: pod.resizing.as_ref().is_some_and(|it| it.may_raise_a_limit()),
        })
    }
}
