//! The webhook's part in pacing: it gates only where a live controller can remove the gate, and frees
//! the pods that a controller has left behind.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use tokio::sync::watch;

use super::refusals::Refusals;
use super::{gated, sweep};
use crate::pacing::ReleaseReason;
use crate::runtime::api::{CallError, call};
use crate::runtime::lease::{self, ObservedLease, Term};
use crate::runtime::registry::Registry;

/// The pods go in this many batches, by default a second apart. With the wait for a takeover, that is
/// under 20 s.
const BATCHES: usize = 12;
/// Between sweeps that left a pod gated.
const URGENT_PAUSE: Duration = Duration::from_secs(2);
const ROUTINE_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ControllerState {
    /// There is no Lease, so no pod was ever gated, or the right to it is gone.
    Unknown,
    Live,
    /// Its Lease cannot be read. The controller is then likely cut off too, and will be back.
    Unreachable,
    Away(Term),
}

/// What this needs of the webhook.
pub trait Webhook: Sync {
    fn needs_a_controller(&self) -> bool;
    fn set_gating(&self, has_controller: bool, refusing_namespaces: BTreeSet<String>);
    fn count_released(&self, pods: usize);
    fn registry(&self) -> &Registry;
}

/// Never ends.
pub async fn stand_by(client: Client, namespace: &str, webhook: &dyn Webhook) {
    let (tell, reported) = watch::channel(ControllerState::Unknown);
    let leases = Api::namespaced(client.clone(), namespace);
    tokio::join!(
        follow_lease(leases, webhook, tell),
        stand_in(&client, namespace, webhook, reported)
    );
}

async fn follow_lease(
    leases: Api<Lease>,
    webhook: &dyn Webhook,
    tell: watch::Sender<ControllerState>,
) {
    let errors = webhook.registry().api_errors("lease");
    let (mut observed, mut has_answer, mut has_warned) = (None::<ObservedLease>, false, false);
    let mut term = Term::default();
    loop {
        let gates = webhook.needs_a_controller();
        // A cluster that gates no pod gets one call, for pods that an earlier policy gated.
        if gates || !has_answer || *tell.borrow() != ControllerState::Unknown {
            let answer = call(leases.get_opt(lease::NAME)).await;
            let is_forbidden = answer.as_ref().is_err_and(CallError::is_denied);
            let (is_answered, now) = (answer.is_ok(), Instant::now());
            has_answer |= is_answered || is_forbidden;
            match answer {
                Ok(lease) => {
                    observed = lease.map(|lease| match &observed {
                        None => ObservedLease::first(lease, now, SystemTime::now()),
                        earlier => ObservedLease::new(lease, earlier.as_ref(), now),
                    });
                }
                // The chart grants the right only with a controller. An API server that has just
                // started denies it too, so what was seen is kept.
                Err(_) if is_forbidden => {}
                Err(error) => {
                    errors.inc();
                    tracing::warn!(%error, "Cannot read the controller's Lease");
                }
            }
            term = observed.as_ref().map_or(term, ObservedLease::term);
            let controller = match &observed {
                _ if is_forbidden => ControllerState::Unknown,
                Some(observed) if observed.is_live(now) => ControllerState::Live,
                None if *tell.borrow() == ControllerState::Unknown => ControllerState::Unknown,
                _ if is_answered => ControllerState::Away(term),
                _ => ControllerState::Unreachable,
            };
            let is_live = controller == ControllerState::Live;
            tell.send_if_modified(|reported| std::mem::replace(reported, controller) != controller);
            let refusing = observed.iter().flat_map(|it| Refusals::of(&it.lease).namespaces());
            webhook.set_gating(is_live, refusing.collect());
            let lacks_one = gates && !is_live;
            if lacks_one && !has_warned {
                tracing::warn!(is_forbidden, "No controller is live, so new pods are not gated");
            } else if is_live && has_warned {
                tracing::info!("A controller is live, so new pods are gated");
            }
            has_warned = lacks_one;
        }
        // A takeover must be seen before the first pod is released.
        let is_away = matches!(*tell.borrow(), ControllerState::Away(_));
        tokio::time::sleep(if is_away { term.period() / 2 } else { term.period() }).await;
    }
}

async fn stand_in(
    client: &Client,
    namespace: &str,
    webhook: &dyn Webhook,
    mut reported: watch::Receiver<ControllerState>,
) {
    let errors = webhook.registry().api_errors("rescue");
    let sweep_for_ever = async |term: Term| {
        tokio::time::sleep(term.takeover()).await;
        loop {
            let is_done =
                sweep_gradually(client, namespace, webhook, term).await.unwrap_or_else(|error| {
                    errors.inc();
                    tracing::warn!(error = format!("{error:#}"), "Cannot release the waiting pods");
                    false
                });
            tokio::time::sleep(if is_done { ROUTINE_PAUSE } else { URGENT_PAUSE }).await;
        }
    };
    loop {
        let controller = *reported.borrow_and_update();
        let act = async {
            match controller {
                ControllerState::Away(term) => sweep_for_ever(term).await,
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            () = act => {}
            changed = reported.changed() => if changed.is_err() { return },
        }
    }
}

/// Whether no gated pod is left. Every replica goes through the pods in the same order and at the same
/// pace, so that more replicas do not release them faster.
async fn sweep_gradually(
    client: &Client,
    namespace: &str,
    webhook: &dyn Webhook,
    term: Term,
) -> anyhow::Result<bool> {
    let mut pods = gated::list(client, None).await?;
    pods.sort_by_key(|pod| pod.gated().map(|unbound| unbound.created));
    let (mut released, mut outcome) = (0, Ok(()));
    // On time, even if an earlier batch hangs.
    let batches = pods.chunks(pods.len().div_ceil(BATCHES).max(1)).zip(0..);
    let mut batches: FuturesUnordered<_> = batches
        .map(|(batch, number)| async move {
            tokio::time::sleep(term.period() / 2 * number).await;
            sweep::release(client, batch, ReleaseReason::NoController).await
        })
        .collect();
    while let Some(swept) = batches.next().await {
        if swept.released > 0 {
            webhook.count_released(swept.released);
            tracing::warn!(pods = swept.released, "Released pods in the controller's place");
        }
        released += swept.released;
        outcome = outcome.and(swept.check());
    }
    gated::delete_placeholders(client, namespace).await?;
    outcome.map(|()| released == pods.len())
}
