//! One policy, in the form that the engine runs.

use super::action::{Action, ActionSet};
use super::bin_pack::BinPack;
use super::format::{Direction, Mode, SpotMode};
use super::pace::PaceSettings;
use super::scope::Scope;
use super::spot::Spot;
use super::warning;
use crate::input::source::Site;
use crate::k8s::pod::{NodeTerm, Pairs, Preference, Toleration};
use crate::k8s::quantity::{Quantity, Resource};

#[derive(Debug)]
pub(crate) struct Policy {
    pub name: String,
    pub mode: Mode,
    pub priority: i32,
    /// The policy's place in its set.
    pub rank: usize,
    pub scope: Scope,
    pub skippable: ActionSet,
    pub overwrite: bool,

    pub bin_pack: Option<BinPack>,
    /// The annotations that tell autoscalers to leave the pod alone.
    pub protection: Pairs<'static>,
    pub spot: Option<Spot>,
    pub tolerations: Vec<Toleration<'static>>,
    pub required_nodes: NodeTerm<'static>,
    pub preferred_nodes: Vec<Preference<'static>>,
    pub sizing: Vec<Sizing>,
    pub default_requests: Vec<DefaultRequest>,
    pub pace: Option<Pace>,
    pub labels: Pairs<'static>,
    pub annotations: Pairs<'static>,
    pub node_selector: Pairs<'static>,
    pub workload_labels: Vec<String>,

    /// Where the name is written.
    pub site: Site,
    pub accepted_warnings: Vec<warning::Lint>,
}

#[derive(Debug)]
pub(crate) struct Sizing {
    pub resource: Resource,
    pub direction: Direction,
    pub min: Option<Quantity>,
    pub max: Quantity,
    /// Then `max` applies only while no node is known that the pod can run on.
    pub is_auto: bool,
    /// Whether to raise a request that a quota counts.
    pub uses_quota: bool,
    /// After an OOM kill.
    pub raises_limit: bool,
    /// Where `max` is written.
    pub site: Site,
}

#[derive(Debug)]
pub(crate) struct DefaultRequest {
    pub resource: Resource,
    pub amount: Option<Quantity>,
    pub of_init_containers: Option<Quantity>,
}

#[derive(Debug)]
pub(crate) struct Pace {
    pub settings: PaceSettings,
    /// The same for every pod, so it is encoded once.
    pub annotation: String,
}

impl Pace {
    pub fn new(settings: PaceSettings) -> Self {
        Self { settings, annotation: settings.annotation() }
    }
}

impl Policy {
    pub fn has(&self, action: Action) -> bool {
        match action {
            Action::BinPack => self.bin_pack.is_some(),
            Action::Protect => !self.protection.is_empty(),
            Action::Spot => self.spot.is_some(),
            Action::Tolerations => !self.tolerations.is_empty(),
            Action::NodeAffinity => {
                !self.required_nodes.is_empty() || !self.preferred_nodes.is_empty()
            }
            Action::RightSize => !self.sizing.is_empty(),
            Action::DefaultRequests => !self.default_requests.is_empty(),
            Action::Labels => !self.labels.is_empty(),
            Action::Annotations => !self.annotations.is_empty(),
            Action::NodeSelector => !self.node_selector.is_empty(),
            Action::Pace => self.pace.is_some(),
            Action::WorkloadLabels => !self.workload_labels.is_empty(),
        }
    }

    pub(crate) fn prefers_spot(&self) -> bool {
        self.spot.as_ref().is_some_and(|it| it.mode == SpotMode::Prefer)
    }

    /// Whether it can give a pod the gate, and so needs the controller.
    pub fn may_gate(&self) -> bool {
        self.mode == Mode::Enforce && (self.pace.is_some() || self.prefers_spot())
    }

    /// With the one for its provider's spot taint.
    pub fn all_tolerations(&self) -> impl Iterator<Item = &Toleration<'static>> {
        self.tolerations.iter().chain(self.spot.iter().flat_map(|spot| &spot.toleration))
    }

    pub fn actions(&self) -> impl Iterator<Item = Action> {
        ActionSet::all().iter().filter(|action| self.has(*action))
    }
}
