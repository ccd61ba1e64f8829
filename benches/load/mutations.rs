//! What every contender must do to a pod, and the reviews that it is asked to do it to.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde_json::{Value, json};

use crate::support::{files_in, list};

pub const POLICIES: &str = include_str!("policies/jobpack.yaml");

/// The three policies, among others that each miss the pods for one of five usual reasons.
pub fn policies_among(all: usize) -> Result<String> {
    let mut text = POLICIES.to_owned();
    for n in 3..all {
        let clause = match n % 5 {
            0 => format!("namespaces: [team-{n}]"),
            1 => format!("namespaces: [team-{n}-*]"),
            2 => format!("selector: {{matchLabels: {{team: t{n}}}}}"),
            3 => format!(
                "namespaces: [data], selector: {{matchExpressions: [{{key: k{n}, operator: Exists}}]}}"
            ),
            _ => format!("owners: [Kind{n}]"),
        };
        writeln!(
            text,
            "---\n{{apiVersion: jobpack.dev/v1, kind: Policy, metadata: {{name: p{n}}}, \
             spec: {{match: {{{clause}}}, labels: {{cost-centre: c{n}}}}}}}"
        )?;
    }
    Ok(text)
}

/// Those that the real Argo controller caused, of pods that have a `main` container.
pub fn reviews() -> Result<Vec<Value>> {
    let mut reviews = Vec::new();
    for file in files_in("tests/fixtures/argo", "json") {
        reviews.push(serde_json::from_slice::<Value>(&std::fs::read(file)?)?);
    }
    reviews.retain(|review| review["request"]["object"]["spec"]["containers"][1]["name"] == "main");
    ensure!(!reviews.is_empty(), "there are no reviews");
    Ok(reviews)
}

/// Worked out here, so that jobpack is held to it like any other.
pub fn expected(pod: &Value) -> Value {
    const SPOT: &str = "cloud.google.com/gke-spot";
    let mut pod = pod.clone();
    let toleration =
        json!({"key": SPOT, "operator": "Equal", "value": "true", "effect": "NoSchedule"});
    let tolerations = [list(&pod["spec"]["tolerations"]), &[toleration]].concat();
    let packing = json!({
        "labelSelector": {"matchLabels": {"group": "job"}},
        "namespaceSelector": {},
        "topologyKey": "kubernetes.io/hostname",
    });
    let spot = json!({"matchExpressions": [{"key": SPOT, "operator": "In", "values": ["true"]}]});
    let additions = json!({
        "metadata": {
            "labels": {"group": "job"},
            "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"},
        },
        "spec": {"tolerations": tolerations, "affinity": {
            "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": packing}]},
            "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": spot}]},
        }},
    });
    json_patch::merge(&mut pod, &additions);
    pod["spec"]["containers"][1]["resources"]["requests"]["cpu"] = "1234m".into();
    pod
}

/// What a pod was given and runs with, without jobpack's notes on it.
pub fn essence(pod: &Value) -> Value {
    let mut annotations = pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with("jobpack.dev/"));
    json!([pod["metadata"]["labels"], annotations, pod["spec"]])
}

/// A server that failed open would be fast for the wrong reason.
pub fn ensure_made(review: &Value, answer: &[u8]) -> Result<()> {
    let answer: Value = serde_json::from_slice(answer)?;
    ensure!(answer["response"]["allowed"] == true, "not allowed: {answer}");
    let patch =
        answer["response"]["patch"].as_str().with_context(|| format!("no patch in {answer}"))?;
    let patch: json_patch::Patch =
        serde_json::from_slice(&base64::prelude::BASE64_STANDARD.decode(patch)?)?;
    let mut pod = review["request"]["object"].clone();
    let expected = expected(&pod);
    json_patch::patch(&mut pod, &patch)?;
    ensure!(essence(&pod) == essence(&expected), "these are not the agreed mutations: {patch}");
    Ok(())
}
