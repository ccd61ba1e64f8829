//! Releases pods with no plan and no controller.

use std::collections::{HashMap, HashSet};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kube::Client;

use super::gated::{self, PodWriter};
use crate::pacing::{Pod, ReleaseReason, Resize};
use crate::runtime::api::CallError;

const WRITES_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Swept {
    /// With our gate, before the sweep.
    pub found: usize,
    pub released: usize,
    /// They changed or went between the list and the write.
    pub missed: usize,
    pub failed: Vec<(PodWriter, CallError)>,
}

impl Swept {
    pub fn check(&self) -> anyhow::Result<()> {
        let Some((PodWriter { namespace, name, .. }, error)) = self.failed.first() else {
            return Ok(());
        };
        anyhow::bail!("{} failed, such as {namespace}/{name}: {error}", self.failed.len())
    }
}

pub async fn release_all(client: &Client, why: ReleaseReason) -> Result<Swept, CallError> {
    Ok(release(client, &gated::list(client, None).await?, why).await)
}

/// Namespaces take turns, and one where a write has hung gets no more, so that it holds up no other.
pub async fn release(client: &Client, pods: &[Pod], why: ReleaseReason) -> Swept {
    let mut turns = HashMap::<&str, usize>::new();
    let mut in_turn: Vec<_> = (pods.iter())
        .map(|pod| (*turns.entry(&pod.namespace).and_modify(|turn| *turn += 1).or_default(), pod))
        .collect();
    in_turn.sort_by_key(|(turn, _)| *turn);
    let targets = Vec::from_iter(
        in_turn.iter().filter_map(|(_, pod)| Some((PodWriter::of(client, pod)?, *pod))),
    );
    let (mut targets, mut writes) = (targets.into_iter(), FuturesUnordered::new());
    let (mut swept, mut hanging) =
        (Swept { found: pods.len(), ..Swept::default() }, HashSet::new());
    loop {
        let due = targets.by_ref().filter(|(target, _)| !hanging.contains(&target.namespace));
        writes.extend(due.take(WRITES_AT_ONCE - writes.len()).map(
            |(mut target, pod)| async move {
                // Nobody would take back a raise that keeps the pod from a node. It is released either way.
                let lacks_a_node = pod.is_raised() && pod.gated().is_some_and(|it| it.is_marked);
                if let Some(patch) =
                    lacks_a_node.then(|| pod.resize_patch(&Resize::TakeBack)).flatten()
                {
                    target.resize(&patch).await.ok();
                }
                let result = target.ungate(why).await;
                (target, result)
            },
        ));
        let Some((target, result)) = writes.next().await else { return swept };
        if result.as_ref().is_err_and(|error| !error.is_outdated() && !error.is_refusal()) {
            hanging.insert(target.namespace.clone());
        }
        match result {
            Ok(()) => swept.released += 1,
            Err(error) if error.is_outdated() => swept.missed += 1,
            Err(error) => swept.failed.push((target, error)),
        }
    }
}
