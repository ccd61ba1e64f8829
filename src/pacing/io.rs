//! Makes the writes that the plan asks for, and releases pods where there is no plan.

pub mod fallback;
pub mod gated;
pub mod health;
pub mod metrics;
pub mod placeholders;
pub mod reconciler;
pub mod refusals;
pub mod shared;
pub mod sweep;
mod writer;
