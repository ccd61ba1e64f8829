//! Finds the header and the records in CSV as spreadsheets save it.

use std::io::{Cursor, SeekFrom};
use std::marker::PhantomData;
use std::sync::Arc;

use csv::{Position, Reader, ReaderBuilder, StringRecord};

use crate::input::diagnostic::Diagnostic;
use crate::input::source::{Site, Source};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many lines of titles and notes may stand above the header.
const MAX_PREAMBLE_LINES: usize = 100;
const MAX_HEADER_BYTES: usize = 64 << 10;

/// The columns of one kind of file.
pub trait Layout: Copy {
    /// Matched in any case. The required ones come first.
    const NAMES: &[&str];
    const REQUIRED: usize;
    const NO_HEADER: &str;
    const HEADER_CURE: &str;

    /// Its place in `NAMES`.
    fn index(self) -> usize;

    fn name(self) -> &'static str {
        Self::NAMES[self.index()]
    }
}

/// Strips padding, a byte order mark left by joining files, and quotes that padding hid from the
/// CSV reader.
fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let unquoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
    unquoted.map_or(cell, str::trim)
}

fn as_comment(text: &str) -> Option<&str> {
    text.lines().next().map(str::trim).filter(|line| line.starts_with("# "))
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

    fn missing<C: Layout>(&self) -> Vec<&'static str> {
        let required = C::NAMES[..C::REQUIRED].iter().copied();
        required.filter(|name| self.positions(name).next().is_none()).collect()
    }

    fn find<C: Layout>(source: &Arc<Source>) -> Result<Self, Diagnostic> {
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
                let to_beat = nearest.as_ref().map_or(C::REQUIRED, |n| n.missing::<C>().len());
                match header.missing::<C>().len() {
                    0 => return Ok(header),
                    missing if missing < to_beat => nearest = Some(header),
                    _ => {}
                }
            }
            start += line.len();
        }
        let error = match nearest {
            Some(header) => {
                let missing = header.missing::<C>().join("`, `");
                Diagnostic::error(format!("the header lacks `{missing}`")).at(header.line)
            }
            None => Diagnostic::error(C::NO_HEADER).at(source.site(0..0)),
        };
        Err(error.cure(C::HEADER_CURE))
    }
}

/// A cursor over the records below the header.
pub struct Sheet<'a, C> {
    source: &'a Arc<Source>,
    reader: Reader<Cursor<&'a str>>,
    header: Header,
    positions: Vec<Option<usize>>,
    record: StringRecord,
    offset: usize,
    /// The comment lines that the last move passed over.
    comments: Vec<&'a str>,
    layout: PhantomData<C>,
}

impl<'a, C: Layout> Sheet<'a, C> {
    pub fn open(source: &'a Arc<Source>) -> Result<Self, Diagnostic> {
        let header = Header::find::<C>(source)?;
        if let Some(name) = C::NAMES.iter().find(|name| header.positions(name).count() > 1) {
            return Err(Diagnostic::error(format!("the header has `{name}` twice"))
                .at(header.line)
                .cure("rename or remove one of the two columns"));
        }
        let mut sheet = Self {
            source,
            reader: reader(&source.text, header.separator),
            positions: C::NAMES.iter().map(|name| header.positions(name).next()).collect(),
            header,
            record: StringRecord::new(),
            offset: 0,
            comments: Vec::new(),
            layout: PhantomData,
        };
        sheet.resume_at(sheet.header.line.span.end)?;
        Ok(sheet)
    }

    /// Moves to the next record that holds data. An error costs that record only.
    pub fn advance(&mut self) -> Option<Result<(), Diagnostic>> {
        self.comments.clear();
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
            let comment = as_comment(raw);
            self.comments.extend(comment);
            // A comment ends with its line, whatever quotes it has.
            if comment.is_some() || self.swallowed_next_line(raw) {
                let resumed = self.resume_at(self.row_site().span.end);
                if comment.is_some() && resumed.is_ok() {
                    continue;
                }
                let unclosed = self.error("a quote is not closed").cure("close it or remove it");
                return Some(resumed.and(Err(unclosed)));
            }
            if self.is_blank_from(0) || self.repeats_header() {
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
        (0..C::REQUIRED)
            .all(|index| self.cell_at(self.positions[index]).eq_ignore_ascii_case(C::NAMES[index]))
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

    pub fn has(&self, column: C) -> bool {
        self.positions[column.index()].is_some()
    }

    pub fn header_site(&self) -> Site {
        self.header.line.clone()
    }

    /// The place and the name of each column that the layout does not know.
    pub fn extra_columns(&self) -> impl Iterator<Item = (usize, &str)> {
        let names = self.header.cells.iter().map(clean).enumerate();
        names.filter(|(at, _)| !self.positions.contains(&Some(*at)))
    }

    pub fn comments_above_header(&self) -> impl Iterator<Item = &'a str> {
        self.source.text[..self.header.line.span.start].lines().filter_map(as_comment)
    }

    /// Those between the previous record and this one, or the end.
    pub fn comments(&self) -> &[&'a str] {
        &self.comments
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The record as the file has it.
    pub fn raw(&self) -> &'a str {
        let end = self.reader.position().byte() as usize;
        self.source.text.get(self.offset..end).unwrap_or_default()
    }

    /// Empty when the table or the record lacks the column.
    pub fn cell(&self, column: C) -> &str {
        self.cell_at(self.positions[column.index()])
    }

    pub fn cell_at(&self, position: Option<usize>) -> &str {
        position.and_then(|at| self.record.get(at)).map_or("", clean)
    }

    pub fn row_site(&self) -> Site {
        line_site(self.source, self.offset)
    }

    /// The cell's text within its line, or the whole line for a cell that has none.
    pub fn cell_site(&self, column: C) -> Site {
        let row = self.row_site();
        let before = self.record.iter().take(self.positions[column.index()].unwrap_or(0));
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
