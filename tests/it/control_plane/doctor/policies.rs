//! Policies that are valid, but do not suit this cluster.

use serde_json::json;

use super::{Clinic, ONLY_POLICIES, says};
use crate::support::pacing::{AT_ITS_MAXIMUM, refuse_a_node};
use crate::support::{job_pod, yaml};

pub const TOO_LARGE: &str =
    "spec: {containers: [{name: a, image: a, resources: {requests: {memory: 65Gi}}}]}";
const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: trials}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: app}]}
";

pub fn placement(clinic: &Clinic) {
    let burst =
        "{metadata: {labels: {tier: burst}}, spec: {taints: [{key: batch, effect: NoSchedule}]}}";
    clinic.cluster().add_nodes("burst", 1, &yaml(burst));
    clinic.finds_under("nodeSelector: {tier: base}", &[]);
    let absent = "nodeSelector: {tier: gpu, kubernetes.io/os: linux}";
    says(
        &clinic.finds_under(absent, &["label-not-offered trial"]),
        "problem",
        "requires tier=gpu,",
    );
    clinic.finds_under("spot: {provider: eks, mode: require}", &["label-not-offered trial"]);

    let tainted = clinic.finds_under("nodeSelector: {tier: burst}", &["taint-not-tolerated trial"]);
    says(&tainted, "problem", "batch:NoSchedule");
    let tolerant = "tolerations: [{key: batch, operator: Exists}]";
    clinic.finds_under(&format!("{{nodeSelector: {{tier: burst}}, {tolerant}}}"), &[]);

    let prefers = |tier| {
        let term = format!("{{key: tier, operator: In, values: [{tier}]}}");
        format!(
            "nodeAffinity: {{preferred: {{weight: 1, preference: {{matchExpressions: {term}}}}}}}"
        )
    };
    clinic.finds_under(&prefers("burst"), &["taint-not-tolerated trial"]);
    let base_first = format!("{{binPack: , {}, {tolerant}}}", prefers("base"));
    let untainted = clinic.finds_under(&base_first, &["burst-node-untainted burst-0"]);
    says(&untainted, "command", &clinic.cluster().kubeconfig);
    clinic.kubectl(untainted["command"].as_str().unwrap().trim_start_matches("kubectl "), "");
    clinic.finds_under(&base_first, &[]);
    clinic.api().delete("/api/v1/nodes/burst-0").unwrap();

    clinic.finds_under("rightSize: {cpu: {max: 16}}", &[]);
    clinic.finds_under("rightSize: {cpu: {max: 17}}", &["max-fits-no-node trial"]);
    clinic.add_pod("trials", TOO_LARGE);
    says(&clinic.finds(&[], &["pod-fits-no-node report"]), "problem", "65Gi memory");
    clinic.cluster().delete_pods("trials");
}

/// One pod in `reports` was raised from nothing to its row's 750m.
pub fn quotas(clinic: &Clinic) {
    let quota = "/api/v1/namespaces/reports/resourcequotas/cpu";
    let allow =
        |cpu: &str| clinic.api().patch(quota, &json!({"spec": {"hard": {"cpu": cpu}}})).unwrap();
    let using_quota = |max| clinic.policies(&format!("rightSize: {{useQuota: true, cpu: {max}}}"));
    let problem_is = |args: &[&str], text| {
        says(&clinic.finds(args, &["quota-exhausted cpu"]), "problem", text);
    };
    clinic.kubectl("create quota cpu -n reports --hard=cpu=1", "");
    problem_is(&[&using_quota("1500m")], "it has 250m cpu left, and raises have taken 750m");
    // The default policy takes no more of it.
    clinic.is_healthy();
    allow("1500m");
    clinic.finds(&[&using_quota("1500m")], &[]);
    let table = |row: &str| {
        let text = format!("namespace,workload,container,cpu\nreports,{row}\n");
        format!("--usage={}", clinic.cluster().scratch.write("trial.csv", text))
    };
    problem_is(&[&table("other,app,9"), &using_quota("1500m")], "would raise a pod to 1500m");
    problem_is(&[&table("report,app,2"), &using_quota("8")], "would take 1250m more");

    // A pod that the quota kept from being raised, and so from being packed, was not missed.
    let asking = "spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 10m}}}]}";
    let held = clinic.api().create_pod("reports", &job_pod(&yaml(asking))).unwrap();
    assert!(held["metadata"]["labels"]["group"].is_null(), "{held}");
    clinic.is_healthy();
    let name = held["metadata"]["name"].as_str().unwrap();
    clinic
        .api()
        .delete(&format!("/api/v1/namespaces/reports/pods/{name}?gracePeriodSeconds=0"))
        .unwrap();
    clinic.api().delete(quota).unwrap();
}

pub fn spot(clinic: &Clinic) {
    let steering =
        "{match: {owners: [Job, ReplicaSet], namespaces: trials}, spot: {provider: eks}}";
    clinic.kubectl("apply -f -", WEB);
    clinic.add_pod(
        "trials",
        "spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: data}}]}",
    );
    let [away, volume] = ["no-controller trial", "spot-with-volume report"];
    clinic.finds_under(steering, &[volume, "spot-without-budget web", away]);
    clinic.is_healthy();
    clinic.kubectl("create pdb web -n trials --selector=app=web --max-unavailable=1", "");
    clinic.finds_under(steering, &[volume, away]);
    clinic.kubectl("scale -n trials deployment/web --replicas=0", "");
    clinic.cluster().delete_pods("trials");
}

pub fn pacing(clinic: &Clinic) {
    clinic.finds_under("pace: {}", &["no-controller trial"]);
    clinic.add_pod("trials", "spec: {schedulingGates: [{name: jobpack.dev/pace}]}");
    clinic.is_healthy();
    let stuck = clinic.finds(&[&clinic.at(1), ONLY_POLICIES], &["gated-too-long report"]);
    says(&stuck, "problem", "up to 1h");
    clinic.run("release", &["--all"]).text();
    clinic.finds(&[&clinic.at(1)], &[]);
    clinic.cluster().delete_pods("trials");

    let stranded = job_pod(&yaml("spec: {nodeSelector: {tier: burst}, restartPolicy: Never}"));
    refuse_a_node(clinic.api(), &clinic.api().create_pod("trials", &stranded).unwrap());
    let refused = clinic.finds(&[&clinic.at(1), ONLY_POLICIES], &["no-scale-up report"]);
    says(&refused, "problem", AT_ITS_MAXIMUM);
    clinic.cluster().delete_pods("trials");

    // A renewal in the future holds for as long as the case takes.
    let refusals =
        json!({"trials": {"until": "2999-01-01T00:00:00Z", "answer": "pods are frozen"}});
    let lease = json!({
        "metadata": {"name": "jobpack-controller", "annotations": {"jobpack.dev/refusing-namespaces": refusals.to_string()}},
        "spec": {"holderIdentity": "a", "renewTime": "2999-01-01T00:00:00.000000Z"},
    });
    let leases = "/apis/coordination.k8s.io/v1/namespaces/jobpack-system/leases";
    clinic.api().create(leases, &lease).unwrap();
    says(&clinic.finds(&[], &["release-refused trials"]), "problem", "pods are frozen");
    clinic.api().delete(&format!("{leases}/jobpack-controller")).unwrap();
}
