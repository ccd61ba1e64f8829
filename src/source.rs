//! Input files as text, and places in them.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, WINDOWS_1252};

use crate::diagnostic::Diagnostic;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// The text of one input, under the name that messages call it by.
#[derive(Debug)]
pub struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

impl Source {
    /// Wraps text that is already in memory. Line endings become `\n`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        let mut text = text.into();
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        let name = name.into();
        Arc::new(Self { name, text })
    }

    /// Reads a file, or standard input for `-`. It may be gzipped, and UTF-8 or UTF-16.
    pub(crate) fn read(path: &Path, max_mib: u64) -> Result<Arc<Self>, Diagnostic> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        if is_stdin {
            return Self::decode(name, io::stdin().lock(), max_mib);
        }
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        Self::decode(name, file, max_mib)
    }

    /// The same, from any bytes.
    pub(crate) fn decode(
        name: String,
        bytes: impl Read,
        max_mib: u64,
    ) -> Result<Arc<Self>, Diagnostic> {
        let bytes = read_unzipped(bytes, max_mib).map_err(|error| unreadable(&name, &error))?;
        let text = match Encoding::for_bom(&bytes) {
            Some((encoding, _)) => encoding.decode(&bytes).0.into_owned(),
            None => String::from_utf8(bytes).unwrap_or_else(|error| mend(error.as_bytes())),
        };
        if text.contains('\0') {
            return Err(Diagnostic::error(format!("{name} is not a text file"))
                .cure("save it as UTF-8 text; from a spreadsheet, choose CSV"));
        }
        Ok(Self::new(name, text))
    }

    pub(crate) fn site(self: &Arc<Self>, span: Range<usize>) -> Site {
        let start = self.text.floor_char_boundary(span.start);
        let end = self.text.floor_char_boundary(span.end).max(start);
        Site { source: Arc::clone(self), span: start..end }
    }
}

/// What is not UTF-8 is taken for what Excel saves on Western Windows, so that a table's notes
/// survive being written back.
fn mend(bytes: &[u8]) -> String {
    let pieces = bytes.utf8_chunks().flat_map(|chunk| {
        [chunk.valid().into(), WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0]
    });
    pieces.collect()
}

fn unreadable(name: &str, error: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {name}: {error}"))
}

fn read_unzipped(reader: impl Read, max_mib: u64) -> io::Result<Vec<u8>> {
    let bytes = read_bounded(reader, max_mib)?;
    if bytes.starts_with(&GZIP_MAGIC) {
        return read_bounded(flate2::read::MultiGzDecoder::new(&bytes[..]), max_mib);
    }
    Ok(bytes)
}

fn read_bounded(reader: impl Read, max_mib: u64) -> io::Result<Vec<u8>> {
    let max_bytes = max_mib << 20;
    let mut bytes = Vec::new();
    if reader.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        return Err(io::Error::other(format!(
            "it is over the limit of {max_mib} MiB; split it or shorten it"
        )));
    }
    Ok(bytes)
}

/// A stretch of a source.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

impl Site {
    pub fn line(&self) -> usize {
        self.source.text[..self.span.start].matches('\n').count() + 1
    }

    /// The byte range of the line on which the site starts, without its line break.
    pub fn line_range(&self) -> Range<usize> {
        let (before, after) = self.source.text.split_at(self.span.start);
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        start..self.span.start + after.find('\n').unwrap_or(after.len())
    }
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.source.name, self.line())
    }
}
