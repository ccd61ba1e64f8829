//! `jobpack release`.

use std::time::{Duration, Instant};

use anyhow::Context;

use super::config;
use super::terminal::{Verdict, say, tell, wrong_call};
use crate::input::diagnostic::Diagnostic;
use crate::input::words::count;
use crate::k8s::duration;
use crate::pacing::ReleaseReason;
use crate::pacing::io::{gated, sweep};
use crate::runtime::api::RETRY_PAUSE;
use crate::runtime::executor::single_threaded_runtime;

/// For pods that others write to at the same moment.
const MOST_SWEEPS_AT_THE_END: usize = 10;
const MOST_FAILURES_SHOWN: usize = 10;

#[derive(Debug, clap::Args)]
#[command(mut_arg("namespace", config::own_namespace_flag))]
pub struct Args {
    /// Every pod that has jobpack's gate, in all namespaces unless one is named. Other gates stay
    #[arg(long, required = true)]
    all: bool,
    /// Only the pods of this namespace
    #[arg(short = 'n', long = "namespace", value_name = "NAMESPACE", value_parser = config::namespace)]
    only: Option<String>,
    /// Go on for this long, to catch pods that a webhook which is being stopped still gates
    #[arg(long = "for", value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    lasting: Duration,
    #[command(flatten)]
    config: config::Args,
}

impl Args {
    pub fn run(self) -> anyhow::Result<Verdict> {
        single_threaded_runtime()?.block_on(self.release())
    }

    async fn release(self) -> anyhow::Result<Verdict> {
        let (only, own) = (self.only.as_deref(), &self.config.cluster.namespace);
        if only == Some(own) {
            wrong_call(&format!(
                "jobpack gates no pod in {own}; leave out --namespace to release those of all namespaces"
            ));
        }
        let client = self.config.cluster.required("release").client().await?;
        let sweep = async || {
            let pods = gated::list(&client, only).await.context("cannot list the pods")?;
            anyhow::Ok(sweep::release(&client, &pods, ReleaseReason::Manual).await)
        };
        let (started, mut released) = (Instant::now(), 0);
        while started.elapsed() < self.lasting {
            // The last sweep reports what still fails.
            released += sweep().await.map_or(0, |swept| swept.released);
            tokio::time::sleep(RETRY_PAUSE.min(self.lasting)).await;
        }
        let mut swept = sweep::Swept::default();
        for _ in 0..MOST_SWEEPS_AT_THE_END {
            swept = sweep().await?;
            released += swept.released;
            if swept.missed == 0 {
                break;
            }
        }
        for (pod, error) in swept.failed.iter().take(MOST_FAILURES_SHOWN) {
            let problem = format!("cannot release {}/{}: {error}", pod.namespace, pod.name);
            tell(&Diagnostic::error(problem));
        }
        let place = only.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        say(format_args!("Released {}{place}.", count(released, "pod", "pods")));
        let deleted = match only {
            Some(_) => Ok(()),
            None => gated::delete_placeholders(&client, own).await,
        };
        let left = swept.found - swept.released;
        anyhow::ensure!(left == 0, "{} still gated", count(left, "pod is", "pods are"));
        deleted.context("cannot delete the placeholder pods")?;
        Ok(Verdict::Fine)
    }
}
