//! What the chart does with its defaults: it learns, sizes, paces, and protects what the webhook missed.

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::installation::{Installation, NAMESPACE, REGISTRATION};
use crate::support::metrics_api::MetricsApi;
use crate::support::pacing::{count_by_node, create_burst, teams};
use crate::support::plain::{LEARNED, install, job, row_of, show_usage, succeed, succeed_after};
use crate::support::turn::Turn;
use crate::support::{wait_for, yaml};

const QUICKLY: [&str; 1] = ["--learn-interval=500ms"];
const BURST: usize = 150;

fn cpu_of(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
}

#[test]
fn none_of_three_bursts_overloads_a_node() {
    let cluster = Cluster::start_with(Turn::heavy(), &[]);
    let teams = &teams()[..3];
    cluster.add_namespaces(teams);
    cluster.add_nodes("node", 15, &json!({}));
    let metrics = MetricsApi::start(&cluster);
    let mut installation = install(cluster);
    installation.fail_closed();
    let webhook = installation.add_replica();
    let controller = installation.start_controller(&QUICKLY);
    webhook.wait_for_metric("jobpack_controller_live", 1.0);
    wait_for("the API server to trust the webhook", || installation.dry_run("default").ok());

    let mut nodes_used = Vec::new();
    for hour in 1..=3 {
        let cluster = &installation.cluster;
        create_burst(cluster, teams, BURST, &job("report", 300));
        metrics.wait_until_sampled(BURST);
        let pods = cluster.running_pods("case=report", BURST);
        let (starts, load) =
            (cluster.kubelet.take_peaks().into_values().max(), metrics.take_peak());
        println!("hour {hour}: asked {}, {starts:?} starts, load {load:.2}", cpu_of(&pods[0]));
        assert!(starts <= Some(8) && load <= 1.0);
        nodes_used.push(count_by_node(&pods).len() as f64);
        if hour == 3 {
            break;
        }
        // Short jobs take as many nodes as they need to start soon, which depends on how busy this machine is.
        // Long ones take as many as their learned requests need, which is what is compared.
        pods.iter().for_each(|pod| succeed_after(&cluster.api, pod, 20 * 60));
        controller.wait_for_metric("jobpack_learned_runs_total", (hour * BURST) as f64);
        println!("learned {}", row_of(&installation, "report").unwrap());
        teams.iter().for_each(|team| cluster.delete_pods(team));
        metrics.take_peak();
        let reloads = r#"jobpack_reloads_total{outcome="loaded""#;
        let before = webhook.metric(reloads);
        installation.sync();
        webhook.wait_for_metric(reloads, before + 1.0);
        webhook.wait_for_metric("jobpack_learned_rows", 3.0);
    }
    println!("nodes used: {nodes_used:?}");
    assert!(nodes_used[1] <= 1.25 * nodes_used[2]);
    assert_eq!(row_of(&installation, "report").unwrap()["duration"], "20m");

    // The ceiling is a node's size, and a team's own row wins over the learned one.
    // Helm would not take back the field that `fail_closed` set.
    installation.cluster.api.delete(REGISTRATION).unwrap();
    let own = "namespace,workload,container,cpu\n*,report,app,40\n";
    installation.upgrade(&json!({"controller": null, "usage": {"csv": own}}));
    let replica = installation.add_replica();
    drop(webhook);
    wait_for("the team's row", || {
        let pod = installation.cluster.api.dry_run_pod(&teams[0], &job("report", 0));
        pod.ok().filter(|pod| cpu_of(pod) == "16")
    });
    assert!(replica.metric("jobpack_learned_rows") >= 3.0);
}

#[test]
fn without_a_metrics_api_run_times_are_learned_and_outlast_each_killed_leader() {
    let mut installation = install(Cluster::start());
    installation.cluster.add_nodes("node", 1, &json!({}));
    let (mut rng, names) = (fastrand::Rng::with_seed(1), ["ant", "bee", "cat", "dog", "elk"]);
    let mut known = Vec::new();
    for name in names {
        let mut controller = installation.start_controller(&QUICKLY);
        controller.wait_for_metric("jobpack_controller_leader", 1.0);
        let cluster = &installation.cluster;
        cluster.api.create_pod("default", &job(name, 0)).unwrap();
        succeed(&cluster.api, &cluster.running_pods(&format!("case={name}"), 1)[0]);
        // Anywhere between two writes, or in one.
        std::thread::sleep(std::time::Duration::from_millis(rng.u64(..2500)));
        installation.kill(&mut controller);
        let now = Vec::from_iter(names.iter().filter(|it| row_of(&installation, it).is_some()));
        assert!(now.starts_with(&known), "{known:?} became {now:?}");
        known = now;
    }
    let _controller = installation.start_controller(&QUICKLY);
    for name in names {
        let row = wait_for(name, || row_of(&installation, name));
        assert_eq!((&row["duration"], &row["cpu"]), (&json!("20s"), &Value::Null));
    }
    let shown = show_usage(&installation, &[]);
    assert!(shown.stdout.contains("SOURCE") && shown.stderr.contains("Only run times are learned"));

    let table =
        |it: &Installation| it.cluster.api.get(LEARNED).unwrap()["data"]["usage.csv"].clone();
    let before = table(&installation);
    installation.upgrade(&json!({"controller": null, "replicas": 3}));
    assert_eq!(table(&installation), before);
}

#[test]
fn a_job_pod_that_the_webhook_missed_is_protected_and_no_other_pod_can_be() {
    let installation = install(Cluster::start());
    let api = &installation.cluster.api;
    let controller = installation.start_controller(&[]);
    controller.wait_for_metric("jobpack_controller_leader", 1.0);
    let create = |namespace: &str, fields: &str| {
        let mut pod = job("report", 0);
        json_patch::merge(&mut pod, &yaml(fields));
        let name = &api.create_pod(namespace, &pod).unwrap()["metadata"]["name"];
        format!("/api/v1/namespaces/{namespace}/pods/{}", name.as_str().unwrap())
    };
    let of_a_service = create(
        "default",
        "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: '2'}]}",
    );
    let spared = [
        create("kube-system", "{}"),
        create("default", "metadata: {ownerReferences: null}"),
        create("default", "metadata: {annotations: {jobpack.dev/skip: 'true'}}"),
        of_a_service.clone(),
    ];
    let missed = create("default", "{}");
    let note = |pod: &str, key: &str| api.get(pod).unwrap()["metadata"]["annotations"][key].clone();
    controller.wait_for_metric("jobpack_protected_late_total", 1.0);
    assert_eq!(note(&missed, "karpenter.sh/do-not-disrupt"), "true");
    assert_eq!(note(&missed, "cluster-autoscaler.kubernetes.io/safe-to-evict"), "false");
    for pod in &spared {
        assert_eq!(note(pod, "jobpack.dev/protected-late"), Value::Null, "{pod}");
    }

    let as_controller = api.acting_as(NAMESPACE, "jobpack-controller");
    for (pod, key, value) in [
        (&of_a_service, "karpenter.sh/do-not-disrupt", "true"),
        (&spared[1], "cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
        (&spared[1], "example.com/other", "true"),
        (&missed, "karpenter.sh/do-not-disrupt", "false"),
    ] {
        let notes = json!({"jobpack.dev/protected-late": "true", key: value});
        let patch = json!({"metadata": {"annotations": notes}});
        // The API server takes up to a second to load a new admission policy.
        let trial = format!("{pod}?dryRun=All");
        let refusal = wait_for("a refusal", || as_controller.patch(&trial, &patch).err());
        assert!(refusal.contains("jobpack may"), "{refusal}");
    }
}
