//! Shows autoscalers the pods that need new nodes, and shows the scheduler which room is taken.
//!
//! Both ignore a gated pod. To autoscalers it shows once it is marked `Unschedulable`. To the scheduler it
//! shows once it is nominated to a node, but Karpenter then passes over it. So a pod gets one or the other.

use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};

use super::assign::Assigned;
use super::candidates::Cursors;
use super::nodes::Nodes;
use super::queued_pod::QueuedPod;
use super::room::Room;
use crate::k8s::object::Uid;
use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;
use crate::pacing::placeholder::Fills;
use crate::pacing::plan::{Plan, PodWrite};
use crate::pacing::pod::{NodeChooser, PodsPerNodeCap};
use crate::pacing::{Placeholder, WaitReason};

/// A pod keeps to its reserved node. Until then, the pods of a burst can still be sorted by run time.
const RESERVE_AFTER: Duration = Duration::from_secs(5);

/// This close to a pod's deadline, the time that others spend queueing could be its end.
const HURRY: Duration = Duration::from_mins(2);

#[derive(Default)]
pub struct Demand<'a> {
    /// The pods whose requests fit a node. Autoscalers would add none for them, so placeholders ask instead.
    fit_by_requests: HashSet<&'a Uid>,
    placeholders: Vec<Placeholder>,
    /// By node rules and cap: the placeholder that is being filled.
    filling: HashMap<(&'a str, Option<&'a PodsPerNodeCap>), usize>,
    /// By node. An autoscaler would count the room of its assigned pods as free for the marked ones.
    is_contested: Vec<bool>,
    /// By node. A pod that is about to be given up on waits for its room, so no start there may be put off.
    pub is_in_a_hurry: Vec<bool>,
}

impl<'a> Demand<'a> {
    pub fn of(
        without_room: &[&QueuedPod<'a>],
        nodes: &Nodes<'_>,
        room_left: &Room<'_>,
        now: SystemTime,
    ) -> Self {
        let none = vec![false; nodes.all.len()];
        let mut demand =
            Self { is_contested: none.clone(), is_in_a_hurry: none, ..Self::default() };
        let Some(groups) = without_room.iter().map(|pod| pod.group.number + 1).max() else {
            return demand;
        };
        let (mut free, mut cursors, mut seen) =
            (room_left.free.clone(), Cursors::new(groups), HashSet::default());
        for pod in without_room {
            let requests = &pod.pod.requests;
            let is_in_a_hurry = pod.limits.deadline.is_some_and(|it| it < now + HURRY);
            let is_ours =
                |node: usize| free[node].covers(requests) && !room_left.admits(pod.pod, node);
            if let Some(node) = cursors.first(&pod.group, is_ours) {
                free[node].subtract(requests);
                demand.add_to_placeholder(pod, &nodes.all[node].when_empty);
            } else if seen.insert((pod.group.number, is_in_a_hurry)) {
                let is_large_enough =
                    |it: &usize| nodes.all[*it].node.allocatable().covers(requests);
                for node in pod.group.nodes().filter(is_large_enough) {
                    demand.is_contested[node] = true;
                    demand.is_in_a_hurry[node] |= is_in_a_hurry;
                }
            }
        }
        demand
    }

    /// No placeholder may ask for more than a new node of that kind would offer.
    fn add_to_placeholder(&mut self, pod: &QueuedPod<'a>, node: &Resources) {
        self.fit_by_requests.insert(pod.uid);
        let (placement, cap, requests) =
            (&pod.unbound.placement, pod.unbound.cap.as_ref(), &pod.pod.footprint());
        let mut number = 0;
        if let Some(index) = self.filling.get(&(&**placement, cap)) {
            let open = &mut self.placeholders[*index];
            let mut together = open.requests.clone();
            together.add(requests);
            if open.vacancies > 0 && node.covers(&together) {
                (open.requests, open.pods, open.vacancies) =
                    (together, open.pods + 1, open.vacancies - 1);
                return;
            }
            number = open.number + 1;
        }
        self.filling.insert((placement, cap), self.placeholders.len());
        let fills = cap.map_or_else(
            || Fills::Cpu(node.get(Resource::Cpu)),
            |it| Fills::Cap(it.selector.clone()),
        );
        let placement = placement.clone();
        let (requests, vacancies) =
            (requests.clone(), cap.map_or(u32::MAX, |it| it.most.saturating_sub(1)));
        self.placeholders.push(Placeholder {
            placement,
            fills,
            requests,
            pods: 1,
            vacancies,
            number,
        });
    }

    /// Writes to the pods that stay gated, where they do not say the right thing yet.
    pub fn show(
        self,
        without_room: &[&QueuedPod<'_>],
        assigned: &[Assigned<'_, '_>],
        held: &[&QueuedPod<'_>],
        nodes: &Nodes<'_>,
        now: SystemTime,
        plan: &mut Plan,
    ) {
        let mut write = |pod: &QueuedPod<'_>, order: Option<PodWrite>| {
            plan.steps.extend(
                order
                    .filter(|_| !pod.is_busy && !pod.tracked.is_unmarkable())
                    .map(|it| pod.step(it)),
            );
        };
        let mark = |pod: &QueuedPod<'_>, is_unschedulable, wait| {
            // What it was told of its start no longer holds once it has lost its room.
            let names_a_wrong_time = pod.unbound.reported == Some(WaitReason::Start)
                && wait != WaitReason::Start
                || pod.unbound.reported == Some(WaitReason::Window) && wait == WaitReason::Node;
            (pod.unbound.is_marked != is_unschedulable
                || pod.unbound.nominated.is_some()
                || names_a_wrong_time)
                .then(|| PodWrite::Mark(pod.condition(is_unschedulable, wait, now)))
        };
        for pod in held {
            write(pod, mark(pod, false, WaitReason::Window));
        }
        for pod in without_room {
            write(pod, mark(pod, !self.fit_by_requests.contains(pod.uid), WaitReason::Node));
        }
        for &Assigned { pod, node } in assigned {
            let name = nodes.all[node].node.name();
            // To lose its room could be the end of an urgent pod. Cluster Autoscaler still counts it, if it is marked.
            let keeps_room =
                pod.unbound.is_marked && pod.limits.is_urgent(now) && is_to_reserve(pod, now);
            let order = if self.is_contested[node] && !keeps_room {
                mark(pod, true, WaitReason::Start)
            } else if pod.unbound.is_marked && !self.placeholders.is_empty() && !keeps_room {
                // A mark on a pod that fits does no harm, but for being counted on top of a placeholder.
                mark(pod, false, WaitReason::Start)
            } else {
                let is_due =
                    pod.unbound.nominated.as_deref() != Some(name) && is_to_reserve(pod, now);
                is_due.then(|| PodWrite::Reserve(name.into()))
            };
            write(pod, order);
        }
        plan.placeholders = self.placeholders;
    }
}

/// Without a reservation, pods that have no gate could take the room for which the pod is queueing.
fn is_to_reserve(pod: &QueuedPod<'_>, now: SystemTime) -> bool {
    let has_queued = pod.room_since.is_some_and(|since| now >= since + RESERVE_AFTER);
    pod.unbound.nominated.is_some()
        || pod.follows_nomination
            && pod.unbound.chooser == NodeChooser::Plan
            && (has_queued || pod.limits.is_urgent(now))
}
