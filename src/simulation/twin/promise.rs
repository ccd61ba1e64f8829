//! The rows of the promise, checked on the logs of two plays. Nothing here asks the planner.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::generate::{Case, Kind, Workload};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::simulation::comparison::Study;
use crate::simulation::model::hours;
use crate::simulation::outcome::{Outcome, Stay};

/// In percent. Above this, it is chance whether a node is overloaded.
const NEARLY_FULL: f64 = 90.0;
const LIMIT: usize = 8;
/// For the simulation's rounds, of which a resize and a release take several.
const LATENCY: Duration = Duration::from_secs(15);

pub struct Twins {
    pub study: Study,
    pub without: Outcome,
    pub with: Outcome,
}

macro_rules! require {
    ($holds:expr, $($message:tt)*) => { let holds: bool = $holds; if !holds { return Err(format!($($message)*)) } };
}

fn between(from: SystemTime, to: SystemTime) -> Duration {
    to.duration_since(from).unwrap_or_default()
}

impl Stay {
    fn wait(&self) -> Duration {
        between(self.history.created, self.time[0])
    }

    fn start(&self) -> Range<SystemTime> {
        self.time[0]..self.history.running_since.unwrap_or(self.time[1])
    }
}

impl Twins {
    pub fn check(&self, case: &Case) -> Result<(), String> {
        self.runs(case)
            .and(self.waits(case))
            .and(self.starts(case))
            .and(self.load(case))
            .and(self.cost(case))
    }

    fn workload<'c>(&self, case: &'c Case, stay: &Stay) -> &'c Workload {
        case.workload_of(self.study.trace(), self.study.trace().runs[stay.run].workload)
    }

    fn name(&self, stay: &Stay) -> String {
        let trace = self.study.trace();
        let second = between(trace.runs[0].submitted, stay.history.created).as_secs();
        format!(
            "the pod of {} from second {second}",
            trace.workloads[trace.runs[stay.run].workload]
        )
    }

    /// Every pod that ran, runs. No framework gives up on more pods than it did.
    fn runs(&self, case: &Case) -> Result<(), String> {
        let [before, now] = [&self.without, &self.with].map(|outcome| {
            let succeeded = outcome.log.stays.iter().filter(|it| it.history.has_succeeded);
            BTreeSet::from_iter(succeeded.map(|it| it.run))
        });
        // Where nodes run out of memory either way, it is chance which jobs use up their retries.
        let lost = before.difference(&now).count();
        let is_chance =
            self.without.kills > 0 && now.len() + before.len().div_ceil(10) >= before.len();
        require!(lost == 0 || is_chance, "runs: {lost} no longer succeed");
        for workload in &case.workloads {
            let Some(timeout) = workload.start_timeout() else { continue };
            let is_own = |it: &&Stay| std::ptr::eq(self.workload(case, it), workload);
            let [before, now] =
                [&self.without, &self.with].map(|it| it.log.stays.iter().filter(is_own));
            let now = now.filter(|it| it.wait() > timeout).count();
            // A task whose pod is killed has failed just the same.
            let was_killed = |it: &Stay| self.without.kills > 0 && !it.history.has_succeeded;
            let before = before
                .filter(|it| it.wait() > timeout || was_killed(it) || self.was_lucky(case, it))
                .count();
            // In a cluster that is too small for them either way, how the pods happen to fit decides who starts.
            require!(
                now <= before + before.div_ceil(10),
                "runs: {now} pods of {workload:?} are given up on, and were {before}"
            );
        }
        Ok(())
    }

    /// Whether a pod had its node without jobpack while one that comes first had none. An older pod did not fit
    /// the gap that it took, or one of higher priority would have preempted it.
    fn was_lucky(&self, case: &Case, stay: &Stay) -> bool {
        let priority = self.workload(case, stay).priority;
        let mut waited = self.without.log.stays.iter().filter(|it| it.wait() > LATENCY);
        waited.any(|other| {
            let comes_first = match self.workload(case, other).priority.cmp(&priority) {
                Ordering::Greater => other.history.created < stay.time[1],
                Ordering::Equal => other.run < stay.run,
                Ordering::Less => false,
            };
            comes_first && other.time[0] > stay.time[0]
        })
    }

    /// While the nodes have room for all pods that wait, none waits beyond its patience or its start limit.
    fn waits(&self, case: &Case) -> Result<(), String> {
        // After a kill, jobpack rightly takes a job to need more room than it does.
        let stays = if self.with.kills == 0 { &self.with.log.stays[..] } else { &[] };
        let times = stays.iter().flat_map(|it| [it.history.created, it.time[0], it.time[1]]);
        let node_times = self.nodes().flat_map(|(_, life)| life);
        let mut room_since = BTreeMap::new();
        for now in BTreeSet::from_iter(times.chain(node_times)) {
            for (&index, &since) in &room_since {
                let (stay, workload): (&Stay, _) =
                    (&stays[index], self.workload(case, &stays[index]));
                // A run time is learned from the workload's earlier runs, which may have been slowed.
                let siblings =
                    stays.iter().filter(|it| std::ptr::eq(self.workload(case, it), workload));
                let run_time =
                    siblings.map(|it| between(it.time[0], it.time[1])).max().unwrap_or_default();
                let patience =
                    (run_time / 10).max(Duration::from_secs(30)).min(workload.start_limit());
                let waited = between(since, now);
                require!(
                    waited <= patience + LATENCY,
                    "waits: {} had room for {waited:?}",
                    self.name(stay)
                );
            }
            let waiting = stays
                .iter()
                .enumerate()
                .filter(|(_, it)| (it.history.created..it.time[0]).contains(&now));
            let waiting = Vec::from_iter(waiting);
            let earlier = std::mem::take(&mut room_since);
            if !waiting.is_empty() && self.has_room(case, waiting.iter().map(|(_, it)| *it), now) {
                room_since.extend(
                    waiting
                        .iter()
                        .map(|(index, _)| (*index, earlier.get(index).copied().unwrap_or(now))),
                );
            }
        }
        Ok(())
    }

    /// Each with its size, and the time in which it took pods.
    fn nodes(&self) -> impl Iterator<Item = (Resources, [SystemTime; 2])> {
        let model = self.study.model();
        self.with.log.nodes.iter().enumerate().map(|(index, &[launched, removed])| {
            match model.standing_nodes.get(index) {
                Some(size) => (size.clone(), [launched, removed]),
                None => (model.allocatable(), [launched + model.scale_up_delay, removed]),
            }
        })
    }

    /// The largest of what it asks for with and without jobpack, and of what it uses.
    fn need(&self, case: &Case, stay: &Stay) -> Resources {
        let (workload, mut need) = (self.workload(case, stay), stay.requests.clone());
        [workload.used(), workload.asked()]
            .iter()
            .for_each(|it| need.raise_to(&Resources::of(*it)));
        need
    }

    /// What the pods leave of each node that is there.
    fn room_at(&self, case: &Case, now: SystemTime) -> impl Iterator<Item = (usize, Resources)> {
        let present =
            self.nodes().enumerate().filter(move |(_, (_, it))| (it[0]..it[1]).contains(&now));
        present.map(move |(index, (mut free, _))| {
            let on_it = self.with.log.stays.iter().filter(|it| it.node == index);
            let there = on_it.filter(|it| (it.time[0]..it.time[1]).contains(&now));
            there.for_each(|stay| free.subtract(&self.need(case, stay)));
            (index, free)
        })
    }

    /// Room is counted in the largest pod's size, so that it does not depend on how cleverly they are fitted.
    fn has_room<'s>(
        &self,
        case: &Case,
        waiting: impl Iterator<Item = &'s Stay>,
        now: SystemTime,
    ) -> bool {
        let (mut largest, mut count) = (Resources::default(), 0);
        for stay in waiting {
            largest.raise_to(&self.need(case, stay));
            count += 1;
        }
        for (_, mut free) in self.room_at(case, now) {
            while count > 0 && free.covers(&largest) {
                free.subtract(&largest);
                count -= 1;
            }
        }
        count == 0
    }

    /// No node's pods use more CPU or memory than it has, unless that happened without jobpack too, or nearly.
    /// CPU only slows a job down, so a pod whose requests fit may overload a node if no other has room for it.
    fn load(&self, case: &Case) -> Result<(), String> {
        let [before, now] = [&self.without, &self.with].map(|it| it.fullest_node_memory_percent);
        require!(
            now <= 100.0 || before > NEARLY_FULL,
            "load: a node is at {now}% of its memory, and was at {before}%"
        );
        let [before, now] = [&self.without, &self.with].map(|it| it.fullest_node_percent);
        let stays =
            if now > 100.0 && before <= NEARLY_FULL { &self.with.log.stays[..] } else { &[] };
        for stay in stays.iter().filter(|it| !self.workload(case, it).start_limit().is_zero()) {
            let time = stay.time[0];
            let beside = stays
                .iter()
                .filter(|it| it.node == stay.node && (it.time[0]..it.time[1]).contains(&time));
            // Of the pods that came together, the largest had the least choice.
            let together = beside.clone().filter(|it| it.time[0] == time);
            let stay = together.max_by_key(|it| self.workload(case, it).used()).unwrap_or(stay);
            let used: Quantity = beside.map(|it| self.workload(case, it).used()[0]).sum();
            let is_overloaded =
                self.nodes().nth(stay.node).is_some_and(|(size, _)| used > size.get(Resource::Cpu));
            require!(
                !(is_overloaded
                    && self.nodes_with_ample_room(case, stay).any(|node| node != stay.node)),
                "load: {} overloads a node, up to {now}% of its CPU, which was at {before}%",
                self.name(stay)
            );
        }
        Ok(())
    }

    /// As it got its node. A pod of which nothing is known yet is feared to need twice what it does.
    fn nodes_with_ample_room(&self, case: &Case, stay: &Stay) -> impl Iterator<Item = usize> {
        let mut twice = self.need(case, stay);
        twice.add(&twice.clone());
        self.room_at(case, stay.time[0])
            .filter_map(move |(node, free)| free.covers(&twice).then_some(node))
    }

    /// Where the stock scheduler overloads no node, a case takes at most a tenth more node-hours. It is chance
    /// which pods share a node, so one node may stay on top of that, for as long as the longest pod.
    fn cost(&self, case: &Case) -> Result<(), String> {
        let Some([before, now]) = self.comparable_node_hours(case) else { return Ok(()) };
        let longest = self.with.log.stays.iter().map(|it| between(it.time[0], it.time[1])).max();
        let one_node = hours(longest.unwrap_or_default() + self.study.model().scale_down_delay);
        require!(
            now <= before * 1.1 + one_node,
            "cost: {now} node-hours, and {before} without jobpack"
        );
        Ok(())
    }

    pub fn comparable_node_hours(&self, case: &Case) -> Option<[f64; 2]> {
        let did_no_harm = self.without.kills == 0
            && (self.without.fullest_node_percent <= NEARLY_FULL || !case.uses_more_than_it_asks());
        (did_no_harm && !case.is_fixed).then_some([self.without.node_hours, self.with.node_hours])
    }

    /// No node has more starts at once than twice the limit, or than the busiest had without jobpack
    /// and the limit, since a different mix of pods fills it.
    fn starts(&self, case: &Case) -> Result<(), String> {
        // Where nodes run out of memory either way, jobpack puts that first.
        let is_counted =
            |it: &&Stay| self.workload(case, it).kind != Kind::Stuck && self.without.kills == 0;
        let before = starts_at_once(self.without.log.stays.iter().filter(is_counted));
        let before = before.map(|(_, count)| count).max().unwrap_or_default();
        let stays = || self.with.log.stays.iter();
        // The scheduler alone places the pods that have no gate.
        let paced = stays()
            .filter(is_counted)
            .filter(|it| !self.workload(case, it).start_limit().is_zero());
        for (stay, count) in starts_at_once(paced).filter(|(_, it)| *it > before.max(LIMIT) + LIMIT)
        {
            // Packing can fill the other nodes. The pod must then either flood this one or wait too long.
            let now = stay.time[0];
            let is_quieter = |node: usize| {
                let starts = stays().filter(|it| it.node == node && it.start().contains(&now));
                starts.count() < count / 2
            };
            let has_choice = self.nodes_with_ample_room(case, stay).any(is_quieter);
            require!(!has_choice, "starts: a node has {count}, and had at most {before}");
        }
        Ok(())
    }
}

/// Each stay, with the starts that were under way on its node once it had begun.
fn starts_at_once<'s>(
    stays: impl Iterator<Item = &'s Stay>,
) -> impl Iterator<Item = (&'s Stay, usize)> {
    let changes = stays.flat_map(|it| [(it, it.start().start, 1), (it, it.start().end, -1)]);
    let mut changes = Vec::from_iter(changes);
    changes.sort_unstable_by_key(|(stay, time, change)| (stay.node, *time, *change));
    let mut count = 0_isize;
    changes.into_iter().filter_map(move |(stay, _, change)| {
        count += change;
        (change > 0).then_some((stay, count.unsigned_abs()))
    })
}
