//! Sorts the pods into those that take room, those that must go now, and a queue of the rest.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::SystemTime;

use super::{Order, Plan, Release, Step};
use crate::pace::pod::Model;
use crate::pace::state::{Tracked, Write};
use crate::pace::{Failure, Pod, Stage, State, Ticket, Uid};

#[derive(Default)]
pub struct Sorted<'a> {
    pub placed: Vec<Placed<'a>>,
    /// Released with no nomination, and not yet tried by the scheduler.
    pub loose: Vec<Waiter<'a>>,
    /// In the order of their turns.
    pub queue: Vec<Waiter<'a>>,
}

pub struct Placed<'a> {
    pub pod: &'a Pod,
    pub node: &'a str,
    pub progress: Progress,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Nominated,
    Starting,
    /// It takes room but no start: it runs, or has been starting or waiting for room for too long.
    Settled,
}

pub struct Waiter<'a> {
    pub uid: &'a Uid,
    pub pod: &'a Pod,
    pub ticket: &'a Ticket,
    pub limit: usize,
    /// It keeps its seat, but cannot be written to in this round.
    pub is_busy: bool,
    arrival: u64,
}

impl Waiter<'_> {
    pub fn step(&self, order: Order) -> Step {
        Step { pod: self.uid.clone(), order }
    }
}

impl<'a> Sorted<'a> {
    pub fn new(state: &'a State, now: SystemTime, plan: &mut Plan) -> Self {
        let mut sorted = Self { placed: Vec::with_capacity(state.pods.len()), ..Self::default() };
        for (uid, tracked) in &state.pods {
            let (pod, write) = (&tracked.pod, tracked.current_write(now));
            if pod.has_stale_nomination() && write.is_none() {
                plan.steps.push(Step { pod: uid.clone(), order: Order::Withdraw });
            }
            if let Some((node, progress)) = place(state, tracked, write, now) {
                sorted.placed.push(Placed { pod, node, progress });
                continue;
            }
            let Some(ticket) = pod.ticket.as_deref() else { continue };
            let limit = ticket.settings.unwrap_or(state.fallback).max_starting_per_node as usize;
            let is_busy = write.is_some();
            let waiter = Waiter { uid, pod, ticket, limit, is_busy, arrival: tracked.arrival };
            let is_loose = match pod.stage {
                // One that waits for a volume or a device must not hold up all its like.
                Stage::Unbound { is_refused, .. } => {
                    !is_refused && !is_stuck(state, tracked.seen, now)
                }
                _ => write == Some(Write::Releasing) && !ticket.has_other_gate,
            };
            if is_loose && pod.model != Some(Model::Foreign) {
                sorted.loose.push(waiter);
            } else if pod.stage == Stage::Gated && write != Some(Write::Releasing) {
                sorted.take_gated(waiter, state, now, plan);
            }
        }
        sorted.take_turns(state);
        sorted
    }

    fn take_gated(&mut self, waiter: Waiter<'a>, state: &State, now: SystemTime, plan: &mut Plan) {
        let ticket = waiter.ticket;
        plan.census.longest_wait = plan.census.longest_wait.max(ticket.waited(now));
        let job = ticket.job.as_deref().and_then(|job| state.jobs.get(job)).copied();
        let is_foreign = waiter.pod.model == Some(Model::Foreign);
        let must_go =
            ticket.overdue(job, state.fallback, now).or(is_foreign.then_some(Release::Unmodelled));
        match must_go {
            Some(_) if waiter.is_busy => plan.census.for_a_start += 1,
            Some(why) => {
                plan.steps.push(waiter.step(Order::Release { node: None, why }));
                self.loose.extend((!is_foreign && !ticket.has_other_gate).then_some(waiter));
            }
            None if ticket.has_other_gate => plan.census.for_other_gates += 1,
            None => self.queue.push(waiter),
        }
    }

    /// By priority; then the namespace with the fewest starts under way, and of those the one that
    /// was served longest ago; then the oldest pod.
    fn take_turns(&mut self, state: &State) {
        let mut starts: HashMap<&str, usize> = HashMap::new();
        let under_way = self.placed.iter().filter(|placed| placed.progress != Progress::Settled);
        let under_way = under_way.map(|placed| placed.pod).filter(|pod| pod.model.is_some());
        for pod in under_way.chain(self.loose.iter().map(|waiter| waiter.pod)) {
            *starts.entry(&pod.namespace).or_default() += 1;
        }
        let rank = |w: &Waiter<'_>| (Reverse(w.pod.priority), w.ticket.created, w.arrival);
        self.queue.sort_by_cached_key(rank);
        let mut turns: Vec<_> = (self.queue.drain(..).enumerate())
            .map(|(age, waiter)| {
                let namespace = &*waiter.pod.namespace;
                let turn = starts.entry(namespace).or_default();
                *turn += 1;
                let served = state.last_served.get(namespace).copied();
                ((Reverse(waiter.pod.priority), *turn, served, age), waiter)
            })
            .collect();
        turns.sort_unstable_by_key(|(turn, _)| *turn);
        self.queue.extend(turns.into_iter().map(|(_, waiter)| waiter));
    }
}

fn is_stuck(state: &State, since: SystemTime, now: SystemTime) -> bool {
    now.duration_since(since).is_ok_and(|age| age > state.start_timeout)
}

/// The node on which a pod takes room. One that waits for the scheduler keeps its start however
/// long that takes, or a scheduler that came back would find them all released.
fn place<'a>(
    state: &State,
    tracked: &'a Tracked,
    write: Option<Write>,
    now: SystemTime,
) -> Option<(&'a str, Progress)> {
    let sent_to = tracked.sent_to.as_deref();
    match &tracked.pod.stage {
        Stage::Running { node } => Some((node, Progress::Settled)),
        Stage::Starting { node, since } => {
            let is_stuck = is_stuck(state, *since, now);
            Some((node, if is_stuck { Progress::Settled } else { Progress::Starting }))
        }
        Stage::Unbound { nominated, is_refused } => {
            let progress = if *is_refused { Progress::Settled } else { Progress::Nominated };
            Some((nominated.as_deref().or(sent_to)?, progress))
        }
        Stage::Gated => match write? {
            Write::Releasing | Write::Failed { failure: Failure::Unanswered, .. } => {
                Some((sent_to?, Progress::Nominated))
            }
            Write::Status | Write::Failed { .. } => None,
        },
        Stage::Placeholder { .. } | Stage::Aside => None,
    }
}
