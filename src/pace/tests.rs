//! The plan, on pods and nodes as the API server would send them.

mod limits;
mod nodes;
mod order;
mod overflow;
mod simulation;

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::{Node, Order, Plan, Pod, Settings, State, plan};
use crate::names;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const CREATED: &str = "1970-01-01T00:00:00Z";

/// An object's name is also its uid.
struct World {
    state: State,
    now: SystemTime,
}

fn merged(mut base: Value, fields: &str) -> Value {
    let fields = serde_saphyr::from_str(&format!("{{{fields}}}")).unwrap();
    json_patch::merge(&mut base, &fields);
    base
}

/// The field of a pod's spec.
fn asks(requests: &str) -> String {
    format!("containers: [{{resources: {{requests: {{{requests}}}}}}}]")
}

impl World {
    fn with_limit(max_starting_per_node: u32) -> Self {
        let settings = Settings { max_starting_per_node, ..Settings::default() };
        Self { state: State::new(settings, START_TIMEOUT), now: SystemTime::UNIX_EPOCH }
    }

    /// Of 4 CPUs.
    fn node(&mut self, name: &str, fields: &str) -> &mut Self {
        let allocatable = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        let node = json!({"metadata": {"name": name}, "status": {"allocatable": allocatable}});
        let node = Node::read(&merged(node, fields).to_string()).unwrap();
        self.state.set_node(name.into(), Some(node));
        self
    }

    /// Of 1 CPU. A name such as `team/a` gives its namespace.
    fn pod(&mut self, name: &str, spec: Value, phase: &str, fields: &str) -> &mut Self {
        let namespace = name.split_once('/').map_or("default", |(namespace, _)| namespace);
        let metadata = json!({"name": name, "namespace": namespace, "creationTimestamp": CREATED, "labels": {"group": "job"}});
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
            &format!("metadata: {{annotations: {{jobpack.dev/pace: ''}}}}, {fields}"),
        )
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
        plan(&self.state, self.now)
    }

    /// Plans, and begins every step. Each is a pod and then its node, its reason or its mark.
    fn steps(&mut self) -> Vec<String> {
        let steps = self.plan().steps;
        let begun = steps.iter().map(|step| {
            assert!(self.state.begin(step).is_some());
            let what = match &step.order {
                Order::Release { node: Some(node), .. } => node,
                Order::Release { why, .. } => why.label(),
                Order::Mark(true) => "marked",
                Order::Mark(false) => "unmarked",
                Order::Withdraw => "withdrawn",
            };
            format!("{} {what}", step.pod)
        });
        begun.collect()
    }
}

const NOTHING: [&str; 0] = [];
