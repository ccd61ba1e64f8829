//! The nodes that are paid for, what runs on them, and where their hours go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::model::hours;
use super::trace::Run;
use crate::k8s::quantity::Resource;
use crate::k8s::resources::Resources;

/// What the kernel gives a container that requests no CPU, in cores.
const LEAST_SHARES: f64 = 0.002;

#[derive(Default)]
pub struct Nodes {
    /// All that there ever were. A node's index is also its name.
    pub all: Vec<Node>,
    /// Those that take pods, and those that are on their way.
    pub ready: BTreeSet<usize>,
    pub booting: BTreeSet<usize>,
}

pub struct Node {
    pub name: Arc<str>,
    pub is_spot: bool,
    pub size: Resources,
    pub free: Resources,
    /// By the pod's number.
    pub tenants: BTreeMap<usize, Tenant>,
    pub launched: SystemTime,
    pub arrived: SystemTime,
    /// Up to this time, its pods' work and its own hours are counted.
    pub counted_until: SystemTime,
    /// While it was ready.
    pub empty_for: Duration,
    /// The most that its pods wanted at once, as a share of its CPU.
    pub highest_cpu_load: f64,
    pub highest_memory_load: f64,
}

/// A pod on a node.
pub struct Tenant {
    pub bound: SystemTime,
    requests: Resources,
    wanted_cores: f64,
    /// It uses its peak for all of its run.
    pub bytes: f64,
    /// What it gets. `None` until it runs.
    pub cores: Option<f64>,
    /// At full speed.
    seconds_left: f64,
    /// When it ends, at its present speed.
    pub ends: Option<SystemTime>,
    /// The pods share the node's hours by their CPU.
    pub node_hours: f64,
}

impl Tenant {
    fn requested(&self, resource: Resource) -> f64 {
        self.requests.get(resource).units()
    }

    fn share_of_the_bill(&self) -> f64 {
        self.requested(Resource::Cpu).max(self.wanted_cores).max(LEAST_SHARES)
    }

    fn speed(&self) -> f64 {
        self.cores.map_or(0.0, |cores| {
            if cores < self.wanted_cores { cores / self.wanted_cores } else { 1.0 }
        })
    }
}

impl Node {
    fn count_until(&mut self, now: SystemTime) {
        let passed =
            now.duration_since(std::mem::replace(&mut self.counted_until, now)).unwrap_or_default();
        if self.tenants.is_empty() {
            self.empty_for += passed;
        }
        let shares: f64 = self.tenants.values().map(Tenant::share_of_the_bill).sum();
        for tenant in self.tenants.values_mut() {
            tenant.node_hours += hours(passed) * tenant.share_of_the_bill() / shares;
            tenant.seconds_left -= passed.as_secs_f64() * tenant.speed();
        }
    }

    pub fn bind(&mut self, pod: usize, requests: &Resources, run: &Run, now: SystemTime) {
        self.count_until(now);
        self.free.subtract(requests);
        let tenant = Tenant {
            bound: now,
            requests: requests.clone(),
            wanted_cores: run.cpu.units(),
            bytes: run.memory.units(),
            cores: None,
            seconds_left: run.duration.as_secs_f64(),
            ends: None,
            node_hours: 0.0,
        };
        self.tenants.insert(pod, tenant);
    }

    pub fn resize(&mut self, pod: usize, requests: &Resources, now: SystemTime) {
        self.count_until(now);
        if let Some(tenant) = self.tenants.get_mut(&pod) {
            self.free.add(&std::mem::replace(&mut tenant.requests, requests.clone()));
            self.free.subtract(requests);
        }
    }

    pub fn start(&mut self, pod: usize, now: SystemTime) {
        self.count_until(now);
        self.tenants.entry(pod).and_modify(|tenant| tenant.cores = Some(0.0));
    }

    pub fn vacate(&mut self, pod: usize, now: SystemTime) -> Option<Tenant> {
        self.count_until(now);
        self.tenants.remove(&pod).inspect(|tenant| self.free.add(&tenant.requests))
    }

    fn running(&self) -> impl Iterator<Item = (&usize, &Tenant)> {
        self.tenants.iter().filter(|(_, tenant)| tenant.cores.is_some())
    }

    /// Where its pods want more CPU than there is, they share it by their requests, and slow down. Gives the
    /// pods whose end has moved, and the new time.
    pub fn share_cpu(&mut self) -> Vec<(usize, SystemTime)> {
        let mut left = self.size.get(Resource::Cpu).units();
        let wanted: f64 = self.running().map(|(_, tenant)| tenant.wanted_cores).sum();
        self.highest_cpu_load = self.highest_cpu_load.max(wanted / left);
        let shares_of = |tenant: &Tenant| tenant.requested(Resource::Cpu).max(LEAST_SHARES);
        let mut running =
            Vec::from_iter(self.tenants.iter_mut().filter(|(_, it)| it.cores.is_some()));
        let is_overloaded = wanted > left + f64::from(f32::EPSILON);
        if is_overloaded {
            let greed = |tenant: &Tenant| tenant.wanted_cores / shares_of(tenant);
            running.sort_by(|(_, a), (_, b)| greed(a).total_cmp(&greed(b)));
        }
        let (mut shares, mut moved) =
            (running.iter().map(|(_, it)| shares_of(it)).sum::<f64>(), Vec::new());
        for (pod, tenant) in running {
            let fair =
                if is_overloaded { left * shares_of(tenant) / shares } else { f64::INFINITY };
            let cores = tenant.wanted_cores.min(fair);
            (left, shares) = (left - cores, shares - shares_of(tenant));
            if tenant.cores.replace(cores) != Some(cores) || tenant.ends.is_none() {
                let seconds = (tenant.seconds_left / tenant.speed()).round().max(0.0);
                moved.push((
                    *pod,
                    *tenant.ends.insert(self.counted_until + Duration::from_secs(seconds as u64)),
                ));
            }
        }
        moved
    }

    /// If its pods use more memory than there is: the one that is furthest above its request.
    pub fn pod_to_evict(&mut self) -> Option<usize> {
        let used: f64 = self.running().map(|(_, tenant)| tenant.bytes).sum();
        let load = used / self.size.get(Resource::Memory).units();
        self.highest_memory_load = self.highest_memory_load.max(load);
        let excess = |tenant: &Tenant| tenant.bytes - tenant.requested(Resource::Memory);
        let worst = self
            .running()
            .filter(|_| load > 1.0)
            .max_by(|a, b| excess(a.1).total_cmp(&excess(b.1)));
        worst.map(|(pod, _)| *pod)
    }
}

impl Nodes {
    pub fn launch(&mut self, size: Resources, is_spot: bool, now: SystemTime) -> usize {
        let index = self.all.len();
        self.all.push(Node {
            name: format!("{index:08}").into(),
            is_spot,
            free: size.clone(),
            size,
            tenants: BTreeMap::new(),
            launched: now,
            arrived: now,
            counted_until: now,
            empty_for: Duration::ZERO,
            highest_cpu_load: 0.0,
            highest_memory_load: 0.0,
        });
        self.booting.insert(index);
        index
    }

    pub fn of_kind<'a>(
        &'a self,
        some: &'a BTreeSet<usize>,
        is_spot: bool,
    ) -> impl Iterator<Item = usize> + 'a {
        some.iter().copied().filter(move |index| self.all[*index].is_spot == is_spot)
    }

    pub fn arrive(&mut self, index: usize, now: SystemTime) {
        self.booting.remove(&index);
        self.ready.insert(index);
        (self.all[index].arrived, self.all[index].counted_until) = (now, now);
    }

    pub fn remove(&mut self, index: usize, now: SystemTime) {
        self.ready.remove(&index);
        self.all[index].count_until(now);
    }
}
