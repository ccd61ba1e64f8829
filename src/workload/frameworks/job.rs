//! Kubernetes' own Jobs and CronJobs.

use serde_json::{Value, json};

use crate::input::object::{self, GENERATED_SUFFIX, list, push, set, set_if_absent};
use crate::workload::framework::{Framework, Kinds};
use crate::workload::metadata::{Key, PodMetadata};
use crate::workload::naming::{Names, Naming};
use crate::workload::retry::Retries;
use crate::workload::sign::Sign;
use crate::workload::suffix::{shortenings_or, without_revision};
use crate::workload::template::{
    Derived, NoPods, PLACEHOLDER_UID, SCHEDULED_MINUTE, each_container, from_template,
    owner_references,
};

pub const FRAMEWORK: Framework = Framework {
    reserved_keys: &["batch.kubernetes.io/", "job-name", "controller-uid"],
    retries: Retries::SameOwnerAnd(|pod| {
        pod.value(Key::Annotation(COMPLETION_INDEX)).unwrap_or_default().into()
    }),
    kinds: Some(Kinds {
        group: "batch",
        owner: "Job",
        parents: &["CronJob"],
        derive: |it| Ok(vec![if object::kind(it) == "Job" { job(it) } else { cron_job(it) }?]),
        metadata_without_pods: |it| {
            vec![("the jobTemplate", &it["spec"]["jobTemplate"]["metadata"])]
        },
    }),
    ..Framework::new(
        "the Job controller",
        &[Sign::Owner("batch", "Job")],
        Naming::By(workloads, &[]),
    )
};

pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

fn workloads(pod: &dyn PodMetadata) -> Names<'_> {
    let job = pod.owner("batch", "Job").into_iter();
    job.flat_map(|job| shortenings_or(job, without_revision)).map(Into::into).collect()
}

fn job(job: &Value) -> Result<Derived, NoPods> {
    let uid = job["metadata"]["uid"].as_str().unwrap_or(PLACEHOLDER_UID);
    let mut derived = from_template(job, "/spec/template")?;
    own_by_job(&mut derived.pod, &job["spec"], &object::name(job), uid);
    Ok(derived)
}

fn cron_job(cron_job: &Value) -> Result<Derived, NoPods> {
    let name = format!("{}-{SCHEDULED_MINUTE}", object::name(cron_job));
    let mut derived = from_template(cron_job, "/spec/jobTemplate/spec/template")?;
    own_by_job(&mut derived.pod, &cron_job["spec"]["jobTemplate"]["spec"], &name, PLACEHOLDER_UID);
    Ok(derived)
}

/// KEDA's, which makes a Job for each batch of events.
pub fn scaled_job(scaled_job: &Value) -> Result<Derived, NoPods> {
    let name = format!("{}-{GENERATED_SUFFIX}", object::name(scaled_job));
    let mut derived = from_template(scaled_job, "/spec/jobTargetRef/template")?;
    own_by_job(&mut derived.pod, &scaled_job["spec"]["jobTargetRef"], &name, PLACEHOLDER_UID);
    Ok(derived)
}

fn own_by_job(pod: &mut Value, job_spec: &Value, name: &str, uid: &str) {
    set(pod, &["metadata", "generateName"], format!("{name}-"));
    set(pod, &["metadata", "ownerReferences"], owner_references("batch/v1", "Job", name, uid));
    push(pod, &["metadata", "finalizers"], "batch.kubernetes.io/job-tracking".into());
    if job_spec["manualSelector"] != true {
        for (key, value) in [("job-name", name), ("controller-uid", uid)] {
            set_if_absent(pod, &["metadata", "labels", key], value);
            set_if_absent(
                pod,
                &["metadata", "labels", &format!("batch.kubernetes.io/{key}")],
                value,
            );
        }
    }
    if job_spec["completionMode"] == "Indexed" {
        give_first_index(pod, name);
    }
}

fn give_first_index(pod: &mut Value, job: &str) {
    const VARIABLE: &str = "JOB_COMPLETION_INDEX";

    set(pod, &["metadata", "generateName"], format!("{}-0-", &job[..job.floor_char_boundary(55)]));
    set(pod, &["metadata", "labels", COMPLETION_INDEX], "0");
    set(pod, &["metadata", "annotations", COMPLETION_INDEX], "0");
    set(pod, &["spec", "hostname"], format!("{job}-0"));
    each_container(pod, |container| {
        if !list(&container["env"]).iter().any(|variable| variable["name"] == VARIABLE) {
            let field = json!({"fieldPath": format!("metadata.labels['{COMPLETION_INDEX}']")});
            push(container, &["env"], json!({"name": VARIABLE, "valueFrom": {"fieldRef": field}}));
        }
    });
}
