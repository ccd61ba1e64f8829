//! `jobpack controller`.

use std::path::PathBuf;
use std::time::Duration;

use kube::Client;

use super::terminal::{Verdict, tell};
use super::{config, daemon};
use crate::controller::{CleanupAccount, Controller, HandBack, Purpose};
use crate::k8s::duration;
use crate::off_hours::io::config_map::StateConfigMap;
use crate::off_hours::io::reconciler::OffHours;
use crate::pacing::State;
use crate::pacing::io::metrics::Metrics;
use crate::policy::files;
use crate::policy::pace::PaceSettings;
use crate::policy::schedule::Schedule;
use crate::runtime::client::ClusterAddress;
use crate::runtime::executor::{self, single_threaded_runtime};
use crate::runtime::lease::Term;
use crate::runtime::reload::WatchedFiles;

/// For the writes, the Lease and off-hours. The plan has the main thread.
const MAX_THREADS: usize = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// After this long a start is slow, and after ten times as long it gives up its place
    #[arg(long, value_name = "DURATION", env = "JOBPACK_START_TIMEOUT", default_value = "1m", value_parser = whole_seconds)]
    start_timeout: Duration,
    /// For how long a renewal of the Lease holds. The times of a takeover and of the hand-back follow from it
    #[arg(long, value_name = "DURATION", env = "JOBPACK_LEASE_DURATION", default_value = "15s", value_parser = whole_seconds)]
    lease_duration: Duration,
    /// The image that placeholder pods name. It is never pulled
    #[arg(
        long,
        value_name = "IMAGE",
        env = "JOBPACK_PLACEHOLDER_IMAGE",
        default_value = "jobpack-placeholder"
    )]
    placeholder_image: String,
    /// Between looks at the pools that have an off-hours schedule
    #[arg(long, value_name = "DURATION", env = "JOBPACK_OFF_HOURS_INTERVAL", default_value = "5s", value_parser = interval)]
    off_hours_interval: Duration,
    /// Learn workloads' usage and run times, and keep them in this ConfigMap, in --namespace
    #[arg(long, value_name = "CONFIGMAP", env = "JOBPACK_LEARN_INTO", value_parser = config::object_name)]
    learn_into: Option<String>,
    /// Between looks at the metrics API. The ConfigMap is written at most every fourth time
    #[arg(long, value_name = "DURATION", env = "JOBPACK_LEARN_INTERVAL", default_value = "15s", value_parser = interval)]
    learn_interval: Duration,
    /// Protect the pods that this MutatingWebhookConfiguration of jobpack's should have, but missed
    #[arg(long, value_name = "NAME", env = "JOBPACK_PROTECT_FOR", value_parser = config::object_name)]
    protect_for: Option<String>,
    /// That webhook's policies; repeatable [default: --policies]
    #[arg(long, value_name = "PATH", env = "JOBPACK_WEBHOOK_POLICIES", requires = "protect_for")]
    webhook_policies: Vec<PathBuf>,
    #[command(flatten)]
    cleanup: Cleanup,
    #[command(flatten)]
    daemon: daemon::Args,
    #[command(flatten)]
    config: config::Args,
}

#[derive(Debug, clap::Args)]
struct Cleanup {
    /// A service account to make, with which to release the pods once the controller's own is deleted
    #[arg(long, value_name = "NAME", env = "JOBPACK_RELEASE_ACCOUNT")]
    release_account: Option<String>,
    /// Another, with which to wake the pools
    #[arg(long, value_name = "NAME", env = "JOBPACK_WAKE_ACCOUNT")]
    wake_account: Option<String>,
}

impl Cleanup {
    fn hand_back(
        self,
        address: &ClusterAddress,
        client: &Client,
        namespace: &str,
        term: Term,
    ) -> HandBack {
        let names =
            [(Purpose::ReleasePods, self.release_account), (Purpose::WakePools, self.wake_account)];
        let accounts = names.into_iter().filter_map(|(purpose, name)| {
            Some(CleanupAccount::new(purpose, name?, namespace, address))
        });
        HandBack {
            namespace: namespace.into(),
            client: client.clone(),
            accounts: accounts.collect(),
            term,
        }
    }
}

/// A Lease's duration is in whole seconds, and so is the time at which a pod got its node.
fn whole_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = Some(duration::parse(text)?.as_secs()).filter(|it| (2..=86_400).contains(it));
    seconds.map(Duration::from_secs).ok_or("give from 2s to 24h")
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    Some(duration::parse(text)?).filter(|pause| !pause.is_zero()).ok_or("give more than 0")
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        self.config.claim_stdin(&[]);
        let mut watched = self.config.watch_policies("schedules");
        let (fallback, schedules) = match self.config.policies() {
            Ok(policies) => (policies.pacing(), policies.schedules().to_vec()),
            Err(errors) => {
                errors.iter().for_each(tell);
                let Some(last) = self.last_schedules() else { return Ok(Verdict::Findings) };
                // Files that are merely empty have dropped their schedules, as at a reload.
                let read_again = watched
                    .can_be_read_again()
                    .then(|| files::schedules(&self.config.policies).ok());
                let schedules = read_again.flatten().unwrap_or_else(|| {
                    watched.note_failure();
                    last
                });
                (None, schedules)
            }
        };
        let control = self.control(fallback.unwrap_or_default(), watched, schedules);
        executor::run(MAX_THREADS, control).map(|()| Verdict::Fine)
    }

    /// Those that a controller last published. A faulty edit must not leave pools asleep for want of
    /// a controller that can start.
    fn last_schedules(&self) -> Option<Vec<Schedule>> {
        let cluster = &self.config.cluster;
        let ledger = single_threaded_runtime().ok()?.block_on(async {
            let client = cluster.named().or_else(ClusterAddress::own)?.client().await.ok()?;
            StateConfigMap::new(&client, &cluster.namespace).read().await.ok()
        });
        ledger?.schedules()?.ok()
    }

    async fn control(
        self,
        fallback: PaceSettings,
        watched: WatchedFiles,
        schedules: Vec<Schedule>,
    ) -> anyhow::Result<()> {
        let Self {
            start_timeout,
            lease_duration,
            placeholder_image,
            off_hours_interval,
            learn_into,
            learn_interval,
            protect_for,
            webhook_policies,
            cleanup,
            daemon,
            config,
        } = self;
        let address = config.cluster.required("controller");
        let client = address.clone().client().await?;
        let log = daemon.start_log();
        if !watched.are_in_use() {
            tracing::error!("The policies are invalid, so the last valid schedules go on");
        }
        let admin = daemon.listen()?;
        let (admin_listen, version) = (admin.local_addr()?, env!("CARGO_PKG_VERSION"));
        let (client_without_retries, term) =
            (address.clone().client_without_retries().await?, Term(lease_duration));
        let webhook_policies =
            if webhook_policies.is_empty() { config.policies.clone() } else { webhook_policies };
        let controller = Controller {
            admin,
            hand_back: cleanup.hand_back(&address, &client, &config.cluster.namespace, term),
            client,
            namespace: config.cluster.namespace,
            term,
            placeholder_image,
            state: State::new(fallback, start_timeout),
            sample_interval: learn_interval,
            learn_into,
            protect_for: protect_for.map(|name| (name, webhook_policies)),
            off_hours: OffHours {
                client: client_without_retries.clone(),
                interval: off_hours_interval,
                paths: config.policies,
                watched,
                schedules,
            },
            client_without_retries,
            metrics: Metrics::new(log.dropped.clone())?,
        };
        controller.run(|| tracing::info!(%admin_listen, version, "Serving")).await
    }
}
