//! Plans one round of pacing: reads the cluster's state, and returns the writes to make to pods.
//!
//! A node has `maxStartingPerNode` *start slots*, and a pod holds one while it starts. A pod's *patience* is how long
//! it may wait for a slot once a node has room for it. To *release* a pod is to remove its scheduling gate, and to
//! *mark* it is to set the `Unschedulable` condition that autoscalers act on.
//!
//! A round goes through these modules in order:
//!
//! 1. [`nodes`] counts each node's free resources and starting pods, and ranks the nodes for packing.
//! 2. [`queue`] works out how long each gated pod may wait, and [`order`] sorts the queue.
//! 3. [`released`] charges the pods that are ungated but not yet bound to the nodes they will probably land on.
//! 4. [`assign`] picks each pod's node: the first in packing order on which it would start within its patience.
//! 5. [`take_back`] unblocks the pods that fit nowhere only because of jobpack's raised requests or usage estimates.
//! 6. [`windows`] picks out the pods without room that can wait for running jobs to end, and so need no new node.
//! 7. [`starts`] releases each assigned pod once its node has a free start slot, or its patience has run out.
//! 8. [`no_room`] releases a few of the pods without room, so that they wait in the scheduler's queue instead.
//! 9. [`scale_up`] shows the rest to the autoscalers, and reserves room for the assigned pods that are still gated.
//! 10. [`waiting`] writes on each pod that is still gated why it waits.
//!
//! No assignment is kept in memory between rounds. Each round starts from where the scheduler has really put the pods.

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
    let resized = take_back::unblock_pods(&queue, &mut assignment, &nodes, state, now, &mut plan);
    let assign::Assignment { mut assigned, mut without_room, room_left } = assignment;
    let changes = (assigned.iter().map(|it| (it.pod, true)))
        .chain(without_room.iter().map(|pod| (*pod, false)))
        .filter(|(pod, has_room)| pod.room_since.is_some() != *has_room);
    plan.room_changes.extend(changes.map(|(pod, has_room)| (pod.uid.clone(), has_room)));

    let held = windows::hold(&mut without_room, &assigned, &nodes, &room_left, &run_times, now);
    // This comes before the releases, because it finds the nodes on which a pod near its deadline needs room.
    let demand = scale_up::Demand::of(&without_room, &nodes, &room_left, now);
    starts::release(&mut assigned, &mut nodes, &demand.is_in_a_hurry, now, &mut plan);
    no_room::send_to_scheduler(&mut without_room, at_the_scheduler, &mut nodes, now, &mut plan);
    demand.show(&without_room, &assigned, &held, &nodes, now, &mut plan);

    let waiting = (queue.set_aside.iter().map(|(pod, reason)| (pod, *reason)))
        .chain(without_room.iter().map(|pod| (*pod, WaitReason::Node)))
        .chain(assigned.iter().map(|it| (it.pod, WaitReason::Start)))
        .chain(resized.iter().map(|pod| (*pod, WaitReason::Start)))
        .chain(held.iter().map(|pod| (*pod, WaitReason::Window)));
    waiting::explain_and_dry_run(state, waiting, now, &mut plan);
    plan
}
