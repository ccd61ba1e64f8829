//! `jobpack cost`.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anstyle::Style;
use anyhow::{Context, anyhow};
use jiff::ToSpan;
use jiff::tz::Offset;

use super::output::Output;
use super::render::{HEADING, QUIET, line, table};
use super::terminal::Verdict;
use super::{config, page};
use crate::cost::KEPT_DAYS;
use crate::input::unavailable::Unavailable;
use crate::inspect::bill::{Bill, Line, html};
use crate::inspect::io::observe;
use crate::k8s::duration;
use crate::runtime::clock;
use crate::runtime::executor::single_threaded_runtime;

const LEGEND: &str =
    "UNUSED is what jobs requested and did not use. IDLE is what no job requested.";

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", config::own_namespace_flag))]
pub struct Args {
    /// How far back to go, in whole days of UTC with today; at most 90d
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = duration::parse)]
    since: Duration,
    /// The price of one node-hour, in any currency
    #[arg(long, value_name = "AMOUNT", value_parser = config::price)]
    price: Option<f64>,
    /// Also write one self-contained page that draws it by day; `-` prints only that
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: config::ClusterArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        let namespace = &self.cluster.namespace;
        let ledger = single_threaded_runtime()?.block_on(async {
            observe::ledger(
                &observe::reach(self.cluster.named_or_current()).await.map(|it| it.0),
                namespace,
            )
            .await
        });
        let ledger = ledger.map_err(|Unavailable(why)| anyhow!(why))?;
        let days = (self.since.as_secs().div_ceil(24 * 3600) as i64).clamp(1, KEPT_DAYS);
        let first_day =
            Offset::UTC.to_datetime(clock::now()).date().saturating_sub((days - 1).days());
        let bill = Bill::of(&ledger, first_day, self.price).with_context(|| {
            format!(
                "no controller in {namespace} has counted a job since {first_day}; it writes every 5 minutes, \
                 and --namespace is the one that jobpack runs in"
            )
        })?;
        if page::write(self.html.as_deref(), || html::page(&bill))? {
            self.output.print(&bill, || render(&bill))?;
        }
        Ok(Verdict::Fine)
    }
}

fn render(bill: &Bill) -> Result<String, fmt::Error> {
    let mut out = String::new();
    line(&mut out, HEADING, bill.headline())?;
    line(&mut out, Style::new(), bill.saving())?;
    line(&mut out, Style::new(), &bill.advice)?;
    let namespaces = Vec::from_iter(bill.namespaces.iter().chain([&bill.total]));
    for (title, lines) in [("NAMESPACE", namespaces), ("WORKLOAD", bill.workloads.iter().collect())]
    {
        let headings =
            [title, "NODE-HOURS", "USED", "UNUSED", "IDLE", bill.total.cost.map_or("", |_| "COST")];
        let rows = lines.into_iter().map(Line::cells).map(|cells| (Style::new(), cells));
        out.push('\n');
        table(
            &mut out,
            &Vec::from_iter([(HEADING, headings.map(String::from))].into_iter().chain(rows)),
        )?;
    }
    out.push('\n');
    line(&mut out, QUIET, LEGEND)?;
    Ok(out)
}
