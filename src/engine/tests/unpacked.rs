//! The pods that packing would harm.

use super::namespaces::within;
use super::*;
use crate::k8s::namespace_cache::Kind;
use crate::k8s::pod::UNPACKED;
use crate::policy::Cap;

const JOBS: &str = "binPack:\nprotect:\nrightSize: {cpu: {max: 2}, memory: {max: 2Gi}}";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const SMALL: &str = "{name: app, resources: {requests: {cpu: 100m}}}";
const GPU: &str = "spec: {containers: [{name: app, resources: {limits: {nvidia.com/gpu: 1}}}]}";

fn pod_of(containers: &str) -> Value {
    job_pod(&format!("spec: {{containers: [{containers}]}}"))
}

fn labelled(mut pod: Value, key: &str, value: &str) -> Value {
    pod["metadata"]["labels"][key] = value.into();
    pod
}

impl Outcome {
    fn group(&self) -> &Value {
        &self.pod["metadata"]["labels"]["group"]
    }

    #[track_caller]
    fn assert_unpacked(&self, reason: Reason) {
        assert!(self.skipped.contains(&reason), "{:?}", self.skipped);
        assert_eq!(self.pod["metadata"]["labels"], self.before["metadata"]["labels"]);
        assert_eq!(self.pod["spec"]["affinity"], self.before["spec"]["affinity"]);
    }

    #[track_caller]
    fn assert_packed_with(&self, group: &str) {
        assert_eq!(self.group(), group, "{:?}", self.skipped);
        let term = &self.pod["spec"]["affinity"]["podAffinity"][PREFERRED][0]["podAffinityTerm"];
        assert_eq!(term["labelSelector"], json!({"matchLabels": {"group": group}}));
    }
}

#[test]
fn a_pod_that_a_bound_leaves_below_its_row_is_protected_and_says_what_it_uses() {
    let quota = || within(Kind::ResourceQuota, &["spec: {hard: {cpu: 90}}"]);
    let range = within(Kind::LimitRange, &["spec: {limits: [{type: Pod, max: {cpu: 1}}]}"]);
    let admitted = labelled(pod_of(SMALL), "kueue.x-k8s.io/podset", "main");
    let limited = pod_of("{name: app, resources: {requests: {cpu: 1}, limits: {cpu: 3}}}");
    let with_others = job_pod(&format!(
        "spec: {{overhead: {{cpu: 50m}}, initContainers: [{{name: setup, resources: {{requests: {{cpu: 1}}}}}}],
          containers: [{SMALL}, {{name: istio-proxy, resources: {{requests: {{cpu: 200m}}}}}}]}}"
    ));
    for (facts, row, pod, expected) in [
        (NamespaceCache::default(), "4", pod_of(SMALL), r#"{"cpu":"4"}"#),
        (NamespaceCache::default(), "1,3Gi", pod_of(SMALL), r#"{"memory":"3Gi"}"#),
        (NamespaceCache::default(), "4", limited, r#"{"cpu":"3"}"#),
        (NamespaceCache::default(), "4", with_others, r#"{"cpu":"4250m"}"#),
        (NamespaceCache::default(), "900m", admitted, r#"{"cpu":"900m"}"#),
        (quota(), "900m,1Gi", pod_of(SMALL), r#"{"cpu":"900m"}"#),
        (range, "1500m", pod_of(SMALL), r#"{"cpu":"1500m"}"#),
        (
            NamespaceCache::default(),
            "1",
            job_pod("spec: {resources: {requests: {cpu: 100m}}}"),
            r#"{"cpu":"1"}"#,
        ),
    ] {
        let outcome = run_in(facts, &[JOBS], &format!("team,report,*,{row}"), pod);
        outcome.assert_unpacked(Reason::Undersized);
        assert_eq!(outcome.annotation(names::EXPECTED_USE), expected);
        assert_eq!(outcome.annotation(names::DO_NOT_DISRUPT), "true");
    }
}

#[test]
fn a_pod_that_asks_for_all_that_it_can_use_is_packed() {
    let asking = |resources| pod_of(&format!("{{name: app, resources: {resources}}}"));
    for (row, pod) in [
        ("2", pod_of("name: app")),
        ("4", asking("{requests: {cpu: 5}}")),
        ("4", asking("{requests: {cpu: 100m}, limits: {cpu: 1}}")),
        ("4", asking("{requests: {cpu: 100m, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}")),
    ] {
        let outcome = run_with_rows(&[JOBS], &format!("team,report,app,{row}"), pod);
        outcome.assert_packed_with("job");
        assert_eq!(outcome.annotation(names::EXPECTED_USE), &Value::Null);
    }
}

#[test]
fn a_pod_without_a_cpu_request_is_packed_only_once_something_gives_it_one() {
    let proxied = "name: app, {name: linkerd-proxy, resources: {requests: {cpu: 100m}}}";
    for containers in ["name: app", "{name: app, resources: {requests: {cpu: 0}}}", proxied] {
        run_with_rows(&[JOBS], "", pod_of(containers)).assert_unpacked(Reason::NoRequest);
    }
    run(&[JOBS, "binPack:"], "{}").assert_unpacked(Reason::NoRequest);

    const DEFAULT: &str = "defaultRequests: {cpu: 100m}";
    let floor = "binPack:\nrightSize: {cpu: {min: 50m, max: 1}}";
    for specs in [&["binPack:"][..], &[floor], &[JOBS, DEFAULT], &[&format!("{JOBS}\n{DEFAULT}")]] {
        run(specs, "{}").assert_packed_with("job");
    }
    run(&[JOBS], "spec: {resources: {requests: {cpu: 1}}}").assert_packed_with("job");
}

#[test]
fn expected_use_is_written_without_packing_and_a_copied_one_is_corrected() {
    let copied = |fields: Value| {
        let mut pod = pod_of(SMALL);
        pod["metadata"]["annotations"] = fields;
        pod["metadata"]["annotations"][names::EXPECTED_USE] = r#"{"cpu":"9"}"#.into();
        pod
    };
    for (policy, annotations, expected) in [
        ("rightSize: {cpu: 2}", json!({}), r#"{"cpu":"3"}"#),
        ("rightSize: {cpu: 4}", json!({}), "{}"),
        ("pace:", json!({}), r#"{"cpu":"3"}"#),
        ("protect:", json!({}), "{}"),
        ("rightSize: {cpu: 2}", json!({names::SKIP: "true"}), r#"{"cpu":"9"}"#),
    ] {
        let outcome = run_with_rows(&[policy], "team,report,app,3", copied(annotations));
        assert_eq!(outcome.annotation(names::EXPECTED_USE), expected, "{policy}");
    }
}

#[test]
fn a_wish_to_spread_bars_packing_where_a_hard_rule_does_not() {
    let term = "{topologyKey: zone, labelSelector: {matchLabels: {app: a}}}";
    let avoiding =
        |field, entry| format!("spec: {{affinity: {{podAntiAffinity: {{{field}: [{entry}]}}}}}}");
    let spreading = |when| {
        format!(
            "spec: {{topologySpreadConstraints: [{{topologyKey: zone, whenUnsatisfiable: {when}}}]}}"
        )
    };
    let weighted = format!("{{weight: 1, podAffinityTerm: {term}}}");
    for pod in [avoiding(PREFERRED, &*weighted), spreading("ScheduleAnyway")] {
        run(&["binPack:"], &pod).assert_untouched(Reason::OwnSpread);
    }
    let required = avoiding("requiredDuringSchedulingIgnoredDuringExecution", term);
    for pod in [required, spreading("DoNotSchedule")] {
        run(&["binPack:"], &pod).assert_packed_with("job");
    }
}

#[test]
fn pods_with_an_accelerator_are_a_group_of_their_own() {
    let limited = |limit| {
        format!("spec: {{containers: [{{name: app, resources: {{limits: {{{limit}}}}}}}]}}")
    };
    for (pod, group) in [
        (GPU, "job-gpu"),
        (&limited("google.com/tpu: '4'"), "job-gpu"),
        ("spec: {resourceClaims: [name: device]}", "job-gpu"),
        (&limited("nvidia.com/gpu: 0"), "job"),
        (&limited("vpc.amazonaws.com/pod-eni: 1"), "job"),
    ] {
        run(&["binPack:"], pod).assert_packed_with(group);
    }
    for value in [String::new(), "x".repeat(63)] {
        let outcome = run(&[&format!("binPack: {{label: {{group: '{value}'}}}}")], GPU);
        let group = outcome.group().as_str().unwrap();
        assert!(group != value && names::is_label_value(group), "{group}");
    }
}

#[test]
fn a_pod_that_has_the_label_gets_a_counterweight_in_place_of_the_affinity() {
    let expected = yaml(&format!(
        "podAntiAffinity: {{{PREFERRED}: [{{weight: 7, podAffinityTerm: {{
          topologyKey: kubernetes.io/hostname, namespaceSelector: {{}},
          labelSelector: {{matchLabels: {{group: job}}, matchExpressions: [{{key: {UNPACKED}, operator: DoesNotExist}}]}}}}}}]}}"
    ));
    let packs = "binPack: {weight: 7, maxPodsPerNode: 9}";
    let sizes = format!("{packs}\nrightSize: {{cpu: 2}}");
    for (specs, pod) in [
        (&[&*sizes][..], labelled(job_pod("{}"), "group", "job")),
        (&[&sizes, "labels: {group: job}"], job_pod("{}")),
        (&[packs, packs], labelled(job_pod(GPU), "group", "job")),
    ] {
        let outcome = run_with_rows(specs, "", pod);
        assert_eq!(outcome.pod["spec"]["affinity"], expected, "{specs:?}");
        assert_eq!(outcome.pod["metadata"]["labels"], json!({"group": "job", UNPACKED: "true"}));
    }
}

#[test]
fn a_gpu_pod_whose_packing_labels_are_completed_later_gets_the_counterweight() {
    let policy = "binPack: {label: {group: job, tier: a}}\nlabels: {group: job}";
    let outcome = run_with_rows(&[policy], "", labelled(job_pod(GPU), "tier", "a"));
    assert_eq!(outcome.pod["metadata"]["labels"][UNPACKED], "true");
}

#[test]
fn the_planner_knows_every_term_as_jobpacks_own() {
    for pod in [job_pod(GPU), labelled(job_pod(GPU), "group", "job")] {
        let outcome = run_with_rows(&["binPack: {maxPodsPerNode: 9}"], "", pod);
        let pod = Pod::deserialize(&outcome.pod).unwrap();
        assert!(pod.spec.affinity.as_ref().unwrap().only_packs(pod.labels().unwrap()));
        let cap = Cap::labels_of(&pod.spec.topology_spread_constraints.as_ref().unwrap()[0]);
        assert_eq!(cap.unwrap().get("group"), pod.label("group"));
    }
}

#[test]
fn an_unpacked_pod_keeps_the_label_that_a_cap_or_another_policy_needs() {
    let pool = "match: {selector: {matchLabels: {group: job}}}\ntolerations: [{key: pool}]";
    let capped = "binPack: {maxPodsPerNode: 2}\nrightSize: {cpu: {max: 2}}";
    for (policies, pod, field) in [
        (&[JOBS, pool][..], pod_of(SMALL), "tolerations"),
        (&["binPack:", pool], job_pod(GPU), "tolerations"),
        (&[capped], pod_of(SMALL), "topologySpreadConstraints"),
    ] {
        let outcome = run_with_rows(policies, "team,report,app,4", pod);
        let spec = &outcome.pod["spec"];
        assert!(outcome.group() == "job" && spec[field][0].is_object(), "{spec}");
        assert!(spec["affinity"]["podAffinity"].is_null(), "{spec}");
        assert!(spec["affinity"]["podAntiAffinity"][PREFERRED][0].is_object(), "{spec}");
    }
}
