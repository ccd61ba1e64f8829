//! The kinds of workload: how their pods are recognised, named and derived.

pub mod derive;
pub mod framework;
pub mod frameworks;
pub mod helpers;
pub mod identity;
pub mod metadata;
mod naming;
pub mod recognition;
pub mod retry;
mod sign;
pub mod stall;
pub mod start_timeouts;
pub mod suffix;
pub mod template;
