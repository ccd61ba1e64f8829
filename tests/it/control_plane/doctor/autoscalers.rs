//! The autoscalers are pods that nothing runs: only their images and flags are read.

use serde_json::json;

use super::policies::TOO_LARGE;
use super::{Clinic, ONLY_POLICIES, says};
use crate::node_groups::group;
use crate::support::karpenter::{Karpenter, POOLS};
use crate::support::yaml;

const SOUND_FLAGS: [&str; 4] = [
    "--cloud-provider=aws",
    "--balance-similar-node-groups",
    "--skip-nodes-with-system-pods=false",
    "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled",
];

fn run(clinic: &Clinic, name: &str, image: &str, args: &[&str]) {
    clinic.kubectl(&format!("delete pod {name} -n kube-system --force --ignore-not-found"), "");
    let container = json!({"name": "main", "image": image, "args": args});
    let pod = json!({"metadata": {"name": name}, "spec": {"containers": [container]}});
    clinic.api().create_pod("kube-system", &pod).unwrap();
}

pub fn cluster_autoscaler(clinic: &Clinic) {
    run(clinic, "ca", "example.com/cluster-autoscaler:v1.32.1", &["--cloud-provider", "aws"]);
    let all = [
        "autoscaler-version ca",
        "groups-unbalanced ca",
        "random-expander ca",
        "system-pods-block ca",
        "no-auto-discovery ca",
        "no-iam-role default",
    ];
    clinic.finds(&[], &all);
    run(clinic, "ca", "example.com/cluster-autoscaler:v1.34.5", &SOUND_FLAGS);
    says(
        &clinic.finds(&[], &["no-iam-role default"]),
        "problem",
        "Pod Identity association cannot be seen",
    );
    clinic
        .kubectl("annotate -n kube-system serviceaccount/default eks.amazonaws.com/role-arn=a", "");
    clinic.is_healthy();
    clinic.finds_under(
        "protect: {clusterAutoscaler: on-completion}",
        &["on-completion-ignored trial"],
    );
}

pub fn scale_down_delay(clinic: &Clinic) {
    const CONFIG_MAPS: &str = "/api/v1/namespaces/jobpack-system/configmaps";
    let finds = |empty_seconds: u32, flags: &[&str], expected: &[&str]| {
        run(
            clinic,
            "ca",
            "example.com/cluster-autoscaler:v1.34.5",
            &[&SOUND_FLAGS[..], flags].concat(),
        );
        let row = format!("2100-01-01,team,report,true,20000,0,0,{empty_seconds},1");
        clinic
            .api()
            .create(
                CONFIG_MAPS,
                &json!({"metadata": {"name": "jobpack-cost"}, "data": {"cost.csv": row}}),
            )
            .unwrap();
        let finding = clinic.finds(&[], expected);
        clinic.api().delete(&format!("{CONFIG_MAPS}/jobpack-cost")).unwrap();
        finding
    };
    let short = [
        "--scale-down-unneeded-time=1m",
        "--scale-down-delay-after-add=1m",
        "--unremovable-node-recheck-timeout=1m",
    ];
    let finding = finds(10_000, &short[..1], &["scale-down-delay ca"]);
    says(&finding, "problem", "empty nodes are 33%");
    says(
        &finding,
        "cure",
        "set --scale-down-delay-after-add=1m (now 10m), and --unremovable-node-recheck-timeout=1m (now 5m)",
    );
    finds(1000, &[], &[]);
    finds(10_000, &short, &[]);
    clinic.finds_under(
        "spot: {provider: eks, mode: prefer}",
        &["preference-ignored trial", "no-controller trial"],
    );
}

/// Beside Cluster Autoscaler, a group that is at zero may have what no node has.
pub fn empty_groups(clinic: &Clinic) {
    let absent = clinic.policies("nodeSelector: {tier: gpu}");
    clinic.add_pod("trials", TOO_LARGE);
    says(
        &clinic.finds(&[&absent, ONLY_POLICIES], &["label-not-offered trial"]),
        "severity",
        "note",
    );
    let stuck = ["label-not-offered trial", "pod-fits-no-node report"];
    says(&clinic.finds(&[&absent, ONLY_POLICIES, &clinic.at(1)], &stuck), "severity", "error");
    clinic.cluster().delete_pods("trials");
}

pub fn karpenter(clinic: &Clinic) {
    let template = "{metadata: {labels: {tier: pool}}, spec: {
        nodeClassRef: {group: eks.amazonaws.com},
        requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}";
    Karpenter(clinic.cluster()).add_pool("batch", &format!("template: {template}"));
    says(&clinic.finds(&[], &["expiry-without-grace batch"]), "problem", "720h");
    let grace = yaml("spec: {template: {spec: {terminationGracePeriod: 12h}}}");
    clinic.api().patch(&format!("{POOLS}/batch"), &grace).unwrap();

    // The pool has no node yet.
    clinic.finds_under("nodeSelector: {tier: pool, kubernetes.io/arch: arm64}", &[]);
    clinic.finds_under("nodeSelector: {tier: pool, team: data}", &["label-not-offered trial"]);
    clinic.finds_under("spot: {provider: karpenter, mode: require}", &["label-not-offered trial"]);

    clinic.finds_under("nodeSelector: {eks.amazonaws.com/instance-cpu: '4'}", &[]);
    for provider in ["eks", "aks"] {
        clinic.finds_under(
            &format!("spot: {{provider: {provider}, mode: require}}"),
            &["label-not-offered trial"],
        );
    }

    let unseen =
        clinic.run("doctor", &[&clinic.policies("protect: {karpenter: 4h}"), ONLY_POLICIES]);
    assert!(unseen.stdout.contains("NOT CHECKED   no pod runs it"), "{}", unseen.stdout);
    run(clinic, "karpenter", "example.com/karpenter/controller:1.11.2", &[]);
    clinic.finds_under("protect: {karpenter: 4h}", &["duration-ignored trial"]);
    run(clinic, "karpenter", "example.com/karpenter/controller:1.12.0", &[]);
    clinic.finds_under("protect: {karpenter: 4h}", &[]);
}

pub fn node_groups(clinic: &Clinic) {
    let policies = clinic.policies("nodeSelector: {tier: jobs}");
    let finds = |fields, expected| {
        let groups = json!({"AutoScalingGroups": [group(fields)]}).to_string();
        let file = clinic.cluster().scratch.write("groups.json", groups);
        clinic.finds(&["--asg", &file, &policies, ONLY_POLICIES], expected);
    };
    finds("Tags: [{Key: k8s.io/cluster-autoscaler/node-template/label/tier, Value: jobs}]", &[]);
    finds(
        "Tags: [{Key: 'eks:nodegroup-name'}, {Key: k8s.io/cluster-autoscaler/node-template/label/teir}]",
        &["label-not-offered trial", "template-tags-missing jobs"],
    );
    finds(
        "{AvailabilityZones: [a, b], MixedInstancesPolicy: {LaunchTemplate: {Overrides: []}}}",
        &[
            "label-not-offered trial",
            "az-rebalance jobs",
            "template-tags-missing jobs",
            "few-spot-types jobs",
        ],
    );
}
