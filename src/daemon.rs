//! What the webhook and the controller share as processes: probes, metrics, logs and signals.

pub mod admin;
pub mod logging;
pub mod registry;
pub mod signals;
