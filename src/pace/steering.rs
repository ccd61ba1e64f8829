//! Whether the scheduler takes pods where they were nominated. Nothing obliges it to.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

/// The plan slows down while this many of the latest nominations were ignored. A few always are,
/// when another pod gets to a node first.
const IGNORED_TO_SLOW_DOWN: usize = 6;
const LATEST: usize = 16;
/// A node that refused one pod for a reason that the plan cannot see would refuse the next.
const SHUNNED_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nomination {
    Followed,
    /// The pod went to another node, or to none.
    Ignored,
}

impl Nomination {
    pub fn label(self) -> &'static str {
        match self {
            Self::Followed => "followed",
            Self::Ignored => "ignored",
        }
    }
}

#[derive(Debug, Default)]
pub struct Steering {
    latest: VecDeque<Nomination>,
    shunned_until: HashMap<Arc<str>, SystemTime>,
}

impl Steering {
    pub fn record(&mut self, node: Arc<str>, outcome: Nomination, now: SystemTime) {
        self.latest.push_front(outcome);
        self.latest.truncate(LATEST);
        if outcome == Nomination::Ignored {
            self.shunned_until.retain(|_, until| *until > now);
            self.shunned_until.insert(node, now + SHUNNED_FOR);
        }
    }

    pub fn is_slowed(&self) -> bool {
        let ignored = self.latest.iter().filter(|outcome| **outcome == Nomination::Ignored);
        ignored.count() >= IGNORED_TO_SLOW_DOWN
    }

    pub fn shuns(&self, node: &str, now: SystemTime) -> bool {
        self.shunned_until.get(node).is_some_and(|until| *until > now)
    }
}
