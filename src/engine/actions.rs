//! Runs each policy's actions on a draft. There is one module for each kind of edit.

mod autopilot;
mod bin_pack;
mod default_requests;
mod entries;
mod memory_limit;
mod node_affinity;
mod pace;
mod protect;
pub(super) mod requests;
mod right_size;
mod spot;
mod tolerations;
mod workload_labels;

use super::draft::{Draft, Map};
use super::opt_out::OptOut;
use super::pass::{ActionContext, Key, Pass};
use super::step::{Item, Reason};
use crate::k8s::quantity::{Quantity, Resource};
use crate::policy::{Action, Mode, Policy};
use crate::usage::PodRows;
use crate::workload::framework::Lifetime;

impl<'a> ActionContext<'a, '_> {
    fn take(&mut self, opt_out: &OptOut<'_>, rows: Option<&PodRows<'a>>) {
        let (policy, action) = (self.policy, self.action);
        if opt_out.skips(policy, action) {
            return self.record(Item::Whole, Err(Reason::OptedOut));
        }
        if action.affects_scheduling() && self.pass.draft.pod.is_bound() {
            return self.record(Item::Whole, Err(Reason::Bound));
        }
        if autopilot::rules_out(action, self.pass) {
            return self.record(Item::Whole, Err(Reason::Autopilot));
        }
        // Either would keep a node for as long as the pod runs.
        if matches!(action, Action::BinPack | Action::Protect)
            && self.pass.draft.lifetime == Lifetime::Unknown
            && policy.scope.takes_only_as_batch(&self.pass.draft)
        {
            return self.record(Item::Whole, Err(Reason::MayNotEnd));
        }
        match action {
            Action::BinPack => {
                policy.bin_pack.iter().for_each(|pack| bin_pack::apply(self, pack, rows))
            }
            Action::Protect => protect::apply(self),
            Action::Spot => {
                let may_gate = !opt_out.skips(policy, Action::Pace);
                policy.spot.iter().for_each(|spot| spot::apply(self, spot, rows, may_gate))
            }
            Action::Tolerations => {
                policy.tolerations.iter().for_each(|t| tolerations::add(self, t))
            }
            Action::NodeAffinity => node_affinity::apply(self),
            Action::RightSize => {
                policy.sizing.iter().for_each(|s| right_size::apply(self, s, rows))
            }
            Action::DefaultRequests => {
                policy.default_requests.iter().for_each(|d| default_requests::apply(self, d))
            }
            Action::Pace => policy.pace.iter().for_each(|pace| pace::apply(self, pace)),
            Action::Labels => entries::apply(self, Map::Labels, &policy.labels),
            Action::Annotations => entries::apply(self, Map::Annotations, &policy.annotations),
            Action::NodeSelector => entries::apply(self, Map::NodeSelector, &policy.node_selector),
            Action::WorkloadLabels => workload_labels::apply(self),
        }
    }
}

impl<'a> Pass<'a> {
    pub fn new(draft: Draft<'a>, enforced_keys: Vec<Key<'a>>) -> Self {
        Self {
            steps: Vec::with_capacity(24),
            may_match_anew: false,
            replaced_entry: false,
            decided_keys: Vec::with_capacity(8),
            enforced_keys,
            is_sent_to_autopilot: false,
            decided_spot: false,
            decided_pace: false,
            decided_requests: vec![[false; 2]; draft.requests.len()],
            fell_short: [false; 2],
            bar_to_packing: None,
            unpacked_since: None,
            started_guaranteed: requests::is_guaranteed(&draft),
            draft,
        }
    }

    /// For each policy, before any is applied.
    pub fn foresee(&mut self, policy: &Policy) {
        self.is_sent_to_autopilot |=
            policy.mode == Mode::Enforce && autopilot::is_chosen_by(policy);
    }

    pub fn apply(&mut self, policy: &'a Policy, opt_out: &OptOut<'_>, rows: Option<&PodRows<'a>>) {
        let first = self.steps.len();
        for action in Action::in_running_order().filter(|action| policy.has(*action)) {
            let earlier = self.steps.len() - first;
            ActionContext { policy, action, pass: self }.take(opt_out, rows);
            if action == Action::BinPack {
                // It runs late and is reported first.
                self.steps[first..].rotate_left(earlier);
            }
        }
    }

    /// What the whole pod is expected to use, if sizing has left it asking for less.
    pub fn expected_use(&self, resource: Resource, rows: Option<&PodRows<'_>>) -> Option<Quantity> {
        let rows = rows.filter(|_| self.fell_short[resource as usize])?;
        right_size::expected_use(&self.draft, resource, rows)
    }

    /// The same, for a gated pod also where no policy sizes the resource.
    pub fn use_to_plan_with(
        &self,
        resource: Resource,
        rows: Option<&PodRows<'_>>,
    ) -> Option<Quantity> {
        let rows = rows.filter(|_| self.fell_short[resource as usize] || self.draft.is_gated())?;
        right_size::expected_use(&self.draft, resource, rows)
    }
}
