use std::cell::RefCell;

use serde_json::{Value, json};

use super::*;
use crate::policy::from_specs;
use crate::usage::UsageTable;

fn snapshot(specs: &[&str]) -> Snapshot {
    Snapshot::new(from_specs(specs).unwrap(), UsageTable::default(), "jobpack-system")
}

/// The review of a new pod, with `changes` merged into its request.
fn review(changes: &Value) -> Vec<u8> {
    let mut request = json!({
        "uid": "u-1",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "operation": "CREATE",
        "namespace": "team",
        "object": {"metadata": {"uid": "not-this-one"}, "spec": {"containers": [{"name": "app"}]}},
    });
    json_patch::merge(&mut request, changes);
    json!({"request": request}).to_string().into()
}

fn job(dry_run: bool) -> Vec<u8> {
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": {"containers": [{"name": "app"}]}}}});
    review(&json!({"kind": {"group": "batch", "kind": "Job"}, "dryRun": dry_run, "object": job}))
}

/// The response, and the metric labels of what was reported.
fn exchange(specs: &[&str], body: &[u8]) -> (Value, String) {
    let reported = RefCell::new(Vec::new());
    let answer = answer_and_report(&snapshot(specs), body, &|event| {
        reported.borrow_mut().push(event.labels().join(" "))
    });
    let mut review: Value = serde_json::from_slice(&answer.body).unwrap();
    assert_eq!(
        (&review["apiVersion"], &review["kind"]),
        (&json!("admission.k8s.io/v1"), &json!("AdmissionReview"))
    );
    assert_eq!(review["response"]["allowed"], true);
    (review["response"].take(), reported.take().join(", ").trim_end().to_owned())
}

const ANY_POD: &[&str] = &["match: {owners: Any}\nlabels: {a: b}"];

#[test]
fn a_patch_comes_in_base64_with_its_type() {
    use base64::Engine;
    let (response, reported) = exchange(ANY_POD, &review(&json!({})));
    let patch =
        base64::prelude::BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
    let patch: Value = serde_json::from_slice(&patch).unwrap();
    assert_eq!(patch[0], json!({"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}));
    assert_eq!(
        (&response["uid"], &response["patchType"], &*reported),
        (&json!("u-1"), &json!("JSONPatch"), "patched")
    );
}

#[test]
fn a_large_review_gets_the_same_answer() {
    let large = review(&json!({"object": {"status": {"message": "a".repeat(200_000)}}}));
    assert_eq!(exchange(ANY_POD, &large), exchange(ANY_POD, &review(&json!({}))));
}

#[test]
fn anything_but_a_new_pod_passes_untouched() {
    for (body, expected) in [
        (review(&json!({"operation": "UPDATE"})), "passed not_a_creation"),
        (review(&json!({"operation": "DELETE", "object": null})), "passed not_a_creation"),
        (review(&json!({"subResource": "binding"})), "passed not_a_pod"),
        (review(&json!({"kind": {"group": "metrics.k8s.io"}})), "passed not_a_pod"),
        (review(&json!({"kind": {"kind": "Secret"}, "object": {"spec": 5}})), "passed not_a_pod"),
        (review(&json!({"namespace": "kube-system"})), "passed kube_system"),
        (job(false), "passed not_a_pod"),
    ] {
        assert_eq!(
            exchange(ANY_POD, &body),
            (json!({"uid": "u-1", "allowed": true}), expected.to_owned())
        );
    }
}

#[test]
fn what_cannot_be_read_is_allowed_and_never_quoted() {
    for (body, uid, expected) in [
        (
            review(&json!({"object": {"spec": {"containers": "hunter2"}}})),
            "u-1",
            "failed malformed_pod",
        ),
        (review(&json!({"object": null})), "u-1", "failed malformed_pod"),
        (review(&json!({"dryRun": "hunter2"})), "u-1", "failed malformed_review"),
        (
            br#"{"request": {"uid" : "u-1", "object": {"hunter2"#.to_vec(),
            "u-1",
            "failed malformed_review",
        ),
        (
            format!(r#"{{"request":{{"uid":"u-1","object":{}"#, "[".repeat(100_000)).into(),
            "u-1",
            "failed malformed_review",
        ),
        (b"hunter2".to_vec(), "", "failed malformed_review"),
    ] {
        let (response, reported) = exchange(ANY_POD, &body);
        assert_eq!(
            (&response["uid"], &response["patch"], &*reported),
            (&json!(uid), &Value::Null, expected)
        );
        assert!(!response.to_string().contains("hunter2"), "{response}");
    }
}

#[test]
fn a_panic_is_answered_with_allowed_and_counted() {
    let failures = RefCell::new(Vec::new());
    let answer = answer_and_report(&snapshot(ANY_POD), &review(&json!({})), &|event| match event {
        Event::Failed { .. } => failures.borrow_mut().push(event.labels()),
        _ => panic!("a bug"),
    });
    let response = serde_json::from_slice::<Value>(&answer.body).unwrap()["response"].take();
    assert_eq!(
        (&response["uid"], &response["allowed"], &response["patch"]),
        (&json!("u-1"), &json!(true), &Value::Null)
    );
    assert_eq!(failures.take(), [["failed", "panic"]]);
}

#[test]
fn a_dry_run_of_a_job_gets_warnings_and_no_patch() {
    let policies = ["labels: {a: b}", "mode: shadow\nannotations: {c: \"two\\nlines\"}"];
    let warnings = [
        "jobpack p0/labels: pods get label a=b",
        "jobpack p1/annotations: in shadow; pods would get annotation c=two lines",
    ];
    let expected = json!({"uid": "u-1", "allowed": true, "warnings": warnings});
    assert_eq!(exchange(&policies, &job(true)), (expected, "explained".to_owned()));
    let (response, _) = exchange(&["match: {owners: Workflow}\nprotect:"], &job(true));
    assert_eq!(response["warnings"], json!(["jobpack: no policy matches its pods"]));
}

#[test]
fn warnings_stop_short_of_the_api_servers_limit_and_say_so() {
    let (response, _) = exchange(&["protect:"; 100], &job(true));
    let warnings: Vec<String> = serde_json::from_value(response["warnings"].clone()).unwrap();
    assert!(warnings.concat().len() < 4096);
    assert_eq!(
        warnings.last().unwrap(),
        &format!("jobpack: and {} more; `jobpack preview` shows all", 201 - warnings.len())
    );
}

#[test]
fn a_misspelled_opt_out_is_pointed_out() {
    let body = review(
        &json!({"object": {"metadata": {"annotations": {"jobpack.dev/skip": "right-size"}}}}),
    );
    let expected =
        "jobpack: `right-size` in jobpack.dev/skip is not an action; did you mean `rightSize`?";
    assert_eq!(exchange(ANY_POD, &body).0["warnings"], json!([expected]));
}

#[test]
fn a_dry_run_points_out_an_opt_out_on_the_job_itself() {
    let mut review: Value = serde_json::from_slice(&job(true)).unwrap();
    review["request"]["object"]["metadata"] = json!({"annotations": {"jobpack.dev/skip": "true"}});
    let expected = [
        "jobpack: the annotation jobpack.dev/skip on the Job has no effect; \
         move it to spec.template.metadata.annotations",
        "jobpack p0/labels: pods get label a=b",
    ];
    assert_eq!(exchange(ANY_POD, review.to_string().as_bytes()).0["warnings"], json!(expected));
}
