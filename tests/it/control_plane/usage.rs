//! The whole loop: Prometheus, the chart's CronJob, its ConfigMap, the webhook and a pod.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::command::{Finished, jobpack};
use crate::support::history::{HOUR, Run};
use crate::support::installation::{Installation, NAMESPACE};
use crate::support::prometheus::Prometheus;
use crate::support::{list, pod_stream, wait_for};

const CONFIG_MAP: &str = "/api/v1/namespaces/jobpack-system/configmaps/jobpack-measured-usage";

/// Runs the CronJob's pod as a process, with its arguments and its service account.
fn run_cron_job(installation: &Installation, more_args: &[&str]) -> Finished {
    let cluster = &installation.cluster;
    let create = [
        "create",
        "job",
        "now",
        "--from=cronjob/jobpack-usage",
        "-n",
        NAMESPACE,
        "--dry-run=server",
        "-ojson",
    ];
    let pod = cluster.kubectl(&create, "").json()["spec"]["template"].take();
    let mut named = pod.clone();
    named["metadata"]["name"] = "now".into();
    wait_for("the restricted profile to admit the pod", || {
        cluster.api.dry_run_pod(NAMESPACE, &named).ok()
    });
    let kubeconfig =
        cluster.kubeconfig_of(NAMESPACE, pod["spec"]["serviceAccountName"].as_str().unwrap());
    let args = list(&pod["spec"]["containers"][0]["args"]).iter().map(|arg| arg.as_str().unwrap());
    jobpack(
        &args
            .chain(["--kubeconfig", &kubeconfig])
            .chain(more_args.iter().copied())
            .collect::<Vec<_>>(),
        "",
    )
}

/// What the pod of a new run of the CronJob `rollup` asks for.
fn cpu_of_next_run(installation: &Installation, job: &str) -> Value {
    let (cluster, namespace) = (&installation.cluster, pod_stream::NAMESPACE);
    let container =
        json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "100m"}}});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    let object = json!({"metadata": {"name": job}, "spec": {"template": template}});
    cluster.api.create(&format!("/apis/batch/v1/namespaces/{namespace}/jobs"), &object).unwrap();
    let pods = format!("/api/v1/namespaces/{namespace}/pods?labelSelector=job-name={job}");
    let pod = wait_for("the Job's pod", || {
        list(&cluster.api.get(&pods).unwrap()["items"]).first().cloned()
    });
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].clone()
}

/// Names of three words in 200 namespaces, with amounts and counts that differ from row to row.
fn table_of(rows: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut word = || (0..rng.usize(4..10)).map(|_| rng.lowercase()).collect::<String>();
    let words: Vec<_> = (0..500).map(|_| word()).collect();
    let mut table = "namespace,workload,container,cpu,memory,runs,updated\n".to_owned();
    let mut keys = HashSet::new();
    while keys.len() < rows {
        let [namespace, a, b, c] = [200, 500, 500, 500].map(|among| &words[rng.usize(..among)]);
        let key = format!("{namespace},{a}-{b}/{c},{}", ["main", "wait", "app"][rng.usize(..3)]);
        let [cpu, memory, runs] = [4000, 4000, 200].map(|most| rng.u32(3..most));
        let day = rng.u32(10..25);
        if keys.insert(key.clone()) {
            writeln!(table, "{key},{cpu}m,{memory}Mi,{runs},2099-12-{day}T00:00:00Z").unwrap();
        }
    }
    table
}

#[test]
fn measured_use_reaches_a_pod_through_the_cron_jobs_own_config_map() {
    let now = jiff::Timestamp::now().as_second() as f64;
    let run = |hours: f64| {
        Run::of_cron_job(pod_stream::NAMESPACE, "rollup", now - hours * HOUR, 90.0, 0.8)
    };
    let prometheus = Prometheus::with(&[4.0, 3.0, 2.0].map(run), &[]);
    let values = json!({"usage": {"build": {"enabled": true, "prometheus": prometheus.url}}});
    let mut installation = Installation::new(&values);
    let replica = installation.add_replica();
    wait_for("the webhook to be called", || {
        installation.dry_run(pod_stream::NAMESPACE).unwrap();
        (replica.metric("jobpack_reviews_total") > 0.0).then_some(())
    });
    assert_eq!(cpu_of_next_run(&installation, "rollup-29453760"), "100m");

    run_cron_job(&installation, &[]).text();
    installation.sync();
    replica.wait_for_metric("jobpack_usage_rows", 1.0);
    assert_eq!(cpu_of_next_run(&installation, "rollup-29453820"), "920m");

    let api = installation.cluster.api.clone();
    let stored = api.get(CONFIG_MAP).unwrap();
    assert!(stored["data"]["usage.csv"].as_str().unwrap().contains(",rollup,app,920m,115Mi,3,"));
    assert_eq!(stored["metadata"]["labels"]["app.kubernetes.io/instance"], Value::Null);
    installation.upgrade(&values);
    run_cron_job(&installation, &[]).text();
    assert_eq!(api.get(CONFIG_MAP).unwrap(), stored, "neither Helm nor the same rows change it");
    let others = [
        "auth",
        "can-i",
        "update",
        "configmap/jobpack-policies",
        "-n",
        NAMESPACE,
        "--as=system:serviceaccount:jobpack-system:jobpack-usage",
    ];
    assert_eq!(installation.cluster.kubectl(&others, "").stdout, "no\n");

    let grow_by = |installation: &Installation, rows| {
        let previous = installation.cluster.scratch.write("previous.csv", table_of(rows));
        run_cron_job(installation, &["--previous", &previous])
    };
    for (rows, field) in [(12_000, "data"), (50_000, "binaryData")] {
        grow_by(&installation, rows).text();
        assert!(api.get(CONFIG_MAP).unwrap()[field]["usage.csv"].is_string(), "{rows} rows");
    }
    let kept = run_cron_job(&installation, &[]);
    assert!(kept.stderr.contains("1 unchanged, 50000 kept"), "{}", kept.stderr);
    installation.sync();
    replica.wait_for_metric("jobpack_usage_rows", 50_001.0);

    let largest = api.get(CONFIG_MAP).unwrap();
    let refused = grow_by(&installation, 70_000);
    assert!(
        refused.code == Some(1) && refused.stderr.contains("usage.volume"),
        "{}",
        refused.stderr
    );
    assert_eq!(api.get(CONFIG_MAP).unwrap(), largest);
    grow_by(&installation, 0).text();
    assert_eq!(api.get(CONFIG_MAP).unwrap()["data"], stored["data"]);
}
