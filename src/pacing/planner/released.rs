//! The pods whose gates are gone and that have no node yet. Each takes room and a start slot where it is
//! likeliest to land.

use std::time::{Duration, SystemTime};

use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use crate::pacing::plan::{Plan, PodWrite};
use crate::pacing::pod::RuleCoverage;
use crate::pacing::release::ReleaseReason;
use crate::pacing::{Stage, State};

/// The scheduler takes milliseconds to choose a node. After this, a pod with a claim has got one and waits
/// for its volume there, or else its claim is missing.
const CHOOSING_TAKES: Duration = Duration::from_secs(2);
/// The scheduler tries a pod again at most 10 s after room has come. If it has not by this time, the pod
/// has a reason not to go there that the plan cannot see.
pub const RETRY_TAKES: Duration = Duration::from_secs(15);

/// Charges each released pod to the node that it will probably land on. Returns the pods that wait in the scheduler's
/// queue with no usable nomination.
pub fn count<'q, 'a>(
    released: &'q [QueuedPod<'a>],
    nodes: &mut Nodes<'a>,
    state: &State,
    now: SystemTime,
    plan: &mut Plan,
) -> Vec<AtTheScheduler<'q, 'a>> {
    let mut at_the_scheduler = Vec::new();
    for pod in released {
        let nominated = pod.unbound.nominated.as_deref().filter(|_| pod.pod.stage != Stage::Gated);
        let nominated = nominated.or(pod.tracked.sent_to.as_deref());
        let nominated = nominated.and_then(|name| nodes.by_name.get(name).copied());
        if pod.unbound.is_paced
            && pod.pod.is_refused()
            && is_nomination_stale(pod, nominated, nodes)
        {
            plan.steps.extend((!pod.is_write_blocked).then(|| pod.step(PodWrite::Withdraw)));
        }
        // Packing makes the first node that has room the likeliest.
        let likeliest = |nodes: &Nodes<'_>, plan: &mut Plan| {
            let node =
                pod.group.nodes().find(|node| nodes.room.fits(pod.pod, &pod.pod.requests, *node));
            if pod.room_since.is_some() != node.is_some() {
                plan.room_changes.push((pod.uid.clone(), node.is_some()));
            }
            node
        };
        if pod.unbound.coverage == RuleCoverage::Foreign || pod.unbound.has_other_gate {
            likeliest(nodes, plan);
            nominated
                .into_iter()
                .filter(|_| pod.unbound.is_paced)
                .for_each(|node| nodes.room.take(pod.pod, node));
            continue;
        }
        let age = now.duration_since(pod.tracked.stage_since).unwrap_or_default();
        let allowed = if pod.unbound.has_claim { CHOOSING_TAKES } else { state.start_timeout };
        let is_stalled = pod.pod.stage != Stage::Gated && age > allowed;
        if let Some(node) = nominated.filter(|_| !pod.pod.is_refused()) {
            if is_stalled {
                nodes.room.take(pod.pod, node);
                nodes.all[node].starts.slow += 1;
            } else {
                nodes.start(pod.pod, node);
                nodes.unpredictable_pods += usize::from(!pod.follows_nomination);
            }
            continue;
        }

        let likeliest = likeliest(nodes, plan);
        let is_on_its_way = match pod.pod.is_refused() {
            true => {
                likeliest.is_some()
                    && pod.room_since.is_none_or(|since| now < since + RETRY_TAKES)
                    && pod.unbound.release.is_some_and(ReleaseReason::may_come_without_room)
            }
            false => !is_stalled,
        };
        nodes.unpredictable_pods += usize::from(is_on_its_way);
        match (likeliest.filter(|_| is_on_its_way), nominated) {
            (Some(node), _) => nodes.start(pod.pod, node),
            (None, Some(node)) => nodes.room.take(pod.pod, node),
            (None, None) => {}
        }
        at_the_scheduler.push(AtTheScheduler {
            pod,
            lacks_room: likeliest.is_none(),
            is_recent: pod.pod.stage == Stage::Gated || age <= state.start_timeout,
        });
    }
    at_the_scheduler
}

pub struct AtTheScheduler<'q, 'a> {
    pub pod: &'q QueuedPod<'a>,
    /// If not, the plan sees room for it.
    pub lacks_room: bool,
    /// It was released within the start timeout.
    pub is_recent: bool,
}

/// The scheduler clears a refused nomination only on its way to preempting, and a pod that has one is hidden
/// from autoscalers. Where there are victims, the nomination may be the scheduler's own.
fn is_nomination_stale(pod: &QueuedPod<'_>, node: Option<usize>, nodes: &Nodes<'_>) -> bool {
    let others = node.iter().flat_map(|node| &nodes.all[*node].pods);
    let has_victims = others.into_iter().any(|other| other.priority < pod.pod.priority);
    let was_ours = pod.unbound.release.is_some_and(ReleaseReason::comes_with_a_nomination);
    pod.unbound.nominated.is_some() && (!pod.unbound.may_preempt || was_ours && !has_victims)
}
