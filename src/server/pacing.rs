//! The webhook's part in pacing: it gates only while a controller is live, and frees the pods that a
//! controller has left behind.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::sync::watch;

use super::Live;
use crate::cluster::lease::{self, Sighting};
use crate::cluster::{CallError, call, gated, sweep};

/// Between sweeps while pods wait and no controller is live.
const URGENT_PAUSE: Duration = Duration::from_secs(5);
/// Between the others, which only guard against a controller that renews its Lease and does no more.
const ROUTINE_PAUSE: Duration = Duration::from_secs(60);
/// On a large cluster, sweeps take no more than this part of the time.
const PAUSE_PER_SWEEP_TIME: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Controller {
    /// There is no Lease, so no pod was ever gated.
    Unknown,
    Live,
    Away,
}

/// Never ends.
pub async fn stand_by(client: Client, live: Arc<Live>) {
    let namespace = live.serving().snapshot.own_namespace.to_string();
    let (tell, told) = watch::channel(Controller::Unknown);
    let leases = Api::namespaced(client.clone(), &namespace);
    tokio::join!(follow_lease(leases, &live, tell), rescue(&client, &namespace, &live, told));
}

async fn follow_lease(leases: Api<Lease>, live: &Live, tell: watch::Sender<Controller>) {
    let errors = live.metrics.registry.api_errors("lease");
    let (mut sighting, mut has_answer, mut has_warned) = (None::<Sighting>, false, false);
    loop {
        let paces = live.serving().snapshot.policies.pacing().is_some();
        // A cluster that does not pace gets one call, for pods that an earlier policy gated.
        if paces || !has_answer || *tell.borrow() != Controller::Unknown {
            let answer = call(leases.get_opt(lease::NAME)).await;
            let is_forbidden = answer.as_ref().is_err_and(CallError::is_forbidden);
            has_answer |= answer.is_ok() || is_forbidden;
            let now = Instant::now();
            match answer {
                Ok(lease) => {
                    sighting = lease.map(|lease| match &sighting {
                        None => Sighting::first(lease, now, SystemTime::now()),
                        earlier => Sighting::new(lease, earlier.as_ref(), now),
                    });
                }
                // The chart grants the right only with a controller.
                Err(_) if is_forbidden => sighting = None,
                Err(error) => {
                    errors.inc();
                    tracing::warn!(%error, "Cannot read the controller's Lease");
                }
            }
            let controller = match &sighting {
                Some(sighting) if sighting.is_live(now) => Controller::Live,
                None if is_forbidden || *tell.borrow() == Controller::Unknown => {
                    Controller::Unknown
                }
                _ => Controller::Away,
            };
            let is_live = controller == Controller::Live;
            if tell.send_if_modified(|told| std::mem::replace(told, controller) != controller) {
                live.set_has_controller(is_live);
            }
            let lacks_one = paces && !is_live;
            if lacks_one && !has_warned {
                tracing::warn!(is_forbidden, "No controller is live, so new pods are not paced");
            } else if is_live && has_warned {
                tracing::info!("A controller is live, so new pods are paced");
            }
            has_warned = lacks_one;
        }
        tokio::time::sleep(lease::PERIOD).await;
    }
}

async fn rescue(
    client: &Client,
    namespace: &str,
    live: &Live,
    mut told: watch::Receiver<Controller>,
) {
    let errors = live.metrics.registry.api_errors("rescue");
    let mut last_change = Instant::now();
    loop {
        let (controller, started) = (*told.borrow_and_update(), Instant::now());
        let mut pause = ROUTINE_PAUSE;
        if controller != Controller::Unknown {
            let is_away = controller == Controller::Away;
            let is_done =
                sweep_once(client, namespace, live, is_away).await.unwrap_or_else(|error| {
                    errors.inc();
                    tracing::warn!(error = format!("{error:#}"), "Cannot release overdue pods");
                    false
                });
            // Another replica may have seen the Lease later, and still be gating.
            if is_away && (!is_done || last_change.elapsed() < lease::TERM) {
                pause = URGENT_PAUSE.max(started.elapsed() * PAUSE_PER_SWEEP_TIME).min(pause);
            }
        }
        if tokio::time::timeout(pause, told.changed()).await.is_ok() {
            last_change = Instant::now();
        }
    }
}

/// Whether no gated pod is left.
async fn sweep_once(
    client: &Client,
    namespace: &str,
    live: &Live,
    is_away: bool,
) -> anyhow::Result<bool> {
    let fallback = live.serving().snapshot.policies.pacing().unwrap_or_default();
    let grace = if is_away { Duration::ZERO } else { lease::TERM };
    let swept = sweep::release_overdue(client, fallback, grace).await?;
    if swept.released > 0 {
        live.metrics.state.rescued.inc_by(swept.released as u64);
        tracing::warn!(pods = swept.released, "Released overdue pods in the controller's place");
    }
    if is_away {
        gated::delete_placeholders(client, namespace).await?;
    }
    if let Some((pod, error)) = swept.failed.first() {
        anyhow::bail!(
            "{} failed, such as {}/{}: {error}",
            swept.failed.len(),
            pod.namespace,
            pod.name
        );
    }
    Ok(swept.released == swept.found)
}
