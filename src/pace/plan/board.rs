//! The nodes, the room that they have, and the order in which each kind of pod tries them.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::SystemTime;

use super::queue::{Progress, Sorted, Waiter};
use crate::pace::pod::{Ceiling, LabelSet, Model};
use crate::pace::{Node, Pod, State};
use crate::scheduling::{Placement, Resources, Tier};

pub struct Board<'a> {
    pub rooms: Vec<Room<'a>>,
    pub by_name: HashMap<&'a str, usize>,
    /// As the pods that have been released leave it.
    pub ledger: Ledger<'a>,
    pub shapes: Vec<Shape<'a>>,
    /// Whether nominations are being ignored.
    pub is_slowed: bool,
    /// Pods that are on their way to a node that cannot be foreseen.
    pub unsteered: usize,
    /// Those of them that fit nowhere, as indexes into the loose pods and `shapes`.
    pub homeless: Vec<(usize, usize)>,
    fullest_first: Vec<usize>,
    choices: HashMap<&'a str, Rc<[Seat]>>,
    shape_numbers: HashMap<(&'a str, &'a Resources, Option<&'a Ceiling>), usize>,
}

pub struct Room<'a> {
    pub node: &'a Node,
    pub starting: usize,
    /// Those of the starts that came here by the scheduler's own choice.
    pub unsteered: usize,
}

/// What is left on each node.
#[derive(Clone)]
pub struct Ledger<'a> {
    pub free: Vec<Resources>,
    /// For the labels of each ceiling, how many pods have them on each node.
    packed: Vec<(&'a LabelSet, Vec<u32>)>,
}

/// Pods that fit the same nodes alike.
pub struct Shape<'a> {
    /// The nodes that they may use, the best first.
    pub choices: Rc<[Seat]>,
    pub requests: &'a Resources,
    /// An index into the ledger's `packed`, and the most there may be.
    ceiling: Option<(usize, u32)>,
    /// Room only shrinks in a round, so the choices before this need no second look.
    first_unfilled: usize,
}

#[derive(Clone, Copy)]
pub struct Seat {
    pub room: usize,
    pub tier: Tier,
}

impl Shape<'_> {
    /// The best choice that will do. `cursor` moves past the others, which must never do again.
    pub fn first(&self, cursor: &mut usize, will_do: impl Fn(Seat) -> bool) -> Option<Seat> {
        *cursor += self.choices[*cursor..].iter().take_while(|seat| !will_do(**seat)).count();
        self.choices.get(*cursor).copied()
    }
}

impl Ledger<'_> {
    #[inline]
    pub fn fits(&self, shape: &Shape<'_>, room: usize) -> bool {
        self.free[room].covers(shape.requests)
            && shape.ceiling.is_none_or(|(group, most)| self.packed[group].1[room] < most)
    }

    pub fn take(&mut self, pod: &Pod, room: usize) {
        self.free[room].subtract(&pod.requests);
        for (labels, counts) in &mut self.packed {
            counts[room] += u32::from(pod.labels.includes(labels));
        }
    }
}

impl<'a> Board<'a> {
    pub fn new(state: &'a State, sorted: &Sorted<'a>, now: SystemTime) -> Self {
        let nodes: Vec<_> = state.nodes.values().collect();
        let mut packed: Vec<(&LabelSet, Vec<u32>)> = Vec::new();
        let waiters = sorted.queue.iter().chain(&sorted.loose);
        for ceiling in waiters.filter_map(|waiter| waiter.ticket.ceiling.as_ref()) {
            if !packed.iter().any(|(labels, _)| **labels == ceiling.labels) {
                packed.push((&ceiling.labels, vec![0; nodes.len()]));
            }
        }
        let free = nodes.iter().map(|node| node.allocatable.clone()).collect();
        let mut board = Self {
            by_name: nodes.iter().enumerate().map(|(room, node)| (&*node.name, room)).collect(),
            rooms: nodes.iter().map(|node| Room { node, starting: 0, unsteered: 0 }).collect(),
            ledger: Ledger { free, packed },
            shapes: Vec::new(),
            is_slowed: state.is_slowed(),
            unsteered: sorted.loose.len(),
            homeless: Vec::new(),
            fullest_first: Vec::new(),
            choices: HashMap::new(),
            shape_numbers: HashMap::new(),
        };
        board.count_placed(sorted);
        board.rank_nodes(state, now);
        // They will take room somewhere, and packing makes the fullest node the likeliest.
        let mut ledger = board.ledger.clone();
        for (index, waiter) in sorted.loose.iter().enumerate() {
            let shape = board.shape_of(waiter);
            match board.seat(shape, waiter, &mut ledger) {
                Some(seat) => board.rooms[seat.room].starting += 1,
                None => board.homeless.push((index, shape)),
            }
        }
        Self { ledger, ..board }
    }

    fn count_placed(&mut self, sorted: &Sorted<'a>) {
        for placed in &sorted.placed {
            let Some(&index) = self.by_name.get(placed.node) else { continue };
            self.ledger.take(placed.pod, index);
            let room = &mut self.rooms[index];
            let is_unsteered =
                placed.pod.model.is_some_and(|m| m != Model::Whole || self.is_slowed);
            match placed.progress {
                Progress::Nominated => self.unsteered += usize::from(is_unsteered),
                Progress::Starting => room.unsteered += usize::from(is_unsteered),
                Progress::Settled => continue,
            }
            room.starting += 1;
        }
    }

    fn rank_nodes(&mut self, state: &State, now: SystemTime) {
        let open = self.rooms.iter().enumerate().filter(|(_, room)| room.node.takes_pods);
        let mut ranked: Vec<_> = open
            .map(|(index, Room { node, .. })| {
                let fullness = node.allocatable.fullness(&self.ledger.free[index]);
                (state.steering.shuns(&node.name, now), fullness, &node.name, index)
            })
            .collect();
        ranked.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)).then(a.2.cmp(b.2)));
        self.fullest_first = ranked.into_iter().map(|(.., index)| index).collect();
    }

    /// In all, and on the busiest node.
    pub fn starts_under_way(&self) -> (usize, usize) {
        let counts = self.rooms.iter().map(|room| room.starting);
        (counts.clone().sum(), counts.max().unwrap_or_default())
    }

    /// An index into `shapes`.
    pub fn shape_of(&mut self, waiter: &Waiter<'a>) -> usize {
        let (placement, requests) = (&*waiter.ticket.placement, &waiter.pod.requests);
        let ceiling = waiter.ticket.ceiling.as_ref();
        *self.shape_numbers.entry((placement, requests, ceiling)).or_insert_with(|| {
            let choices = self.choices.entry(placement).or_insert_with(|| {
                let placement = Placement::read(placement);
                let seat = |&room: &usize| {
                    Some(Seat { room, tier: placement.as_ref()?.tier_of(self.rooms[room].node)? })
                };
                let mut seats: Vec<_> = self.fullest_first.iter().filter_map(seat).collect();
                seats.sort_by_key(|seat| seat.tier);
                seats.into()
            });
            let ceiling = ceiling.and_then(|ceiling| {
                let mut groups = self.ledger.packed.iter();
                Some((groups.position(|(labels, _)| **labels == ceiling.labels)?, ceiling.most))
            });
            let choices = Rc::clone(choices);
            self.shapes.push(Shape { choices, requests, ceiling, first_unfilled: 0 });
            self.shapes.len() - 1
        })
    }

    /// On the best node that has room.
    pub fn seat(
        &mut self,
        shape: usize,
        waiter: &Waiter<'_>,
        ledger: &mut Ledger<'_>,
    ) -> Option<Seat> {
        let shape = &mut self.shapes[shape];
        let mut cursor = shape.first_unfilled;
        let seat = shape.first(&mut cursor, |seat| ledger.fits(shape, seat.room));
        shape.first_unfilled = cursor;
        let seat = seat?;
        ledger.take(waiter.pod, seat.room);
        Some(seat)
    }
}
