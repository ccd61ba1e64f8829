//! The ways in which a trace is played.

use std::time::Duration;

use super::model::{Model, PROVIDER};
use crate::k8s::pod::{NodeTerm, Pairs};
use crate::policy::pace::PaceSettings;
use crate::policy::{Direction, Pace, Policy, PolicySet, Spot, SpotMode};

/// jobpack under the given policies, but for what this changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scenario {
    /// No policy at all.
    Spread,
    /// No policy either, under a scheduler that takes the fullest node.
    MostAllocated,
    /// With no run times and no windows.
    Packed,
    Jobpack,
    StartWithin(Duration),
    ScaleDownDelay(Duration),
    DirectionBoth,
    /// With `maxRunTime`.
    Spot(SpotMode, Option<Duration>),
}

impl Scenario {
    pub fn model(self, given: &Model) -> Model {
        let given = given.clone();
        match self {
            Self::ScaleDownDelay(scale_down_delay) => Model { scale_down_delay, ..given },
            _ => given,
        }
    }

    pub fn has_jobpack(self) -> bool {
        !matches!(self, Self::Spread | Self::MostAllocated)
    }

    pub fn policies(self, given: PolicySet) -> PolicySet {
        if self.has_jobpack() { given.edited(|it| self.edit(it)) } else { PolicySet::none() }
    }

    fn edit(self, policy: &mut Policy) {
        // The model has one kind of node, which stands for whichever a policy chooses.
        (policy.required_nodes, policy.node_selector) = (NodeTerm::default(), Pairs::default());
        (policy.preferred_nodes, policy.spot) = (Vec::new(), None);
        let mut set_window = |start_within_seconds| {
            let paces = policy.pace.iter_mut();
            paces.for_each(|it| {
                *it = Pace::new(PaceSettings { start_within_seconds, ..it.settings })
            });
        };
        match self {
            Self::Packed => set_window(None),
            Self::StartWithin(window) => set_window(window.as_secs().try_into().ok()),
            Self::DirectionBoth => {
                policy.sizing.iter_mut().for_each(|sizing| sizing.direction = Direction::Both)
            }
            Self::Spot(mode, max_run_time) => {
                policy.spot = Some(Spot { max_run_time, ..Spot::new(PROVIDER, mode) })
            }
            Self::Spread | Self::MostAllocated | Self::Jobpack | Self::ScaleDownDelay(_) => {}
        }
    }
}
