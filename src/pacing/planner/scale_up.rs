//! Shows autoscalers the pods that need new nodes, and shows the scheduler which room is taken.
//!
//! Autoscalers and the scheduler both ignore a gated pod. Autoscalers notice it once it is marked `Unschedulable`. The
//! scheduler keeps room for it once it has a nominated node, but Karpenter then skips it. So a pod is normally either
//! marked or nominated.
//!
//! Karpenter 1.14.1 and Cluster Autoscaler 1.34.5 were each seen to do this on their kwok providers, and to add
//! a node for a placeholder. The test suite does not repeat that check.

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

/// Each placeholder is an object in the API server, so a huge burst gets only this many at a time.
const MOST_PLACEHOLDERS: usize = 1000;

/// When a pod without room is this close to its deadline, the pods ahead of it stop waiting for start slots, so that
/// they finish and free their room sooner.
const DEADLINE_IS_NEAR: Duration = Duration::from_mins(2);

/// The placeholders that are numbered together: by their node rules, their cap and, if each is for one pod, its size.
type Kind<'a> = (Box<str>, Option<&'a PodsPerNodeCap>, Option<Resources>);

#[derive(Default)]
pub struct Demand<'a> {
    /// Autoscalers would add a second node for these pods, or the wrong kind, so only placeholders ask.
    unmarked: HashSet<&'a Uid>,
    placeholders: Vec<Placeholder>,
    /// The index of the placeholder that is being filled.
    filling: HashMap<Kind<'a>, usize>,
    /// By node. An autoscaler would count the room of its assigned pods as free for the marked ones.
    is_contested: Vec<bool>,
    /// By node, whether a pod near its deadline waits for room there. If so, the pods assigned to that node are
    /// released without waiting for a start slot.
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
            let is_in_a_hurry = pod.limits.deadline.is_some_and(|it| it < now + DEADLINE_IS_NEAR);
            let is_blocked_only_by_jobpack =
                |node: usize| free[node].covers(requests) && !room_left.admits(pod.pod, node);
            if let Some(node) = cursors.first(&pod.group, is_blocked_only_by_jobpack) {
                free[node].subtract(requests);
                demand.add_to_placeholder(pod, Some(&nodes.all[node].when_empty));
                // An autoscaler sees this room as free. Unless this pod is marked and fills it, the autoscaler
                // would count it for another marked pod, and add too few nodes.
                if pod.preferred_node_rules.is_some() || !room_left.fits(pod.pod, requests, node) {
                    demand.unmarked.insert(pod.uid);
                }
                continue;
            }
            if pod.preferred_node_rules.is_some() && demand.placeholders.len() < MOST_PLACEHOLDERS {
                demand.add_to_placeholder(pod, None);
                demand.unmarked.insert(pod.uid);
            }
            if pod.insists_on_its_preference() {
                // A marked pod, whether this one or one that holds its room, could bring any kind of node.
                demand.unmarked.insert(pod.uid);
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

    /// With `node`, the pod shares a placeholder that asks for a whole node like that. Without, it gets its own.
    fn add_to_placeholder(&mut self, pod: &QueuedPod<'a>, node: Option<&Resources>) {
        let placement =
            Box::<str>::from(pod.preferred_node_rules.as_deref().unwrap_or(&pod.unbound.placement));
        let (cap, requests) = (pod.unbound.cap.as_ref(), pod.pod.footprint());
        let key = (placement.clone(), cap, node.is_none().then(|| requests.clone()));
        let mut number = 0;
        if let Some(index) = self.filling.get(&key) {
            let open = &mut self.placeholders[*index];
            let mut together = open.requests.clone();
            together.add(&requests);
            if open.vacancies > 0 && node.is_some_and(|node| node.covers(&together)) {
                (open.requests, open.pods, open.vacancies) =
                    (together, open.pods + 1, open.vacancies - 1);
                return;
            }
            number = open.number + 1;
        }
        let fills = match (node, cap) {
            (None, _) => Fills::Nothing,
            (Some(_), Some(cap)) => Fills::Cap(cap.selector.clone()),
            (Some(node), None) => Fills::Cpu(node.get(Resource::Cpu)),
        };
        self.filling.insert(key, self.placeholders.len());
        let vacancies = cap.map_or(u32::MAX, |it| it.most.saturating_sub(1));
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
                    .filter(|_| !pod.is_write_blocked && !pod.tracked.is_unmarkable())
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
            write(pod, mark(pod, !self.unmarked.contains(pod.uid), WaitReason::Node));
        }
        for &Assigned { pod, node } in assigned {
            let name = nodes.all[node].node.name();
            // An urgent pod could miss its deadline if it lost its room, so it gets a reservation even on a contested
            // node. Cluster Autoscaler still counts it as long as it is marked.
            let keeps_room =
                pod.unbound.is_marked && pod.limits.is_urgent(now) && should_reserve(pod, now);
            let order = if self.is_contested[node] && !keeps_room {
                mark(pod, true, WaitReason::Start)
            } else if pod.unbound.is_marked && !self.placeholders.is_empty() && !keeps_room {
                // A leftover mark on a pod that fits is usually harmless. But while there are placeholders, an
                // autoscaler would count the pod on top of them, so remove the mark.
                mark(pod, false, WaitReason::Start)
            } else {
                let is_due =
                    pod.unbound.nominated.as_deref() != Some(name) && should_reserve(pod, now);
                is_due.then(|| PodWrite::Reserve(name.into()))
            };
            write(pod, order);
        }
        plan.placeholders = self.placeholders;
    }
}

/// Without a reservation, pods that have no gate could take the room for which the pod is queueing.
fn should_reserve(pod: &QueuedPod<'_>, now: SystemTime) -> bool {
    let has_queued = pod.room_since.is_some_and(|since| now >= since + RESERVE_AFTER);
    pod.unbound.nominated.is_some()
        || pod.follows_nomination
            && pod.unbound.chooser == NodeChooser::Plan
            && (has_queued || pod.limits.is_urgent(now))
}
