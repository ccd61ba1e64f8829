//! Releases pods with no plan and no controller: the overdue ones, or all.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job as JobKind;
use kube::Client;

use super::gated::{self, Target};
use super::{CallError, watch};
use crate::pace::{Job, Pod, Release, Settings};

const WRITES_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Swept {
    /// With our gate, before the sweep.
    pub found: usize,
    pub released: usize,
    /// They changed or went between the list and the write.
    pub missed: usize,
    pub failed: Vec<(Target, CallError)>,
}

pub async fn release_all(client: &Client) -> Result<Swept, CallError> {
    Ok(release(client, &gated::list(client).await?, |_| Some(Release::Manual)).await)
}

/// Those that have been overdue for `grace`.
pub async fn release_overdue(
    client: &Client,
    fallback: Settings,
    grace: Duration,
) -> Result<Swept, CallError> {
    let pods = gated::list(client).await?;
    let mut jobs = HashMap::new();
    if pods.iter().filter_map(Pod::gated).any(|ticket| ticket.job.is_some()) {
        // The other limits still hold without the Jobs' deadlines.
        match watch::list::<JobKind, _>(client, "", Job::read).await {
            Ok(listed) => jobs.extend(listed),
            Err(error) => tracing::warn!(%error, "Cannot read the deadlines of Jobs"),
        }
    }
    let moment = SystemTime::now() - grace;
    let overdue = |pod: &Pod| {
        let ticket = pod.gated()?;
        let job = ticket.job.as_deref().and_then(|job| jobs.get(job)).copied();
        ticket.overdue(job, fallback, moment)
    };
    Ok(release(client, &pods, overdue).await)
}

async fn release(client: &Client, pods: &[Pod], why: impl Fn(&Pod) -> Option<Release>) -> Swept {
    let due: Vec<_> = pods.iter().filter_map(|pod| Target::of(client, pod).zip(why(pod))).collect();
    let writes = stream::iter(due).map(|(target, why)| async move {
        let result = target.ungate(why).await;
        (target, result)
    });
    let mut writes = writes.buffer_unordered(WRITES_AT_ONCE);
    let mut swept = Swept { found: pods.len(), ..Swept::default() };
    while let Some((target, result)) = writes.next().await {
        match result {
            Ok(()) => swept.released += 1,
            Err(error) if error.is_outdated() => swept.missed += 1,
            Err(error) => swept.failed.push((target, error)),
        }
    }
    swept
}
