//! The columns of a usage table, and what each cell may hold.

use super::ANY;
use super::sheet::{self, Layout};
use crate::input::diagnostic::Diagnostic;
use crate::k8s::quantity::{Quantity, Resource};
use crate::k8s::{duration, names};

pub type Sheet<'a> = sheet::Sheet<'a, Column>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Namespace,
    Workload,
    Container,
    Cpu,
    Memory,
    Runs,
    Updated,
    Duration,
    Learned,
}

impl Layout for Column {
    const NAMES: &[&str] = &[
        "namespace",
        "workload",
        "container",
        "cpu",
        "memory",
        "runs",
        "updated",
        "duration",
        "learned",
    ];
    const REQUIRED: usize = 4;
    const NO_HEADER: &str = "the usage table has no header";
    const HEADER_CURE: &str =
        "start the table with the line `namespace,workload,container,cpu,memory`";

    fn index(self) -> usize {
        self as usize
    }
}

/// Extra columns are ignored, which is wrong for one that was meant to be `memory`.
pub fn header_warning(sheet: &Sheet<'_>) -> Option<Diagnostic> {
    let (_, lookalike) =
        sheet.extra_columns().find(|(_, name)| name.to_lowercase().starts_with("mem"))?;
    (!sheet.has(Column::Memory)).then(|| {
        Diagnostic::warning(format!("the column `{lookalike}` is ignored"))
            .at(sheet.header_site())
            .cure("to size memory, name it `memory` and give each amount its unit")
    })
}

pub struct ValidRow<'a> {
    /// Its namespace, workload and container.
    pub names: [&'a str; 3],
    /// By resource.
    pub amounts: [Option<Quantity>; 2],
}

/// The cells that can make a row unusable. A fault in any other is only worth a warning.
pub fn valid_row<'a>(sheet: &'a Sheet<'_>) -> Result<ValidRow<'a>, Diagnostic> {
    let names =
        [name(sheet, Column::Namespace)?, workload(sheet)?, name(sheet, Column::Container)?];
    let amounts = [amount(sheet, Resource::Cpu)?, amount(sheet, Resource::Memory)?];
    if amounts == [None, None] && !duration(sheet).is_ok_and(|it| it.is_some()) {
        return Err(Diagnostic::error("this row has neither cpu nor memory")
            .at(sheet.row_site())
            .cure("give the request to set, such as `500m`, or remove the row"));
    }
    Ok(ValidRow { names, amounts })
}

/// A namespace or container name, or `*`.
pub fn name<'a>(sheet: &'a Sheet<'_>, column: Column) -> Result<&'a str, Diagnostic> {
    let (cell, what) = (sheet.cell(column), column.name());
    if cell == ANY || names::is_dns_label(cell) {
        return Ok(cell);
    }
    let error = if cell.is_empty() {
        Diagnostic::error(format!("the {what} is empty")).cure("name one, or write `*` for any")
    } else {
        Diagnostic::error(format!("`{cell}` cannot be the name of a {what}"))
            .cure(format!("{}; or `*` alone for any", names::DNS_NAME_RULE))
    };
    Err(error.at(sheet.cell_site(column)))
}

pub fn workload<'a>(sheet: &'a Sheet<'_>) -> Result<&'a str, Diagnostic> {
    let cell = sheet.cell(Column::Workload);
    let error = if cell.is_empty() {
        Diagnostic::error("the workload is empty").cure("`jobpack preview` shows a pod's workload")
    } else if cell.contains(ANY) {
        Diagnostic::error("`*` does not work in a workload")
            .cure("name the workload; `rightSize.cpu.min` sets a floor for all of them")
    } else {
        return Ok(cell);
    };
    Err(error.at(sheet.cell_site(Column::Workload)))
}

pub fn amount(sheet: &Sheet<'_>, resource: Resource) -> Result<Option<Quantity>, Diagnostic> {
    let column = match resource {
        Resource::Cpu => Column::Cpu,
        Resource::Memory => Column::Memory,
    };
    let cell = sheet.cell(column);
    if cell.is_empty() {
        return Ok(None);
    }
    let amount = resource.parse_amount(&plain_number(sheet, column, cell)?);
    amount
        .map(Some)
        .map_err(|bad| Diagnostic::error(bad.problem).at(sheet.cell_site(column)).cure(bad.cure))
}

/// A number and its unit, from that column, without a spreadsheet's local separators.
pub fn plain_number<C: Layout>(
    sheet: &sheet::Sheet<'_, C>,
    column: C,
    cell: &str,
) -> Result<String, Diagnostic> {
    let (number, unit) = cell.split_at(cell.find(char::is_alphabetic).unwrap_or(cell.len()));
    let is_plain_decimal = sheet.has_decimal_points() && number.contains('.');
    let number = match thousands_groups(number.trim_end()) {
        Some(groups) if groups.len() > 2 || !number.contains([',', '.']) => groups.concat(),
        // `1,500m` is 1500m to some and 1.5m to others. For cores or gigabytes, only decimals are
        // plausible.
        Some(groups) if matches!(unit, "m" | "k" | "Ki" | "M" | "Mi") && !is_plain_decimal => {
            let problem = format!("`{cell}` may have a thousands separator or a decimal one");
            let cure = format!(
                "if it is thousands, write `{}{unit}`; if not, use a smaller unit",
                groups.concat()
            );
            return Err(Diagnostic::error(problem).at(sheet.cell_site(column)).cure(cure));
        }
        _ => number.trim_end().replace(',', "."),
    };
    Ok(number + unit)
}

/// The groups of a number that can be read as having thousands separators, all of one kind.
fn thousands_groups(number: &str) -> Option<Vec<&str>> {
    let separator = number.chars().find(|c| !c.is_ascii_digit())?;
    let groups: Vec<_> = number.split(separator).collect();
    let is_grouped = (separator.is_whitespace() || matches!(separator, ',' | '.' | '\''))
        && groups.iter().all(|group| group.bytes().all(|b| b.is_ascii_digit()))
        && (1..=3).contains(&groups[0].len())
        && !number.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3);
    is_grouped.then_some(groups)
}

/// Machines come in multiples of eight CPUs, so a bare `50` is more likely to be millicores.
pub fn cpu_warning(sheet: &Sheet<'_>) -> Option<Diagnostic> {
    let cpus: u32 = sheet.cell(Column::Cpu).parse().ok()?;
    (cpus >= 20 && !cpus.is_multiple_of(8)).then(|| {
        Diagnostic::warning(format!("cpu `{cpus}` means that many whole CPUs"))
            .at(sheet.cell_site(Column::Cpu))
            .cure(format!(
                "write `{cpus}m` for millicores, or `{cpus}000m` if you do mean whole CPUs"
            ))
    })
}

/// It does not affect a pod, so a bad one is worth a warning but not the row.
pub fn runs_warning(sheet: &Sheet<'_>) -> Option<Diagnostic> {
    let cell = sheet.cell(Column::Runs);
    (!cell.is_empty() && !is_count(cell)).then(|| ignored(sheet, Column::Runs, "a whole number"))
}

/// The error is a warning, as for `runs`.
pub fn updated(sheet: &Sheet<'_>) -> Result<Option<jiff::Timestamp>, Diagnostic> {
    let cell = sheet.cell(Column::Updated);
    if cell.is_empty() {
        return Ok(None);
    }
    duration::parse_time(cell)
        .map(Some)
        .ok_or_else(|| ignored(sheet, Column::Updated, "a time such as 2026-12-20T00:00:00Z"))
}

/// Likewise, since a table of format version 1 may have a column of this name for other notes.
pub fn duration(sheet: &Sheet<'_>) -> Result<Option<std::time::Duration>, Diagnostic> {
    let cell = sheet.cell(Column::Duration);
    let read = (!cell.is_empty()).then(|| duration::parse(cell)).transpose();
    read.map_err(|_| ignored(sheet, Column::Duration, "a run time such as 90s, 12m or 1h30m"))
}

fn ignored(sheet: &Sheet<'_>, column: Column, expected: &str) -> Diagnostic {
    Diagnostic::warning(format!("`{}` in `{}` is ignored", sheet.cell(column), column.name()))
        .at(sheet.cell_site(column))
        .cure(format!("write {expected}"))
}

fn is_count(cell: &str) -> bool {
    let whole = [".0", ",0"].iter().find_map(|zero| cell.strip_suffix(zero));
    whole.unwrap_or(cell).parse::<u64>().is_ok() || thousands_groups(cell).is_some()
}
