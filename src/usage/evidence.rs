//! What a learned row rests on, which decides what it may do to a request. It is the row's cell `learned`.

use std::fmt;

use super::size_class::SizeClass;
use crate::k8s::quantity::{Quantity, Resource};

/// A row has this many times what was measured.
pub const HEADROOM: f64 = 1.15;
/// A container that uses up to this many times its request uses about what it asks for.
pub const ABOUT: f64 = 1.1;
/// After an OOM kill, a limit rises to this many times the one that was too low.
const LIMIT_STEP: f64 = 2.0;
/// By resource. Too little CPU only slows a job down.
const RUNS_TO_LOWER: [u32; 2] = [1, 3];
/// By resource, over the busiest run.
const HEADROOM_OF_A_LOWERED_REQUEST: [f64; 2] = [1.05, HEADROOM];
/// Memory's margin grows by this share of the difference between the lowest and the highest peak.
const SHARE_OF_THE_SPREAD: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Evidence {
    /// The pods that the row is for. `None` is all of them.
    pub asks: Option<SizeClass>,
    /// The runs that succeeded, and had all the CPU that they wanted. With none, the row's CPU is only a lower bound.
    pub free_runs: u32,
    /// The runs that succeeded and were sampled from end to end, since the last kill.
    pub whole_runs: u32,
    /// By resource, in cores and bytes. Unlike the row, it forgets a busy run only slowly.
    pub highest: [f64; 2],
    /// In bytes, the lowest peak of a whole run.
    pub lowest_peak: f64,
    /// The highest memory limit at which a run was killed.
    pub killed_at: Option<Quantity>,
}

impl Evidence {
    /// `None` for any other text, since a team's table may have a column of the same name.
    pub fn read(cell: &str) -> Option<Self> {
        let value =
            |key| cell.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        let amount = |key| value(key)?.parse::<Quantity>().ok();
        let units = |key| amount(key).unwrap_or_default().units();
        Some(Self {
            free_runs: value("free")?.parse().ok()?,
            whole_runs: value("whole")?.parse().ok()?,
            asks: value("asks").and_then(|it| it.parse().ok()),
            highest: Resource::ALL.map(|resource| units(resource.name())),
            lowest_peak: units("least"),
            killed_at: amount("killed"),
        })
    }

    pub fn is_for(&self, class: SizeClass) -> bool {
        self.asks.is_none_or(|asks| asks == class)
    }

    /// The least that a request may be lowered to. `None` while too little has been seen.
    pub fn least_request(&self, resource: Resource) -> Option<Quantity> {
        let highest = self.highest[resource as usize];
        let spread = match resource {
            Resource::Cpu if self.free_runs == 0 => return None,
            Resource::Cpu => 0.0,
            Resource::Memory => (highest - self.lowest_peak).max(0.0),
        };
        let least = highest * HEADROOM_OF_A_LOWERED_REQUEST[resource as usize]
            + spread * SHARE_OF_THE_SPREAD;
        (self.whole_runs >= RUNS_TO_LOWER[resource as usize]).then(|| resource.rounded(least))
    }
}

/// What was measured for a row of this amount. It is rounded down, or else four jobs that each use a quarter
/// of a node would no longer fit one.
pub fn without_headroom(resource: Resource, row: Quantity) -> Quantity {
    resource.rounded(row.units() / HEADROOM * 0.999)
}

/// A container's memory request and limit after a kill at `killed_at`, unless the limit is above that or at
/// its `most`. They keep their ratio, and with it the pod's QoS class and any LimitRange's bound on the ratio.
pub fn raised_memory(
    [request, limit]: [Quantity; 2],
    killed_at: Quantity,
    most: Quantity,
) -> Option<[Quantity; 2]> {
    let raised = Resource::Memory.rounded(killed_at.units() * LIMIT_STEP).min(most);
    let scaled = Quantity::from_thousandths(
        (request.units() * raised.units() / limit.units()).ceil() as u64 * 1000,
    );
    let request = if request == limit { raised } else { scaled };
    (limit <= killed_at && limit < raised).then_some([request, raised])
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "free={} whole={}", self.free_runs, self.whole_runs)?;
        self.asks.iter().try_for_each(|asks| write!(f, " asks={asks}"))?;
        let [cores, bytes] = self.highest;
        for (key, resource, units) in [
            ("cpu", Resource::Cpu, cores),
            ("memory", Resource::Memory, bytes),
            ("least", Resource::Memory, self.lowest_peak),
        ] {
            if units > 0.0 {
                write!(f, " {key}={}", resource.format(resource.rounded(units)))?;
            }
        }
        self.killed_at
            .iter()
            .try_for_each(|it| write!(f, " killed={}", Resource::Memory.format(*it)))
    }
}
