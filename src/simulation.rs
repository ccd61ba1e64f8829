//! Plays a trace of runs through the engine, the learner and the pacing planner, with a model of the
//! scheduler, the kubelets and an autoscaler. No I/O and no clock.
//!
//! ```text
//! trace ─► admission ─► planner ─► scheduler ─► nodes ─► outcome ─► comparison ─► table, JSON, HTML
//!              ▲            └────► autoscaler ────┘ │
//!              └──────────── learner ◄── samples ◄──┘
//! ```

mod admission;
pub mod autoscaler;
mod cluster;
mod comparison;
pub(crate) mod html;
mod model;
mod nodes;
mod outcome;
mod pod;
mod scenario;
mod scheduler;
mod spot;
mod summary;
mod trace;

pub(crate) use self::comparison::{Comparison, Study};
pub(crate) use self::model::{Model, SpotMarket};
pub(crate) use self::trace::Trace;

#[cfg(test)]
mod tests;
#[cfg(test)]
mod twin;
