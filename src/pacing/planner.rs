//! One round of pacing: the state in, the steps out.
//!
//! A gated pod goes through these modules, from top to bottom:
//!
//! 1. [`nodes`] counts the room and the starts of each node, and ranks the nodes for packing.
//! 2. [`queue`] works out how long the pod may wait, and [`order`] gives it its place in the queue.
//! 3. [`assign`] picks its node: the first in packing order on which it would start within its patience.
//! 4. If it has one, [`starts`] releases it once that node has a free start slot, or its patience is over.
//! 5. If no node has room, [`take_back`] may find that jobpack is the cause. Or [`no_room`] may send it to wait in the scheduler's queue. Otherwise
//!    [`windows`] may hold it for room that falls free, or else [`scale_up`] shows it to the autoscalers.
//! 6. If it is still gated, [`waiting`] tells it why.
//!
//! Each round begins with where the scheduler has really put the pods.

mod assign;
mod candidates;
mod no_room;
mod nodes;
mod off_spot;
mod order;
mod queue;
mod queued_pod;
mod released;
mod room;
mod run_times;
mod scale_up;
mod starts;
mod take_back;
mod victims;
mod waiting;
mod windows;

use std::time::SystemTime;

use self::nodes::Nodes;
use self::queue::Queue;
use self::run_times::RunTimes;
use super::plan::Plan;
use super::{State, WaitReason};

pub fn make_plan(state: &State, now: SystemTime) -> Plan {
    let (mut plan, run_times) = (Plan::default(), RunTimes::of(state));
    let mut nodes = Nodes::new(state, &run_times, now, &mut plan);
    let queue = Queue::new(state, &nodes, &run_times, now, &mut plan);
    let at_the_scheduler = released::count(&queue.released, &mut nodes, state, now, &mut plan);

    let mut assignment = assign::to_nodes(&queue, &nodes, &run_times, now);
    let resized = take_back::give_up_bets(&queue, &mut assignment, &nodes, state, now, &mut plan);
    let assign::Assignment { mut assigned, mut without_room, room_left } = assignment;
    let changes = (assigned.iter().map(|it| (it.pod, true)))
        .chain(without_room.iter().map(|pod| (*pod, false)))
        .filter(|(pod, has_room)| pod.room_since.is_some() != *has_room);
    plan.room_changes.extend(changes.map(|(pod, has_room)| (pod.uid.clone(), has_room)));

    let held = windows::hold(&mut without_room, &assigned, &nodes, &room_left, &run_times, now);
    let demand = scale_up::Demand::of(&without_room, &nodes, &room_left, now);
    starts::release(&mut assigned, &mut nodes, &demand.is_in_a_hurry, now, &mut plan);
    no_room::send_to_scheduler(&mut without_room, at_the_scheduler, &mut nodes, now, &mut plan);
    demand.show(&without_room, &assigned, &held, &nodes, now, &mut plan);

    let waiting = (queue.aside.iter().map(|(pod, reason)| (pod, *reason)))
        .chain(without_room.iter().map(|pod| (*pod, WaitReason::Node)))
        .chain(assigned.iter().map(|it| (it.pod, WaitReason::Start)))
        .chain(resized.iter().map(|pod| (*pod, WaitReason::Start)))
        .chain(held.iter().map(|pod| (*pod, WaitReason::Window)));
    waiting::explain_and_dry_run(state, waiting, now, &mut plan);
    plan
}
