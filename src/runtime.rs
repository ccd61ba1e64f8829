//! What any process of jobpack needs: an API client, watches, the Lease, reloads, logs, metrics and
//! signals.

pub mod access;
pub mod admin;
pub mod api;
pub mod client;
pub mod clock;
pub mod connections;
pub mod event;
pub mod executor;
pub mod file;
pub mod leadership;
pub mod lease;
pub mod logging;
pub mod namespaces;
pub mod registry;
pub mod reload;
pub mod signals;
pub mod stamp;
pub mod watch;
