//! `jobpack status`.

use serde_json::json;

use super::{Controller, NO_SCHEDULES, Scene, failures, listing};
use crate::cli::output::Output;
use crate::cli::{Verdict, config, say, single_threaded_runtime, tell};
use crate::clock::Clock;
use crate::diagnostic::Diagnostic;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One schedule [default: all]
    name: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    clock: Clock,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        single_threaded_runtime()?.block_on(self.list())
    }

    async fn list(self) -> anyhow::Result<Verdict> {
        let scene = Scene::open("status", &self.config, self.clock).await?;
        let only = self.name.as_deref();
        only.map(|name| scene.schedule(name)).transpose()?;
        let (survey, _) = scene.pools.survey(!scene.schedules.is_empty()).await?;
        let outcomes = scene.round(only)?.look(&survey).await;
        let reports: Vec<_> = outcomes.iter().map(|outcome| &outcome.report).collect();
        if reports.is_empty() && !self.output.is_json() {
            say(format_args!("There is no schedule; {NO_SCHEDULES}."));
        } else {
            let all =
                json!({"controllerLive": scene.controller == Controller::Live, "items": reports});
            self.output.print(&all, || listing::render(&reports, &scene.schedules))?;
        }
        if !reports.is_empty() {
            scene.warn_unless_live("no pool will sleep or wake by itself");
        }
        let differences = scene.schedules.iter().filter_map(|schedule| scene.difference(schedule));
        differences.for_each(|difference| tell(&Diagnostic::warning(difference)));
        let failures = failures(&outcomes);
        failures.iter().for_each(tell);
        Ok(if failures.is_empty() { Verdict::Fine } else { Verdict::Findings })
    }
}
