//! Builds a table from a sheet, leaving out bad and conflicting rows.

use std::collections::HashSet;
use std::sync::Arc;

use super::cells::{self, Column, Sheet, ValidRow};
use super::sheet::line_site;
use super::{Layer, Learned, LoadedTable, Row, UsageTable, Workloads};
use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;

pub const MAX_ROWS: usize = 1_000_000;
/// Of errors and of warnings each: a table in the wrong unit would give one for every row.
const MAX_LISTED: usize = 100;

impl UsageTable {
    /// Reads a table. A bad row costs only itself.
    ///
    /// # Errors
    ///
    /// When the file as a whole is unusable: it has no header, or too many rows.
    pub fn parse(source: &Arc<Source>) -> Result<LoadedTable, Diagnostic> {
        let mut sheet = Sheet::open(source)?;
        let mut builder = Builder::default();
        if let Some(warning) = cells::header_warning(&sheet) {
            builder.warnings.note(|| warning);
        }
        let mut seen = 0;
        while let Some(record) = sheet.advance() {
            seen += 1;
            if seen > MAX_ROWS {
                return Err(Diagnostic::error("the table is over the limit of 1,000,000 rows")
                    .at(sheet.row_site())
                    .cure("drop workloads that no longer run, or merge rows with `*`"));
            }
            if let Err(error) = record.and_then(|()| builder.add(&sheet)) {
                builder.errors.note(|| error);
            }
        }
        Ok(builder.finish(source))
    }
}

#[derive(Default)]
struct Findings {
    listed: Vec<Diagnostic>,
    count: usize,
}

impl Findings {
    fn note(&mut self, finding: impl FnOnce() -> Diagnostic) {
        self.count += 1;
        if self.count <= MAX_LISTED {
            self.listed.push(finding());
        }
    }

    fn unlisted(&self) -> usize {
        self.count - self.listed.len()
    }
}

#[derive(Default)]
struct Builder {
    workloads: Workloads,
    names: HashSet<Arc<str>>,
    errors: Findings,
    warnings: Findings,
    updated: Option<jiff::Timestamp>,
}

impl Builder {
    fn add(&mut self, sheet: &Sheet<'_>) -> Result<(), Diagnostic> {
        let ValidRow { names: [namespace, workload, container], amounts: [cpu, memory] } =
            cells::valid_row(sheet)?;
        let duration = cells::duration(sheet);
        let row = Row {
            duration: duration.clone().ok().flatten(),
            namespace: self.share(namespace),
            container: self.share(container),
            cpu,
            memory,
            learned: Learned::read(sheet.cell(Column::Learned), sheet.cell(Column::Runs)),
            offset: sheet.offset(),
        };
        let updated = cells::updated(sheet).map(|time| self.updated = self.updated.max(time));
        for warning in
            [cells::runs_warning(sheet), updated.err(), duration.err(), cells::cpu_warning(sheet)]
                .into_iter()
                .flatten()
        {
            self.warnings.note(|| warning);
        }
        let rows = self.workloads.entry(workload.into());
        rows.or_insert_with(|| Vec::with_capacity(1)).push(row);
        Ok(())
    }

    fn share(&mut self, name: &str) -> Arc<str> {
        if let Some(shared) = self.names.get(name) {
            return Arc::clone(shared);
        }
        let shared = Arc::from(name);
        self.names.insert(Arc::clone(&shared));
        shared
    }

    /// Sorts each workload's rows and keeps the first for each key. Returns the offsets of the
    /// rows that disagreed with an earlier one, and of that earlier one.
    fn drop_repeats(&mut self) -> Vec<(usize, usize)> {
        let mut conflicts = Vec::new();
        for rows in self.workloads.values_mut() {
            rows.sort_by(|a, b| a.key().cmp(&b.key()));
            rows.dedup_by(|later, first| {
                let repeats = later.key() == first.key();
                if repeats && (later.cpu, later.memory) != (first.cpu, first.memory) {
                    conflicts.push((later.offset, first.offset));
                }
                repeats
            });
        }
        conflicts.sort_unstable();
        conflicts
    }

    fn finish(mut self, source: &Arc<Source>) -> LoadedTable {
        for (later, first) in self.drop_repeats() {
            self.errors.note(|| {
                let first = line_site(source, first).line();
                Diagnostic::error(format!("this row conflicts with line {first}, which is used"))
                    .at(line_site(source, later))
                    .cure("keep one row for each namespace, workload and container")
            });
        }
        let (more_errors, more_warnings) = (self.errors.unlisted(), self.warnings.unlisted());
        let mut diagnostics = [self.errors.listed, self.warnings.listed].concat();
        diagnostics.sort_by_key(Diagnostic::offset);
        let file = &source.name;
        if more_errors > 0 {
            diagnostics.push(Diagnostic::error(format!("{file} has {more_errors} more bad rows")));
        }
        if more_warnings > 0 {
            diagnostics
                .push(Diagnostic::warning(format!("{file} has {more_warnings} more warnings")));
        }
        LoadedTable {
            table: UsageTable {
                layers: vec![
                    Layer { source: source.name.clone(), workloads: self.workloads }.into(),
                ],
            },
            diagnostics,
            rejected_rows: self.errors.count,
            updated: self.updated,
        }
    }
}
