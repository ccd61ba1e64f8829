//! The report for a terminal.

use std::fmt;

use anstyle::Style;

use crate::cli::render::{HEADING, NOTICE, QUIET, line, table};
use crate::input::words::{age, count, some_of};
use crate::inspect::report::{NodeReport, Report, cores};

const COLUMNS: [&str; 8] = ["NODE", "GROUP", "JOBS", "CPU", "REQUESTED", "TABLE", "HELD FOR", "BY"];
const NONE: &str = "-";

pub fn render(report: &Report) -> Result<String, fmt::Error> {
    let mut rows = vec![(HEADING, COLUMNS.map(str::to_owned))];
    rows.extend(
        report.nodes.iter().map(|node| {
            (if node.is_overloaded() { NOTICE } else { Style::new() }, row(report, node))
        }),
    );
    let mut out = String::new();
    table(&mut out, &rows)?;
    out.push('\n');
    for reason in report.reasons() {
        line(&mut out, QUIET, format_args!("{}: {}", reason.into_str(), reason.advice()))?;
    }
    out.extend((!report.reasons().is_empty()).then_some('\n'));
    line(&mut out, HEADING, report.headline())?;
    for overload in report.nodes.iter().flat_map(|node| &node.overloads) {
        line(&mut out, NOTICE, overload)?;
    }
    for waiting in &report.waiting_pods {
        line(&mut out, Style::new(), waiting.sentence(report.as_of))?;
    }
    line(&mut out, Style::new(), rows_in_words(report))?;
    for change in &report.shadow {
        line(&mut out, Style::new(), change)?;
    }
    for omission in &report.not_checked {
        line(&mut out, NOTICE, omission)?;
    }
    Ok(out)
}

fn row(report: &Report, node: &NodeReport) -> [String; 8] {
    [
        node.name.clone(),
        node.group.clone().unwrap_or(NONE.into()),
        node.job_pods.to_string(),
        cores(node.allocatable_cpu),
        cores(node.requested_cpu),
        node.table_cpu.map_or(NONE.into(), cores),
        node.held_since().map_or(NONE.into(), |since| age(since, report.as_of)),
        node.held_by(),
    ]
}

fn rows_in_words(report: &Report) -> String {
    match report.workloads_without_row.as_deref() {
        None => "No usage table was read; --usage names one.".into(),
        Some([]) => "Every job's workload has a row.".into(),
        Some(all) => format!(
            "{} no row: {}.",
            count(all.len(), "workload has", "workloads have"),
            some_of(all.iter().map(|it| format!("{}/{}", it.namespace, it.workload))),
        ),
    }
}
