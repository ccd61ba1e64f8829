//! The default output: each policy's actions, then the changed lines.

use std::collections::BTreeMap;

use serde_json::Value;

use super::case::Case;
use crate::cli::render::{HEADING, NOTICE, QUIET, diff, line, reasons};
use crate::input::yaml;
use crate::k8s::names;
use crate::workload::derive;
use crate::workload::recognition::Recognition;

pub const APPROXIMATE: &str = "the pod is approximate: Argo's parameters, podSpecPatch, defaults and \
    controller settings are not applied";

/// With ANSI colours.
pub fn render(case: &Case<'_>, after: &Value) -> anyhow::Result<String> {
    let mut out = String::new();
    line(&mut out, HEADING, &case.title)?;
    if case.is_approximate {
        line(&mut out, NOTICE, format_args!("  {APPROXIMATE}"))?;
    }
    if let Some(hint) = &case.hint {
        line(&mut out, NOTICE, format_args!("  {hint}"))?;
    }
    let mut workloads = Recognition::of(case.view).workloads(case.view);
    let by_a_policy = after["metadata"]["annotations"][names::WORKLOAD].as_str();
    workloads.splice(
        ..0,
        by_a_policy.filter(|_| case.view.annotation(names::WORKLOAD).is_none()).map(Into::into),
    );
    workloads.retain(|name| !derive::has_stand_in(name));
    if !workloads.is_empty() {
        line(&mut out, QUIET, format_args!("  workload: {}", workloads.join(", then ")))?;
    }
    match &case.decision {
        Some(decision) => reasons(&mut out, decision)?,
        None => line(&mut out, QUIET, "  pods are changed only when they are created")?,
    }
    let expected = after["metadata"]["annotations"][names::EXPECTED_USE].as_str();
    let expected: BTreeMap<&str, &str> =
        expected.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    for (resource, amount) in expected {
        line(
            &mut out,
            QUIET,
            format_args!(
                "  placed as if it asked for {amount} of {resource}, which its row says it uses"
            ),
        )?;
    }
    if case.before == after {
        line(&mut out, QUIET, "  no change")?;
    } else {
        diff(&mut out, &yaml::write(case.before)?, &yaml::write(after)?)?;
    }
    Ok(out)
}
