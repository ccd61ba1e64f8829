//! Unblocks the pods that would have a node but for jobpack: because it raised their requests, raised other pods'
//! requests, or expects pods to use more than they request. These precautions are dropped once the wait that they cause
//! would do more harm than the overload that they prevent.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::assign::{Assigned, Assignment};
use super::candidates::Cursors;
use super::nodes::Nodes;
use super::queue::Queue;
use super::queued_pod::QueuedPod;
use super::released::RETRY_TAKES;
use super::room::Room;
use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;
use crate::pacing::plan::{Plan, PodWrite, Step};
use crate::pacing::{ReleaseReason, Resize, State};

/// A job that takes any idle core needs no more than this share of a node.
const ENOUGH_OF_A_NODE: f64 = 0.75;
/// Nothing is known of how long a pod with no gate can wait.
const WAIT_WITHOUT_A_GATE: Duration = Duration::from_secs(30);

/// Moves the pods that can have a node after all from `without_room` to the end of `assigned`. Also removes from
/// `without_room`, and returns, the pods whose raised requests must first be resized back.
pub fn unblock_pods<'q, 'a>(
    queue: &'q Queue<'a>,
    Assignment { assigned, without_room, room_left }: &mut Assignment<'q, 'a>,
    nodes: &Nodes<'a>,
    state: &State,
    now: SystemTime,
    plan: &mut Plan,
) -> Vec<&'q QueuedPod<'a>> {
    let cursors = [(); 4].map(|()| Cursors::new(queue.groups));
    let mut unblocker = Unblocker {
        nodes,
        room: room_left,
        state,
        now,
        cursors,
        groups: HashMap::default(),
        raises: None,
        overestimates: None,
    };
    for pod in queue.released.iter().filter(|it| it.pod.is_refused()) {
        // The scheduler knows of something that ties the pod to other nodes than those with room.
        let is_refused_despite_room =
            pod.room_since.is_some_and(|since| now >= since + RETRY_TAKES);
        if is_refused_despite_room
            || pod.room_since.is_none()
                && unblocker.try_to_unblock(pod, plan) != Verdict::KeepWaiting
        {
            take_back(pod, plan);
        }
    }
    let mut resized = Vec::new();
    without_room.retain(|&pod| {
        let is_held = !pod.window_left.is_zero() || queue.has_refused_equivalents(pod);
        if is_held {
            return true;
        }
        let node = match unblocker.try_to_unblock(pod, plan) {
            Verdict::KeepWaiting => return true,
            Verdict::FitsOn(node) => Some(node),
            Verdict::UndoRaise => None,
        };
        if take_back(pod, plan) {
            resized.push(pod);
            return false;
        }
        assigned.extend(node.map(|node| Assigned { pod, node }));
        node.is_none()
    });
    resized
}

/// Plans a resize that undoes jobpack's raise of the pod's requests, unless writes to the pod are blocked. Returns
/// whether there is a raise to undo.
pub fn take_back(pod: &QueuedPod<'_>, plan: &mut Plan) -> bool {
    let is_raised = pod.pod.is_raised() && !pod.tracked.has_tried(&Resize::TakeBack);
    plan.steps.extend(
        (is_raised && !pod.is_write_blocked).then(|| pod.step(PodWrite::Resize(Resize::TakeBack))),
    );
    is_raised
}

#[derive(PartialEq)]
enum Verdict {
    /// The pod is better off waiting as it is.
    KeepWaiting,
    /// This node has room for the pod now, once any raise of its own requests is undone.
    FitsOn(usize),
    /// No node has room yet, but undo the pod's raise if it has one. Either other pods are being shrunk to make room
    /// for it, or no node has come for it at its raised size.
    UndoRaise,
}

struct Unblocker<'j, 'a> {
    nodes: &'j Nodes<'a>,
    room: &'j mut Room<'a>,
    state: &'j State,
    now: SystemTime,
    /// One for each of four searches: free room by requests; the same with enough left by usage; room that undoing
    /// raises would free; and the same with enough left by usage.
    cursors: [Cursors; 4],
    groups: HashMap<usize, Outlook>,
    /// Seldom needed.
    raises: Option<Raises>,
    /// By node, by how much more its pods are counted than they need now.
    overestimates: Option<Vec<Resources>>,
}

/// By node, the room that each raise holds, and the step that takes it back unless that is under way.
type Raises = HashMap<usize, Vec<(Option<Step>, Resources)>>;

#[derive(Clone, Copy)]
struct Outlook {
    /// No node that is there could ever hold such a pod.
    fits_no_existing_node: bool,
    /// On any node that it may use.
    last_end: Option<SystemTime>,
}

impl Unblocker<'_, '_> {
    /// Decides whether the pod has waited long enough for jobpack to drop its precautions. This may book room for the
    /// pod, and may plan resizes that undo the raises of running pods.
    fn try_to_unblock(&mut self, pod: &QueuedPod<'_>, plan: &mut Plan) -> Verdict {
        let (now, created) = (self.now, pod.unbound.created);
        let can_still_wait = match pod.unbound.is_paced {
            true => now < pod.limits.end_of(pod.limits.patience, created),
            false => now < created + WAIT_WITHOUT_A_GATE,
        };
        if can_still_wait {
            return Verdict::KeepWaiting;
        }
        let Outlook { fits_no_existing_node, last_end } = self.outlook(pod);
        let has_stalled = last_end.is_none_or(|end| now >= end + pod.settings.max_wait());
        let is_out_of_time = match pod.overdue(now) {
            // An unpaced pod that is still pending after its start limit probably lacks something other than room, so
            // stop treating it as out of time.
            overdue if !pod.unbound.is_paced && !pod.pod.is_raised() => overdue.is_none(),
            overdue => overdue.is_some_and(|why| why == ReleaseReason::Deadline || has_stalled),
        };
        let is_resizable = !pod.tracked.has_tried(&Resize::TakeBack);
        let requests = if is_resizable { pod.pod.least_requests() } else { &pod.pod.requests };
        // Until it is out of time, it takes only a node that has enough left for what it needs.
        let takes_any_room = is_out_of_time || fits_no_existing_node;
        let need = (!takes_any_room).then(|| self.state.known_use.needed_now(pod.pod, None, now));
        if let Some(node) = self.node_with_room(pod, requests, need.as_ref()) {
            self.take(pod, requests, need.as_ref(), node);
            return Verdict::FitsOn(node);
        }
        // The pool that it was sized for may be gone or unable to grow, while one of smaller nodes could.
        let [own, raised] = [requests, &pod.pod.requests].map(|it| it.get(Resource::Cpu));
        let rules_out_nodes =
            fits_no_existing_node || self.state.node_sizes.range(own..raised).next().is_some();
        let has_waited_for_a_new_node = now
            >= pod.limits.held_until + pod.settings.node_lead_time()
            || pod.overdue(now) == Some(ReleaseReason::Deadline);
        let gets_no_node = rules_out_nodes && has_waited_for_a_new_node;
        // A pod that needs more than half of its raised CPU also benefits from its neighbours' raises. So leave those
        // in place and wait for a new node, until the pod is out of time.
        let needs_its_raise = |need: &Resources| {
            pod.pod.is_raised() && 2.0 * need.get(Resource::Cpu).units() > raised.units()
        };
        let is_cleared = match (is_out_of_time, need) {
            (true, _) => self.clear_room(pod, requests, None, plan),
            (false, Some(need)) if !needs_its_raise(&need) => {
                self.clear_room(pod, requests, Some(&need), plan)
            }
            (false, _) => false,
        };
        if is_cleared || gets_no_node { Verdict::UndoRaise } else { Verdict::KeepWaiting }
    }

    fn node_with_room(
        &mut self,
        pod: &QueuedPod<'_>,
        requests: &Resources,
        need: Option<&Resources>,
    ) -> Option<usize> {
        let (room, [any, enough, ..]) = (&*self.room, &mut self.cursors);
        let fits = |node: &usize| room.fits(pod.pod, requests, *node);
        let Some(need) = need else {
            let candidates =
                any.candidates_from(&pod.group, |node| fits(&node)).iter().map(|it| it.node);
            return candidates.filter(fits).min_by(|a, b| room.load(*a).total_cmp(&room.load(*b)));
        };
        let over = self
            .overestimates
            .get_or_insert_with(|| overestimates(self.state, self.nodes, self.now));
        enough.first(&pod.group, |node| {
            fits(&node) && has_enough(pod, need, room, &over[node], self.nodes, node)
        })
    }

    fn take(
        &mut self,
        pod: &QueuedPod<'_>,
        requests: &Resources,
        need: Option<&Resources>,
        node: usize,
    ) {
        self.room.take_with(pod.pod, requests, node);
        if let Some((over, need)) = self.overestimates.as_mut().zip(need) {
            over[node].add(&Resources::of(pod.pod.expected_use().amounts()));
            over[node].subtract(need);
        }
    }

    fn outlook(&mut self, pod: &QueuedPod<'_>) -> Outlook {
        *self.groups.entry(pod.group.number).or_insert_with(|| {
            let nodes = || pod.group.nodes().map(|node| &self.nodes.all[node]);
            Outlook {
                fits_no_existing_node: !nodes()
                    .any(|it| it.after_jobs.covers(&pod.pod.footprint())),
                last_end: nodes()
                    .filter_map(|it| self.state.last_ends.get(it.node.name()))
                    .max()
                    .copied(),
            }
        })
    }

    /// Takes back the raises of a node's running pods, if that makes room for these requests.
    fn clear_room(
        &mut self,
        pod: &QueuedPod<'_>,
        requests: &Resources,
        need: Option<&Resources>,
        plan: &mut Plan,
    ) -> bool {
        let raises =
            self.raises.get_or_insert_with(|| raises_by_node(self.state, self.nodes, self.now));
        let could_fit = |node: usize| {
            let mut free = self.room.free[node].clone();
            raises.get(&node).into_iter().flatten().for_each(|(_, raise)| free.add(raise));
            let by_use = need.zip(self.overestimates.as_ref());
            !self.room.free[node].covers(requests)
                && free.covers(requests)
                && by_use.is_none_or(|(need, over)| {
                    has_enough(pod, need, self.room, &over[node], self.nodes, node)
                })
        };
        let Some(node) = self.cursors[2 + usize::from(need.is_some())].first(&pod.group, could_fit)
        else {
            return false;
        };
        while !self.room.free[node].covers(requests)
            && let Some((step, raise)) = raises.get_mut(&node).and_then(Vec::pop)
        {
            self.room.free[node].add(&raise);
            plan.steps.extend(step);
        }
        self.take(pod, requests, need, node);
        true
    }
}

fn has_enough(
    pod: &QueuedPod<'_>,
    need: &Resources,
    room: &Room<'_>,
    overestimate: &Resources,
    nodes: &Nodes<'_>,
    node: usize,
) -> bool {
    let mut left = room.unused[node].clone();
    left.add(overestimate);
    let most_cores = nodes.all[node].when_empty.get(Resource::Cpu).units() * ENOUGH_OF_A_NODE;
    Resource::ALL.into_iter().zip([most_cores, f64::INFINITY]).all(|(it, most)| {
        left.get(it).units()
            >= need.get(it).units().min(most) + room.reserve_with(pod.pod, node, it).units()
    })
}

fn overestimates(state: &State, nodes: &Nodes<'_>, now: SystemTime) -> Vec<Resources> {
    let mut by_node = vec![Resources::default(); nodes.all.len()];
    for tracked in state.pods.values().filter(|it| it.pod.run.is_some()) {
        if let Some(node) = tracked.pod.node().and_then(|name| nodes.by_name.get(name)) {
            by_node[*node].add(&Resources::of(tracked.pod.expected_use().amounts()));
            by_node[*node].subtract(&state.known_use.needed_now(&tracked.pod, tracked.sample, now));
        }
    }
    by_node
}

fn raises_by_node(state: &State, nodes: &Nodes<'_>, now: SystemTime) -> Raises {
    let mut raises = Raises::default();
    let raised = state.pods.iter().filter(|(_, it)| {
        it.pod.is_raised() && !it.has_tried(&Resize::TakeBack) && it.pod.kill.is_none()
    });
    for (uid, tracked) in raised {
        let Some(node) = tracked.pod.node().and_then(|name| nodes.by_name.get(name)) else {
            continue;
        };
        let mut raise = tracked.pod.requests.clone();
        raise.subtract(tracked.pod.least_requests());
        let step = Step { pod: uid.clone(), order: PodWrite::Resize(Resize::TakeBack) };
        raises
            .entry(*node)
            .or_default()
            .push((tracked.current_write(now).is_none().then_some(step), raise));
    }
    raises
}
