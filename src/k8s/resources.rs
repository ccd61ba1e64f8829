//! What a pod asks for and what a node has, for any resource.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::amounts::Amounts;
use super::quantity::{CPU, MEMORY, Quantity, Resource};

const COMMON: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];
const STORAGE: usize = 2;
const PODS: usize = 3;

/// Millicores of CPU, and whole units of all else. What is left of a node can be below zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Amounts")]
pub struct Resources {
    common: [i64; COMMON.len()],
    /// Such as GPUs. Most pods have none, and then this takes no allocation.
    others: Vec<(Box<str>, i64)>,
}

impl Resources {
    /// Each init container comes with whether it is a sidecar, which runs beside all that starts
    /// after it.
    pub fn of_pod(
        init_containers: impl Iterator<Item = (Self, bool)>,
        containers: impl Iterator<Item = Self>,
        pod_level: &Self,
        overhead: &Self,
    ) -> Self {
        let (mut running, mut peak) = (Self::default(), Self::default());
        for (requests, is_sidecar) in init_containers {
            let mut during = running.clone();
            during.add(&requests);
            peak.raise_to(&during);
            if is_sidecar {
                running = during;
            }
        }
        containers.for_each(|requests| running.add(&requests));
        peak.raise_to(&running);
        peak.override_with(pod_level);
        peak.add(overhead);
        peak.common[PODS] = 1;
        peak
    }

    /// CPU and memory.
    pub fn of(amounts: [Quantity; 2]) -> Self {
        Self::default().with(Resource::Cpu, amounts[CPU]).with(Resource::Memory, amounts[MEMORY])
    }

    /// Zero where more is taken than there is.
    pub fn get(&self, resource: Resource) -> Quantity {
        let thousandths = match resource {
            Resource::Cpu => self.common[CPU],
            Resource::Memory => self.common[MEMORY].saturating_mul(1000),
        };
        Quantity::from_thousandths(thousandths.try_into().unwrap_or_default())
    }

    /// CPU and memory.
    pub fn amounts(&self) -> [Quantity; 2] {
        Resource::ALL.map(|resource| self.get(resource))
    }

    /// Of a resource such as GPUs.
    pub fn other(&self, name: &str) -> i64 {
        self.others.iter().find(|(own, _)| **own == *name).map_or(0, |(_, amount)| *amount)
    }

    /// The names of the resources beyond CPU, memory and storage of which there is some.
    pub fn extended(&self) -> impl Iterator<Item = &str> {
        let present = self.others.iter().filter(|(_, amount)| *amount > 0);
        present.map(|(name, _)| &**name).filter(|name| name.contains('/'))
    }

    pub fn with_storage(mut self, bytes: Quantity) -> Self {
        self.common[STORAGE] = bytes.units() as i64;
        self
    }

    pub fn with(mut self, resource: Resource, amount: Quantity) -> Self {
        match resource {
            Resource::Cpu => self.common[CPU] = amount.as_f64() as i64,
            Resource::Memory => self.common[MEMORY] = amount.units().ceil() as i64,
        }
        self
    }

    fn entry(&mut self, name: &str) -> &mut i64 {
        if let Some(index) = COMMON.iter().position(|common| *common == name) {
            return &mut self.common[index];
        }
        let index =
            self.others.iter().position(|(other, _)| **other == *name).unwrap_or_else(|| {
                self.others.push((name.into(), 0));
                self.others.len() - 1
            });
        &mut self.others[index].1
    }

    fn combine(&mut self, other: &Self, with: impl Fn(i64, i64) -> i64) {
        for (own, other) in self.common.iter_mut().zip(other.common) {
            *own = with(*own, other);
        }
        for (name, other) in &other.others {
            let own = self.entry(name);
            *own = with(*own, *other);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Takes each amount that `other` has.
    fn override_with(&mut self, other: &Self) {
        self.combine(other, |own, other| if other > 0 { other } else { own });
    }

    /// As in the scheduler, a pod fits an overcommitted resource that it does not ask for.
    #[inline]
    pub fn covers(&self, need: &Self) -> bool {
        self.common.iter().zip(need.common).all(|(has, need)| need <= *has || need == 0)
            && need.others.iter().all(|(name, need)| *need <= self.other(name) || *need == 0)
    }

    /// Without what a node of this size has none of.
    pub fn within(mut self, size: &Self) -> Self {
        self.combine(size, |own, offered| if offered > 0 { own } else { 0 });
        self
    }

    /// The same as [`Self::fullness`], without the number of pods.
    pub fn load(&self, free: &Self) -> f64 {
        self.share_taken(free, PODS)
    }

    /// How full a node of this size is, from 0 to 1, by whatever runs out first.
    pub fn fullness(&self, free: &Self) -> f64 {
        self.share_taken(free, COMMON.len())
    }

    fn share_taken(&self, free: &Self, resources: usize) -> f64 {
        let offered = (0..resources).filter(|&index| self.common[index] > 0);
        let used = offered.map(|index| 1.0 - free.common[index] as f64 / self.common[index] as f64);
        used.fold(0.0, f64::max)
    }

    /// As one container would ask for them.
    pub fn as_requests(&self) -> BTreeMap<String, String> {
        let common = COMMON.into_iter().zip(self.common).take(PODS);
        let all = common.chain(self.others.iter().map(|(name, amount)| (&**name, *amount)));
        let unit = |name| if name == COMMON[CPU] { "m" } else { "" };
        let asked = all.filter(|(_, amount)| *amount > 0);
        asked.map(|(name, amount)| (name.into(), format!("{amount}{}", unit(name)))).collect()
    }
}

impl<'a> FromIterator<(&'a str, Quantity)> for Resources {
    fn from_iter<I: IntoIterator<Item = (&'a str, Quantity)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            let amount = if name == COMMON[CPU] { amount.as_f64() } else { amount.units().ceil() };
            *resources.entry(name) = amount as i64;
        }
        resources
    }
}

impl From<Amounts> for Resources {
    fn from(Amounts(amounts): Amounts) -> Self {
        amounts.iter().map(|(name, amount)| (&**name, amount.quantity)).collect()
    }
}
