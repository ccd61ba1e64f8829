//! One round of pacing: the state in, the steps out.
//!
//! 1. The whole backlog is seated on the fullest nodes that fit. That says which nodes the burst
//!    needs, so they all start at once and no other is touched.
//! 2. The free starts of those nodes go to the pods at the head of the queue.
//! 3. What has no seat may preempt, or else is shown to the autoscalers.
//!
//! Seats are not kept. Each round begins with where the scheduler has really put the pods.

mod board;
mod overflow;
mod queue;
mod starts;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use self::board::Board;
use self::queue::Sorted;
use super::{Placeholder, State, Uid};

#[derive(Debug, Default)]
pub struct Plan {
    /// The most urgent first, and marks last.
    pub steps: Vec<Step>,
    /// All that should exist.
    pub placeholders: Vec<Placeholder>,
    pub census: Census,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub pod: Uid,
    pub order: Order,
}

#[derive(Debug, PartialEq)]
pub enum Order {
    /// Nominate the node if there is one, and remove the gate.
    Release { node: Option<Arc<str>>, why: Release },
    /// Say that the pod is `Unschedulable`, which autoscalers act on, or take that back.
    Mark(bool),
    /// Take back a nomination that the scheduler has refused, which hides the pod from autoscalers.
    Withdraw,
}

/// Why a gate is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Nominated,
    Unmodelled,
    Preempts,
    MaxWait,
    Deadline,
    /// By `jobpack release`.
    Manual,
}

impl Release {
    pub const BY_THE_PLAN: [Self; 5] =
        [Self::Nominated, Self::Unmodelled, Self::Preempts, Self::MaxWait, Self::Deadline];

    /// A metric label, and the value of the annotation `jobpack.dev/released`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Nominated => "nominated",
            Self::Unmodelled => "unmodelled",
            Self::Preempts => "preempts",
            Self::MaxWait => "max_wait",
            Self::Deadline => "deadline",
            Self::Manual => "manual",
        }
    }
}

/// The pods that go on waiting, by what they wait for, and the starts under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Census {
    pub for_a_start: usize,
    pub for_a_node: usize,
    pub for_other_gates: usize,
    pub longest_wait: Duration,
    pub starting: usize,
    pub most_starting_on_a_node: usize,
}

impl Census {
    pub fn waiting(&self) -> usize {
        self.for_a_start + self.for_a_node + self.for_other_gates
    }
}

pub fn plan(state: &State, now: SystemTime) -> Plan {
    let mut plan = Plan::default();
    let sorted = Sorted::new(state, now, &mut plan);
    let mut board = Board::new(state, &sorted, now);
    (plan.census.starting, plan.census.most_starting_on_a_node) = board.starts_under_way();

    let mut seating = board.ledger.clone();
    let (mut seated, mut unseated) = (Vec::new(), Vec::new());
    for waiter in &sorted.queue {
        let shape = board.shape_of(waiter);
        match board.seat(shape, waiter, &mut seating) {
            Some(seat) => seated.push((waiter, shape, seat)),
            None => unseated.push((waiter, shape)),
        }
    }
    starts::hand_out(&mut board, &mut seated, &mut plan);
    overflow::handle(&board, &sorted, seating, (&seated, &unseated), &mut plan);
    plan
}
