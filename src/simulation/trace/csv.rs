//! Reads a trace as people export it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Trace;
use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;
use crate::k8s::duration;
use crate::k8s::quantity::{Quantity, Resource};
use crate::usage::cells::plain_number;
use crate::usage::measure::PodRun;
use crate::usage::sheet::{self, Layout};
use crate::workload::suffix::without_run_suffix;

const MAX_RUNS: usize = 1_000_000;
const MAX_ERRORS: usize = 10;
const LONGEST_RUN: Duration = Duration::from_secs(90 * 24 * 3600);
const LATEST_RELATIVE_START: Duration = Duration::from_hours(8);
/// Fewer do not tell the second.
const DIGITS_OF_A_UNIX_TIME: usize = 10;
/// From 2001 to 2286, in seconds.
const UNIX_TIMES: std::ops::Range<f64> = 1e9..1e10;

type Sheet<'a> = sheet::Sheet<'a, Column>;

#[derive(Clone, Copy)]
enum Column {
    Namespace,
    Workload,
    Submitted,
    Duration,
    Cpu,
    Requested,
    Memory,
    RequestedMemory,
}

impl Layout for Column {
    const NAMES: &[&str] = &[
        "namespace",
        "workload",
        "submitted",
        "duration",
        "cpu",
        "requested",
        "memory",
        "requested_memory",
    ];
    const REQUIRED: usize = 5;
    const NO_HEADER: &str = "the trace has no header";
    const HEADER_CURE: &str = "start it with the line `namespace,workload,submitted,duration,cpu`";

    fn index(self) -> usize {
        self as usize
    }
}

impl Trace {
    /// Refuses a trace that has a bad row, since a saving from only some runs would mislead.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Vec<Diagnostic>> {
        let mut sheet = Sheet::open(source).map_err(|error| vec![error])?;
        let (mut runs, mut errors, mut cancelled) = (Vec::<PodRun>::new(), Vec::new(), 0);
        while let Some(record) = sheet.advance().filter(|_| errors.len() < MAX_ERRORS) {
            if runs.len() == MAX_RUNS {
                let error = Diagnostic::error("the trace is over the limit of 1,000,000 runs");
                return Err(vec![error.at(sheet.row_site()).cure("export a shorter time")]);
            }
            match record.and_then(|()| run(&sheet)) {
                Ok(Some(run))
                    if runs.first().is_some_and(|it| is_relative(it) != is_relative(&run)) =>
                {
                    errors.push(bad(
                        &sheet,
                        Column::Submitted,
                        "write every time as a date, or every one in seconds from the start",
                    ));
                }
                Ok(Some(run)) => runs.push(run),
                Ok(None) => cancelled += 1,
                Err(error) => errors.push(error),
            }
        }
        if runs.is_empty() && errors.is_empty() {
            let error = Diagnostic::error("the trace has no runs").at(sheet.header_site());
            errors.push(error.cure("add a row for each run below the header"));
        }
        // A spreadsheet writes a date as a count of days, and none of those is near zero.
        let first =
            runs.iter().map(|run| run.submitted).min().filter(|_| runs.iter().all(is_relative));
        if first > Some(SystemTime::UNIX_EPOCH + LATEST_RELATIVE_START) {
            let error = Diagnostic::error(
                "the times are neither Unix times nor seconds from the trace's start",
            );
            errors.push(
                error
                    .at(sheet.header_site())
                    .cure("format `submitted` as a date with the year first"),
            );
        }
        if errors.is_empty() { Ok(Self { cancelled, ..Self::new(runs) }) } else { Err(errors) }
    }
}

fn is_relative(run: &PodRun) -> bool {
    run.submitted < SystemTime::UNIX_EPOCH + Duration::from_secs_f64(UNIX_TIMES.start)
}

/// `None` for a run that was cancelled, which exports give a negative length.
fn run(sheet: &Sheet<'_>) -> Result<Option<PodRun>, Diagnostic> {
    if sheet
        .cell(Column::Duration)
        .strip_prefix('-')
        .is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
    {
        return Ok(None);
    }
    let name = |column| {
        let name = Some(sheet.cell(column)).filter(|name| !name.is_empty());
        name.map(String::from).ok_or_else(|| bad(sheet, column, "give the same name to each run"))
    };
    let cpu = amount(sheet, Column::Cpu, Resource::Cpu)?;
    Ok(Some(PodRun {
        // No namespace has a capital, but a spreadsheet may add one.
        namespace: name(Column::Namespace)?.to_lowercase(),
        workload: without_run_suffix(&name(Column::Workload)?).into(),
        submitted: submitted(sheet)?,
        duration: length(sheet)?,
        cpu: cpu.ok_or_else(|| bad(sheet, Column::Cpu, "write what it used, such as `500m`"))?,
        requested: amount(sheet, Column::Requested, Resource::Cpu)?,
        memory: amount(sheet, Column::Memory, Resource::Memory)?.unwrap_or_default(),
        requested_memory: amount(sheet, Column::RequestedMemory, Resource::Memory)?,
    }))
}

fn bad(sheet: &Sheet<'_>, column: Column, cure: &str) -> Diagnostic {
    let problem = match sheet.cell(column) {
        "" => format!("`{}` is empty", column.name()),
        cell => format!("`{cell}` cannot be read as `{}`", column.name()),
    };
    Diagnostic::error(problem).at(sheet.cell_site(column)).cure(cure)
}

fn submitted(sheet: &Sheet<'_>) -> Result<SystemTime, Diagnostic> {
    let cell = sheet.cell(Column::Submitted);
    let time = match cell.replace(',', ".").parse::<f64>() {
        Ok(_)
            if cell
                .split_once(['E', 'e'])
                .is_some_and(|(digits, _)| digits.len() <= DIGITS_OF_A_UNIX_TIME) =>
        {
            let cure = "a spreadsheet has rounded it; export the column again, formatted as a whole number";
            return Err(bad(sheet, Column::Submitted, cure));
        }
        Ok(seconds) if seconds < UNIX_TIMES.start => {
            Duration::try_from_secs_f64(seconds).ok().map(|it| SystemTime::UNIX_EPOCH + it)
        }
        Ok(number) => [1.0, 1e3, 1e6, 1e9]
            .into_iter()
            .map(|in_a_second| number / in_a_second)
            .find(|seconds| UNIX_TIMES.contains(seconds))
            .map(|seconds| SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds)),
        Err(_) => duration::parse_time(cell).and_then(duration::system_time),
    };
    let cure = "write a time such as 2026-12-20T06:00:00Z, with the year first, or Unix time";
    time.ok_or_else(|| bad(sheet, Column::Submitted, cure))
}

fn length(sheet: &Sheet<'_>) -> Result<Duration, Diagnostic> {
    let cell = sheet.cell(Column::Duration);
    let plain = plain_number(sheet, Column::Duration, cell)?;
    let read = match plain.parse() {
        // `1,500` is either of two lengths, of which both are likely.
        Ok(_) if cell.rsplit_once(',').is_some_and(|(_, end)| end.len() == 3) => None,
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => duration::parse(cell).or_else(|_| duration::parse(&plain.to_lowercase())).ok(),
    };
    let cure = "write 90s, 1h30m, 01:30:00 or plain seconds, up to 90d";
    read.filter(|it| *it <= LONGEST_RUN).ok_or_else(|| bad(sheet, Column::Duration, cure))
}

fn amount(
    sheet: &Sheet<'_>,
    column: Column,
    resource: Resource,
) -> Result<Option<Quantity>, Diagnostic> {
    let text = plain_number(sheet, column, sheet.cell(column))?;
    match text.parse() {
        _ if text.is_empty() => Ok(None),
        Ok(Quantity::ZERO) => Ok(Some(Quantity::ZERO)),
        _ => resource.parse_amount(&text).map(Some).map_err(|bad| {
            Diagnostic::error(bad.problem).at(sheet.cell_site(column)).cure(bad.cure)
        }),
    }
}
