//! The event loop, which stands in for the API server between jobpack and the models.

mod controller;
mod reclaim;
mod round;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use self::controller::Controller;
use super::admission::Admission;
use super::autoscaler::Autoscaler;
use super::model::{self, Model};
use super::nodes::Nodes;
use super::outcome::{Log, Outcome, Stay, StayHistory};
use super::pod::{End, Pod};
use super::trace::Trace;
use crate::k8s::names;
use crate::policy::pace::PaceSettings;

/// A Job's defaults: its first back-off, and its `backoffLimit`.
const BACK_OFF: Duration = Duration::from_secs(10);
const MOST_RETRIES: u8 = 6;
/// If no pod has had a node for this long, those that wait never will.
const GIVE_UP_AFTER: Duration = Duration::from_hours(50);

/// Those of one instant happen in this order. Each has the number of a pod, a node or a run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    PodEnds(usize),
    PodRuns(usize),
    NodeArrives(usize),
    NodeIsReclaimed(usize),
    Sample,
    Learn,
    RunIsSubmitted(usize),
    RunIsRetried(usize),
    Round,
    NodeMayGo(usize),
}

pub struct Cluster<'a> {
    trace: &'a Trace,
    model: Model,
    admission: Admission<'a>,
    /// `None` in a cluster without jobpack.
    controller: Option<Controller>,
    autoscaler: Autoscaler,
    nodes: Nodes,
    /// By number, until they end.
    pods: BTreeMap<usize, Pod>,
    pods_created: usize,
    /// Those that have no node.
    waiting: BTreeSet<usize>,
    /// By run, how often it has been stopped.
    failures: Vec<u8>,
    events: BinaryHeap<Reverse<(SystemTime, Event)>>,
    now: SystemTime,
    last_change: SystemTime,
    earliest_round: SystemTime,
    next_round: Option<SystemTime>,
    log: Log,
}

impl<'a> Cluster<'a> {
    pub fn new(trace: &'a Trace, model: Model, admission: Admission<'a>) -> Self {
        let now = trace.runs.first().map_or(SystemTime::UNIX_EPOCH, |run| run.submitted);
        let mut cluster = Self {
            trace,
            controller: Controller::of(admission.scenario, &model, trace),
            autoscaler: Autoscaler::new(model.scale_down_delay),
            model,
            admission,
            nodes: Nodes::default(),
            pods: BTreeMap::new(),
            pods_created: 0,
            waiting: BTreeSet::new(),
            failures: vec![0; trace.len()],
            events: trace
                .runs
                .first()
                .map(|_| Reverse((now, Event::RunIsSubmitted(0))))
                .into_iter()
                .collect(),
            now,
            last_change: now,
            earliest_round: now,
            next_round: None,
            log: Log::default(),
        };
        for size in cluster.model.standing_nodes.clone() {
            let index = cluster.nodes.launch(size, false, now);
            cluster.add_node(index);
        }
        cluster
    }

    /// Until the last run has ended and the last node has gone. Calls `on_run` as each run ends.
    pub fn play(mut self, on_run: &dyn Fn()) -> Result<Outcome> {
        while let Some(Reverse((time, event))) = self.events.pop() {
            self.now = time;
            match event {
                Event::RunIsSubmitted(run) => self.submit(run)?,
                Event::RunIsRetried(run) => self.create_pod(run)?,
                Event::PodRuns(number) => self.start(number),
                Event::PodEnds(number) if self.is_due_to_end(number) => {
                    self.end(number, &End::Succeeded);
                    on_run();
                }
                Event::NodeArrives(index) => self.add_node(index),
                Event::NodeIsReclaimed(index) => self.reclaim(index),
                Event::NodeMayGo(index) => self.remove_node_if_due(index),
                Event::Sample => self.sample(),
                Event::Learn => self.learn(),
                Event::Round if self.next_round == Some(time) => {
                    self.round();
                    continue;
                }
                Event::PodEnds(_) | Event::Round => continue,
            }
            self.ask_for_round(time);
        }
        for index in self.nodes.ready.clone() {
            self.nodes.remove(index, self.last_change);
        }
        self.log.unpatched_runs = self.admission.unpatched_runs;
        Ok(Outcome::new(self.log, &self.nodes, &self.model))
    }

    fn at(&mut self, time: SystemTime, event: Event) {
        self.events.push(Reverse((time, event)));
    }

    fn ask_for_round(&mut self, time: SystemTime) {
        let due = time.max(self.earliest_round);
        let has_hope =
            self.pods.len() > self.waiting.len() || due < self.last_change + GIVE_UP_AFTER;
        if !self.waiting.is_empty() && has_hope && self.next_round.is_none_or(|next| due < next) {
            self.next_round = Some(due);
            self.at(due, Event::Round);
        }
    }

    fn submit(&mut self, index: usize) -> Result<()> {
        let job = self.admission.note_submission(&self.trace.runs[index]);
        if let Some(controller) = &mut self.controller {
            controller.state.set_job(index.to_string().into(), job);
        }
        if let Some(next) = self.trace.runs.get(index + 1) {
            self.at(next.submitted, Event::RunIsSubmitted(index + 1));
        }
        self.create_pod(index)
    }

    fn create_pod(&mut self, run: usize) -> Result<()> {
        let (number, pod) = (self.pods_created, self.admission.admit(&self.trace.runs[run])?);
        (self.pods_created, self.last_change) = (number + 1, self.now);
        self.pods.insert(number, pod);
        self.waiting.insert(number);
        self.update(number, |pod, now| pod.create(number, run, now));
        Ok(())
    }

    /// Changes a pod, and shows that to the controller.
    fn update(&mut self, number: usize, change: impl FnOnce(&mut Pod, SystemTime)) {
        let Some(pod) = self.pods.get_mut(&number) else { return };
        change(pod, self.now);
        if let Some(controller) = &mut self.controller {
            controller.see(pod, self.now);
        }
    }

    fn node_of(&self, number: usize) -> Option<usize> {
        self.pods.get(&number)?.object.node()?.parse().ok()
    }

    fn bind(&mut self, number: usize, index: usize) {
        let (pod, node) = (&self.pods[&number], &mut self.nodes.all[index]);
        let run = &self.trace.runs[pod.run];
        node.bind(number, &pod.requests, run, self.now);
        let own_start_time = self.trace.traits.get(&run.workload).and_then(|it| it.start_time);
        let (name, running) =
            (node.name.clone(), self.now + own_start_time.unwrap_or(self.model.start_time));
        if self.failures[pod.run] == 0 {
            self.log.waits.push(self.now.duration_since(run.submitted).unwrap_or_default());
            let settings = pod.object.annotation(names::PACE).and_then(PaceSettings::read);
            let window = settings.map(PaceSettings::start_within).filter(|it| !it.is_zero());
            self.log.late_runs +=
                usize::from(window.is_some_and(|it| running > run.submitted + it));
        }
        self.waiting.remove(&number);
        self.update(number, |pod, now| pod.bind(&name, now));
        self.at(running, Event::PodRuns(number));
        self.note_requests_on(index);
    }

    fn start(&mut self, number: usize) {
        let Some(index) = self.node_of(number) else { return };
        self.update(number, Pod::start);
        self.nodes.all[index].start(number, self.now);
        while let Some(victim) = self.nodes.all[index].pod_to_evict() {
            self.log.kills += 1;
            self.end(
                victim,
                &End::Evicted { bytes: self.nodes.all[index].tenants[&victim].bytes as u64 },
            );
        }
        self.share_cpu(index);
        self.keep_sampling();
    }

    fn share_cpu(&mut self, index: usize) {
        for (number, time) in self.nodes.all[index].share_cpu() {
            self.at(time, Event::PodEnds(number));
        }
    }

    /// A pod's end moves whenever its speed changes.
    fn is_due_to_end(&self, number: usize) -> bool {
        let tenant =
            self.node_of(number).and_then(|index| self.nodes.all[index].tenants.get(&number));
        tenant.is_some_and(|it| it.ends == Some(self.now))
    }

    fn end(&mut self, number: usize, end: &End) -> Option<()> {
        let index = self.node_of(number)?;
        self.update(number, |pod, now| pod.end(end, now));
        let (pod, tenant) =
            (self.pods.remove(&number)?, self.nodes.all[index].vacate(number, self.now)?);
        self.note_risk(pod.run, index, tenant.bound);
        let is_retried = !matches!(end, End::Succeeded) && self.failures[pod.run] < MOST_RETRIES;
        if is_retried {
            self.failures[pod.run] += 1;
            self.at(self.now + BACK_OFF, Event::RunIsRetried(pod.run));
        }
        if let Some(controller) = &mut self.controller {
            controller.forget(&pod, is_retried, self.now);
        }
        self.log.stays.push(Stay {
            run: pod.run,
            node: index,
            time: [tenant.bound, self.now],
            history: StayHistory {
                created: pod.created,
                running_since: pod.running_since,
                has_succeeded: matches!(end, End::Succeeded),
            },
            requests: pod.requests,
            node_hours: tenant.node_hours,
        });
        self.share_cpu(index);
        self.note_requests_on(index);
        self.learn_soon();
        Some(())
    }

    /// Every pod is protected, so only an empty node can go.
    fn note_requests_on(&mut self, index: usize) {
        let node = &self.nodes.all[index];
        self.autoscaler.note_node(
            index,
            node.size.fullness(&node.free),
            node.tenants.is_empty(),
            self.now,
        );
        self.last_change = self.now;
        if let Some(time) = self.autoscaler.removal_time(index) {
            self.at(time, Event::NodeMayGo(index));
        }
    }

    fn add_node(&mut self, index: usize) {
        self.nodes.arrive(index, self.now);
        let node = &self.nodes.all[index];
        if let Some(controller) = &mut self.controller {
            let object = model::node(&node.name, node.size.clone(), node.is_spot);
            controller.state.set_node(node.name.clone(), Some(object));
        }
        if let Some(lifetime) =
            self.model.spot.filter(|_| node.is_spot).and_then(|it| it.lifetime(index))
        {
            self.at(self.now + lifetime, Event::NodeIsReclaimed(index));
        }
        // However short the scale-down delay, it stays for the round that would use it.
        self.earliest_round = self.now;
        self.note_requests_on(index);
    }

    fn remove_node_if_due(&mut self, index: usize) {
        let can_go = index >= self.model.standing_nodes.len() && self.nodes.ready.contains(&index);
        match self.autoscaler.removal_time(index).filter(|_| can_go) {
            Some(time) if time > self.now => self.at(time, Event::NodeMayGo(index)),
            Some(_) => self.remove_node(index),
            None => {}
        }
    }

    fn remove_node(&mut self, index: usize) {
        if let Some(controller) = &mut self.controller {
            controller.state.set_node(self.nodes.all[index].name.clone(), None);
        }
        self.nodes.remove(index, self.now);
    }
}
