//! jobpack's controller: the planner's state and the learner, which see the pods and their samples.

use std::time::{Duration, SystemTime};

use super::{Cluster, Event};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::pacing::{self, State, timestamp};
use crate::policy::pace::PaceSettings;
use crate::simulation::model::{self, Model};
use crate::simulation::pod::{CONTAINER, Pod};
use crate::simulation::scenario::Scenario;
use crate::simulation::trace::Trace;
use crate::usage::learn::{ContainerMetrics, JobPod, Learner, Name, PodMetrics};

/// As metrics-server, which has no sample of a container that is younger than 10 s.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(15);
const FIRST_SAMPLE_AGE: Duration = Duration::from_secs(10);
/// From the end of a run until the webhook has its row: the controller's write, and the kubelet's update of
/// the mounted ConfigMap.
const LEARNING_TAKES: Duration = Duration::from_secs(90);

pub struct Controller {
    pub state: State,
    learner: Learner,
    /// Without requests in the trace, each run asks for what it uses, and samples would show nothing new.
    has_metrics_api: bool,
    uses_run_times: bool,
    is_sample_due: bool,
    is_learning_due: bool,
    versions: u64,
}

impl Controller {
    pub fn of(scenario: Scenario, model: &Model, trace: &Trace) -> Option<Self> {
        let start_timeout = Duration::from_secs(60).max(model.start_time);
        let mut state = State::new(PaceSettings::default(), start_timeout);
        // The cluster has had a node that is not spot, so the planner knows that it can ask for one.
        state.set_node("earlier".into(), Some(model::node("earlier", model.allocatable(), false)));
        state.set_node("earlier".into(), None);
        state.set_metrics_api(trace.has_requests(), SystemTime::UNIX_EPOCH);
        scenario.has_jobpack().then(|| Self {
            state,
            learner: Learner::default(),
            has_metrics_api: trace.has_requests(),
            uses_run_times: scenario != Scenario::Packed,
            is_sample_due: false,
            is_learning_due: false,
            versions: 0,
        })
    }

    pub fn see(&mut self, pod: &mut Pod, now: SystemTime) {
        self.versions += 1;
        pod.object.metadata.resource_version = self.versions.to_string();
        self.learner.set_pod(&pod.uid, JobPod::of(&pod.object), timestamp(now));
        let mut seen = pacing::Pod::of(&pod.object);
        if !self.uses_run_times {
            seen.hide_run_time();
        }
        self.state.note_kill(&pod.uid, &seen, now);
        self.state.set_pod(pod.uid.clone(), Some(seen), now);
    }

    /// Of a pod that has ended.
    pub fn forget(&mut self, pod: &Pod, is_retried: bool, now: SystemTime) {
        self.learner.set_pod(&pod.uid, None, timestamp(now));
        self.state.set_pod(pod.uid.clone(), None, now);
        if !is_retried {
            self.state.set_job(pod.run.to_string().into(), None);
        }
    }
}

impl Cluster<'_> {
    pub(super) fn keep_sampling(&mut self) {
        let Some(controller) = self.controller.as_mut().filter(|it| it.has_metrics_api) else {
            return;
        };
        if !std::mem::replace(&mut controller.is_sample_due, true) {
            self.at(self.now + SAMPLE_INTERVAL, Event::Sample);
        }
    }

    pub(super) fn sample(&mut self) {
        let Some(controller) = &mut self.controller else { return };
        let tenants = self.nodes.ready.iter().flat_map(|index| &self.nodes.all[*index].tenants);
        let samples = Vec::from_iter(tenants.filter_map(|(number, tenant)| {
            let pod = self.pods.get(number)?;
            pod.running_since.filter(|since| *since + FIRST_SAMPLE_AGE <= self.now)?;
            let amounts = [tenant.cores?, tenant.bytes.max(1.0)];
            let amounts =
                amounts.map(|units| Quantity::from_thousandths((units * 1000.0).round() as u64));
            let usage = Resources::of(amounts);
            let metadata = &pod.object.metadata;
            Some(PodMetrics {
                metadata: Name {
                    namespace: metadata.namespace.as_str().into(),
                    name: metadata.name.as_str().into(),
                },
                timestamp: timestamp(self.now),
                window: SAMPLE_INTERVAL,
                containers: vec![ContainerMetrics { name: CONTAINER.into(), usage }],
            })
        }));
        let cpu_of =
            |name: &str| Some(self.nodes.all[name.parse::<usize>().ok()?].size.get(Resource::Cpu));
        let full = controller.learner.sample(&samples, &[], cpu_of);
        controller.state.note_samples(&samples, &full, self.now);
        controller.is_sample_due = false;
        if self.pods.len() > self.waiting.len() {
            self.keep_sampling();
        }
    }

    pub(super) fn learn_soon(&mut self) {
        let Some(controller) = &mut self.controller else { return };
        if !std::mem::replace(&mut controller.is_learning_due, true) {
            self.at(self.now + LEARNING_TAKES, Event::Learn);
        }
    }

    pub(super) fn learn(&mut self) {
        let Some(Controller { learner, state, is_learning_due, .. }) = &mut self.controller else {
            return;
        };
        self.admission
            .learned_rows
            .learn(&Vec::from_iter(learner.ended().cloned()), timestamp(self.now));
        learner.forget_runs(|_| true);
        state.note_learned(self.admission.learned_rows.learned_uses(), self.now);
        state.forget_old_pods(self.now);
        *is_learning_due = false;
    }
}
