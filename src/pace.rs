//! Decides which gated pod starts next, and on which node. No I/O, no clock and no metrics.

mod settings;

pub use self::settings::Settings;
