//! Reviews that a real Argo controller caused, and previews of the workflows behind them.

use serde_json::{Value, json};

use crate::support::command::{jobpack, preview};
use crate::support::process::Scratch;
use crate::support::{files_in, in_repository, list, yaml_documents};

const WORKFLOWS: &str = "tests/fixtures/argo/workflows.yaml";
const EVERY_ACTION: &str = "tests/fixtures/every-action.yaml";

/// Each fixture, its workload, and the containers that its author wrote.
const PODS: [(&str, &str, &[&str]); 10] = [
    ("steps-inline", "etl", &["main"]),
    ("steps-container", "etl/extract", &["main"]),
    ("steps-script-sidecar", "etl/load-2", &["main", "proxy"]),
    ("dag-first", "train/prepare", &["main"]),
    ("dag-second", "train/fit", &["main"]),
    ("cron-workflow", "hourly-sync/sync", &["main"]),
    ("retry-first", "flaky/attempt", &["main"]),
    ("container-set", "render/frames", &["decode", "encode"]),
    ("single-template", "backup", &["main"]),
    ("retry-second", "flaky/attempt", &["main"]),
];

fn review(fixture: &str) -> Value {
    let file = in_repository(&format!("tests/fixtures/argo/{fixture}.json"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// Different for each workload, so that a request tells which row was found.
fn cpu_of(workload: &str) -> String {
    format!("{}m", 501 + PODS.iter().position(|(_, known, _)| *known == workload).unwrap())
}

fn write_table(scratch: &Scratch) -> String {
    let rows: String = PODS
        .iter()
        .map(|(_, workload, _)| format!("data,{workload},*,{}\n", cpu_of(workload)))
        .collect();
    scratch.write("usage.csv", format!("namespace,workload,container,cpu\n{rows}"))
}

/// Each container's name and CPU request.
fn requests(pod: &Value) -> Vec<Value> {
    let containers =
        list(&pod["spec"]["initContainers"]).iter().chain(list(&pod["spec"]["containers"]));
    containers
        .map(|container| json!([container["name"], container["resources"]["requests"]["cpu"]]))
        .collect()
}

#[test]
fn each_real_pod_finds_its_row_and_only_its_authors_containers_are_sized() {
    assert_eq!(files_in("tests/fixtures/argo", "json").len(), PODS.len());
    let scratch = Scratch::new();
    let table = write_table(&scratch);
    for (fixture, workload, containers) in PODS {
        let mut sized = requests(&preview(&["--usage", &table], &review(fixture)));
        sized.retain(|request| !request[1].is_null());
        let expected: Vec<_> =
            containers.iter().map(|name| json!([name, cpu_of(workload)])).collect();
        assert_eq!(sized, expected, "{fixture}");
    }
}

#[test]
fn a_retry_still_avoids_the_node_on_which_it_failed() {
    let pod = preview(&["--policies", EVERY_ACTION], &review("retry-second"));
    let required =
        &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let expressions = json!([
        {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["node-a"]},
        {"key": "turbo", "operator": "NotIn", "values": ["true"]},
    ]);
    assert_eq!(required["nodeSelectorTerms"], json!([{"matchExpressions": expressions}]));
}

#[test]
fn the_preview_of_each_template_agrees_with_its_real_pod() {
    let scratch = Scratch::new();
    let config = ["--policies", EVERY_ACTION, "--usage", &write_table(&scratch)];
    let run = jobpack(&[&["preview", "-o", "json", WORKFLOWS][..], &config].concat(), "");
    let previewed = run.json();
    let previewed = list(&previewed["items"]);
    // A retry has no template of its own.
    assert_eq!(
        [previewed.len(), run.stderr.matches("the pod is approximate").count()],
        [PODS.len() - 1; 2]
    );

    let essentials = |pod: &Value| {
        let (spec, metadata) = (&pod["spec"], &pod["metadata"]);
        let label_keys: Vec<_> = metadata["labels"].as_object().unwrap().keys().collect();
        json!([
            requests(pod),
            spec["affinity"],
            spec["tolerations"],
            spec["nodeSelector"],
            label_keys
        ])
    };
    for (approximate, (fixture, _, _)) in previewed.iter().zip(PODS) {
        assert_eq!(
            essentials(approximate),
            essentials(&preview(&config, &review(fixture))),
            "{fixture}"
        );
    }
}

#[test]
fn a_workflow_template_is_previewed_under_the_name_that_its_runs_will_have() {
    let mut template = yaml_documents(&in_repository(WORKFLOWS)).remove(0);
    template["kind"] = "WorkflowTemplate".into();
    template["metadata"] = json!({"name": "etl", "namespace": "data"});
    let run =
        jobpack(&["preview", "--usage", "docs/examples/usage.csv", "-"], template.to_string());
    let section = run.text().split("\n\n").nth(1).unwrap();
    assert!(
        section
            .starts_with("WorkflowTemplate data/etl, template extract\n  the pod is approximate"),
        "{section}"
    );
    assert!(section.contains("workload: etl/extract, then etl\n"), "{section}");
    assert!(section.contains("main cpu 100m -> 1500m (row etl/extract)"), "{section}");
}
