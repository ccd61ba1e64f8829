//! The default output: each policy's actions, then the changed lines.

use std::fmt::{self, Write};

use anstyle::{AnsiColor, Style};
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::Case;
use crate::engine::{Decision, Step};
use crate::policy::Mode;
use crate::{derive, identity, yaml};

pub const APPROXIMATE: &str = "the pod is approximate: Argo's parameters, podSpecPatch, defaults and \
    controller settings are not applied";
const CONTEXT_LINES: usize = 2;
/// A large set of policies is mostly for other pods, and would bury the ones that matter.
const MAX_UNMATCHED_SHOWN: usize = 20;

const HEADING: Style = Style::new().bold();
const QUIET: Style = Style::new().dimmed();
const ADDED: Style = AnsiColor::Green.on_default();
const REMOVED: Style = AnsiColor::Red.on_default();
const NOTICE: Style = AnsiColor::Yellow.on_default();

/// With ANSI colours.
pub fn render(case: &Case<'_>, after: &Value) -> anyhow::Result<String> {
    let mut out = String::new();
    line(&mut out, HEADING, &case.title)?;
    if case.is_approximate {
        line(&mut out, NOTICE, format_args!("  {APPROXIMATE}"))?;
    }
    let mut workloads = identity::workloads(case.view);
    workloads.retain(|name| !derive::has_stand_in(name));
    if !workloads.is_empty() {
        line(&mut out, QUIET, format_args!("  workload: {}", workloads.join(", then ")))?;
    }
    match &case.decision {
        Some(decision) => reasons(&mut out, decision)?,
        None => line(&mut out, QUIET, "  pods are changed only when they are created")?,
    }
    if case.before == after {
        line(&mut out, QUIET, "  no change")?;
    } else {
        diff(&mut out, &yaml::write(case.before)?, &yaml::write(after)?)?;
    }
    Ok(out)
}

/// A manifest's text must not be able to steer the terminal.
fn line(out: &mut String, style: Style, text: impl fmt::Display) -> fmt::Result {
    writeln!(out, "{style}{}{style:#}", text.to_string().replace(char::is_control, " "))
}

fn reasons(out: &mut String, decision: &Decision<'_>) -> fmt::Result {
    if let Some(exemption) = decision.exemption {
        line(out, QUIET, format_args!("  {}", exemption.words().1))?;
    }
    if let Some(warning) = decision.opt_out_warning() {
        line(out, NOTICE, format_args!("  {warning}"))?;
    }
    for steps in decision.steps.chunk_by(|a, b| a.is_of(b.policy)) {
        policy(out, steps)?;
    }
    for (policy, mismatches) in decision.unmatched.iter().take(MAX_UNMATCHED_SHOWN) {
        let why: Vec<_> = mismatches.iter().map(ToString::to_string).collect();
        line(
            out,
            QUIET,
            format_args!("  policy {} does not match: {}", policy.name, why.join("; ")),
        )?;
    }
    match decision.unmatched.len().saturating_sub(MAX_UNMATCHED_SHOWN) {
        0 => Ok(()),
        more => line(out, QUIET, format_args!("  {more} more policies do not match")),
    }
}

fn policy(out: &mut String, steps: &[Step<'_>]) -> fmt::Result {
    let Some(Step { policy, .. }) = steps.first() else { return Ok(()) };
    let (mode, mark, style) = match policy.mode {
        Mode::Enforce => ("", '+', ADDED),
        Mode::Shadow => (" (shadow: would do this)", '?', NOTICE),
    };
    line(out, Style::new(), format_args!("  policy {}{mode}", policy.name))?;
    let width = steps.iter().map(|step| step.action.name().len()).max().unwrap_or_default();
    for step in steps {
        let (mark, style) = if step.is_applied() { (mark, style) } else { (' ', QUIET) };
        line(out, style, format_args!("    {mark} {:width$}  {step}", step.action))?;
    }
    Ok(())
}

fn diff(out: &mut String, before: &str, after: &str) -> fmt::Result {
    let diff = TextDiff::from_lines(before, after);
    for hunk in diff.unified_diff().context_radius(CONTEXT_LINES).iter_hunks() {
        line(out, QUIET, hunk.header())?;
        for change in hunk.iter_changes() {
            let style = match change.tag() {
                ChangeTag::Insert => ADDED,
                ChangeTag::Delete => REMOVED,
                ChangeTag::Equal => Style::new(),
            };
            line(out, style, format_args!("{}{}", change.tag(), change.value().trim_end()))?;
        }
    }
    Ok(())
}
