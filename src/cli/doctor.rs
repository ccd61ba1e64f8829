//! `jobpack doctor`.

use std::fmt;
use std::path::PathBuf;

use anstyle::Style;
use clap::builder::PossibleValuesParser;

use super::config;
use super::output::Output;
use super::render::{ADDED, HEADING, NOTICE, QUIET, REMOVED, line, table};
use super::terminal::Verdict;
use crate::input::manifest::MAX_FILE_MIB;
use crate::input::source::Source;
use crate::input::words::count;
use crate::inspect::doctor::{self, Diagnosis, Finding, NodeGroup, Severity, Status};
use crate::inspect::io::deployed::Deployed;
use crate::inspect::io::observe;
use crate::runtime::clock;
use crate::runtime::executor::single_threaded_runtime;

/// Of one kind. Node groups are few and each has its own command, so all of theirs are shown.
const MOST_FINDINGS_SHOWN: usize = 5;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The output of `aws autoscaling describe-auto-scaling-groups`, to check those groups too
    #[arg(long, value_name = "FILE", env = "JOBPACK_ASG")]
    asg: Option<PathBuf>,
    /// A check not to judge by, or a finding not to report; repeatable
    #[arg(long, value_name = "NAME", env = "JOBPACK_IGNORE", value_delimiter = ',', value_parser = PossibleValuesParser::new(doctor::names()), hide_possible_values = true)]
    ignore: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        self.config.claim_stdin(self.asg.as_slice());
        let (policies, usage) = self.config.given()?;
        let groups = self.asg.map(|file| NodeGroup::read_all(&Source::read(&file, MAX_FILE_MIB)?));
        let groups = groups.transpose()?;
        let (cluster, now) = (&self.config.cluster, clock::now());
        let observed = single_threaded_runtime()?.block_on(async {
            let reached = observe::reach(cluster.named_or_current()).await;
            let version = reached.as_ref().ok().and_then(|(_, version)| *version);
            let client = &reached.map(|(client, _)| client);
            let setup =
                Deployed { client, namespace: &cluster.namespace }.setup(policies, usage).await;
            observe::gather(client, version, setup, groups, now, cluster.as_kubectl_flags()).await
        });
        let diagnosis = Diagnosis::of(&observed, &self.ignore);
        let written = self.output.print(&diagnosis, || render(&diagnosis));
        // The verdict stands even if the reader has left.
        if diagnosis.is_healthy() { written.map(|()| Verdict::Fine) } else { Ok(Verdict::Findings) }
    }
}

fn render(diagnosis: &Diagnosis) -> Result<String, fmt::Error> {
    let mut rows = vec![(HEADING, ["CHECK", "RESULT", "DETAIL"].map(str::to_owned))];
    rows.extend(diagnosis.checks.iter().map(|check| {
        let (style, result) = match check.status {
            Status::Ok => (Style::new(), "ok"),
            Status::Failed => (REMOVED, "FAILED"),
            Status::Prevented => (NOTICE, "NOT CHECKED"),
            Status::Skipped => (QUIET, "skipped"),
        };
        (style, [check.name, result, &check.detail].map(str::to_owned))
    }));
    let mut out = String::new();
    table(&mut out, &rows)?;
    for alike in diagnosis.findings.chunk_by(|a, b| (a.id, a.severity) == (b.id, b.severity)) {
        let is_for_aws = alike[0].check == "node-groups";
        let shown = if is_for_aws { alike.len() } else { alike.len().min(MOST_FINDINGS_SHOWN) };
        alike[..shown].iter().try_for_each(|finding| describe(&mut out, finding))?;
        if let more @ 1.. = alike.len() - shown {
            out.push('\n');
            line(
                &mut out,
                QUIET,
                format_args!("{more} more of {}; -o json lists all", alike[0].id),
            )?;
        }
    }
    out.push('\n');
    let style = if diagnosis.is_healthy() { ADDED } else { HEADING };
    line(&mut out, style, summary(diagnosis))?;
    Ok(out)
}

fn describe(out: &mut String, finding: &Finding) -> fmt::Result {
    let Finding { id, object, problem, consequence, cure, .. } = finding;
    let (style, severity) = match finding.severity {
        Severity::Error => (REMOVED.bold(), "error"),
        Severity::Warning => (NOTICE.bold(), "warning"),
        Severity::Note => (HEADING, "note"),
    };
    out.push('\n');
    line(out, style, format_args!("{severity}[{id}] {object}"))?;
    let parts = [
        ("found", Some(&**problem)),
        ("so", Some(consequence)),
        ("cure", Some(cure)),
        ("run", finding.command.as_deref()),
    ];
    let mut present =
        parts.into_iter().filter_map(|(label, text)| Some((format!("{label}:"), text?)));
    present
        .try_for_each(|(label, text)| line(out, Style::new(), format_args!("  {label:6} {text}")))
}

fn summary(diagnosis: &Diagnosis) -> String {
    let with = |severity| diagnosis.findings.iter().filter(|it| it.severity == severity).count();
    let prevented = diagnosis.checks.iter().filter(|it| it.status == Status::Prevented).count();
    if diagnosis.is_healthy() && diagnosis.awaits_an_edit() {
        return "An edit is still on its way to the replicas; run doctor again in a minute.".into();
    }
    if diagnosis.is_healthy() {
        return "Nothing is wrong.".into();
    }
    format!(
        "{}, {}, {}.",
        count(with(Severity::Error), "error", "errors"),
        count(with(Severity::Warning), "warning", "warnings"),
        count(prevented, "check not finished", "checks not finished"),
    )
}
