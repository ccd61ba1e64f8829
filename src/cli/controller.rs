//! `jobpack controller`.

use std::time::Duration;

use super::{Verdict, config, daemon, tell};
use crate::controller::{Controller, Health, Metrics};
use crate::duration;
use crate::pace::{Settings, State};

/// For the writes and the Lease. The plan has the main thread.
const MAX_THREADS: usize = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// After this long on its node, a pod that is not yet running gives up its place
    #[arg(long, value_name = "DURATION", env = "JOBPACK_START_TIMEOUT", default_value = "1m", value_parser = start_timeout)]
    start_timeout: Duration,
    /// The image that placeholder pods name. It is never pulled
    #[arg(
        long,
        value_name = "IMAGE",
        env = "JOBPACK_PLACEHOLDER_IMAGE",
        default_value = "jobpack-placeholder"
    )]
    placeholder_image: String,
    #[command(flatten)]
    daemon: daemon::Args,
    #[command(flatten)]
    config: config::Args,
}

fn start_timeout(text: &str) -> Result<Duration, &'static str> {
    // The time at which a pod got its node is in whole seconds.
    Some(duration::parse(text)?).filter(|timeout| timeout.as_secs() >= 2).ok_or("give 2s or more")
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        self.config.claim_stdin(&[]);
        match self.config.policies() {
            Ok(policies) => {
                let fallback = policies.pacing().unwrap_or_default();
                daemon::run(MAX_THREADS, self.control(fallback)).map(|()| Verdict::Fine)
            }
            Err(errors) => {
                errors.iter().for_each(tell);
                Ok(Verdict::Findings)
            }
        }
    }

    async fn control(self, fallback: Settings) -> anyhow::Result<()> {
        let Self { start_timeout, placeholder_image, daemon, config } = self;
        let client = config.cluster.required("controller").client().await?;
        let log = daemon.start_log();
        let admin = daemon.listen()?;
        let (admin_listen, version) = (admin.local_addr()?, env!("CARGO_PKG_VERSION"));
        let controller = Controller {
            admin,
            client,
            namespace: config.cluster.namespace,
            placeholder_image,
            state: State::new(fallback, start_timeout),
            health: Health::new(Metrics::new(log.dropped.clone())?).into(),
        };
        controller.run(|| tracing::info!(%admin_listen, version, "Serving")).await
    }
}
