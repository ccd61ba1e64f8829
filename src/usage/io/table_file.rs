//! Reads a table as spreadsheets save it, and as it is stored when it is large.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;

use crate::input::diagnostic::Diagnostic;
use crate::input::hashed::{Hashed, hash};
use crate::input::read;
use crate::input::source::Source;
use crate::usage::{LoadedTable, UsageTable};

/// Room for a million rows in UTF-16.
const MAX_TABLE_MIB: u64 = 512;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub fn usage(path: &Path) -> Result<Hashed<LoadedTable>, Diagnostic> {
    parse(read(path)?)
}

pub fn parse(source: Arc<Source>) -> Result<Hashed<LoadedTable>, Diagnostic> {
    Ok(Hashed { value: UsageTable::parse(&source)?, hash: hash(&[source]) })
}

/// In the order of their precedence.
pub fn stacked(tables: Vec<Hashed<LoadedTable>>) -> Hashed<LoadedTable> {
    let stack = |upper: Hashed<LoadedTable>, lower: Hashed<LoadedTable>| Hashed {
        value: upper.value.over(lower.value),
        hash: upper.hash.rotate_left(1) ^ lower.hash,
    };
    tables.into_iter().reduce(stack).unwrap_or_default()
}

pub fn read(path: &Path) -> Result<Arc<Source>, Diagnostic> {
    let (name, bytes) = read::bytes(path, MAX_TABLE_MIB)?;
    decode(name, bytes)
}

pub fn decode(name: String, bytes: Vec<u8>) -> Result<Arc<Source>, Diagnostic> {
    let bytes = unzip(&name, bytes)?;
    let source = Source::decode(name, &bytes);
    if source.text.contains('\0') {
        return Err(Diagnostic::error(format!("{} is not a text file", source.name))
            .cure("save it as UTF-8 text; from a spreadsheet, choose CSV"));
    }
    Ok(source)
}

/// Gives any other bytes than gzip's back as they are.
pub fn unzip(name: &str, bytes: Vec<u8>) -> Result<Vec<u8>, Diagnostic> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(bytes);
    }
    let unzipped = || MultiGzDecoder::new(&bytes[..]).take((MAX_TABLE_MIB << 20) + 1);
    // Measured before any is kept, since a small file can unzip to a thousand times its size.
    read::check_size(name, io::copy(&mut unzipped(), &mut io::sink()), MAX_TABLE_MIB)?;
    let mut text = Vec::new();
    unzipped().read_to_end(&mut text).map_err(|error| read::unreadable(name, error))?;
    Ok(text)
}
