//! The pods of each batch framework, under the default policy and in `usage build`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::command::{jobpack, preview};
use crate::support::history::{HOUR, Run};
use crate::support::process::Scratch;
use crate::support::prometheus::Prometheus;
use crate::support::{in_repository, list, policy, yaml};

/// RUN, HEX, NUMBER and UUID in each run.
const RUNS: [[&str; 4]; 3] = [
    ["x7k2p", "3fa9c01e", "1041", "0b8f2c6e-51d7-4a93-9e04-7c1d5b3a8f62"],
    ["b4n9q", "d27e64b0", "1187", "e47a1d09-83bc-4f15-a6d2-90f3c8e5b714"],
    ["w5zc8", "81c5f7ad", "1302", "7d3c95b1-2e6a-48f0-b1c7-54a0e9d2f386"],
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Case {
    name: String,
    owner: Option<[String; 3]>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
    work: Vec<String>,
    #[serde(default)]
    helpers: Vec<String>,
    workload: String,
    shorter: Option<String>,
    is_protected: Option<bool>,
    is_paced: Option<bool>,
}

fn cases(task: &str, run: usize) -> Vec<Case> {
    let text = std::fs::read_to_string(in_repository("tests/fixtures/frameworks.yaml")).unwrap();
    let values =
        ["RUN", "HEX", "NUMBER", "UUID"].into_iter().zip(RUNS[run]).chain([("TASK", task)]);
    let text = values.fold(text, |text, (word, value)| text.replace(word, value));
    serde_json::from_value(yaml(&text)).unwrap()
}

impl Case {
    fn pod(&self) -> Value {
        let container = |name| json!({"name": name, "resources": {"requests": {"cpu": "100m"}}});
        let owner = |[version, kind, name]: &[String; 3]| json!({"apiVersion": version, "kind": kind, "name": name, "uid": "1"});
        json!({
            "kind": "Pod",
            "metadata": {
                "name": self.name,
                "namespace": "team",
                "labels": self.labels,
                "annotations": self.annotations,
                "ownerReferences": Vec::from_iter(self.owner.iter().map(owner)),
            },
            "spec": {
                "restartPolicy": "Never",
                "containers": Vec::from_iter(self.work.iter().chain(&self.helpers).map(container)),
            },
        })
    }
}

fn table<'a>(scratch: &Scratch, workloads: impl Iterator<Item = &'a String>) -> String {
    let rows: BTreeSet<_> = workloads.map(|name| format!("team,\"{name}\",*,600m\n")).collect();
    let text = "namespace,workload,container,cpu\n".to_owned() + &String::from_iter(rows);
    scratch.write("usage.csv", text)
}

fn resized(pod: &Value) -> Vec<String> {
    let containers = list(&pod["spec"]["containers"]).iter();
    let resized = containers.filter(|it| it["resources"]["requests"]["cpu"] != "100m");
    resized.map(|it| it["name"].as_str().unwrap().into()).collect()
}

fn is_protected(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
}

fn pod_of(fields: &str) -> Value {
    let containers = "containers: [{name: app, resources: {requests: {cpu: 100m}}}]";
    let mut pod = yaml(&format!(
        "{{kind: Pod, metadata: {{name: a, namespace: team}}, spec: {{restartPolicy: Never, {containers}}}}}"
    ));
    json_patch::merge(&mut pod, &yaml(&format!("{{{fields}}}")));
    pod
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> String {
    format!("ownerReferences: [{{apiVersion: {api_version}, kind: {kind}, name: {name}}}]")
}

#[test]
fn the_runs_of_a_workload_share_a_row_that_passes_over_helpers_and_other_workloads() {
    let scratch = Scratch::new();
    let usage = table(&scratch, cases("load", 0).iter().map(|case| &case.workload));
    for case in [0, 1].into_iter().flat_map(|run| cases("load", run)) {
        assert_eq!(
            resized(&preview(&["--usage", &usage], &case.pod())),
            case.work,
            "{}",
            case.name
        );
    }
    for case in cases("send", 0) {
        assert_eq!(resized(&preview(&["--usage", &usage], &case.pod())), [""; 0], "{}", case.name);
    }
    for case in cases("load", 0).iter().filter(|case| case.shorter.is_some()) {
        let usage = table(&scratch, case.shorter.iter());
        assert_eq!(
            resized(&preview(&["--usage", &usage], &case.pod())),
            case.work,
            "{}",
            case.name
        );
    }
}

#[test]
fn only_a_pod_that_will_end_is_packed_and_protected_and_no_gang_is_gated() {
    let scratch = Scratch::new();
    let paced = policy("paced", &yaml("{match: {owners: Batch}, pace: {}}"));
    let paced = scratch.write("paced.yaml", paced.to_string());
    for case in cases("load", 0) {
        let config = ["--policies", "policies/jobs.yaml", "--policies", &paced];
        let pod = preview(&config, &case.pod());
        let [ends, is_paced] = [case.is_protected, case.is_paced].map(|it| it != Some(false));
        assert_eq!(
            [
                is_protected(&pod),
                pod["spec"]["affinity"].is_object(),
                pod["spec"]["schedulingGates"].is_array()
            ],
            [ends, ends && is_paced, is_paced],
            "{}",
            case.name
        );
        assert_eq!(preview(&config, &pod), pod, "a second pass changed {}", case.name);
    }
    let job = owned_by("batch/v1", "Job", "a");
    let in_a_group =
        pod_of(&format!("metadata: {{{job}, labels: {{scheduling.x-k8s.io/pod-group: a}}}}"));
    assert!(preview(&["--policies", &paced], &in_a_group)["spec"]["schedulingGates"].is_null());
}

#[test]
fn a_pod_or_a_policy_can_say_that_a_pod_will_end() {
    let scratch = Scratch::new();
    let driver = "metadata: {labels: {spark-role: driver}}";
    for (fields, expected) in [
        (driver.into(), false),
        (format!("{driver}, spec: {{activeDeadlineSeconds: 600}}"), true),
        (driver.replace("driver", "driver, group: job"), true),
        ("metadata: {labels: {airflow-worker: '1'}}, spec: {restartPolicy: Always}".into(), false),
    ] {
        assert_eq!(is_protected(&preview(&[], &pod_of(&fields))), expected, "{fields}");
    }
    let drivers = "match: {owners: Any, selector: {matchLabels: {spark-role: driver}}}";
    for action in ["protect: {}", "labels: {group: job}"] {
        let own = policy("own", &yaml(&format!("{{{drivers}, {action}}}")));
        let own = scratch.write("own.yaml", own.to_string());
        let config = ["--policies", "policies/jobs.yaml", "--policies", &own];
        assert!(is_protected(&preview(&config, &pod_of(driver))), "{action}");
    }
}

#[test]
fn a_long_lived_pod_is_no_job_whatever_labels_it_shares_with_one() {
    let scratch = Scratch::new();
    let marks = policy("marks", &yaml("{match: {owners: Batch}, labels: {is: batch}}"));
    let marks = scratch.write("marks.yaml", marks.to_string());
    let ray = owned_by("ray.io/v1", "RayCluster", "api-x7k2p");
    for metadata in [
        format!(
            "{}, labels: {{airflow-worker: '1', dag_id: a, task_id: b}}",
            owned_by("apps/v1", "ReplicaSet", "a")
        ),
        format!(
            "{}, labels: {{tekton.dev/pipeline: release}}",
            owned_by("apps/v1", "StatefulSet", "a")
        ),
        format!(
            "{}, labels: {{spark-role: executor, spark-app-name: a}}",
            owned_by("apps/v1", "StatefulSet", "a")
        ),
        format!(
            "{}, labels: {{actions.github.com/scale-set-name: arm}}",
            owned_by("actions.github.com/v1alpha1", "AutoscalingListener", "a")
        ),
        format!(
            "{ray}, labels: {{ray.io/cluster: a, ray.io/group: b, ray.io/node-type: head, ray.io/serve: 'false'}}"
        ),
        format!(
            "{ray}, labels: {{ray.io/cluster: a, ray.io/group: b, ray.io/node-type: worker, ray.io/serve: 'true'}}"
        ),
        "labels: {spark-role: connect-server, sparkoperator.k8s.io/connect-name: a}".into(),
        "labels: {spark-role: executor, spark-app-name: a, sparkoperator.k8s.io/connect-name: a}"
            .into(),
        "labels: {jenkins/label: any}".into(),
    ] {
        let pod = pod_of(&format!("metadata: {{{metadata}}}")).to_string();
        let run = jobpack(&["preview", "--policies", &marks, "-"], pod);
        let text = run.text();
        assert!(
            text.contains("not recognised as a job") && !text.contains("workload:"),
            "{metadata}: {text}"
        );
    }
}

#[test]
fn a_policy_without_owners_is_still_for_jobs_and_workflows_alone() {
    let scratch = Scratch::new();
    let plain = scratch.write("plain.yaml", policy("plain", &yaml("protect: {}")).to_string());
    for case in cases("load", 0) {
        let is_owned_by = |version| case.owner.as_ref().is_some_and(|owner| owner[0] == version);
        let expected = is_owned_by("batch/v1") || is_owned_by("argoproj.io/v1alpha1");
        assert_eq!(
            is_protected(&preview(&["--policies", &plain], &case.pod())),
            expected,
            "{}",
            case.name
        );
    }
}

#[test]
fn the_names_of_an_older_table_still_find_their_pods() {
    let scratch = Scratch::new();
    let older = [
        "mesh-x7k2p-load-0",
        "forecast/system-container-impl",
        "calm-x7k2p-otter",
        "t-3fa9c01e",
        "load-chart-1041",
    ];
    let shared_by_all = ["dagster-run", "dagster-step", "buildkite", "t"];
    for (names, expected) in [(&older[..], older.len()), (&shared_by_all, 0)] {
        let usage =
            table(&scratch, names.iter().map(|it| it.to_string()).collect::<Vec<_>>().iter());
        let of_owners = cases("load", 0).into_iter().filter(|case| case.owner.is_some());
        let found = of_owners
            .filter(|case| !resized(&preview(&["--usage", &usage], &case.pod())).is_empty());
        assert_eq!(found.count(), expected, "{names:?}");
    }
}

#[test]
fn a_policy_teaches_a_framework_by_the_labels_of_its_name() {
    let scratch = Scratch::new();
    let usage = table(&scratch, ["render/frames".to_owned()].iter());
    let spec = "match: {owners: Any, namespaces: team}, workloadLabels: [a.io/flow, a.io/step]";
    let run = |mode: &str, fields: &str| {
        let own = policy("own", &yaml(&format!("{{mode: {mode}, {spec}}}")));
        let own = scratch.write("own.yaml", own.to_string());
        let config = ["--policies", "policies/jobs.yaml", "--policies", &own, "--usage", &usage];
        let pod = preview(&config, &pod_of(fields));
        assert_eq!(preview(&config, &pod), pod, "a second pass changed {fields}");
        let name = pod["metadata"]["annotations"]["jobpack.dev/workload"].as_str().unwrap_or("-");
        format!("{name} {} {}", resized(&pod).len(), is_protected(&pod))
    };
    let labels = "labels: {a.io/flow: render, a.io/step: frames}";
    for (metadata, expected) in [
        (labels.into(), "render/frames 1 true"),
        (labels.replace("frames", "audio"), "render/audio 0 true"),
        ("labels: {a.io/flow: render}".into(), "- 0 false"),
        (format!("{labels}, namespace: other"), "- 0 false"),
        (format!("{labels}, annotations: {{jobpack.dev/workload: mine}}"), "mine 0 true"),
        (format!("{labels}, {}", owned_by("apps/v1", "ReplicaSet", "a")), "render/frames 0 false"),
    ] {
        assert_eq!(run("enforce", &format!("metadata: {{{metadata}}}")), expected, "{metadata}");
    }
    assert_eq!(run("shadow", &format!("metadata: {{{labels}}}")), "- 0 false");
}

/// What kube-state-metrics would export of the case with these arguments.
fn exported(case: &Case, arguments: &str) -> Vec<(&'static str, String)> {
    let series = |what: &str, values: &BTreeMap<String, String>| {
        let allowed = arguments.split(&format!("--metric-{what}s-allowlist=pods=[")).nth(1);
        let allowed = allowed.and_then(|rest| rest.split(']').next()).unwrap_or_default();
        let values = values.iter().filter(|(key, _)| allowed.split(',').any(|it| it == *key));
        let label = |(key, value): (&String, _)| {
            let key = key.replace("Task", "_task").replace("Run", "_run").replace("Url", "_url");
            format!(r#",{what}_{}="{value}""#, key.replace(['.', '/', '-'], "_"))
        };
        values.map(label).collect()
    };
    vec![
        ("kube_pod_labels", series("label", &case.labels)),
        ("kube_pod_annotations", series("annotation", &case.annotations)),
    ]
}

#[test]
fn usage_build_asks_for_an_allow_list_and_then_files_runs_where_the_webhook_looks() {
    const END: f64 = 1_767_398_400.0;
    let build = |arguments: &str| {
        let run = |index: usize, (number, case): (usize, Case)| Run {
            // The same pod's name in two cases would be one pod.
            namespace: format!("case-{number}"),
            pod: case.name.clone(),
            owner: Some(match case.owner.clone() {
                Some([_, kind, name]) => (&*kind.leak(), name),
                None => ("<none>", "<none>".into()),
            }),
            exported: exported(&case, arguments),
            container: case.work[0].clone().leak(),
            ..Run::of_cron_job("", "", END - (1 + index) as f64 * HOUR, 200.0, 0.5)
        };
        let runs = (0..RUNS.len()).flat_map(|index| {
            cases("load", index).into_iter().enumerate().map(move |case| run(index, case))
        });
        let prometheus = Prometheus::with(&runs.collect::<Vec<_>>(), &[]);
        let until = ["--until", "2026-01-03T00:00:00Z", "--since", "6h"];
        jobpack(&[&["usage", "build", "--prometheus", &prometheus.url], &until[..]].concat(), "")
    };
    let workloads = |table: &str| -> BTreeSet<String> {
        csv::Reader::from_reader(table.as_bytes())
            .records()
            .map(|row| row.unwrap()[1].into())
            .collect()
    };
    let by_default = build("");
    assert_eq!(workloads(by_default.text()), ["load-chart".into(), "load-hook".into()].into());

    let built = build(&by_default.stderr);
    assert!(!built.stderr.contains("allowlist"), "{}", built.stderr);
    assert_eq!(
        workloads(built.text()),
        cases("load", 0).into_iter().map(|it| it.workload).collect()
    );
    let scratch = Scratch::new();
    let usage = scratch.write("usage.csv", built.text());
    for (number, case) in cases("load", 0).iter().enumerate() {
        let mut pod = case.pod();
        pod["metadata"]["namespace"] = format!("case-{number}").into();
        assert_eq!(resized(&preview(&["--usage", &usage], &pod)), case.work[..1], "{}", case.name);
    }
}
