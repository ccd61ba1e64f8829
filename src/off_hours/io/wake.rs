//! Wakes every pool, for a controller that is being removed.

use std::time::Duration;

use jiff::Timestamp;
use kube::Client;

use super::events::EventRecorder;
use super::pools::PoolClient;
use super::round::{Outcome, Round};
use crate::off_hours::ClusterState;

const TIME_FOR_EVENTS: Duration = Duration::from_secs(1);

/// Lifts every block and cordon of ours, and says whether none is left. A node whose NodeClaim is
/// deleted keeps its cordon. It reads no ConfigMap and makes no hold, so the schedules go on if a
/// controller comes back.
pub async fn wake_all(client: &Client, own_namespace: &str) -> anyhow::Result<bool> {
    let pools = PoolClient::new(client, own_namespace);
    let Some(listed) = pools.list().await? else { return Ok(true) };
    // The blocks matter most, so they are lifted even if the nodes cannot be listed.
    let cordoned = pools.with_our_cordons().await.inspect_err(|error| {
        tracing::warn!(error = format!("{error:#}"), "Cannot look for cordons");
    });
    let (has_seen_all, cordoned) = (cordoned.is_ok(), cordoned.unwrap_or_default());
    let survey = ClusterState { pools: Some(listed), cordoned, ..ClusterState::default() };
    let round = Round { pools: &pools, schedules: &[], only: None, now: Timestamp::now() };
    let outcomes = round.act(&survey).await;
    // The caller has only seconds, and may need them for another try.
    let _ =
        tokio::time::timeout(TIME_FOR_EVENTS, EventRecorder::new(client).record(&outcomes)).await;
    let is_done = |Outcome { work, .. }: &Outcome| work.left.is_empty() && work.failures.is_empty();
    Ok(has_seen_all && outcomes.iter().all(is_done))
}
