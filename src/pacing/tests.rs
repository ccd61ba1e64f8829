//! The plan, on pods and nodes as the API server would send them.

mod limits;
mod node_hours;
mod nodes;
mod nominations;
mod order;
mod overflow;
mod patience;
mod preferences;
mod refusals;
mod repeatable;
mod run_times;
mod simulation;
mod spot;
mod waiting;
mod windows;

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{
    Condition, NamespaceVerdict, Plan, Pod, PodWrite, State, Step, WaitReason, WriteFailure,
    make_plan,
};
use crate::k8s::names;
use crate::policy::pace::PaceSettings;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const CREATED: &str = "1970-01-01T00:00:00Z";

/// An object's name is also its uid.
struct TestCluster {
    state: State,
    now: SystemTime,
    /// The steps that were begun and have not ended.
    begun: Vec<Step>,
}

/// The parts between semicolons are merged one after another.
fn merged(mut base: Value, fields: &str) -> Value {
    for part in fields.split(';') {
        json_patch::merge(&mut base, &serde_saphyr::from_str(&format!("{{{part}}}")).unwrap());
    }
    base
}

/// The field of a pod's spec.
fn asks(requests: &str) -> String {
    format!("containers: [{{resources: {{requests: {{{requests}}}}}}}]")
}

/// The field of a pod that is expected to run for this long.
fn takes(run_time: &str) -> String {
    format!("metadata: {{annotations: {{jobpack.dev/expected-duration: {run_time}}}}}")
}

/// The field of a pod that may queue for a start slot for hours.
fn patient(limit: u32) -> String {
    let settings = format!(r#"{{"maxStartingPerNode":{limit},"maxWaitSeconds":9000}}"#);
    format!(
        "metadata: {{annotations: {{jobpack.dev/expected-duration: 100h, jobpack.dev/pace: '{settings}'}}}}"
    )
}

/// The field of a pod that jobpack has told what it waits for.
fn reported(wait: WaitReason) -> String {
    let message = Condition { is_unschedulable: true, wait, due: None }.message(None);
    format!(
        "status: {{conditions: [{{type: PodScheduled, reason: Unschedulable, message: {message}}}]}}"
    )
}

fn namespace_of(name: &str) -> &str {
    name.split_once('/').map_or("default", |(namespace, _)| namespace)
}

impl TestCluster {
    fn with_limit(max_starting_per_node: u32) -> Self {
        let settings = PaceSettings { max_starting_per_node, ..PaceSettings::default() };
        Self {
            state: State::new(settings, START_TIMEOUT),
            now: SystemTime::UNIX_EPOCH,
            begun: Vec::new(),
        }
    }

    /// Of 4 CPUs.
    fn node(&mut self, name: &str, fields: &str) -> &mut Self {
        let allocatable = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        let node = json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}});
        let node = serde_json::from_str(&merged(node, fields).to_string()).unwrap();
        self.state.set_node(name.into(), Some(node));
        self
    }

    /// Of 1 CPU. A name such as `team/a` gives its namespace.
    fn pod(&mut self, name: &str, spec: Value, phase: &str, fields: &str) -> &mut Self {
        let metadata = json!({"name": name, "namespace": namespace_of(name), "creationTimestamp": CREATED, "labels": {"group": "job"}});
        let spec = merged(spec, &asks("cpu: '1'"));
        let pod = json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}});
        let pod = Pod::read(&merged(pod, fields).to_string()).unwrap();
        self.state.set_pod(name.into(), Some(pod), self.now);
        self
    }

    fn gated(&mut self, name: &str, fields: &str) -> &mut Self {
        self.pod(name, json!({"schedulingGates": [{"name": names::PACE}]}), "Pending", fields)
    }

    fn burst(&mut self, prefix: &str, count: usize, fields: &str) -> &mut Self {
        (0..count).fold(self, |this, index| this.gated(&format!("{prefix}{index}"), fields))
    }

    fn released(&mut self, name: &str, fields: &str) -> &mut Self {
        self.pod(
            name,
            json!({}),
            "Pending",
            &format!("metadata: {{annotations: {{jobpack.dev/pace: ''}}}}; {fields}"),
        )
    }

    /// By the scheduler.
    fn refused(&mut self, name: &str, fields: &str) -> &mut Self {
        let status = "status: {conditions: [{type: PodScheduled, reason: Unschedulable}]}";
        self.released(name, &format!("{status}, {fields}"))
    }

    /// Starting where the scheduler chose, after a release for this reason.
    fn landed(&mut self, name: &str, node: &str, why: &str, fields: &str) -> &mut Self {
        let notes = format!("{{jobpack.dev/pace: '', jobpack.dev/released: {why}}}");
        self.starting(name, node, &format!("metadata: {{annotations: {notes}}}; {fields}"))
    }

    fn starting(&mut self, name: &str, node: &str, fields: &str) -> &mut Self {
        self.pod(name, json!({"nodeName": node}), "Pending", fields)
    }

    fn running(&mut self, name: &str, node: &str, fields: &str) -> &mut Self {
        self.pod(name, json!({"nodeName": node}), "Running", fields)
    }

    fn at(&mut self, second: u64) -> &mut Self {
        self.now = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        self
    }

    fn plan(&self) -> Plan {
        make_plan(&self.state, self.now)
    }

    /// Plans, and begins every step that bears on where a pod goes or when. Each is a pod and then its
    /// node, its reason or its mark.
    fn steps(&mut self) -> Vec<String> {
        self.begin(|order| {
            !matches!(order, PodWrite::DryRun | PodWrite::Explain(_) | PodWrite::Reserve(_))
        })
    }

    fn begin(&mut self, is_wanted: impl Fn(&PodWrite) -> bool) -> Vec<String> {
        let mut begun = Vec::new();
        let plan = self.plan();
        self.state.note_plan(&plan, self.now);
        for step in plan.steps.into_iter().filter(|step| is_wanted(&step.order)) {
            let what = match &step.order {
                PodWrite::Release { node: Some(node), .. } => node,
                PodWrite::Release { why, .. } => why.into_str(),
                PodWrite::Mark(Condition { is_unschedulable: true, .. }) => "marked",
                PodWrite::Mark(_) => "unmarked",
                PodWrite::Reserve(_) => "reserved",
                PodWrite::Resize(resize) => resize.into(),
                PodWrite::Withdraw => "withdrawn",
                PodWrite::DryRun => "tried",
                PodWrite::KeepOffSpot(_) => "off spot",
                PodWrite::Explain(condition) => condition.wait.label(),
            };
            if self.state.begin(&step, self.now).is_some() {
                begun.push(format!("{} {what}", step.pod));
                self.begun.push(step);
            }
        }
        begun
    }

    /// Ends the pod's oldest write.
    fn finish(&mut self, name: &str, failure: Option<WriteFailure>) -> Option<NamespaceVerdict> {
        let step = self.begun.extract_if(.., |step| *step.pod == *name).next().unwrap();
        let result = failure.map_or(Ok(()), |failure| Err((failure, "no")));
        self.state.finish(&step, namespace_of(name), result, self.now)
    }
}

const NOTHING: [&str; 0] = [];
