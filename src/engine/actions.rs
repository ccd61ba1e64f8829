//! Runs each policy's actions on a draft. There is one module for each kind of edit.

mod bin_pack;
mod default_requests;
mod entries;
mod node_affinity;
mod pace;
mod requests;
mod right_size;
mod spot;
mod tolerations;

use super::draft::Draft;
use super::opt_out::OptOut;
use super::step::{Item, Reason, Step};
use crate::policy::{Action, Policy};
use crate::usage::PodRows;

/// An entry of the pod's labels, annotations or node selector.
pub type Key<'a> = (entries::Map, &'a str);

/// One run of the matching policies over a pod.
#[derive(Debug)]
pub struct Pass<'a> {
    pub draft: Draft<'a>,
    pub steps: Vec<Step<'a>>,
    /// Whether a label or a toleration was added, which can change what matches.
    pub may_match_anew: bool,
    pub replaced_selector: bool,
    /// What earlier policies have decided, whether or not that took an edit. Counting the
    /// decisions that took none is what makes a second pass agree with the first.
    pub decided_keys: Vec<Key<'a>>,
    /// Entries that enforcing policies put there, which a shadow policy may imagine replacing.
    enforced_keys: Vec<Key<'a>>,
    decided_spot: bool,
    decided_pace: bool,
    decided_requests: Vec<[bool; 2]>,
    /// Taken once, since raising a request to its limit can make a pod Guaranteed.
    started_guaranteed: bool,
}

/// One action of one policy, at work on a pass.
struct Turn<'a, 'p> {
    policy: &'a Policy,
    action: Action,
    pass: &'p mut Pass<'a>,
}

impl<'a> Turn<'a, '_> {
    fn record(&mut self, item: Item<'a>, outcome: Result<(), Reason>) {
        let (policy, action, skipped) = (self.policy, self.action, outcome.err());
        self.pass.steps.push(Step { policy, action, item, skipped });
    }
}

impl<'a> Pass<'a> {
    pub fn new(draft: Draft<'a>, enforced_keys: Vec<Key<'a>>) -> Self {
        Self {
            steps: Vec::with_capacity(24),
            may_match_anew: false,
            replaced_selector: false,
            decided_keys: Vec::with_capacity(8),
            enforced_keys,
            decided_spot: false,
            decided_pace: false,
            decided_requests: vec![[false; 2]; draft.requests.len()],
            started_guaranteed: requests::is_guaranteed(&draft),
            draft,
        }
    }

    pub fn apply(&mut self, policy: &'a Policy, opt_out: &OptOut<'_>, rows: Option<&PodRows<'a>>) {
        for action in policy.actions() {
            let turn = &mut Turn { policy, action, pass: self };
            if opt_out.skips(policy, action) {
                turn.record(Item::Whole, Err(Reason::OptedOut));
                continue;
            }
            if action.affects_scheduling() && turn.pass.draft.pod.is_bound() {
                turn.record(Item::Whole, Err(Reason::Bound));
                continue;
            }
            match action {
                Action::BinPack => {
                    policy.bin_pack.iter().for_each(|pack| bin_pack::apply(turn, pack))
                }
                Action::Protect => {
                    entries::apply(turn, entries::Map::Annotations, &policy.protection)
                }
                Action::Spot => policy.spot.iter().for_each(|spot| spot::apply(turn, spot)),
                Action::Tolerations => {
                    policy.tolerations.iter().for_each(|t| tolerations::add(turn, t))
                }
                Action::NodeAffinity => node_affinity::apply(turn),
                Action::RightSize => {
                    policy.sizing.iter().for_each(|s| right_size::apply(turn, s, rows))
                }
                Action::DefaultRequests => {
                    policy.default_requests.iter().for_each(|d| default_requests::apply(turn, d))
                }
                Action::Pace => policy.pace.iter().for_each(|pace| pace::apply(turn, pace)),
                Action::Labels => entries::apply(turn, entries::Map::Labels, &policy.labels),
                Action::Annotations => {
                    entries::apply(turn, entries::Map::Annotations, &policy.annotations)
                }
                Action::NodeSelector => {
                    entries::apply(turn, entries::Map::NodeSelector, &policy.node_selector)
                }
            }
        }
    }

    /// Whether an edit may have lifted what held another one back: a replaced node selector its
    /// contradiction, a changed request a bound that the namespace sets on the whole pod, or a
    /// default the `max` that kept a container from its row.
    pub fn may_have_lifted_a_bar(&self) -> bool {
        let is_resized = |step: &Step<'_>| matches!(step.item, Item::Request { to: Some(_), .. });
        let is_default =
            |step: &Step<'_>| step.action == Action::DefaultRequests && is_resized(step);
        let may_be_freed = |step: &Step<'_>| {
            let Item::Request { target: Some(target), .. } = &step.item else { return false };
            match target.held_by {
                Some(Reason::LimitRange | Reason::Quota | Reason::QuotaScope) => {
                    self.steps.iter().any(is_resized)
                }
                Some(Reason::AtMax) => self.steps.iter().any(is_default),
                _ => false,
            }
        };
        self.replaced_selector || self.steps.iter().any(may_be_freed)
    }

    /// Takes over the result of a further pass. Its edits supersede the reasons for not making them.
    pub fn absorb(&mut self, next: Self) {
        self.draft = next.draft;
        for step in next.steps.into_iter().filter(Step::is_applied) {
            let last = self.steps.iter().rposition(|earlier| earlier.is_same_action(&step));
            let at = last.map_or(self.steps.len(), |last| last + 1);
            let (policy, action) = (step.policy, step.action);
            self.steps.insert(at, step);
            self.steps.retain(|s| s.is_applied() || !(s.is_of(policy) && s.action == action));
        }
    }
}
