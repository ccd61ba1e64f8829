//! Each test states a rule by example. Every example is also checked for a quiet second pass.

mod autopilot;
mod ceiling;
mod learned;
mod matching;
mod namespaces;
mod pacing;
mod placement;
mod sizing;
mod spot;
mod unpacked;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::input::source::Source;
use crate::k8s::namespace_cache::NamespaceCache;
use crate::policy::from_specs;
use crate::usage::UsageTable;

struct Outcome {
    before: Value,
    pod: Value,
    skipped: Vec<Reason>,
}

impl Outcome {
    fn annotation(&self, key: &str) -> &Value {
        &self.pod["metadata"]["annotations"][key]
    }

    #[track_caller]
    fn assert_untouched(&self, reason: Reason) {
        assert_eq!(self.pod, self.before);
        assert!(self.skipped.contains(&reason), "{:?}", self.skipped);
    }
}

fn yaml(text: &str) -> Value {
    crate::input::yaml::read_manifests(&Source::new("test.yaml", text)).unwrap().remove(0)
}

/// A pod of the Job `report-29453760` in `team`, with these fields merged in.
fn job_pod(fields: &str) -> Value {
    let mut pod = json!({
        "metadata": {
            "namespace": "team",
            "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "report-29453760"}],
        },
        "spec": {"containers": [{"name": "app"}]},
    });
    json_patch::merge(&mut pod, &yaml(fields));
    pod
}

fn run(specs: &[&str], fields: &str) -> Outcome {
    run_with_rows(specs, "", job_pod(fields))
}

#[track_caller]
fn run_with_rows(specs: &[&str], rows: &str, before: Value) -> Outcome {
    run_in(NamespaceCache::default(), specs, rows, before)
}

#[track_caller]
fn run_in(facts: NamespaceCache, specs: &[&str], rows: &str, before: Value) -> Outcome {
    let table = Source::new(
        "usage.csv",
        format!("namespace,workload,container,cpu,memory,duration,runs,learned\n{rows}"),
    );
    let table = UsageTable::parse(&table).unwrap();
    assert_eq!(table.rejected_rows, 0);
    let snapshot = Snapshot::new(from_specs(specs).unwrap(), table.table, "jobpack-system");
    let snapshot = Snapshot { facts: facts.into(), has_controller: true, ..snapshot };
    let pass = |before: &Value| {
        let view = Pod::deserialize(before).unwrap();
        let decision = decide(&snapshot, view.namespace().unwrap(), &view);
        let mut pod = before.clone();
        if let Some(patch) = &decision.patch {
            json_patch::patch(
                &mut pod,
                &serde_json::from_slice::<json_patch::Patch>(patch).unwrap(),
            )
            .unwrap();
        }
        (pod, decision.steps.iter().filter_map(|step| step.skipped).collect())
    };
    let (pod, skipped) = pass(&before);
    assert_eq!(pass(&pod).0, pod, "the second pass changed the pod");
    Outcome { before, pod, skipped }
}
