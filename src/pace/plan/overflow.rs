//! The pods that have no seat: they preempt, or they become demand that autoscalers can see.

use std::collections::{HashMap, HashSet};

use super::board::{Board, Ledger, Seat};
use super::queue::{Sorted, Waiter};
use super::starts::Seated;
use super::{Order, Plan, Release};
use crate::pace::Placeholder;
use crate::pace::pod::Ceiling;
use crate::scheduling::Resources;

/// A pod and its shape.
type Unseated<'q, 'a> = (&'q Waiter<'a>, usize);

pub fn handle(
    board: &Board<'_>,
    sorted: &Sorted<'_>,
    ledger: Ledger<'_>,
    (seated, unseated): (&[Seated<'_, '_>], &[Unseated<'_, '_>]),
    plan: &mut Plan,
) {
    if unseated.is_empty() {
        return;
    }
    let mut spare = ledger.free;
    let mut placeholders = Placeholders::new(board, sorted);
    let mut victims = Victims::new(board, sorted, unseated[0].0.pod.priority);
    for &(index, number) in &board.homeless {
        victims.make_room(&sorted.loose[index], number, &mut spare);
    }
    let mut searched = vec![0; board.shapes.len()];
    let mut lacking_shapes = HashSet::new();
    let mut marks = Vec::new();
    for &(waiter, number) in unseated {
        let (shape, cursor) = (&board.shapes[number], &mut searched[number]);
        if let Some(ceiling) = &waiter.ticket.ceiling
            && let Some(seat) = shape.first(cursor, |seat| spare[seat.room].covers(shape.requests))
        {
            spare[seat.room].subtract(shape.requests);
            placeholders.add(waiter, ceiling, seat.room);
            marks.push((waiter, false));
        } else if !waiter.is_busy && victims.make_room(waiter, number, &mut spare) {
            plan.steps.push(waiter.step(Order::Release { node: None, why: Release::Preempts }));
        } else {
            lacking_shapes.insert(number);
            marks.push((waiter, true));
        }
    }
    plan.census.for_a_node = marks.len();
    plan.placeholders = placeholders.all;

    // An autoscaler would give the seats of gated pods to those that lack one, unless it sees both.
    let mut is_contested = vec![false; board.rooms.len()];
    for shape in lacking_shapes.into_iter().map(|number| &board.shapes[number]) {
        for &Seat { room, .. } in shape.choices.iter() {
            is_contested[room] =
                is_contested[room] || board.rooms[room].node.allocatable.covers(shape.requests);
        }
    }
    marks.extend(seated.iter().map(|&(waiter, _, seat)| (waiter, is_contested[seat.room])));
    // A mark on a pod that fits does no harm, but for being counted on top of a placeholder.
    marks.retain(|(waiter, is_due)| {
        let ticket = waiter.ticket;
        let is_wrong = if *is_due {
            // Autoscalers pass over a pod whose release got only as far as its nomination.
            !ticket.is_marked || ticket.is_nominated
        } else {
            ticket.is_marked && !plan.placeholders.is_empty()
        };
        is_wrong && !waiter.is_busy
    });
    plan.steps.extend(marks.into_iter().map(|(waiter, is_due)| waiter.step(Order::Mark(is_due))));
}

/// Gathers the pods that only their ceiling keeps out into loads of one node each.
struct Placeholders<'a> {
    all: Vec<Placeholder>,
    /// By node rules and ceiling: the one that is being filled.
    filling: HashMap<(&'a str, &'a Ceiling), usize>,
    /// What each node would offer if it were new. No placeholder may ask for more than exists.
    when_new: Vec<Resources>,
}

impl<'a> Placeholders<'a> {
    fn new(board: &Board<'_>, sorted: &Sorted<'_>) -> Self {
        let mut when_new: Vec<_> = board.rooms.iter().map(|r| r.node.allocatable.clone()).collect();
        for placed in sorted.placed.iter().filter(|placed| placed.pod.is_daemon) {
            if let Some(&room) = board.by_name.get(placed.node) {
                when_new[room].subtract(&placed.pod.requests);
            }
        }
        Self { all: Vec::new(), filling: HashMap::new(), when_new }
    }

    fn add(&mut self, waiter: &Waiter<'a>, ceiling: &'a Ceiling, room: usize) {
        let (placement, requests) = (&waiter.ticket.placement, &waiter.pod.requests);
        let mut number = 0;
        if let Some(index) = self.filling.get(&(&**placement, ceiling)) {
            let open = &mut self.all[*index];
            let mut together = open.requests.clone();
            together.add(requests);
            if open.vacancies > 0 && self.when_new[room].covers(&together) {
                (open.requests, open.pods, open.vacancies) =
                    (together, open.pods + 1, open.vacancies - 1);
                return;
            }
            number = open.number + 1;
        }
        self.filling.insert((placement, ceiling), self.all.len());
        let (placement, selector) = (placement.clone(), ceiling.selector.clone());
        let (requests, vacancies) = (requests.clone(), ceiling.most.saturating_sub(1));
        self.all.push(Placeholder { placement, selector, requests, pods: 1, vacancies, number });
    }
}

/// The room that pods of lower priority hold.
struct Victims<'b, 'a> {
    board: &'b Board<'a>,
    /// For each node, by priority.
    held: Vec<Vec<(i32, Resources)>>,
    lowest: i32,
    /// By shape and priority.
    searched: HashMap<(usize, i32), usize>,
}

impl<'b, 'a> Victims<'b, 'a> {
    fn new(board: &'b Board<'a>, sorted: &Sorted<'_>, highest_waiting: i32) -> Self {
        let (mut held, mut lowest) = (vec![Vec::new(); board.rooms.len()], i32::MAX);
        for placed in sorted.placed.iter().filter(|placed| placed.pod.priority < highest_waiting) {
            let Some(&room) = board.by_name.get(placed.node) else { continue };
            let (pod, held): (_, &mut Vec<(i32, Resources)>) = (placed.pod, &mut held[room]);
            lowest = lowest.min(pod.priority);
            match held.iter_mut().find(|(priority, _)| *priority == pod.priority) {
                Some((_, requests)) => requests.add(&pod.requests),
                None => held.push((pod.priority, pod.requests.clone())),
            }
        }
        Self { board, held, lowest, searched: HashMap::new() }
    }

    /// Takes the room if there would be any, so that one victim does not release a whole burst.
    fn make_room(&mut self, waiter: &Waiter<'_>, number: usize, spare: &mut [Resources]) -> bool {
        let (shape, priority) = (&self.board.shapes[number], waiter.pod.priority);
        if !waiter.ticket.may_preempt || priority <= self.lowest {
            return false;
        }
        let would_fit = |Seat { room, .. }| {
            let mut freed = spare[room].clone();
            let lower = self.held[room].iter().filter(|(held_at, _)| *held_at < priority);
            lower.for_each(|(_, requests)| freed.add(requests));
            freed.covers(shape.requests)
        };
        let seat = shape.first(self.searched.entry((number, priority)).or_default(), would_fit);
        seat.inspect(|seat| spare[seat.room].subtract(shape.requests)).is_some()
    }
}
