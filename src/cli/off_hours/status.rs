//! `jobpack status`.

use anstyle::Style;
use jiff::Timestamp;
use kube::Client;
use serde_json::json;

use super::{ClusterSchedules, ControllerState, failures, listing};
use crate::cli::config;
use crate::cli::output::Output;
use crate::cli::render::line;
use crate::cli::terminal::{Verdict, say, tell};
use crate::input::diagnostic::Diagnostic;
use crate::inspect::io::events;
use crate::inspect::report::WaitingPods;
use crate::pacing::WaitReason;
use crate::pacing::io::gated;
use crate::pacing::io::refusals::Refusals;
use crate::runtime::executor::single_threaded_runtime;
use crate::runtime::lease;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One schedule, and no pods [default: all]
    name: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        single_threaded_runtime()?.block_on(self.list())
    }

    async fn list(self) -> anyhow::Result<Verdict> {
        let cluster =
            ClusterSchedules::open(self.config.cluster.named_or_current(), &self.config).await?;
        let only = self.name.as_deref();
        only.map(|name| cluster.schedule(name)).transpose()?;
        let (survey, _) = cluster.pools.survey(!cluster.schedules.is_empty()).await?;
        let outcomes = cluster.round(only).look(&survey).await;
        let reports: Vec<_> = outcomes.iter().map(|outcome| &outcome.report).collect();
        let waiting = match only {
            Some(_) => Vec::new(),
            None => waiting_pods(&cluster.client, &self.config.cluster.namespace).await,
        };
        if reports.is_empty() && waiting.is_empty() && !self.output.is_json() {
            say(format_args!("No pod is waiting, and there is no off-hours schedule."));
        } else {
            let is_live = cluster.controller == ControllerState::Live;
            let all = json!({"controllerLive": is_live, "items": reports, "waitingPods": waiting});
            self.output.print(&all, || {
                let mut out = String::new();
                for pods in &waiting {
                    line(&mut out, Style::new(), pods.sentence(Timestamp::now()))?;
                }
                if !reports.is_empty() {
                    out.extend((!waiting.is_empty()).then_some('\n'));
                    out += &listing::render(&reports, &cluster.schedules)?;
                }
                Ok(out)
            })?;
        }
        if !reports.is_empty() {
            cluster.warn_unless_live("no pool will sleep or wake by itself");
        }
        let differences =
            cluster.schedules.iter().filter_map(|schedule| cluster.difference(schedule));
        differences.for_each(|difference| tell(&Diagnostic::warning(difference)));
        let failures = failures(&outcomes);
        failures.iter().for_each(tell);
        Ok(if failures.is_empty() { Verdict::Fine } else { Verdict::Findings })
    }
}

/// Someone who may only see pools is still shown those.
async fn waiting_pods(client: &Client, own_namespace: &str) -> Vec<WaitingPods> {
    let pods = gated::list_waiting(client).await.unwrap_or_else(|error| {
        tell(&Diagnostic::warning(format!(
            "waiting pods are left out: {}",
            error.gap("list pods").0
        )));
        Vec::new()
    });
    let lease = lease::held(client, own_namespace).await.ok().flatten();
    let refusals = lease.as_ref().map(Refusals::of).unwrap_or_default();
    let mut groups = WaitingPods::of(pods.iter(), |namespace| refusals.0.contains_key(namespace));
    for group in groups.iter_mut().filter(|it| it.wait == WaitReason::Node) {
        let answer = events::autoscaler_answer(client, &group.pods[0].pod, own_namespace).await;
        group.autoscaler = answer
            .unwrap_or_else(|gap| {
                tell(&Diagnostic::warning(format!(
                    "the autoscaler's reason is left out, as {}",
                    gap.0
                )));
                None
            })
            .map(|it| it.sentence);
    }
    groups
}
