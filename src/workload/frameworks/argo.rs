//! Argo Workflows.

mod pods;
pub mod templates;

use std::borrow::Cow;

use serde_json::Value;

use crate::input::object::list;
use crate::k8s::pod::Pod;
use crate::workload::framework::{Framework, Helpers, Kinds, Lifetime, Metadata};
use crate::workload::metadata::{Key, PodMetadata};
use crate::workload::naming::{Names, Naming};
use crate::workload::retry::Retries;
use crate::workload::sign::Sign;
use crate::workload::suffix::{is_number, shortenings_or, without_resubmission};

pub const FRAMEWORK: Framework = Framework {
    // The agent serves HTTP steps until its workflow ends, through any suspend step.
    exceptions: &[(Sign::Is(Key::Label(COMPONENT_LABEL), "agent"), Lifetime::Unknown)],
    helpers: Helpers::By(is_helper),
    reserved_keys: &["workflows.argoproj.io/"],
    deadline_variable: Some("ARGO_DEADLINE"),
    retries: Retries::SameOwnerAnd(node_without_attempts),
    kinds: Some(Kinds {
        group: GROUP,
        owner: "Workflow",
        parents: &["CronWorkflow", "WorkflowTemplate", "ClusterWorkflowTemplate"],
        derive: pods::pods,
        metadata_without_pods,
    }),
    ..Framework::new(
        "Argo Workflows",
        &[Sign::Owner(GROUP, "Workflow")],
        Naming::By(workloads, &[]),
    )
};

const GROUP: &str = "argoproj.io";
const COMPONENT_LABEL: &str = "workflows.argoproj.io/component";

pub(super) fn workflow(pod: &dyn PodMetadata) -> Option<&str> {
    pod.owner(GROUP, "Workflow")
}

pub(super) fn families(workflow: &str) -> Vec<&str> {
    shortenings_or(workflow, without_resubmission)
}

pub(super) fn workloads(pod: &dyn PodMetadata) -> Names<'_> {
    let Some(workflow) = workflow(pod) else { return Names::new() };
    let rest = pod.pod_name().strip_prefix(workflow).and_then(|rest| rest.strip_prefix('-'));
    // The agent serves a whole workflow's HTTP steps, and its `main` is not the author's.
    if rest.is_some_and(|rest| rest.ends_with("-agent")) {
        return Names::new();
    }
    let template = rest
        .and_then(|rest| rest.rsplit_once('-'))
        .filter(|(_, hash)| is_number(hash))
        .map(|(template, _)| template);
    let families = &families(workflow);
    let with_template = template.into_iter().flat_map(|template| {
        families.iter().map(move |family| Cow::from([family, template].join("/")))
    });
    with_template.chain(families.iter().copied().map(Cow::from)).collect()
}

/// Argo numbers the attempts of a step and of its parents as `(1)`, and a loop's items as `(1:item)`.
fn node_without_attempts(pod: &dyn PodMetadata) -> String {
    let node = pod.value(Key::Annotation("workflows.argoproj.io/node-name")).unwrap_or_default();
    let pieces = node.split('(').map(|piece| match piece.split_once(')') {
        Some((attempt, rest)) if is_number(attempt) => rest,
        _ => piece,
    });
    pieces.collect()
}

fn is_helper(pod: &Pod<'_>, container: &str) -> bool {
    let is_executor =
        matches!(container, "wait" | "supervisor") || container.starts_with("artifact-plugin-");
    let is_argo_pod = || pod.label(pods::WORKFLOW_LABEL).is_some() || workflow(pod).is_some();
    (is_executor || pod.label(COMPONENT_LABEL).is_some()) && is_argo_pod()
}

fn metadata_without_pods(object: &Value) -> Vec<Metadata<'_>> {
    let workflow = object.pointer(pods::spec_at(object)).unwrap_or(&Value::Null);
    let of_workflows =
        [&object["spec"], workflow].map(|it| ("workflowMetadata", &it["workflowMetadata"]));
    let of_steps = list(&workflow["templates"])
        .iter()
        .filter(|template| !template["steps"].is_null() || !template["dag"].is_null())
        .map(|template| ("a template of steps or a DAG", &template["metadata"]));
    of_workflows.into_iter().chain(of_steps).collect()
}
