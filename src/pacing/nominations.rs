//! Whether the scheduler takes pods where they were nominated. Nothing obliges it to.
//!
//! What is learned from a pod applies only to pods of its namespace that have the same rules, so that no
//! namespace slows another down.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::pod::{RuleCoverage, RulesHash, UnboundInfo};

/// A node that refused one pod for a reason that the plan cannot see would refuse the next.
const AVOIDED_FOR: Duration = Duration::from_secs(60);
/// One or two nominations are always ignored, when another pod gets to a node first.
const NODES_TO_CALL_IT_SLOWED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum NominationOutcome {
    Followed,
    /// The pod went to another node, or to none.
    Ignored,
}

#[derive(Debug, Default)]
pub struct IgnoredNominations(HashMap<RulesHash, Ignored>);

#[derive(Debug)]
struct Ignored {
    coverage: RuleCoverage,
    /// Each with the time until which it is avoided.
    nodes: HashMap<Arc<str>, SystemTime>,
}

impl IgnoredNominations {
    pub fn add(&mut self, pod: &UnboundInfo, node: Arc<str>, now: SystemTime) {
        let none = || Ignored { coverage: pod.coverage, nodes: HashMap::default() };
        self.0.entry(pod.kind).or_insert_with(none).nodes.insert(node, now + AVOIDED_FOR);
    }

    pub fn forget_old(&mut self, now: SystemTime) {
        self.0.retain(|_, ignored| {
            ignored.nodes.retain(|_, until| *until > now);
            !ignored.nodes.is_empty()
        });
    }

    pub fn has_any_of(&self, kind: RulesHash) -> bool {
        self.0.contains_key(&kind)
    }

    pub fn has(&self, kind: RulesHash, node: &str) -> bool {
        self.0.get(&kind).is_some_and(|ignored| ignored.nodes.contains_key(node))
    }

    /// Whether a nomination of this pod is all but certain to be followed.
    pub fn will_be_followed(&self, pod: &UnboundInfo) -> bool {
        pod.coverage == RuleCoverage::Whole && !self.has_any_of(pod.kind)
    }

    /// Whether something that the plan cannot see keeps ordinary pods off their nodes.
    pub fn slow_any_pods(&self) -> bool {
        let mut modelled = self.0.values().filter(|it| it.coverage == RuleCoverage::Whole);
        modelled.any(|ignored| ignored.nodes.len() >= NODES_TO_CALL_IT_SLOWED)
    }
}
