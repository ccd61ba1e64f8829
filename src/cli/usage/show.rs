//! `jobpack usage show`.

use std::fmt;

use anstyle::Style;
use anyhow::anyhow;

use crate::cli::config;
use crate::cli::output::Output;
use crate::cli::render::{HEADING, table};
use crate::cli::terminal::{Verdict, say, tell};
use crate::inspect::io::deployed::Deployed;
use crate::inspect::io::observe;
use crate::usage::RowInForce;

const COLUMNS: [&str; 8] =
    ["NAMESPACE", "WORKLOAD", "CONTAINER", "CPU", "MEMORY", "DURATION", "RUNS", "SOURCE"];

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: config::ClusterArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Verdict> {
        let namespace = &self.cluster.namespace;
        let client = observe::reach(self.cluster.named_or_current()).await.map(|it| it.0);
        let setup = Deployed { client: &client, namespace }.setup(None, None).await;
        setup.table_error.iter().for_each(|(_, error)| tell(error));
        // Other commands can be given a table in its place, and this one cannot.
        let without_cure = |text: &str| anyhow!("{}", text.trim_end_matches("; give --usage"));
        let usage = setup.usage.map_err(|gap| without_cure(&gap.0))?.unwrap_or_default();
        if matches!(setup.deployment, Ok(None)) {
            anyhow::bail!("no Deployment in {namespace} runs `jobpack serve`; give --namespace");
        }
        let rows = usage.in_force();
        self.output.print(&rows, || render(&rows))?;
        if let Some((_, error)) = setup.metrics_error {
            say(format_args!(
                "Only run times are learned, since metrics.k8s.io cannot be read: {error}"
            ));
        } else if rows.is_empty() {
            say(
                "There is no row yet. The controller writes a workload's within a minute of its first run's end.",
            );
        }
        Ok(Verdict::Fine)
    }
}

fn render(rows: &[RowInForce<'_>]) -> Result<String, fmt::Error> {
    let line = |row: &RowInForce<'_>| {
        let [cpu, memory, duration] =
            [&row.cpu, &row.memory, &row.duration].map(|value| value.as_deref().unwrap_or("-"));
        let cpu = if row.is_lower_bound { format!("at least {cpu}") } else { cpu.into() };
        let runs = row.runs.map_or("-".into(), |runs| runs.to_string());
        let cells =
            [row.namespace, row.workload, row.container, &cpu, memory, duration, &runs, row.source];
        (Style::new(), cells.map(str::to_owned))
    };
    let lines = [(HEADING, COLUMNS.map(str::to_owned))].into_iter().chain(rows.iter().map(line));
    let mut out = String::new();
    table(&mut out, &lines.collect::<Vec<_>>())?;
    Ok(out)
}
