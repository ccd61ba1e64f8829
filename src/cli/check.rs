//! `jobpack check`.

use super::{Verdict, config, count, say, tell};
use crate::policy::lint;
use crate::usage::LoadedTable;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Exit with 1 on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        let Self { strict, config } = self;
        config.claim_stdin(&[]);
        let usage = config.usage().unwrap_or_else(|error| LoadedTable {
            diagnostics: vec![error],
            ..LoadedTable::default()
        });
        let (policy_count, mut findings) = match config.policies() {
            Ok(policies) => (policies.all().len(), lint::warnings(&policies, &usage.table)),
            Err(errors) => (0, errors),
        };
        findings.extend(usage.diagnostics);
        findings.iter().for_each(tell);

        let errors = findings.iter().filter(|finding| finding.is_error()).count();
        let warnings = count(findings.len() - errors, "warning", "warnings");
        if errors > 0 {
            say(format_args!("{}, {warnings}", count(errors, "error", "errors")));
            return Ok(Verdict::Findings);
        }
        let mut valid = count(policy_count, "policy", "policies");
        if config.usage.is_some() {
            valid = format!(
                "{valid} and {}",
                count(usage.table.row_count(), "usage row", "usage rows")
            );
        }
        say(format_args!("{valid} valid, {warnings}"));
        Ok(if strict && !findings.is_empty() { Verdict::Findings } else { Verdict::Fine })
    }
}
