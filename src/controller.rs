//! The controller: replicas elect a leader, which carries out `pace` and `off_hours`.

mod election;
mod health;
mod metrics;
mod pacer;
mod placeholders;
mod schedules;
mod sleeper;
mod writer;

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::{Context, bail};
use kube::Client;
use tokio::sync::oneshot;

use self::election::Candidate;
pub use self::health::Health;
pub use self::metrics::Metrics;
use self::pacer::Pacer;
use self::placeholders::Placeholders;
pub use self::schedules::ScheduleFiles;
pub use self::sleeper::OffHours;
use self::sleeper::Sleeper;
use crate::daemon::admin;
use crate::daemon::signals::Signals;
use crate::{pace, server};

pub struct Controller {
    pub admin: TcpListener,
    pub client: Client,
    pub namespace: String,
    pub placeholder_image: String,
    pub state: pace::State,
    pub off_hours: OffHours,
    pub health: Arc<Health>,
}

impl Controller {
    /// Runs until a signal, and then hands the Lease over. A second signal cuts that short.
    pub async fn run(self, on_running: impl FnOnce()) -> anyhow::Result<()> {
        let Self { admin, client, namespace, placeholder_image, state, off_hours, health } = self;
        let mut signals = Signals::new().context("cannot listen for signals")?;
        let mut admin = tokio::spawn(server::serve_admin(admin, admin::router(health.clone())));
        // A task of its own, so that no long plan delays a renewal.
        let (resign, resigned) = oneshot::channel();
        let candidate = Candidate::new(&client, &namespace, Arc::clone(&health));
        let mut election = tokio::spawn(candidate.run(resigned));
        let mut sleeper = tokio::spawn(Sleeper::new(off_hours, &namespace, health.clone()).run());
        let placeholders = Placeholders::new(&client, namespace, placeholder_image, &health);
        let mut pacer = Pacer::new(&client, state, placeholders, health);
        on_running();

        tokio::select! {
            () = pacer.run() => bail!("the watches stopped"),
            ended = &mut admin => return ended?.context("the admin listener failed"),
            _ = &mut election => bail!("the election stopped"),
            _ = &mut sleeper => bail!("the off-hours rounds stopped"),
            _ = signals.next() => {}
        }
        // A round can end after any write.
        sleeper.abort();
        let hand_over = async {
            // The next leader must find every release of ours in the cluster.
            pacer.finish_writes().await;
            drop(resign);
            election.await.context("cannot give up the Lease")
        };
        tokio::select! {
            ended = hand_over => ended,
            _ = signals.next() => Ok(()),
        }
    }
}
