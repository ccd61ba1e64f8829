//! A usage table as something to edit and write back, with the notes that people added to it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::cells::{self, Column, Sheet, ValidRow};
use super::read::MAX_ROWS;
use super::sheet::Layout;
use super::{ANY, Layer, Learned, Row, UsageTable, Workloads};
use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;
use crate::k8s::duration;
use crate::k8s::quantity::{Quantity, Resource};

/// Rows sort by these, in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub workload: String,
    pub container: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.namespace, self.workload, self.container)
    }
}

/// Whether the name would read back as it was written, and stay text in a spreadsheet.
pub fn can_be_workload(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && !name.contains(ANY)
        && !name.contains(|c: char| c.is_control() || c == '\u{feff}')
        && name.trim() == name
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    /// By resource.
    pub amounts: [Option<Quantity>; 2],
    pub runs: String,
    pub updated: Updated,
    pub duration: String,
    pub learned: String,
    /// The cells of the document's extra columns.
    pub(super) extra: Vec<String>,
    pub(super) comments_above: Vec<String>,
}

impl Record {
    fn read(sheet: &Sheet<'_>, extra_positions: &[usize]) -> Result<(Key, Self), Diagnostic> {
        let ValidRow { names, amounts } = cells::valid_row(sheet)?;
        let [namespace, workload, container] = names.map(str::to_owned);
        let [runs, updated, duration, learned] =
            [Column::Runs, Column::Updated, Column::Duration, Column::Learned]
                .map(|column| sheet.cell(column).to_owned());
        let time = cells::updated(sheet).ok().flatten();
        let record = Self {
            amounts,
            runs,
            duration,
            learned,
            updated: time.map_or(Updated::Text(updated), Updated::At),
            extra: extra_positions.iter().map(|at| sheet.cell_at(Some(*at)).to_owned()).collect(),
            comments_above: Vec::new(),
        };
        Ok((Key { namespace, workload, container }, record))
    }

    /// A row without one is not valid.
    pub(super) fn has_a_value(&self) -> bool {
        self.amounts != [None, None] || duration::parse(&self.duration).is_ok()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Updated {
    At(Timestamp),
    /// Empty, or not a time that can be read.
    Text(String),
}

impl Default for Updated {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

pub type Records = BTreeMap<Key, Record>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    pub records: Records,
    extra_columns: Vec<String>,
    comments_at_top: Vec<String>,
    comments_at_end: Vec<String>,
}

impl Document {
    /// Refuses a table that has bad rows, since writing it back would lose them.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Vec<Diagnostic>> {
        if source.text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut findings = UsageTable::parse(source).map_err(|error| vec![error])?.diagnostics;
        findings.retain(Diagnostic::is_error);
        if !findings.is_empty() {
            return Err(findings);
        }
        Ok(Self::read(source).map_err(|error| vec![error])?.0)
    }

    /// For a table that nobody may be there to mend. A bad row becomes a comment, so that it is neither
    /// lost nor in the way of the others. Also gives what was wrong, if anything.
    pub fn salvage(source: &Arc<Source>) -> Result<(Self, Option<Diagnostic>), Diagnostic> {
        Self::read(source).or_else(|error| {
            let with_header = format!("{}\n{}", Column::NAMES.join(","), source.text);
            let (document, _) = Self::read(&Source::new(&source.name, with_header))?;
            Ok((document, Some(error).filter(|_| !source.text.trim().is_empty())))
        })
    }

    /// Also gives the fault of the first row that was set aside.
    fn read(source: &Arc<Source>) -> Result<(Self, Option<Diagnostic>), Diagnostic> {
        let mut sheet = Sheet::open(source)?;
        let (extra_positions, extra_columns): (Vec<_>, _) =
            sheet.extra_columns().map(|(at, name)| (at, name.to_owned())).unzip();
        let comments_at_top = sheet.comments_above_header().map(str::to_owned).collect();
        let mut document = Self { extra_columns, comments_at_top, ..Self::default() };
        let (mut comments, mut first_fault) = (Vec::new(), None);
        while let Some(advanced) = sheet.advance() {
            comments.extend(sheet.comments().iter().map(|line| (*line).to_owned()));
            let row = advanced.and_then(|()| Record::read(&sheet, &extra_positions));
            let Err(fault) = row.and_then(|row| document.add(row, &mut comments, &sheet)) else {
                continue;
            };
            first_fault.get_or_insert(fault);
            let values = [Column::Cpu, Column::Memory, Column::Duration];
            if values.iter().any(|column| !sheet.cell(*column).is_empty())
                || cells::name(&sheet, Column::Namespace).is_err()
            {
                comments.extend(sheet.raw().lines().map(|line| format!("# Not valid: {line}")));
            }
        }
        comments.extend(sheet.comments().iter().map(|line| (*line).to_owned()));
        document.comments_at_end = comments;
        document.drop_unused_columns();
        Ok((document, first_fault))
    }

    /// Takes the comments above the row, unless it conflicts with an earlier one.
    fn add(
        &mut self,
        (key, record): (Key, Record),
        comments: &mut Vec<String>,
        sheet: &Sheet<'_>,
    ) -> Result<(), Diagnostic> {
        let amounts = record.amounts;
        let first = self.records.entry(key).or_insert(record);
        if first.amounts != amounts {
            return Err(
                Diagnostic::error("this row conflicts with an earlier one").at(sheet.row_site())
            );
        }
        first.comments_above.append(comments);
        Ok(())
    }

    /// The rows of one namespace whose workloads begin with this name, as a table to look pods up in.
    pub fn rows_of(&self, namespace: &str, workload: &str) -> UsageTable {
        let first = Key {
            namespace: namespace.into(),
            workload: workload.into(),
            container: String::new(),
        };
        let is_wanted =
            |key: &Key| key.namespace == namespace && key.workload.starts_with(workload);
        let mut workloads = Workloads::new();
        for (key, record) in self.records.range(first..).take_while(|(key, _)| is_wanted(key)) {
            let ([cpu, memory], duration) =
                (record.amounts, duration::parse(&record.duration).ok());
            let [namespace, container] =
                [&key.namespace, &key.container].map(|it| it.as_str().into());
            let learned = Learned::read(&record.learned, &record.runs);
            let row = Row { namespace, container, cpu, memory, duration, learned, offset: 0 };
            workloads.entry(key.workload.as_str().into()).or_default().push(row);
        }
        UsageTable { layers: vec![Layer { source: String::new(), workloads }.into()] }
    }

    /// Whether there were any.
    pub(super) fn drop_comments(&mut self) -> bool {
        let above_rows = self.records.values_mut().map(|record| &mut record.comments_above);
        let all = above_rows.chain([&mut self.comments_at_top, &mut self.comments_at_end]);
        all.map(|comments| std::mem::take(comments).len()).sum::<usize>() > 0
    }

    /// Spreadsheets leave separators at the ends of lines.
    fn drop_unused_columns(&mut self) {
        for at in (0..self.extra_columns.len()).rev() {
            let is_empty = |record: &Record| record.extra[at].is_empty();
            if self.extra_columns[at].is_empty() && self.records.values().all(is_empty) {
                self.extra_columns.remove(at);
                self.records.values_mut().for_each(|record| drop(record.extra.remove(at)));
            }
        }
    }

    /// The comments above the row stay, since they may be about the rows below too.
    pub(super) fn remove(&mut self, key: &Key) {
        let Some(removed) = self.records.remove(key) else { return };
        let next = self.records.range_mut(key..).next();
        let below = next.map_or(&mut self.comments_at_end, |(_, next)| &mut next.comments_above);
        below.splice(..0, removed.comments_above);
    }

    pub fn to_csv(&self) -> anyhow::Result<Vec<u8>> {
        anyhow::ensure!(
            self.records.len() <= MAX_ROWS,
            "the table would be over the limit of 1,000,000 rows; give pods that have a new name \
             for each run the label jobpack.dev/workload, or lower --expire"
        );
        let mut text = Vec::new();
        write_comments(&mut text, &self.comments_at_top);
        let extra_names = self.extra_columns.iter().map(String::as_str);
        // The last columns are left out of a table that has no use for them.
        let unused =
            |it: &Record| [&it.learned, &it.duration].iter().take_while(|it| it.is_empty()).count();
        let columns = Column::NAMES.len() - self.records.values().map(unused).min().unwrap_or(2);
        write_line(&mut text, Column::NAMES[..columns].iter().copied().chain(extra_names))?;
        for (key, record) in &self.records {
            let [cpu, memory] = Resource::ALL.map(|resource| {
                record.amounts[resource as usize]
                    .map_or_else(String::new, |a| resource.format_amount(a))
            });
            let updated = match &record.updated {
                Updated::At(time) => time.to_string(),
                Updated::Text(text) => text.clone(),
            };
            let known = [
                &key.namespace,
                &key.workload,
                &key.container,
                &cpu,
                &memory,
                &record.runs,
                &updated,
                &record.duration,
                &record.learned,
            ];
            let extra = (0..self.extra_columns.len())
                .map(|at| record.extra.get(at).map_or("", String::as_str));
            write_comments(&mut text, &record.comments_above);
            write_line(
                &mut text,
                known.into_iter().take(columns).map(String::as_str).chain(extra),
            )?;
        }
        write_comments(&mut text, &self.comments_at_end);
        Ok(text)
    }
}

fn write_comments(text: &mut Vec<u8>, comments: &[String]) {
    text.extend(comments.iter().flat_map(|comment| comment.bytes().chain(*b"\n")));
}

fn write_line<'a>(text: &mut Vec<u8>, cells: impl Iterator<Item = &'a str>) -> csv::Result<()> {
    let mut writer = csv::WriterBuilder::new().buffer_capacity(256).from_writer(text);
    writer.write_record(cells)?;
    Ok(writer.flush()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str) -> String {
        let document = Document::parse(&Source::new("old.csv", text)).unwrap();
        String::from_utf8(document.to_csv().unwrap()).unwrap()
    }

    #[test]
    fn a_table_is_written_back_sorted_with_its_comments_and_extra_columns() {
        let from_a_spreadsheet = "\
            # Owned by the platform team\r\n\
            Usage by workload\r\n\
            Team;Workload;Namespace;Container;CPU;Updated;\r\n\
            ops, nights;rollup;reports;app;0,75;2026-12-20;\r\n\
            # Agreed in the review\r\n\
            ;\"a,\"\"b\"\"\";data;*;128000m;20.12.2026;\r\n\
            # data,old,main,1\r\n";
        let expected = "\
            # Owned by the platform team\n\
            namespace,workload,container,cpu,memory,runs,updated,Team\n\
            # Agreed in the review\n\
            data,\"a,\"\"b\"\"\",*,128000m,,,20.12.2026,\n\
            reports,rollup,app,750m,,,2026-12-20T00:00:00Z,\"ops, nights\"\n\
            # data,old,main,1\n";
        assert_eq!(rewritten(from_a_spreadsheet), expected);
        assert_eq!(rewritten(expected), expected);
    }

    #[test]
    fn a_table_with_a_bad_row_is_not_opened_for_editing() {
        let source = Source::new("old.csv", "namespace,workload,container,cpu\na,b,c,500\n");
        assert!(Document::parse(&source).unwrap_err()[0].to_string().starts_with("old.csv:2: "));
    }

    #[test]
    fn a_workload_is_never_a_formula_or_a_wildcard() {
        for name in ["etl/load", "a,\"b\"", "täglich 2"] {
            assert!(can_be_workload(name), "{name}");
        }
        for name in ["", "=1+1", "@a", "+a", "-a", "\"a\"", "a*", "a\nb", "a "] {
            assert!(!can_be_workload(name), "{name}");
        }
    }
}
