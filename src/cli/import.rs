//! `jobpack import`.

use std::io::{self, Write};
use std::path::PathBuf;

use super::config;
use super::terminal::{Verdict, say, tell};
use crate::input::diagnostic::Diagnostic;
use crate::input::source::Source;
use crate::input::words::count;
use crate::input::{manifest, read};
use crate::kyverno;
use crate::policy::{Mode, PolicySet, files};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Write the policies that do what Kyverno's mutate rules do, and say what differs or stays behind
    #[command(
        after_help = "Example:\n  kubectl get clusterpolicies,policies.kyverno.io -A -o yaml | jobpack import kyverno - > imported.yaml"
    )]
    Kyverno {
        /// ClusterPolicies, Policies, MutatingPolicies, or MutatingAdmissionPolicies with their bindings; a folder stands for its files, and `-` for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Write the policies with `mode: shadow`
        #[arg(long)]
        shadow: bool,
    },
}

impl Command {
    pub fn run(self) -> anyhow::Result<Verdict> {
        let Self::Kyverno { files, shadow } = self;
        config::claim_stdin(files.iter());
        let (mut manifests, mut findings) = (Vec::new(), Vec::new());
        for path in &files {
            let listed =
                files::at_least_one_policy_file(path).map_err(|error| findings.push(error));
            for file in listed.unwrap_or_default() {
                match manifest::read_file(&file) {
                    Ok(mut read) => manifests.append(&mut read),
                    Err(error) => findings.push(error),
                }
            }
        }
        let mut import =
            kyverno::import(&manifests, if shadow { Mode::Shadow } else { Mode::Enforce })?;
        findings.append(&mut import.findings);
        if import.policies > 0 {
            findings.extend(as_one_file(&import.text).err());
        } else if !findings.iter().any(Diagnostic::is_error) {
            let error = Diagnostic::error("there is no Kyverno policy to import");
            findings.push(error.cure(
                "give a ClusterPolicy, a Policy, a MutatingPolicy or a MutatingAdmissionPolicy",
            ));
        }

        io::stdout().write_all(import.text.as_bytes())?;
        findings.iter().for_each(tell);
        let errors = findings.iter().filter(|finding| finding.is_error()).count();
        say(format_args!(
            "{} imported as {}; {}, {}",
            count(import.rules, "rule", "rules"),
            count(import.policies, "policy", "policies"),
            count(errors, "error", "errors"),
            count(findings.len() - errors, "warning", "warnings"),
        ));
        Ok(if errors == 0 { Verdict::Fine } else { Verdict::Findings })
    }
}

/// Each policy is valid, but together they may pass a limit.
fn as_one_file(text: &str) -> Result<(), Diagnostic> {
    read::check_size("the output", Ok(text.len() as u64), files::MAX_POLICY_MIB)?;
    let source = Source::new("the output", text);
    PolicySet::parse(&[source]).err().into_iter().flatten().next().map_or(Ok(()), Err)
}
