//! `rightSize`: moves each container's request towards its row, within every bound.

use super::{Item, Reason, Turn};
use crate::engine::draft::Draft;
use crate::engine::step::Target;
use crate::pod::{Container, Resources};
use crate::policy::{Direction, Sizing};
use crate::quantity::{ParseError, Quantity, Resource};
use crate::usage::PodRows;

pub fn is_guaranteed(draft: &Draft<'_>) -> bool {
    Resource::ALL.into_iter().all(|resource| {
        let mut containers = draft.pod.all_containers().zip(draft.all_requests(resource));
        containers.all(|(container, request)| {
            request.is_ok_and(|request| request > Some(Quantity::ZERO))
                && request == container.limit(resource)
        })
    })
}

pub fn apply<'a>(turn: &mut Turn<'a, '_>, sizing: &Sizing, rows: &PodRows<'a>) {
    let resource = sizing.resource;
    let plan = if turn.pass.draft.pod.spec.resources.as_ref().is_some_and(Resources::is_set) {
        Err(Reason::PodResources)
    } else if turn.pass.started_guaranteed {
        Err(Reason::Guaranteed)
    } else {
        Plan::new(turn, sizing, rows).map_err(|_| Reason::UnreadableQuantity)
    };
    let mut plan = match plan {
        Ok(plan) => plan,
        Err(reason) => return turn.record(Item::Resource(resource), Err(reason)),
    };
    if sizing.direction == Direction::Both {
        plan.lower();
    }
    plan.raise(sizing.max, resource.step());

    for (index, slot) in plan.slots.iter().enumerate() {
        let to = (slot.planned != slot.asked.unwrap_or_default()).then_some(slot.planned);
        let target = slot.target.map(|target| Target { held_by: slot.held_by(target), ..target });
        let outcome = match (to, target) {
            (Some(_), _) => Ok(()),
            (None, Err(reason)) => Err(reason),
            (None, Ok(target)) if target.amount < slot.planned => Err(Reason::AsksMore),
            (None, Ok(target)) => Err(target.held_by.unwrap_or(Reason::AlreadySet)),
        };
        turn.pass.decided_requests[index][resource as usize] |= target.is_ok();
        if to.is_some() {
            turn.pass.draft.requests[index][resource as usize] = to;
        }
        let (container, from, target) = (slot.name, slot.asked, target.ok());
        turn.record(Item::Request { container, resource, from, to, target }, outcome);
    }
}

/// When a container runs, which decides what its request adds up with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Init,
    Sidecar,
    Main,
}

struct Slot<'a> {
    name: &'a str,
    life: Life,
    asked: Option<Quantity>,
    limit: Option<Quantity>,
    target: Result<Target<'a>, Reason>,
    planned: Quantity,
}

impl Slot<'_> {
    /// The target within the container's limit.
    fn goal(&self) -> Option<Quantity> {
        let amount = self.target.ok()?.amount;
        Some(self.limit.map_or(amount, |limit| amount.min(limit)))
    }

    fn shortfall(&self) -> Quantity {
        self.goal().unwrap_or_default().saturating_sub(self.planned)
    }

    fn held_by(&self, target: Target<'_>) -> Option<Reason> {
        if self.shortfall() > Quantity::ZERO {
            Some(Reason::AtMax)
        } else {
            (self.planned < target.amount).then_some(Reason::AtLimit)
        }
    }
}

/// One resource of every container, in starting order.
struct Plan<'a> {
    slots: Vec<Slot<'a>>,
    /// What the pod's runtime class adds to its total.
    overhead: Quantity,
}

impl<'a> Plan<'a> {
    fn new(turn: &Turn<'a, '_>, sizing: &Sizing, rows: &PodRows<'a>) -> Result<Self, ParseError> {
        let (draft, resource) = (&turn.pass.draft, sizing.resource);
        let pod = draft.pod;
        let life_of = |index, container: &Container<'_>| match index < pod.init_containers().len() {
            true if container.keeps_running() => Life::Sidecar,
            true => Life::Init,
            false => Life::Main,
        };
        let mut slots = Vec::with_capacity(draft.requests.len());
        for (index, (container, asked)) in
            pod.all_containers().zip(draft.all_requests(resource)).enumerate()
        {
            let (name, life) = (&*container.name, life_of(index, container));
            let (asked, limit) = (asked?, container.limit(resource)?);
            let target = if turn.pass.decided_requests[index][resource as usize] {
                Err(Reason::EarlierPolicy)
            } else if limit == Some(Quantity::ZERO) {
                Err(Reason::ZeroLimit)
            } else {
                let is_helper = life != Life::Main || pod.is_argo_container(name);
                target(sizing, rows, name, is_helper, asked)
            };
            slots.push(Slot {
                name,
                life,
                asked,
                limit,
                target,
                planned: asked.unwrap_or_default(),
            });
        }
        let overhead =
            pod.spec.overhead.as_ref().map_or(Ok(None), |overhead| overhead.get(resource))?;
        Ok(Self { slots, overhead: overhead.unwrap_or_default() })
    }

    /// Comes before raising, so that what one container gives up another can have.
    fn lower(&mut self) {
        for slot in &mut self.slots {
            if let Some(goal) = slot.goal() {
                slot.planned = slot.planned.min(goal);
            }
        }
    }

    fn raise(&mut self, max: Quantity, step: Quantity) {
        let ceiling = max.saturating_sub(self.overhead);
        for index in 0..self.slots.len() {
            let shortfall = self.slots[index].shortfall();
            if self.slots[index].life != Life::Main && shortfall > Quantity::ZERO {
                let room = ceiling.saturating_sub(self.peak_with(index));
                self.slots[index].planned += shortfall.min(room);
            }
        }

        // The main containers share the room in proportion, so that none is starved for coming last.
        let room = ceiling.saturating_sub(self.running_total());
        let is_main = |slot: &&mut Slot<'_>| slot.life == Life::Main;
        let wanted: Quantity =
            self.slots.iter_mut().filter(is_main).map(|slot| slot.shortfall()).sum();
        let mut left = room;
        for in_proportion in [true, false] {
            for slot in self.slots.iter_mut().filter(is_main) {
                let shortfall = slot.shortfall();
                let share = if in_proportion { room.share(shortfall, wanted, step) } else { left };
                let raise = shortfall.min(share).min(left);
                slot.planned += raise;
                left = left.saturating_sub(raise);
            }
        }
    }

    fn running_total(&self) -> Quantity {
        self.slots.iter().filter(|slot| slot.life != Life::Init).map(|slot| slot.planned).sum()
    }

    /// The most that the pod asks for at any time when this init container runs. Each init
    /// container runs beside the sidecars that started before it.
    fn peak_with(&self, index: usize) -> Quantity {
        let is_sidecar = self.slots[index].life == Life::Sidecar;
        let mut peak = if is_sidecar { self.running_total() } else { Quantity::ZERO };
        let mut sidecars = Quantity::ZERO;
        for (at, slot) in self.slots.iter().enumerate() {
            match slot.life {
                Life::Sidecar => sidecars += slot.planned,
                Life::Init if at == index || is_sidecar && at > index => {
                    peak = peak.max(sidecars + slot.planned)
                }
                Life::Init | Life::Main => {}
            }
        }
        peak
    }
}

/// `min` and `*` rows are meant for the job's own containers, so they pass over helpers.
fn target<'a>(
    sizing: &Sizing,
    rows: &PodRows<'a>,
    container: &str,
    is_helper: bool,
    asked: Option<Quantity>,
) -> Result<Target<'a>, Reason> {
    let min = sizing.min.filter(|_| !is_helper);
    let (amount, row) = match (rows.find(container, !is_helper, sizing.resource), min) {
        (Some((amount, workload)), _) if Some(amount) >= min => (amount, Some(workload)),
        (Some(_), Some(min)) => (min, None),
        // Without a row there is no evidence that a container needs less than it asks.
        (None, Some(min)) if asked <= Some(min) => (min, None),
        _ if is_helper => return Err(Reason::HelperContainer),
        _ => return Err(Reason::NoRow),
    };
    Ok(Target { amount, row, held_by: None })
}
