//! `jobpack simulate`.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anstyle::Style;
use anyhow::{Context, Result, bail};

use super::output::Output;
use super::render::{HEADING, QUIET, line, table};
use super::terminal::{Verdict, tell, wrong_call};
use super::usage::summary;
use super::{config, history, page, progress};
use crate::k8s::duration;
use crate::k8s::quantity::{Quantity, Resource};
use crate::policy::files;
use crate::runtime::executor::single_threaded_runtime;
use crate::simulation::{Comparison, Model, SpotMarket, Study, Trace, html};
use crate::usage::io::table_file;
use crate::usage::measure::RunTracker;

const WORKLOADS_SHOWN: usize = 5;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// CSV with the columns namespace, workload, submitted, duration and cpu; `-` is standard input
    #[arg(value_name = "TRACE", required_unless_present = "prometheus")]
    trace: Option<PathBuf>,
    /// The price of one node-hour, in any currency
    #[arg(long, value_name = "AMOUNT", value_parser = config::price)]
    price: Option<f64>,
    /// Also write one self-contained page that draws the nodes over time; `-` prints only that
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: ClusterModel,
    #[command(flatten)]
    history: history::Args,
    #[command(flatten)]
    config: config::Args,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The simulated cluster")]
struct ClusterModel {
    /// The CPU that a node offers to jobs
    #[arg(long, value_name = "CPU", default_value = "16", value_parser = node_cpu)]
    node_cpu: Quantity,
    /// The memory that a node offers to jobs
    #[arg(long, value_name = "MEMORY", default_value = "64Gi", value_parser = node_memory)]
    node_memory: Quantity,
    /// How long a new node takes to arrive
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = delay)]
    scale_up_delay: Duration,
    /// How long an empty node stays
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = delay)]
    scale_down_delay: Duration,
    /// How long a pod takes to start on its node
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = delay)]
    start_time: Duration,
    /// How much less a spot node costs, such as 65%
    #[arg(long, value_name = "PERCENT", value_parser = share, requires = "reclaim_rate")]
    spot_discount: Option<f64>,
    /// How many of the spot nodes are reclaimed in an hour, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = share, requires = "spot_discount")]
    reclaim_rate: Option<f64>,
}

impl ClusterModel {
    fn at(self, price: Option<f64>) -> Model {
        let Self { node_cpu, node_memory, scale_up_delay, scale_down_delay, start_time, .. } = self;
        let spot = self.spot_discount.zip(self.reclaim_rate);
        let spot =
            spot.map(|(discount, reclaims_per_hour)| SpotMarket { discount, reclaims_per_hour });
        Model {
            node_cpu,
            node_memory,
            scale_up_delay,
            scale_down_delay,
            start_time,
            price,
            spot,
            standing_nodes: Vec::new(),
            has_autoscaler: true,
        }
    }
}

fn share(text: &str) -> Result<f64, String> {
    let share = config::percent(text)? / 100.0;
    (share <= 1.0).then_some(share).ok_or_else(|| "give 100% or less".into())
}

fn node_cpu(text: &str) -> Result<Quantity, &'static str> {
    text.parse().ok().filter(|cpu| *cpu > Quantity::ZERO).ok_or("write CPUs, such as 16 or 15500m")
}

fn node_memory(text: &str) -> Result<Quantity, String> {
    Resource::Memory.parse_amount(text).map_err(|bad| bad.cure)
}

fn delay(text: &str) -> Result<Duration, &'static str> {
    Some(duration::parse(text)?)
        .filter(|it| *it <= Duration::from_hours(24))
        .ok_or("give 24h or less")
}

impl Args {
    pub fn run(self) -> Result<Verdict> {
        let Self { trace, price, html, output, cluster, history, config } = self;
        config.claim_stdin(trace.as_slice());
        page::spare_inputs(
            html.as_deref(),
            trace.iter().chain(&config.policies).chain(&config.usage),
        );
        let policies = files::sources(&config.policies).map_err(config::invalid_policies)?;
        let usage = config.usage()?;
        usage.diagnostics.iter().for_each(tell);
        let trace = match trace {
            // The variable may well be set for other commands.
            Some(_) if history.is_named() && std::env::var_os(history::VARIABLE).is_none() => {
                wrong_call("give a trace or --prometheus, not both")
            }
            Some(path) => match Trace::parse(&table_file::read(&path)?) {
                Ok(trace) => trace,
                Err(errors) => {
                    errors.iter().for_each(tell);
                    return Ok(Verdict::Findings);
                }
            },
            None => single_threaded_runtime()?.block_on(read_history(history))?,
        };
        let study = Study::new(trace, policies, usage.table, cluster.at(price))
            .map_err(config::invalid_policies)?;
        let comparison = {
            let bar = progress::bar("Playing", study.runs_to_play() as u64);
            study.compare(&|| bar.inc(1))?
        };
        if page::write(html.as_deref(), || html::page(&study, &comparison))? {
            output.print(&comparison, || render(&comparison))?;
        }
        Ok(Verdict::Fine)
    }
}

async fn read_history(history: history::Args) -> Result<Trace> {
    let reader = history.reader()?;
    let history = reader.read(RunTracker::keeping_runs()).await?;
    summary::warnings(&history, reader.window).iter().for_each(tell);
    let mut runs = history.measurements.runs.context("the runs were not kept")?;
    if runs.is_empty() {
        bail!("no batch pod ran in that time; check --since and --selector");
    }
    if !history.measurements.has_requests {
        runs.iter_mut().for_each(|run| (run.requested, run.requested_memory) = (None, None));
    }
    Ok(Trace::new(runs))
}

fn render(comparison: &Comparison) -> Result<String, fmt::Error> {
    let mut out = String::new();
    line(&mut out, HEADING, comparison.headline())?;
    headed_table(&mut out, comparison.table())?;
    comparison.savings().try_for_each(|saving| line(&mut out, Style::new(), saving))?;
    if let Some((rows, advice)) = comparison.spot_table() {
        headed_table(&mut out, rows)?;
        line(&mut out, Style::new(), advice)?;
    }
    headed_table(&mut out, comparison.workload_table(WORKLOADS_SHOWN))?;
    comparison.notes.iter().try_for_each(|note| line(&mut out, QUIET, note))?;
    Ok(out)
}

/// Between empty lines.
fn headed_table<const N: usize>(out: &mut String, rows: Vec<[String; N]>) -> fmt::Result {
    let styles = std::iter::once(HEADING).chain(std::iter::repeat(Style::new()));
    out.extend((!out.ends_with("\n\n")).then_some('\n'));
    table(out, &Vec::from_iter(styles.zip(rows)))?;
    out.push('\n');
    Ok(())
}
