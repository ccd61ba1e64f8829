//! What `jobpack sleep`, `wake` and `status` share.

mod listing;
mod settle;
pub(super) mod sleep_and_wake;
pub mod status;

use anyhow::{Context, bail};
use kube::Client;

use super::config;
use super::terminal::tell;
use crate::input::diagnostic::Diagnostic;
use crate::input::words;
use crate::off_hours::io::pools::PoolClient;
use crate::off_hours::io::round::{Outcome, Round};
use crate::policy::schedule::{Schedule, Selection};
use crate::policy::{document_of, files};
use crate::runtime::client::ClusterAddress;
use crate::runtime::clock;
use crate::runtime::lease;

/// Who keeps the schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ControllerState {
    /// None has published any.
    Missing,
    Away,
    Live,
}

/// A cluster's schedules, as a command finds them.
struct ClusterSchedules {
    client: Client,
    pools: PoolClient,
    /// Those of `--policies`, or else the controller's.
    schedules: Vec<Schedule>,
    published: Vec<Schedule>,
    controller: ControllerState,
    /// The schedules that have a hold. `None` if there is no ConfigMap.
    with_holds: Option<Vec<String>>,
}

impl ClusterSchedules {
    async fn open(address: ClusterAddress, config: &config::Args) -> anyhow::Result<Self> {
        config.claim_stdin(&[]);
        let own = (!config.policies.is_empty()).then(|| files::schedules(&config.policies));
        let own = own.transpose().map_err(config::invalid_policies)?;
        let (client, namespace) =
            (address.client_without_retries().await?, &config.cluster.namespace);
        let pools = PoolClient::new(&client, namespace);
        let config_map = pools.config_map.read().await?;
        // `wake --all` must work whatever the ConfigMap holds.
        let published = config_map.schedules().map(|read| {
            read.unwrap_or_else(|errors| {
                errors.into_iter().for_each(|error| tell(&error.into_warning()));
                Vec::new()
            })
        });
        let has_leader = async || lease::has_leader(&client, namespace).await;
        let controller = match published {
            None => ControllerState::Missing,
            Some(_) if has_leader().await.context("cannot read the controller's Lease")? => {
                ControllerState::Live
            }
            Some(_) => ControllerState::Away,
        };
        let published = published.unwrap_or_default();
        let schedules = own.unwrap_or_else(|| published.clone());
        let with_holds = config_map.exists().then(|| config_map.holds.into_keys().collect());
        Ok(Self { client, pools, schedules, published, controller, with_holds })
    }

    fn schedule(&self, name: &str) -> anyhow::Result<&Schedule> {
        if let Some(schedule) = self.schedules.iter().find(|schedule| schedule.name == name) {
            return Ok(schedule);
        }
        let names_pool = |schedule: &&Schedule| matches!(&schedule.pools, Selection::Named(pools) if pools.iter().any(|pool| pool == name));
        let known: Vec<_> = self.schedules.iter().map(|schedule| schedule.name.as_str()).collect();
        let cure = match self.schedules.iter().find(names_pool) {
            Some(schedule) => format!("that is a NodePool of the schedule `{}`", schedule.name),
            None if known.is_empty() => NO_SCHEDULES.into(),
            None => words::choose(name, &known),
        };
        bail!("there is no schedule `{name}`; {cure}")
    }

    /// Says so if the controller has published its schedules, and this is not among them.
    fn difference(&self, schedule: &Schedule) -> Option<String> {
        let is_published = self.published.iter().any(|it| document_of(it) == document_of(schedule));
        (self.controller != ControllerState::Missing && !is_published).then(|| {
            format!(
                "the controller does not have `{}` as --policies does; deploy your files, or leave \
                 out --policies to use the controller's",
                schedule.name
            )
        })
    }

    fn round<'a>(&'a self, only: Option<&'a str>) -> Round<'a> {
        Round { pools: &self.pools, schedules: &self.schedules, only, now: clock::now() }
    }

    fn warn_unless_live(&self, consequence: &str) {
        let cure = match self.controller {
            ControllerState::Live => return,
            ControllerState::Away => "look at the controller's pods",
            ControllerState::Missing => "set offHours.enabled in the chart, or check --namespace",
        };
        let problem = format!("no controller keeps the schedules, so {consequence}");
        tell(&Diagnostic::warning(problem).cure(cure));
    }
}

const NO_SCHEDULES: &str = "add an OffHours document to the policies and set offHours.enabled in the \
    chart, or check --namespace";

fn failures(outcomes: &[Outcome]) -> Vec<Diagnostic> {
    let of_pools = outcomes.iter().flat_map(|Outcome { report, work }| {
        work.failures.iter().map(|failure| format!("{}: {failure}", report.node_pool))
    });
    of_pools.map(Diagnostic::error).collect()
}
