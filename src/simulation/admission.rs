//! Makes each run's pod, and has the engine patch it by the rows that have been learned so far.

use std::collections::hash_map::Entry;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::{self, Model};
use super::pod::{CONTAINER, OFF_SPOT, Pod, Scoring};
use super::scenario::Scenario;
use super::trace::{Run, Trace};
use crate::engine::{self, Snapshot};
use crate::k8s::node_shapes::{self, StandingPods};
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::resources::Resources;
use crate::k8s::summary::PodSummary;
use crate::k8s::{self, names};
use crate::pacing::{Job, timestamp};
use crate::policy::PolicySet;
use crate::usage::UsageTable;
use crate::usage::document::Document;

const MOST_PATCHED_KEPT: usize = 20_000;

pub struct Admission<'a> {
    trace: &'a Trace,
    snapshot: Snapshot,
    given_rows: &'a UsageTable,
    pub learned_rows: Document,
    node_sizes: Vec<Resources>,
    pub scenario: Scenario,
    /// By workload, when it was last submitted: in whole minutes since 1970, the latest first.
    submissions: Vec<[u64; 3]>,
    /// By workload, requests and patch. To apply a patch and read the result costs more than to decide on it.
    patched: foldhash::HashMap<(usize, Resources, Option<Vec<u8>>), Pod>,
    pub unpatched_runs: usize,
}

impl<'a> Admission<'a> {
    pub fn new(
        trace: &'a Trace,
        (policies, given_rows): (PolicySet, &'a UsageTable),
        model: &Model,
        scenario: Scenario,
    ) -> Self {
        let mut snapshot = Snapshot::new(policies, UsageTable::default(), "");
        snapshot.has_controller = true;
        let mut node_sizes = model.standing_nodes.clone();
        node_sizes.extend(model.has_autoscaler.then(|| model.allocatable()));
        let nodes =
            Vec::from_iter(node_sizes.iter().map(|size| model::node("", size.clone(), false)));
        let nodes = nodes.iter().map(|node| (node, None, StandingPods::default()));
        let today = Default::default();
        snapshot.node_shapes =
            node_shapes::with_remembered(node_shapes::of_nodes(nodes, today), Vec::new(), today)
                .into();
        Self {
            trace,
            snapshot,
            given_rows,
            learned_rows: Document::default(),
            node_sizes,
            scenario,
            submissions: vec![[0; 3]; trace.workloads.len()],
            patched: Default::default(),
            unpatched_runs: 0,
        }
    }

    pub fn admit(&mut self, run: &Run) -> Result<Pod> {
        let workload = &self.trace.workloads[run.workload];
        let own_requests = Resources::of(Resource::ALL.map(|it| run.request(it)));
        ensure!(
            self.node_sizes.iter().any(|size| size.covers(&own_requests)),
            "a run of {workload} asks for {} of CPU and {} of memory, which fits no node; raise \
             --node-cpu or --node-memory",
            Resource::Cpu.format_amount(run.request(Resource::Cpu)),
            Resource::Memory.format_amount(run.request(Resource::Memory)),
        );
        let learned = self.learned_rows.rows_of(&workload.namespace, &workload.name);
        self.snapshot.usage = Some(self.given_rows.over(&learned).into());
        let manifest = self.manifest(run);
        let view = k8s::pod::Pod::deserialize(&manifest)?;
        let patch = engine::decide(&self.snapshot, &workload.namespace, &view).patch;
        self.unpatched_runs += usize::from(patch.is_none());
        if self.patched.len() == MOST_PATCHED_KEPT {
            self.patched.clear();
        }
        Ok(match self.patched.entry((run.workload, own_requests, patch)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let pod = patched(manifest, new.key().2.as_deref(), self.scenario)?;
                new.insert(pod).clone()
            }
        })
    }

    /// A trace does not say what is a CronJob, so that is any workload that has come at even intervals.
    pub fn note_submission(&mut self, run: &Run) -> Option<Job> {
        let minute = timestamp(run.submitted).as_second().unsigned_abs() / 60;
        let submissions = &mut self.submissions[run.workload];
        if submissions[0] != minute {
            *submissions = [minute, submissions[0], submissions[1]];
        }
        let [latest, previous, earliest] = *submissions;
        let next = std::time::Duration::from_mins(2 * latest - previous);
        (earliest > 0 && latest - previous == previous - earliest)
            .then(|| Job::followed_at(SystemTime::UNIX_EPOCH + next))
    }

    fn manifest(&self, run: &Run) -> Value {
        let workload = &self.trace.workloads[run.workload];
        let asked = Resource::ALL.into_iter().filter(|it| run.request(*it) > Quantity::ZERO);
        let requests = Value::from_iter(asked.map(|it| (it.name(), it.format(run.request(it)))));
        let mut manifest = json!({
            "metadata": {
                "namespace": workload.namespace,
                "annotations": {names::WORKLOAD: workload.name},
                "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "", "uid": ""}],
            },
            "spec": {
                "restartPolicy": "Never",
                "containers": [{"name": CONTAINER, "resources": {"requests": requests}}],
            },
            "status": {"phase": "Pending"},
        });
        if let Some(traits) = self.trace.traits.get(&run.workload) {
            json_patch::merge(&mut manifest, &traits.fields);
        }
        manifest
    }
}

fn patched(mut manifest: Value, patch: Option<&[u8]>, scenario: Scenario) -> Result<Pod> {
    if let Some(patch) = patch {
        json_patch::patch(&mut manifest, &serde_json::from_slice::<json_patch::Patch>(patch)?)?;
    }
    let rules = &manifest["spec"]["affinity"]["nodeAffinity"];
    let preferred = &rules["preferredDuringSchedulingIgnoredDuringExecution"][0]["preference"];
    let object: PodSummary = serde_json::from_str(&manifest.to_string())?;
    Ok(Pod {
        kinds: match preferred["matchExpressions"][0]["operator"].as_str() {
            _ if rules["requiredDuringSchedulingIgnoredDuringExecution"].is_object() => &[true],
            Some("In") => &[true, false],
            _ => OFF_SPOT,
        },
        scoring: match manifest.pointer("/spec/affinity/podAffinity") {
            Some(_) => Scoring::MostPods,
            None if scenario == Scenario::MostAllocated => Scoring::MostAllocated,
            None => Scoring::LeastAllocated,
        },
        requests: object.requests(),
        object,
        uid: "".into(),
        run: 0,
        created: SystemTime::UNIX_EPOCH,
        running_since: None,
    })
}
