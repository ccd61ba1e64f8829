//! LimitRanges and quotas, with the API server as the judge of what they allow.

use axum::body::Bytes;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jobpack::server::{Identity, serve_https};
use serde_json::{Value, json};

use crate::properties::generate::{self, sample};
use crate::support::cluster::{Cluster, WEBHOOKS};
use crate::support::command::preview;
use crate::support::installation::Installation;
use crate::support::pki::Pki;
use crate::support::process::Scratch;
use crate::support::webhook::Webhook;
use crate::support::{job_pod, list, policy, wait_for, yaml};

const PODS_FOR_EACH: usize = 120;
const DEFAULTS: &str =
    "{type: Container, default: {cpu: 1, memory: 1Gi}, defaultRequest: {cpu: 600m, memory: 600Mi}}";

/// The `spec` of one object for each namespace.
fn constraints() -> Vec<(&'static str, Value)> {
    let ranges = [
        "{type: Container, min: {cpu: 100m, memory: 64Mi}, max: {cpu: 8}}".to_owned(),
        format!("{DEFAULTS}, {{type: Pod, min: {{cpu: 1}}, maxLimitRequestRatio: {{memory: 3}}}}"),
        DEFAULTS.replace("}}", "}, maxLimitRequestRatio: {cpu: 4.5, memory: 9}}"),
        "{type: Pod, max: {cpu: 2}}".to_owned(),
    ];
    let quotas = [
        "{hard: {requests.cpu: 2500m}}",
        "{hard: {cpu: 3, memory: 3Gi}, scopes: [NotBestEffort]}",
        "{hard: {limits.memory: 1Ti}, scopes: [NotBestEffort, NotTerminating]}",
        "{hard: {pods: 0}, scopes: [CrossNamespacePodAffinity]}",
    ];
    let ranges = ranges.map(|items| ("limitranges", yaml(&format!("limits: [{items}]"))));
    ranges.into_iter().chain(quotas.map(|spec| ("resourcequotas", yaml(spec)))).collect()
}

/// Returns once the API server enforces it. A quota needs its status for that, and a LimitRange must have reached
/// a cache. Each of these ranges then refuses a pod that has no resources, or gives it defaults.
fn constrain(cluster: &Cluster, namespace: &str, kind: &str, spec: &Value) {
    let path = format!("/api/v1/namespaces/{namespace}/{kind}");
    cluster.api.create(&path, &json!({"metadata": {"name": "a"}, "spec": spec})).unwrap();
    wait_for("the API server to enforce it", || {
        let is_enforced = if kind == "limitranges" {
            let admitted = cluster.api.dry_run_pod(namespace, &job_pod(&json!({})));
            admitted.ok().is_none_or(|pod| {
                pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"].is_string()
            })
        } else {
            cluster.api.get(&format!("{path}/a")).unwrap()["status"]["used"].is_object()
        };
        is_enforced.then_some(())
    });
}

fn resources(pod: &Value) -> Vec<&Value> {
    let containers =
        ["initContainers", "containers"].into_iter().flat_map(|l| list(&pod["spec"][l]));
    containers.map(|container| &container["resources"]).collect()
}

fn with_containers_of(admitted: &Value, mut pod: Value) -> Value {
    for field in ["containers", "initContainers"] {
        let mut containers = list(&admitted["spec"][field]).to_vec();
        // The token's volume has another name each time.
        containers.iter_mut().for_each(|container| drop(container["volumeMounts"].take()));
        pod["spec"][field] = containers.into();
    }
    pod
}

#[test]
fn no_pod_that_a_namespace_would_take_is_refused_once_patched() {
    let cluster = Cluster::start();
    super::validity::add_runtime_class(&cluster);
    let namespaces: Vec<_> =
        (0..constraints().len()).map(|index| format!("team-{index}")).collect();
    cluster.add_namespaces(&namespaces);
    for (namespace, (kind, spec)) in namespaces.iter().zip(constraints()) {
        constrain(&cluster, namespace, kind, &spec);
    }
    let spec = "{match: {owners: Any}, binPack: {}, rightSize: {useQuota: true, cpu: {direction: both, max: 8}, memory: {direction: both, max: 16Gi}}, \
        defaultRequests: {cpu: 900m, memory: 1Gi, initContainers: {cpu: 3}}}";
    let policies = cluster.scratch.write("p.yaml", policy("p", &yaml(spec)).to_string());
    let rows = "namespace,workload,container,cpu,memory\n*,w,*,20m,20Mi\n*,w,side,3,2Gi\n*,w,init,30m,3Gi\n*,w,mesh,1,30Mi\n";
    let config = ["--policies", &policies, "--usage", &cluster.scratch.write("usage.csv", rows)];
    let with_cluster = [&config[..], &["--kubeconfig", &cluster.kubeconfig]].concat();

    let opting_out = |pod: &Value, skip: &str| {
        let mut pod = pod.clone();
        let metadata = json!({"annotations": {"jobpack.dev/skip": skip}});
        json_patch::merge(&mut pod["metadata"], &metadata);
        pod
    };
    let mut pods = sample(generate::placed_pod(), PODS_FOR_EACH);
    for ((_, pod), workload) in pods.iter_mut().zip(["w", "w", "has-no-row"].iter().cycle()) {
        pod["metadata"]["labels"]["jobpack.dev/workload"] = json!(workload);
    }
    let informed = Webhook::start(&with_cluster);
    informed.wait_until_ready();
    cluster.register(&informed);
    let (mut valid, mut resized) = (Vec::new(), 0);
    for namespace in &namespaces {
        for (_, pod) in &pods {
            let Ok(unpatched) = cluster.api.dry_run_pod(namespace, &opting_out(pod, "true")) else {
                continue;
            };
            let pod = opting_out(pod, "false");
            let admit = |pod: &Value| {
                cluster
                    .api
                    .dry_run_pod(namespace, pod)
                    .unwrap_or_else(|refusal| panic!("{refusal}\n{pod}"))
            };
            let patched = admit(&pod);
            if resources(&patched) != resources(&unpatched) {
                resized += 1;
                let again = admit(&with_containers_of(&patched, pod.clone()));
                assert_eq!(resources(&again), resources(&patched), "a second pass differs: {pod}");
            }
            valid.push((namespace, pod));
        }
    }

    let uninformed = Webhook::start(&config);
    cluster.register(&uninformed);
    let refused: Vec<_> =
        valid.iter().filter(|(ns, pod)| cluster.api.dry_run_pod(ns, pod).is_err()).collect();
    println!(
        "{} were valid, {resized} resized; without the facts, {} are refused",
        valid.len(),
        refused.len()
    );
    assert!(resized * 3 > valid.len(), "too thin a sample");
    for namespace in &namespaces {
        assert!(
            refused.iter().any(|(of, _)| *of == namespace),
            "nothing tests the bounds of {namespace}"
        );
    }
}

#[test]
fn the_webhook_follows_changes_and_preview_reads_the_same_facts() {
    let cluster = Cluster::start();
    cluster.add_namespaces(&["team"]);
    let spec = "{match: {namespaceSelector: {matchLabels: {tier: batch}}}, rightSize: {useQuota: true, cpu: {min: 2, max: 4}}}";
    let policies = cluster.scratch.write("p.yaml", policy("p", &yaml(spec)).to_string());
    let config = ["--policies", &policies, "--kubeconfig", &cluster.kubeconfig];
    let webhook = Webhook::start(&config);
    webhook.wait_until_ready();
    cluster.register(&webhook);

    let containers = yaml("[{name: app, image: app, resources: {requests: {cpu: 100m}}}]");
    let pod =
        job_pod(&json!({"metadata": {"namespace": "team"}, "spec": {"containers": containers}}));
    let expect = |cpu: &str| {
        let real = wait_for(&format!("a request of {cpu}"), || {
            let real = cluster.api.dry_run_pod("team", &pod).ok()?;
            (resources(&real)[0]["requests"]["cpu"] == cpu).then_some(real)
        });
        assert_eq!(resources(&preview(&config, &pod)), resources(&real));
    };
    expect("100m");
    cluster.kubectl(&["label", "namespace", "team", "tier=batch"], "").text();
    expect("2");

    // The second real pod would take the quota past its end.
    constrain(&cluster, "team", "resourcequotas", &yaml("hard: {requests.cpu: 3}"));
    expect("2");
    cluster.api.create_pod("team", &pod).unwrap();
    expect("100m");
    cluster.api.delete("/api/v1/namespaces/team/resourcequotas/a").unwrap();
    expect("2");

    constrain(
        &cluster,
        "team",
        "limitranges",
        &yaml("limits: [{type: Container, max: {cpu: 1500m}}]"),
    );
    expect("1500m");
}

#[test]
fn under_the_default_policy_a_quota_takes_every_pod_that_it_takes_without_jobpack() {
    let cluster = Cluster::start();
    cluster.add_namespaces(&["team"]);
    constrain(&cluster, "team", "resourcequotas", &yaml("hard: {requests.cpu: 10}"));
    let rows = "namespace,workload,container,cpu\nteam,report,app,750m\n";
    let usage = cluster.scratch.write("usage.csv", rows);
    let webhook = Webhook::start(&["--usage", &usage, "--kubeconfig", &cluster.kubeconfig]);
    webhook.wait_until_ready();
    cluster.register(&webhook);

    let mut pod = job_pod(&json!({}));
    pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "100m"}});
    let created: Vec<_> =
        (0..60).filter_map(|_| cluster.api.create_pod("team", &pod).ok()).collect();
    assert_eq!(created.len(), 60);
    for pod in created {
        assert_eq!(pod["metadata"]["annotations"]["jobpack.dev/expected-use"], r#"{"cpu":"750m"}"#);
    }
    let server = "{metadata: {name: web}, spec: {containers: [{name: web, image: web, resources: {requests: {cpu: 4}}}]}}";
    cluster.api.create_pod("team", &yaml(server)).unwrap();
}

/// Registers a webhook that adds a sidecar of 250m, under a name that sorts after `jobpack`.
fn start_injector(cluster: &Cluster) -> tokio::runtime::Runtime {
    let inject = async |review: Bytes| {
        let uid = serde_json::from_slice::<Value>(&review).unwrap()["request"]["uid"].take();
        let sidecar = yaml("{name: agent, image: agent, resources: {requests: {cpu: 250m}}}");
        let patch = json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]);
        let response = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        ([("content-type", "application/json")], review.to_string())
    };
    let scratch = Scratch::new();
    let pki = Pki::new(&scratch);
    let identity =
        Identity::from_files(pki.certificate_file.as_ref(), pki.key_file.as_ref()).unwrap();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let routes = axum::Router::new().fallback(inject);
    runtime.spawn(serve_https(listener, identity, routes, axum_server::Control::new()));

    let mut entry = yaml(
        "{name: inject.example.com, admissionReviewVersions: [v1], sideEffects: None,
          rules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}",
    );
    entry["clientConfig"] = json!({"url": url, "caBundle": BASE64_STANDARD.encode(pki.ca_pem)});
    cluster
        .api
        .create(WEBHOOKS, &json!({"metadata": {"name": "vault-injector"}, "webhooks": [entry]}))
        .unwrap();
    runtime
}

#[test]
fn a_raise_leaves_room_in_the_quota_for_a_sidecar_that_another_webhook_injects() {
    let table = "namespace,workload,container,cpu\nreports,report,app,900m\n";
    let jobs = policy("jobs", &yaml("{binPack: {}, rightSize: {useQuota: true, cpu: 2}}"));
    let values = json!({"usage": {"csv": table}, "policies": {"files": {"jobs": jobs}}});
    let installation = Installation::new(&values);
    let cluster = &installation.cluster;
    constrain(cluster, "reports", "resourcequotas", &yaml("hard: {requests.cpu: 1}"));
    let (_injector, _replica) = (start_injector(cluster), installation.add_replica());

    let containers = yaml("[{name: app, image: app, resources: {requests: {cpu: 100m}}}]");
    let pod = job_pod(&json!({"spec": {"containers": containers}}));
    let admitted = wait_for("both webhooks to be called", || {
        let pod = cluster.api.dry_run_pod("reports", &pod).unwrap();
        (pod["metadata"]["annotations"].is_object() && resources(&pod).len() == 2).then_some(pod)
    });
    assert_eq!(resources(&admitted)[0]["requests"]["cpu"], "100m");
}
