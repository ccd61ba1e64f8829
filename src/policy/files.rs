//! Finds and reads the policy files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::PolicySet;
use super::schedule::Schedule;
use crate::input::diagnostic::Diagnostic;
use crate::input::hashed::{Hashed, hash};
use crate::input::source::Source;
use crate::policy;

const DEFAULT_POLICY: &str = include_str!("../../policies/jobs.yaml");
pub const MAX_POLICY_MIB: u64 = 1;

/// The built-in policy, if there are no paths.
pub fn policies(paths: &[PathBuf]) -> Result<Hashed<PolicySet>, Vec<Diagnostic>> {
    let sources = sources(paths)?;
    Ok(Hashed { value: PolicySet::parse(&sources)?, hash: hash(&sources) })
}

/// Their texts.
pub fn sources(paths: &[PathBuf]) -> Result<Vec<Arc<Source>>, Vec<Diagnostic>> {
    policy_sources(paths, at_least_one_policy_file)
}

/// An empty file or folder has none, and is no fault.
pub fn schedules(paths: &[PathBuf]) -> Result<Vec<Schedule>, Vec<Diagnostic>> {
    policy::parse_schedules(&policy_sources(paths, documents_at)?)
}

fn policy_sources(
    paths: &[PathBuf],
    files_at: fn(&Path) -> Result<Vec<PathBuf>, Diagnostic>,
) -> Result<Vec<Arc<Source>>, Vec<Diagnostic>> {
    let (mut sources, mut errors) = (Vec::new(), Vec::new());
    if paths.is_empty() {
        sources.push(Source::new("<built-in jobs.yaml>", DEFAULT_POLICY));
    }
    let mut seen = HashSet::new();
    for path in paths {
        let files = files_at(path).unwrap_or_else(|error| {
            errors.push(error);
            Vec::new()
        });
        // A file that is named and is also in a named folder is still one file.
        for file in files
            .iter()
            .filter(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.into())))
        {
            match Source::read(file, MAX_POLICY_MIB) {
                Ok(source) => sources.push(source),
                Err(error) => errors.push(error),
            }
        }
    }
    if errors.is_empty() { Ok(sources) } else { Err(errors) }
}

/// The file itself, or those of a folder, as `kubectl -f` takes them.
pub fn documents_at(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let name = path.display();
    let listing =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listing
        .map_err(|error: io::Error| Diagnostic::error(format!("cannot read {name}: {error}")))?;
    files.retain(|file| is_document_file(file));
    files.sort();
    Ok(files)
}

pub fn at_least_one_policy_file(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    let files = documents_at(path)?;
    if files.is_empty() {
        return Err(Diagnostic::error(format!("{} holds no policy file", path.display())).cure(
            "a folder's `.yaml`, `.yml` and `.json` files are read, but not its subfolders",
        ));
    }
    Ok(files)
}

/// Those that can be listed now, to see whether any has changed.
pub fn all_policy_files(paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    paths.iter().flat_map(|path| documents_at(path).unwrap_or_default())
}

pub fn is_document_file(path: &Path) -> bool {
    is_document_name(path) && !path.is_dir()
}

/// Hidden files are editors' leftovers, or the kubelet's own in a mounted ConfigMap.
pub fn is_document_name(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let has_extension =
        |wanted| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
    !is_hidden && ["yaml", "yml", "json"].into_iter().any(has_extension)
}
