//! The flags that all commands share, and the files that they name.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::diagnostic::Diagnostic;
use crate::names;
use crate::policy::PolicySet;
use crate::source::Source;
use crate::usage::{LoadedTable, UsageTable};

const DEFAULT_POLICY: &str = include_str!("../../policies/jobs.yaml");
const MAX_POLICY_MIB: u64 = 1;
/// Room for a million rows in UTF-16.
const MAX_TABLE_MIB: u64 = 512;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Shared options")]
#[group(id = "shared")]
pub struct Args {
    /// A policy file, or a folder of them without its subfolders; repeatable [default: the embedded policy]
    #[arg(long, value_name = "PATH", env = "JOBPACK_POLICIES")]
    policies: Vec<PathBuf>,
    /// The usage table, as CSV
    #[arg(long, value_name = "FILE", env = "JOBPACK_USAGE")]
    usage: Option<PathBuf>,
    /// jobpack's own namespace, whose pods are never changed
    #[arg(long, env = "JOBPACK_NAMESPACE", default_value = "jobpack-system", value_parser = namespace)]
    pub namespace: String,
}

pub fn namespace(name: &str) -> Result<String, &'static str> {
    names::is_dns_label(name).then(|| name.to_owned()).ok_or(names::DNS_NAME_RULE)
}

impl Args {
    pub fn policies(&self) -> Result<PolicySet, Vec<Diagnostic>> {
        if self.policies.is_empty() {
            return PolicySet::parse(&[Source::new("<embedded jobs.yaml>", DEFAULT_POLICY)]);
        }
        let (mut sources, mut errors) = (Vec::new(), Vec::new());
        let mut seen = HashSet::new();
        for path in &self.policies {
            let files = policy_files(path).unwrap_or_else(|error| {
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
        if errors.is_empty() { PolicySet::parse(&sources) } else { Err(errors) }
    }

    /// Empty when no table is named.
    pub fn usage(&self) -> Result<LoadedTable, Diagnostic> {
        match &self.usage {
            Some(path) => UsageTable::parse(&Source::read(path, MAX_TABLE_MIB)?),
            None => Ok(LoadedTable::default()),
        }
    }

    pub fn has_usage(&self) -> bool {
        self.usage.is_some()
    }

    /// Ends the process if standard input is named twice, since the second read would be empty.
    pub fn claim_stdin(&self, other_inputs: &[PathBuf]) {
        let inputs = self.policies.iter().chain(&self.usage).chain(other_inputs);
        if inputs.filter(|path| *path == Path::new("-")).count() > 1 {
            let message = "`-` can stand for only one input; name a file for the others\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
    }
}

fn policy_files(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let name = path.display();
    let listing =
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = listing
        .map_err(|error: io::Error| Diagnostic::error(format!("cannot read {name}: {error}")))?;
    files.retain(|file| is_policy_file(file));
    if files.is_empty() {
        return Err(Diagnostic::error(format!("{name} holds no policy file")).cure(
            "a folder's `.yaml`, `.yml` and `.json` files are read, but not its subfolders",
        ));
    }
    files.sort();
    Ok(files)
}

/// Hidden files are editors' leftovers, or the kubelet's own in a mounted ConfigMap.
fn is_policy_file(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let has_extension =
        |wanted| path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
    !is_hidden && ["yaml", "yml", "json"].into_iter().any(has_extension) && !path.is_dir()
}
