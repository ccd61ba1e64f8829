//! Where a usage table is kept: each place is replaced whole or not at all.

pub mod config_map;
pub mod file;

use std::io::{self, Write};

fn gzip(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(text)?;
    encoder.finish()
}
