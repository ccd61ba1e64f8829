//! Shares one resource among a pod's containers, within its limits and the namespace's LimitRanges.

use crate::engine::draft::Draft;
use crate::engine::step::{Reason, Target};
use crate::k8s::namespace_cache::Limits;
use crate::k8s::quantity::{ParseError, Quantity, Resource};

/// When a container runs, which decides what its request adds up with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Init,
    Sidecar,
    Main,
}

pub struct Slot<'a> {
    pub name: &'a str,
    life: Life,
    /// An init container, one of Argo's own, or an injected one.
    pub is_helper: bool,
    pub asked: Option<Quantity>,
    pub limit: Option<Quantity>,
    /// The least and the most that the LimitRanges allow it.
    floor: Quantity,
    ceiling: Quantity,
    pub target: Result<Target<'a>, Reason>,
    pub planned: Quantity,
}

impl Slot<'_> {
    /// The target within the container's own bounds.
    fn goal(&self) -> Option<Quantity> {
        let amount = self.target.ok()?.amount.max(self.floor).min(self.ceiling);
        Some(self.limit.map_or(amount, |limit| amount.min(limit)))
    }

    fn shortfall(&self) -> Quantity {
        self.goal().unwrap_or_default().saturating_sub(self.planned)
    }

    pub fn is_init(&self) -> bool {
        self.life != Life::Main
    }

    /// The API server resizes no init container that runs to an end.
    pub fn can_be_resized(&self) -> bool {
        self.life != Life::Init
    }

    /// A request cannot be removed again, but it can be zero.
    pub fn least_request(&self) -> Quantity {
        self.asked.unwrap_or_default().max(self.floor)
    }

    pub fn is_changed(&self) -> bool {
        self.planned != self.asked.unwrap_or_default()
    }

    pub fn is_raised(&self) -> bool {
        self.planned > self.asked.unwrap_or_default()
    }
}

/// How far below its limit a request stays so that the pod is not Guaranteed: 1m or 1Mi.
pub fn margin(resource: Resource) -> Quantity {
    match resource {
        Resource::Cpu => resource.step(),
        Resource::Memory => Quantity::from_thousandths(1000 << 20),
    }
}

/// One resource of every container, in starting order.
pub struct Plan<'a> {
    pub resource: Resource,
    pub slots: Vec<Slot<'a>>,
    /// What the pod's runtime class adds to its total.
    overhead: Quantity,
    limits: Limits,
    may_lower: bool,
    /// Why a raise fell short, if one did.
    shortage: Reason,
}

impl<'a> Plan<'a> {
    /// A plan that changes nothing, and has no targets yet.
    pub fn new(draft: &Draft<'a>, resource: Resource) -> Result<Self, ParseError> {
        let (pod, limits) = (draft.pod, draft.namespace.limits(resource));
        let mut slots = Vec::with_capacity(draft.requests.len());
        let amounts = draft.all_requests(resource).zip(draft.all_limits(resource));
        for (index, (container, (asked, limit))) in pod.all_containers().zip(amounts).enumerate() {
            let life = match index < pod.init_containers().len() {
                true if container.keeps_running() => Life::Sidecar,
                true => Life::Init,
                false => Life::Main,
            };
            // A container that an earlier webhook injected gets its defaults only after this call.
            let asked = asked?.or(limits.default_request);
            let limit = limit?.or(limits.default_limit);
            slots.push(Slot {
                name: &container.name,
                life,
                is_helper: life != Life::Main || draft.is_helper(&container.name),
                asked,
                limit,
                floor: limits.container.floor(limit, resource.step()),
                ceiling: limits.container.max,
                target: Err(Reason::NoRow),
                planned: asked.unwrap_or_default(),
            });
        }
        let overhead =
            pod.spec.overhead.as_ref().map_or(Ok(None), |overhead| overhead.get(resource))?;
        let overhead = overhead.unwrap_or_default();
        Ok(Self { resource, slots, overhead, limits, may_lower: false, shortage: Reason::AtMax })
    }

    /// Comes before raising, so that what one container gives up another can have.
    pub fn lower(&mut self) {
        self.may_lower = true;
        for slot in &mut self.slots {
            if let Some(goal) = slot.goal() {
                slot.planned = slot.planned.min(goal);
            }
        }
    }

    pub fn raise(&mut self, max: Quantity) {
        let mut ceiling = max.saturating_sub(self.overhead);
        if self.limits.pod.max < ceiling {
            (ceiling, self.shortage) = (self.limits.pod.max, Reason::LimitRange);
        }
        for index in 0..self.slots.len() {
            let shortfall = self.slots[index].shortfall();
            if self.slots[index].life != Life::Main && shortfall > Quantity::ZERO {
                let room = ceiling.saturating_sub(self.peak_with(index));
                self.slots[index].planned += shortfall.min(room);
            }
        }

        // The main containers share the room in proportion, so that none is starved for coming last.
        let (room, step) = (ceiling.saturating_sub(self.running_total()), self.resource.step());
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

    pub fn is_at_limits(&self) -> bool {
        self.slots
            .iter()
            .all(|slot| slot.planned > Quantity::ZERO && Some(slot.planned) == slot.limit)
    }

    /// Stops one raise short of its limit. A Guaranteed pod is evicted after others, and may be
    /// given CPUs of its own.
    pub fn stay_burstable(&mut self) {
        let margin = margin(self.resource);
        if let Some(slot) = self.slots.iter_mut().rfind(|slot| slot.is_raised()) {
            slot.planned = slot.planned.saturating_sub(margin).max(slot.asked.unwrap_or_default());
            self.shortage = Reason::StaysBurstable;
        }
    }

    pub fn falls_short(&self) -> bool {
        self.slots.iter().any(|slot| slot.shortfall() > Quantity::ZERO)
    }

    /// Puts what each container uses, where that is known, in the place of its request.
    pub fn assume(&mut self, used: impl Fn(&Slot<'_>) -> Option<Quantity>) {
        let margin = margin(self.resource);
        for slot in &mut self.slots {
            let most = match slot.limit {
                // What keeps a pod Burstable is no shortage.
                Some(limit) if limit.saturating_sub(slot.planned) <= margin => slot.planned,
                limit => limit.unwrap_or(Quantity::MAX),
            };
            slot.planned = used(slot).map_or(slot.planned, |used| used.min(most));
        }
    }

    pub fn withdraw_raises(&mut self, reason: Reason) {
        self.shortage = reason;
        for slot in &mut self.slots {
            slot.planned = slot.planned.min(slot.asked.unwrap_or_default());
        }
    }

    /// Gives lowered containers back as much as the pod as a whole must ask for.
    pub fn keep_pod_floor(&mut self) {
        if !self.may_lower {
            return;
        }
        let total_limit = self.peak_of(|slot| slot.limit.unwrap_or_default());
        let floor = self.limits.pod.floor(Some(total_limit), self.resource.step());
        // The main containers come first, since a whole pod's request is most often theirs.
        for index in (0..self.slots.len()).rev() {
            let Slot { asked, planned, .. } = self.slots[index];
            let given_up = asked.unwrap_or_default().saturating_sub(planned);
            if given_up > Quantity::ZERO && self.peak_of(|slot| slot.planned) < floor {
                let lacking = floor.saturating_sub(self.peak_with(index));
                self.slots[index].planned += given_up.min(lacking);
            }
        }
    }

    /// The bound that kept a request from its target.
    pub fn held_by(&self, slot: &Slot<'_>) -> Option<Reason> {
        let amount = slot.target.ok()?.amount;
        if slot.shortfall() > Quantity::ZERO {
            Some(self.shortage)
        } else if slot.planned < amount {
            Some(if slot.planned >= slot.ceiling { Reason::LimitRange } else { Reason::AtLimit })
        } else {
            let is_held_up = slot.planned > amount && (self.may_lower || slot.is_changed());
            is_held_up.then_some(Reason::LimitRange)
        }
    }

    /// What a quota charges for the pod.
    pub fn charge(&self) -> Quantity {
        self.peak_of(|slot| slot.planned) + self.overhead
    }

    fn running_total(&self) -> Quantity {
        self.slots.iter().filter(|slot| slot.life != Life::Init).map(|slot| slot.planned).sum()
    }

    /// The most that the containers which run together ever add up to. Each init container runs
    /// beside the sidecars that started before it.
    fn peak_of(&self, amount: fn(&Slot<'_>) -> Quantity) -> Quantity {
        let (mut running, mut peak) = (Quantity::ZERO, Quantity::ZERO);
        for slot in &self.slots {
            peak = peak.max(running + amount(slot));
            if slot.life != Life::Init {
                running += amount(slot);
            }
        }
        peak
    }

    /// The most that the pod asks for at any time when this container runs.
    fn peak_with(&self, index: usize) -> Quantity {
        let life = self.slots[index].life;
        let mut peak = if life == Life::Init { Quantity::ZERO } else { self.running_total() };
        let mut sidecars = Quantity::ZERO;
        for (at, slot) in self.slots.iter().enumerate() {
            match slot.life {
                Life::Sidecar => sidecars += slot.planned,
                Life::Init if at == index || life == Life::Sidecar && at > index => {
                    peak = peak.max(sidecars + slot.planned)
                }
                Life::Init | Life::Main => {}
            }
        }
        peak
    }
}
