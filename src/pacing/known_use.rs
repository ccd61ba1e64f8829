//! What a pod will use, as far as the controller has measured it: by the pod's own samples, by those of its
//! siblings, and by the learned table. A pod cannot write any of that, so it counts in every namespace.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::pod::{Estimate, Resize};
use super::workloads::{REMEMBERED_FOR, WorkloadId};
use super::{Pod, Stage};
use crate::k8s::memory_kill::MemoryKill;
use crate::k8s::quantity::{CPU, MEMORY, Resource};
use crate::k8s::resources::Resources;
use crate::usage::learn::LearnedUse;

/// By this time the learned table has what a sibling or a kill has shown, and the webhook has the table.
const FRESH_FOR: Duration = Duration::from_mins(5);
/// A pod that has had its node for this long with no sample is stuck, or will get none.
const FIRST_SAMPLE_WITHIN: Duration = Duration::from_mins(3);
/// A pod has shown what it uses once it has run for a quarter of its run time, or for this long.
const SETTLES_WITHIN: Duration = Duration::from_mins(2);
/// Fewer runs than this say little about the next.
const RUNS_TO_TRUST: usize = 3;
/// By resource, the share of what was taken off a pod's request that its node keeps in reserve.
const RESERVE: [f64; 2] = [0.1, 0.25];

/// By resource, in cores and bytes.
pub type Use = [f64; 2];

#[derive(Debug, Default)]
pub struct KnownUse {
    pub has_metrics_api: bool,
    learned: HashMap<WorkloadId, WorkloadUse>,
    siblings: HashMap<WorkloadId, (WorkloadUse, SystemTime)>,
    /// The most that a sibling used which had settled, and had all the CPU that it wanted.
    settled: HashMap<WorkloadId, (Use, SystemTime)>,
    kills: HashMap<WorkloadId, Kill>,
    last_samples: Option<SystemTime>,
}

#[derive(Clone, Debug, Default)]
struct WorkloadUse {
    used: Use,
    /// It has been seen with all the CPU that it wanted.
    has_run_freely: bool,
    runs: usize,
    raise: Option<Resize>,
}

#[derive(Debug)]
struct Kill {
    raise: Option<Resize>,
    needed_bytes: f64,
    time: SystemTime,
}

impl KnownUse {
    pub fn set_learned<'a>(&mut self, rows: impl Iterator<Item = LearnedUse<'a>>) {
        self.learned.clear();
        for LearnedUse { namespace, workload, container, used, runs, evidence } in rows {
            let sum = self
                .learned
                .entry(WorkloadId::new(namespace, workload, evidence.asks))
                .or_default();
            sum.used = [CPU, MEMORY].map(|index| sum.used[index] + used[index]);
            sum.runs = sum.runs.max(runs);
            sum.has_run_freely |= evidence.free_runs > 0;
            if let Some(limit) = evidence.killed_at {
                sum.raise = Some(Resize::RaiseLimit(container.into(), limit));
            }
        }
    }

    /// Each running pod comes with its use, and with whether its node had CPU to spare. What many pods use
    /// together is told best by their average.
    pub fn note_siblings(
        &mut self,
        running: impl Iterator<Item = (WorkloadId, Use, bool)>,
        now: SystemTime,
    ) {
        self.last_samples = Some(now);
        let mut by_workload = HashMap::<_, Vec<_>>::default();
        running.for_each(|(workload, used, is_free)| {
            by_workload.entry(workload).or_default().push((used, is_free))
        });
        for (workload, mut pods) in by_workload {
            let mean = |pods: &[(Use, bool)], index: usize| {
                pods.iter().map(|it| it.0[index]).sum::<f64>() / pods.len() as f64
            };
            let (bytes, has_run_freely) = (mean(&pods, MEMORY), pods.iter().any(|it| it.1));
            pods.retain(|(_, is_free)| *is_free == has_run_freely);
            let mut seen = WorkloadUse {
                used: [mean(&pods, CPU), bytes],
                has_run_freely,
                ..WorkloadUse::default()
            };
            if let Some((earlier, _)) =
                self.siblings.get(&workload).filter(|it| it.0.has_run_freely && !has_run_freely)
            {
                (seen.used[CPU], seen.has_run_freely) =
                    (seen.used[CPU].max(earlier.used[CPU]), true);
            }
            self.siblings.insert(workload, (seen, now));
        }
    }

    pub fn note_settled(
        &mut self,
        running: impl Iterator<Item = (WorkloadId, Use)>,
        now: SystemTime,
    ) {
        for (workload, used) in running {
            let earlier =
                self.settled.get(&workload).filter(|it| it.1 == now).map_or(used, |it| it.0);
            self.settled.insert(
                workload,
                ([CPU, MEMORY].map(|index| used[index].max(earlier[index])), now),
            );
        }
    }

    pub fn note_kill(
        &mut self,
        workload: WorkloadId,
        kill: &MemoryKill,
        needed_bytes: f64,
        time: SystemTime,
    ) {
        let raise = kill.limit.map(|limit| Resize::RaiseLimit(kill.container.clone(), limit));
        self.kills.insert(workload, Kill { raise, needed_bytes, time });
    }

    pub fn forget_old(&mut self, now: SystemTime) {
        self.siblings.retain(|_, (_, seen)| *seen + REMEMBERED_FOR > now);
        self.settled.retain(|_, (_, seen)| *seen + FRESH_FOR > now);
        self.kills.retain(|_, kill| kill.time + FRESH_FOR * 2 > now);
    }

    fn row_of(&self, workload: WorkloadId) -> Option<&WorkloadUse> {
        self.learned.get(&workload).or_else(|| self.learned.get(&workload.of_any_size()))
    }

    /// What the kills of its workload call for.
    pub fn resize_for(&self, pod: &Pod) -> Option<Resize> {
        let (resizing, workload) = (pod.resizing.as_ref()?, pod.run?.workload?);
        let kill = self.kills.get(&workload);
        let raises = [kill.map(|it| &it.raise), self.row_of(workload).map(|it| &it.raise)];
        let mut all =
            raises.into_iter().flatten().flatten().chain(kill.map(|_| &Resize::RestoreMemory));
        all.find(|resize| resizing.is_changed_by(resize)).cloned()
    }

    fn of_workload(&self, workload: WorkloadId, now: SystemTime) -> WorkloadUse {
        let row = self.row_of(workload).filter(|it| it.used != [0.0; 2]);
        let siblings = self.siblings.get(&workload);
        let has_run_freely =
            row.into_iter().chain(siblings.map(|it| &it.0)).any(|it| it.has_run_freely);
        let runs = row.map_or(0, |it| it.runs);
        let mut known = WorkloadUse { has_run_freely, runs, ..WorkloadUse::default() };
        let siblings =
            siblings.filter(|(_, seen)| row.is_none() || now < *seen + FRESH_FOR).map(|it| &it.0);
        for source in row.into_iter().chain(siblings) {
            known.used = [CPU, MEMORY].map(|index| known.used[index].max(source.used[index]));
        }
        known.used[MEMORY] =
            self.kills.get(&workload).map_or(0.0, |it| it.needed_bytes).max(known.used[MEMORY]);
        known
    }

    /// What it really needs, whatever it asks for. This run counts for more than earlier ones, and a pod that
    /// was lowered keeps what it was left.
    pub fn needed_now(&self, pod: &Pod, sample: Option<Use>, now: SystemTime) -> Resources {
        let workload = pod.run.and_then(|run| run.workload).filter(|_| !pod.is_lowered());
        let measured = workload.and_then(|workload| {
            let settled =
                self.settled.get(&workload).filter(|it| now < it.1 + FRESH_FOR).map(|it| it.0);
            let known = || Some(self.of_workload(workload, now).used).filter(|it| it[CPU] > 0.0);
            let (own, like) = (sample.unwrap_or_default(), settled.or_else(known)?);
            Some(
                [CPU, MEMORY]
                    .map(|index| own[index].max(like[index]).min(pod.limits[index].into())),
            )
        });
        let measured = sample.filter(|_| has_settled(pod, now) && !pod.is_lowered()).or(measured);
        Resources::of(measured.map_or(pod.expected_use().amounts(), |used| {
            Resource::ALL.map(|it| it.rounded(used[it as usize]))
        }))
    }

    /// `None` where its requests say it all.
    pub fn estimate(
        &self,
        pod: &Pod,
        sample: Option<Use>,
        now: SystemTime,
    ) -> Option<Box<Estimate>> {
        let known = pod
            .run
            .and_then(|run| run.workload)
            .map(|it| self.of_workload(it, now))
            .unwrap_or_default();
        let [cores, bytes] =
            [CPU, MEMORY].map(|index| known.used[index].min(pod.limits[index].into()));
        // A job may not have reached its peak of memory yet.
        let used = sample
            .map_or([cores, bytes], |[own_cores, own_bytes]| [own_cores, own_bytes.max(bytes)]);
        let (mut expected, mut reserve) = (pod.requests.clone(), Resources::default());
        for resource in Resource::ALL {
            let (index, request) = (resource as usize, pod.requests.get(resource));
            if used[index] > request.units() {
                expected = expected.with(resource, resource.rounded(used[index]));
            }
            let lowered_by =
                pod.resizing.as_ref().map(|it| it.lowered_by[index].units()).filter(|it| *it > 0.0);
            if let Some(lowered_by) = lowered_by {
                reserve = reserve.with(resource, resource.rounded(lowered_by * RESERVE[index]));
            }
        }
        let bound = if let Stage::Starting { since, .. } = pod.stage { Some(since) } else { None };
        let awaits_a_sample = sample.is_none()
            && pod.run.is_some_and(|run| {
                run.since.or(bound).is_none_or(|since| now < since + FIRST_SAMPLE_WITHIN)
            });
        // A lowered pod has no room to be wrong in, so it takes a running sibling's sample to trust its row.
        let sibling = pod.run.and_then(|run| self.siblings.get(&run.workload?));
        let is_trusted = sibling.is_some_and(|(_, seen)| Some(*seen) == self.last_samples)
            || known.runs >= RUNS_TO_TRUST && !pod.is_lowered();
        let is_unknown =
            self.has_metrics_api && awaits_a_sample && !(known.has_run_freely && is_trusted);
        (is_unknown || expected != pod.requests || reserve != Resources::default())
            .then(|| Estimate { expected, reserve, is_unknown }.into())
    }
}

pub fn has_settled(pod: &Pod, now: SystemTime) -> bool {
    pod.run.is_some_and(|run| {
        let takes = (run.expected.unwrap_or(SETTLES_WITHIN) / 4).min(SETTLES_WITHIN);
        run.since.is_some_and(|since| now >= since + takes)
    })
}
