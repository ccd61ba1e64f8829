//! One round: the scheduler, the planner's writes, the scheduler again, and then the autoscaler.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use super::{Cluster, Event};
use crate::k8s::resources::Resources;
use crate::pacing::{self, PodWrite, Step};
use crate::simulation::autoscaler::Autoscaler;
use crate::simulation::pod::Pod;
use crate::simulation::scheduler::{self, Nominations};

/// Between rounds. The real planner and scheduler are quicker, but a round takes the longer to simulate,
/// the more pods there are.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const PODS_PER_SECOND_OF_GAP: usize = 300;
const LONGEST_GAP: Duration = Duration::from_secs(10);
/// Forecasts change with no event to show for it.
const GAP_WITHOUT_EVENTS: Duration = Duration::from_secs(30);

impl Cluster<'_> {
    pub(super) fn round(&mut self) {
        let gap = Duration::from_secs((self.pods.len() / PODS_PER_SECOND_OF_GAP) as u64);
        (self.next_round, self.earliest_round) =
            (None, self.now + gap.clamp(SHORTEST_GAP, LONGEST_GAP));
        self.schedule();
        let (mut placeholders, mut next_due) = (0, None);
        if let Some(controller) = self.controller.as_mut().filter(|_| !self.waiting.is_empty()) {
            let plan = pacing::make_plan(&controller.state, self.now);
            controller.state.note_plan(&plan, self.now);
            // The next plan may depend on what this one changes.
            let has_changes = plan.steps.iter().filter_map(|step| self.write(step)).count() > 0;
            placeholders = plan.placeholders.len();
            next_due = if has_changes { Some(self.now) } else { plan.next_due };
            self.schedule();
        }
        if self.model.has_autoscaler {
            self.scale_up(placeholders);
        }
        self.ask_for_round(next_due.into_iter().fold(self.now + GAP_WITHOUT_EVENTS, Ord::min));
    }

    /// `None` for a write that decides nothing, which is left out.
    fn write(&mut self, step: &Step) -> Option<()> {
        let (number, state) = (step.pod.parse().ok()?, &mut self.controller.as_mut()?.state);
        if matches!(step.order, PodWrite::Explain(_) | PodWrite::DryRun) {
            return None;
        }
        let (pod, _) = state.begin(step, self.now)?;
        let unbound =
            pod.unbound.as_ref().filter(|_| matches!(step.order, PodWrite::KeepOffSpot(_)));
        let placement = unbound.map(|it| it.placement_off_spot());
        let resize = if let PodWrite::Resize(resize) = &step.order {
            pod.resize_patch(resize)
        } else {
            None
        };
        let namespace = pod.namespace.clone();
        state.finish(step, &namespace, Ok(()), self.now);
        self.update(number, |pod, now| match &step.order {
            PodWrite::Release { node, why } => {
                pod.nominate(node.as_deref());
                pod.ungate(*why);
            }
            PodWrite::Reserve(node) => pod.nominate(Some(node)),
            PodWrite::Withdraw => pod.nominate(None),
            PodWrite::Mark(condition) => {
                pod.nominate(None);
                pod.tell(condition, now);
            }
            PodWrite::KeepOffSpot(why) => {
                pod.keep_off_spot(&placement.flatten().unwrap_or_default(), why.to_string())
            }
            PodWrite::Resize(_) => resize.iter().for_each(|patch| pod.resize(&patch.spec)),
            PodWrite::Explain(_) | PodWrite::DryRun => {}
        });
        if let Some(index) = self.node_of(number) {
            self.nodes.all[index].resize(number, &self.pods[&number].requests, self.now);
            self.share_cpu(index);
        }
        Some(())
    }

    fn schedule(&mut self) {
        let (mut queue, mut nominations) = (Vec::new(), Nominations::new());
        for (&number, pod) in self.waiting.iter().map(|number| (number, &self.pods[number])) {
            queue.extend((!pod.is_gated()).then_some((Reverse(pod.object.spec.priority), number)));
            pod.nominated().inspect(|node| nominations.entry(*node).or_default().push(number));
        }
        queue.sort_unstable();
        let mut refused = HashSet::new();
        for (_, number) in queue {
            let Some(pod) = self.pods.get(&number) else { continue };
            let kind = pod.nominated().is_none().then(|| (pod.requests.clone(), pod.kinds));
            let may_fit = !refused.contains(&kind) || kind.is_none();
            match may_fit
                .then(|| scheduler::choose(pod, &self.nodes, &nominations, &self.pods))
                .flatten()
            {
                Some(node) => self.bind(number, node),
                None => {
                    refused.insert(kind);
                    if !pod.is_refused() {
                        self.update(number, Pod::refuse);
                    }
                }
            }
        }
    }

    /// As Karpenter does, it adds the kind of node that the pods prefer. Each placeholder needs an empty one.
    fn scale_up(&mut self, placeholders: usize) {
        let waiting = || self.waiting.iter().map(|number| &self.pods[number]);
        let most_prefer_spot = 2 * waiting().filter(|it| it.kinds[0]).count() > self.waiting.len();
        let size = self.model.allocatable();
        let wanted = [false, true].map(|is_spot| {
            let present = || {
                self.nodes
                    .of_kind(&self.nodes.ready, is_spot)
                    .chain(self.nodes.of_kind(&self.nodes.booting, is_spot))
            };
            let nodes = Vec::from_iter(present());
            let mut free =
                Vec::from_iter(nodes.iter().map(|index| self.nodes.all[*index].free.clone()));
            let mut pods = Vec::new();
            for pod in waiting().filter(|it| it.kinds[0] == is_spot && it.is_unschedulable()) {
                match pod.nominated().and_then(|node| nodes.iter().position(|it| *it == node)) {
                    Some(position) => free[position].subtract(&pod.requests),
                    None => pods.push(&pod.requests),
                }
            }
            let mut unplaced = if is_spot == most_prefer_spot { placeholders } else { 0 };
            for (node, free) in nodes.iter().zip(&mut free) {
                if unplaced > 0 && self.nodes.all[*node].tenants.is_empty() {
                    (*free, unplaced) = (Resources::default(), unplaced - 1);
                }
            }
            std::iter::repeat_n(is_spot, Autoscaler::nodes_to_add(free, &size, pods) + unplaced)
        });
        for is_spot in wanted.into_iter().flatten() {
            let index = self.nodes.launch(size.clone(), is_spot, self.now);
            self.autoscaler.note_scale_up(self.now);
            self.at(self.now + self.model.scale_up_delay, Event::NodeArrives(index));
        }
    }
}
