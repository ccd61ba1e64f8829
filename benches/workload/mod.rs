//! A real Argo pod's review, a policy with every action, and a usage table.

use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use serde_json::Value;

pub const POLICY: &str = include_str!("../../tests/fixtures/every-action.yaml");
pub const ROWS: usize = 10_000;

/// Without whitespace, as the API server sends it.
pub fn review() -> Result<Vec<u8>> {
    let review: Value =
        serde_json::from_str(include_str!("../../tests/fixtures/argo/steps-container.json"))?;
    Ok(review.to_string().into())
}

/// The first rows are for the workflows of the fixtures.
pub fn table(rows: usize) -> Result<String> {
    let known = ["etl/extract", "etl", "hourly-sync", "train", "flaky", "backup"];
    let mut table = String::from("namespace,workload,container,cpu,memory\n");
    for workload in known {
        writeln!(table, "data,{workload},main,1234m,1Gi")?;
    }
    for row in known.len()..rows {
        writeln!(
            table,
            "team-{},pipeline-{}/step-{},main,{}m,512Mi",
            row % 200,
            row / 10,
            row % 10,
            100 + row % 900
        )?;
    }
    Ok(table)
}

/// A server that failed open would be fast for the wrong reason.
pub fn ensure_every_action_ran(answer: &[u8]) -> Result<()> {
    let answer: Value = serde_json::from_slice(answer)?;
    let patch =
        answer["response"]["patch"].as_str().with_context(|| format!("no patch in {answer}"))?;
    let patch = String::from_utf8(base64::prelude::BASE64_STANDARD.decode(patch)?)?;
    for trace in [
        "podAffinity",
        "maxSkew",
        "do-not-disrupt",
        "gke-spot",
        "NoSchedule",
        "turbo",
        "1234m",
        "1Gi",
        "tier",
        "scrape",
        "linux",
    ] {
        ensure!(patch.contains(trace), "the patch lacks {trace}: {patch}");
    }
    Ok(())
}
