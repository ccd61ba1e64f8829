//! What the webhook and the controller share as processes: probes, metrics, logs, signals, and
//! files that change.

pub mod admin;
pub mod edits;
pub mod logging;
pub mod registry;
pub mod signals;
pub mod stamp;
