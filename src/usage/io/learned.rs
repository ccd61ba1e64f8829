//! The ConfigMap in which the controller keeps what it has learned. The webhook mounts it as a folder.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::table_file;
use crate::input::diagnostic::Diagnostic;
use crate::input::read;
use crate::input::source::Source;
use crate::k8s::node_shapes::NodeShape;
use crate::usage::UsageTable;
use crate::usage::document::Document;

pub const TABLE: &str = "usage.csv";
pub const NODE_SHAPES: &str = "nodes.json";
/// The runs that ended up to this time are in the table.
pub const LEARNED_UNTIL: &str = "learned-until";
/// While the metrics API cannot be read, the reason.
pub const NO_METRICS: &str = "no-metrics";

/// The namespaces in which the controller cannot resize a pod, one on each line. `*` is all of them.
pub const NO_RESIZE: &str = "no-resize";

#[derive(Default)]
pub struct Learned {
    pub table: UsageTable,
    pub node_shapes: Vec<NodeShape>,
    pub refusing_resizes: BTreeSet<String>,
}

pub fn files(folder: &Path) -> [PathBuf; 3] {
    [TABLE, NODE_SHAPES, NO_RESIZE].map(|key| folder.join(key))
}

/// The folder is empty until the controller has first written.
pub fn load(folder: &Path) -> Result<Learned, Diagnostic> {
    let [table, shapes, no_resize] = files(folder).map(|file| Some(file).filter(|it| it.exists()));
    let read_shapes = |file: PathBuf| {
        let read = || io::Result::Ok(serde_json::from_slice(&std::fs::read(&file)?)?);
        read().map_err(|error| read::unreadable(&file.display().to_string(), error))
    };
    let read_text = |file: PathBuf| {
        std::fs::read_to_string(&file)
            .map_err(|error| read::unreadable(&file.display().to_string(), error))
    };
    let refusing = no_resize.map(read_text).transpose()?.unwrap_or_default();
    Ok(Learned {
        refusing_resizes: refusing.lines().map(str::to_owned).collect(),
        table: table
            .map(|file| table_file::usage(&file))
            .transpose()?
            .unwrap_or_default()
            .value
            .table,
        node_shapes: shapes.map(read_shapes).transpose()?.unwrap_or_default(),
    })
}

/// The table as the controller edits it, and the first fault that it had. No row can make this fail.
pub fn open(name: String, bytes: Vec<u8>) -> Result<(Document, Option<Diagnostic>), Diagnostic> {
    let source = Source::decode(name.clone(), &table_file::unzip(&name, bytes)?);
    // With one of these, the webhook would not take the file for text.
    Document::salvage(&Source::new(name, source.text.replace('\0', "")))
}
