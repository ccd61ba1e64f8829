//! Finds the header and the records in CSV as spreadsheets save it.

use std::io::{Cursor, SeekFrom};
use std::sync::Arc;

use csv::{Position, Reader, ReaderBuilder, StringRecord};

use crate::diagnostic::Diagnostic;
use crate::source::{Site, Source};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines of titles and notes may stand above the header.
const MAX_PREAMBLE_LINES: usize = 100;
const MAX_HEADER_BYTES: usize = 64 << 10;
const HEADER_CURE: &str = "start the table with the line `namespace,workload,container,cpu,memory`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Namespace,
    Workload,
    Container,
    Cpu,
    Memory,
    Runs,
    Updated,
}

impl Column {
    const NAMES: [&str; 7] =
        ["namespace", "workload", "container", "cpu", "memory", "runs", "updated"];
    /// The columns up to `cpu` must be there.
    const REQUIRED: usize = 4;

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// Strips padding, a byte order mark left by joining files, and quotes that padding hid from the
/// CSV reader.
fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let unquoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    unquoted.map_or(cell, str::trim)
}

fn reader(text: &str, separator: u8) -> Reader<Cursor<&str>> {
    ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(Cursor::new(text))
}

struct Header {
    separator: u8,
    cells: StringRecord,
    line: Site,
}

impl Header {
    fn positions<'a>(&'a self, name: &'a str) -> impl Iterator<Item = usize> + 'a {
        let cells = self.cells.iter().enumerate();
        cells.filter(move |(_, cell)| clean(cell).eq_ignore_ascii_case(name)).map(|(at, _)| at)
    }

    fn missing(&self) -> Vec<&'static str> {
        let required = Column::NAMES.into_iter().take(Column::REQUIRED);
        required.filter(|name| self.positions(name).next().is_none()).collect()
    }

    fn find(source: &Arc<Source>) -> Result<Self, Diagnostic> {
        let mut nearest: Option<Self> = None;
        let mut start = 0;
        for line in source.text.split_inclusive('\n').take(MAX_PREAMBLE_LINES) {
            // A cell of the header may span lines too.
            let ahead =
                &source.text[start..source.text.floor_char_boundary(start + MAX_HEADER_BYTES)];
            for separator in SEPARATORS {
                let mut reader = reader(ahead, separator);
                let cells = reader.records().flatten().next().unwrap_or_default();
                let first = start + ahead.len() - ahead.trim_start_matches('\n').len();
                let line = source.site(first..start + reader.position().byte() as usize);
                let header = Self { separator, cells, line };
                let to_beat = nearest.as_ref().map_or(Column::REQUIRED, |n| n.missing().len());
                match header.missing().len() {
                    0 => return Ok(header),
                    missing if missing < to_beat => nearest = Some(header),
                    _ => {}
                }
            }
            start += line.len();
        }
        let error = match nearest {
            Some(header) => {
                let missing = header.missing().join("`, `");
                Diagnostic::error(format!("the header lacks `{missing}`")).at(header.line)
            }
            None => Diagnostic::error("the usage table has no header").at(source.site(0..0)),
        };
        Err(error.cure(HEADER_CURE))
    }
}

/// A cursor over the records below the header.
pub struct Sheet<'a> {
    source: &'a Arc<Source>,
    reader: Reader<Cursor<&'a str>>,
    header: Header,
    positions: [Option<usize>; Column::NAMES.len()],
    record: StringRecord,
    offset: usize,
}

impl<'a> Sheet<'a> {
    pub fn open(source: &'a Arc<Source>) -> Result<Self, Diagnostic> {
        let header = Header::find(source)?;
        if let Some(name) = Column::NAMES.iter().find(|name| header.positions(name).count() > 1) {
            return Err(Diagnostic::error(format!("the header has `{name}` twice"))
                .at(header.line)
                .cure("rename or remove one of the two columns"));
        }
        let mut sheet = Self {
            source,
            reader: reader(&source.text, header.separator),
            positions: Column::NAMES.map(|name| header.positions(name).next()),
            header,
            record: StringRecord::new(),
            offset: 0,
        };
        sheet.resume_at(sheet.header.line.span.end)?;
        Ok(sheet)
    }

    /// Moves to the next record that holds data. An error costs that record only.
    pub fn advance(&mut self) -> Option<Result<(), Diagnostic>> {
        loop {
            let start = self.reader.position().byte() as usize;
            let more = self.reader.read_record(&mut self.record);
            let end = self.reader.position().byte() as usize;
            let raw = self.source.text.get(start..end).unwrap_or_default().trim_start_matches('\n');
            self.offset = end - raw.len();
            match more {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(self.error(error.to_string()))),
            }
            let is_comment = raw.trim_start().starts_with("# ");
            if self.swallowed_next_line(raw) {
                let resumed = self.resume_at(self.row_site().span.end);
                if is_comment && resumed.is_ok() {
                    continue;
                }
                let unclosed = self.error("a quote is not closed").cure("close it or remove it");
                return Some(resumed.and(Err(unclosed)));
            }
            if is_comment || self.is_blank_from(0) || self.repeats_header() {
                continue;
            }
            if !self.is_blank_from(self.header.cells.len()) {
                return Some(Err(self.error("this row has more cells than the header").cure(
                    "write decimals with a point, and start a cell that holds the separator with a quote",
                )));
            }
            return Some(Ok(()));
        }
    }

    /// A quoted cell may span lines, but a stray quote must not take the rows below with it.
    fn swallowed_next_line(&self, raw: &str) -> bool {
        let is_well_quoted =
            |cell: &str| raw.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        self.record.iter().any(|cell| cell.contains('\n') && !is_well_quoted(cell))
    }

    fn is_blank_from(&self, first_cell: usize) -> bool {
        self.record.iter().skip(first_cell).all(|cell| clean(cell).is_empty())
    }

    fn repeats_header(&self) -> bool {
        [Column::Workload, Column::Cpu].iter().all(|c| self.cell(*c).eq_ignore_ascii_case(c.name()))
    }

    fn resume_at(&mut self, offset: usize) -> Result<(), Diagnostic> {
        let mut position = Position::new();
        position.set_byte(offset as u64);
        let seek = self.reader.seek_raw(SeekFrom::Start(offset as u64), position);
        seek.map_err(|error| self.error(error.to_string()))
    }

    /// Spreadsheets that write `1.500` for thousands do not separate cells with commas.
    pub fn has_decimal_points(&self) -> bool {
        self.header.separator == b','
    }

    /// Extra columns are ignored, which is wrong for one that was meant to be `memory`.
    pub fn header_warning(&self) -> Option<Diagnostic> {
        let mut cells = self.header.cells.iter().map(clean);
        let lookalike = cells.find(|cell| cell.to_lowercase().starts_with("mem"))?;
        self.positions[Column::Memory as usize].is_none().then(|| {
            Diagnostic::warning(format!("the column `{lookalike}` is ignored"))
                .at(self.header.line.clone())
                .cure("to size memory, name it `memory` and give each amount its unit")
        })
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Empty when the table or the record lacks the column.
    pub fn cell(&self, column: Column) -> &str {
        let cell = self.positions[column as usize].and_then(|at| self.record.get(at));
        cell.map_or("", clean)
    }

    pub fn row_site(&self) -> Site {
        line_site(self.source, self.offset)
    }

    /// The cell's text within its line, or the whole line for a cell that has none.
    pub fn cell_site(&self, column: Column) -> Site {
        let row = self.row_site();
        let before = self.record.iter().take(self.positions[column as usize].unwrap_or(0));
        let from = row.span.start + before.map(|cell| cell.len() + 1).sum::<usize>();
        let cell = self.cell(column);
        match self.source.text.get(from..row.span.end).and_then(|rest| rest.find(cell)) {
            Some(at) if !cell.is_empty() => self.source.site(from + at..from + at + cell.len()),
            _ => row,
        }
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.row_site())
    }
}

pub fn line_site(source: &Arc<Source>, offset: usize) -> Site {
    source.site(source.site(offset..offset).line_range())
}
