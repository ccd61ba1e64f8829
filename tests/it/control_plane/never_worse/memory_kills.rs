//! An OOM kill is not repeated. The Job controller is real, and the kills are simulated.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::kubelet::{MEMORY_NEEDED, RUN_TIME, mebibytes};
use crate::support::twins::{Side, Twins};
use crate::support::{list, policy, wait_for, yaml};

/// Its limit is 100Mi.
fn pod_of(side: &Side<'_>, job: &str, needs: u64, restart_policy: &str) -> Value {
    let resources = "{requests: {cpu: 100m, memory: 100Mi}, limits: {memory: 100Mi}}";
    let fields = format!(
        "metadata: {{annotations: {{{MEMORY_NEEDED}: '{needs}', {RUN_TIME}: '100'}}}}, \
         spec: {{restartPolicy: {restart_policy}, containers: [{{name: app, image: a, resources: {resources}}}]}}"
    );
    side.job(job, "100m", 0, &fields)
}

/// It may be retried twice.
fn create_job(side: &Side<'_>, name: &str, needs: u64, restart_policy: &str) {
    let mut pod = pod_of(side, name, needs, restart_policy);
    pod["metadata"]["ownerReferences"].take();
    let template = json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    let job =
        json!({"metadata": {"name": name}, "spec": {"backoffLimit": 2, "template": template}});
    side.api.create(&format!("/apis/batch/v1/namespaces/{}/jobs", side.name), &job).unwrap();
}

/// Waits until the outcome of every Job is settled.
fn count_succeeded(side: &Side<'_>) -> usize {
    wait_for("the Jobs to end", || {
        let jobs = side.api.get(&format!("/apis/batch/v1/namespaces/{}/jobs", side.name)).unwrap();
        let jobs = list(&jobs["items"]);
        let count = |end: &str| {
            jobs.iter()
                .filter(|job| list(&job["status"]["conditions"]).iter().any(|it| it["type"] == end))
                .count()
        };
        (count("SuccessCriteriaMet") + count("FailureTarget") == jobs.len())
            .then(|| count("SuccessCriteriaMet"))
    })
}

fn limit_of(pod: &Value) -> u64 {
    mebibytes(&pod["spec"]["containers"][0]["resources"]["limits"]["memory"])
}

#[test]
fn raise_limit_rescues_every_job_and_the_default_only_says_how() {
    let spec = "{match: {owners: [Batch], namespaces: ['raise-*']}, priority: 1, \
        rightSize: {memory: {max: auto, raiseLimit: true}}}";
    let files = json!({"jobs": yaml(include_str!("../../../../policies/jobs.yaml")), "rescue": policy("rescue", &yaml(spec))});
    let twins = Twins::start(Cluster::start(), &json!({"policies": {"files": files}}));
    twins.check(&[
        twenty_jobs_finish_within_two_retries,
        a_container_that_restarts_in_place_is_rescued,
        by_default_no_limit_changes,
    ]);
    assert!(twins.controller.metric(r#"jobpack_resizes_total{reason="raise_limit"#) >= 41.0);
    assert!(twins.controller.metric(r#"jobpack_memory_kills_total{cause="limit"#) >= 44.0);
}

fn twenty_jobs_finish_within_two_retries(twins: &Twins) {
    let succeeded = twins.play("raise-many", |side| {
        side.add_nodes("node", 2, "");
        ('a'..='t').for_each(|letter| create_job(side, &format!("task{letter}"), 300, "Never"));
        let succeeded = count_succeeded(side);
        let next_run = pod_of(side, "taska", 300, "Never");
        wait_for("later runs to start from what was enough", || {
            side.twins.installation.sync_volumes();
            let limit = limit_of(&side.api.dry_run_pod(&side.name, &next_run).unwrap());
            (limit == if side.has_jobpack { 400 } else { 100 }).then_some(succeeded)
        })
    });
    assert_eq!(succeeded, [0, 20]);
}

fn a_container_that_restarts_in_place_is_rescued(twins: &Twins) {
    let succeeded = twins.play("raise-in-place", |side| {
        side.add_nodes("node", 1, "");
        create_job(side, "task", 150, "OnFailure");
        count_succeeded(side)
    });
    assert_eq!(succeeded, [0, 1]);
}

fn by_default_no_limit_changes(twins: &Twins) {
    let [without, with] = twins.play("default", |side| {
        side.add_nodes("node", 1, "");
        create_job(side, "task", 150, "Never");
        assert_eq!(count_succeeded(side), 0);
        assert_eq!(Vec::from_iter(side.pods("task").iter().map(limit_of)), [100; 3]);
        side.events("OutOfMemory")
    });
    assert!(with[0].contains("may need 150Mi") && with[0].contains("raiseLimit: true"), "{with:?}");
    assert_eq!(without.len(), 0, "jobpack leaves this namespace alone");
}
