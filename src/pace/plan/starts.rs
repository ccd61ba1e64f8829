//! Gives the free starts of the nodes that have seats to the pods at the head of the queue.

use std::collections::HashMap;

use super::board::{Board, Seat};
use super::queue::Waiter;
use super::{Order, Plan, Release};
use crate::pace::pod::Model;

/// A pod, its shape and its seat.
pub type Seated<'q, 'a> = (&'q Waiter<'a>, usize, Seat);

/// Leaves in `seated` those that go on waiting.
pub fn hand_out(board: &mut Board<'_>, seated: &mut Vec<Seated<'_, '_>>, plan: &mut Plan) {
    let mut is_needed = vec![false; board.rooms.len()];
    seated.iter().for_each(|(.., seat)| is_needed[seat.room] = true);
    // Starts and room only shrink in a round, so no search looks at a node twice.
    let mut searched = HashMap::new();
    let mut unsteered = HashMap::new();

    seated.retain(|&(waiter, number, own)| {
        if waiter.is_busy {
            return true;
        }
        let shape = &board.shapes[number];
        let is_modelled = waiter.pod.model == Some(Model::Whole);
        let is_steered = is_modelled && !board.is_slowed;
        let fits = |seat: Seat| board.ledger.fits(shape, seat.room);
        let has_start = |seat: Seat| board.rooms[seat.room].starting < waiter.limit;
        let seat = if is_steered {
            // Any node that the burst needs anyway will do, if the pod likes it as well as its seat.
            let will_do = |seat: Seat| {
                seat.tier == own.tier && is_needed[seat.room] && has_start(seat) && fits(seat)
            };
            Some(own).filter(|own| will_do(*own)).or_else(|| {
                shape.first(searched.entry((number, waiter.limit, own.tier)).or_default(), will_do)
            })
        } else {
            // It and all its like that are on their way could land on one node, likely the fullest.
            let (busiest, cursor) = unsteered.entry(number).or_insert_with(|| {
                let open = shape.choices.iter().filter(|seat| fits(**seat));
                (open.map(|seat| board.rooms[seat.room].unsteered).max().unwrap_or_default(), 0)
            });
            let is_within_limit = board.unsteered + *busiest < waiter.limit;
            shape.first(cursor, fits).filter(|seat| is_within_limit && has_start(*seat))
        };
        let Some(Seat { room, .. }) = seat else { return true };
        board.ledger.take(waiter.pod, room);
        board.rooms[room].starting += 1;
        board.unsteered += usize::from(!is_steered);
        let node = is_modelled.then(|| board.rooms[room].node.name.clone());
        let why = if is_modelled { Release::Nominated } else { Release::Unmodelled };
        plan.steps.push(waiter.step(Order::Release { node, why }));
        false
    });
    plan.census.for_a_start += seated.len();
}
