//! A mutating admission webhook that packs, protects, steers and right-sizes batch pods.
//!
//! ```text
//! policy files ──┐
//! usage table ───┤
//! cluster facts ─┴► Snapshot ─┐
//!                             ├─► engine ─► decision ─► JSON Patch, explanation, metrics
//! review or manifest ─► pod ──┘
//! ```
//!
//! Decisions are pure, so `serve`, `preview`, the tests and the benchmarks all get their answers from
//! the same code. `docs/architecture.md` has a map of the modules.
//!
//! ```
//! use jobpack::{PolicySet, Snapshot, Source, UsageTable, admission};
//!
//! let policy = "{apiVersion: jobpack.dev/v1, kind: Policy, metadata: {name: a}, spec: {protect: {}}}";
//! let snapshot = Snapshot::new(
//!     PolicySet::parse(&[Source::new("a.yaml", policy)]).expect("a valid policy"),
//!     UsageTable::default(),
//!     "jobpack-system",
//! );
//! let answer = admission::answer(&snapshot, b"not a review");
//! assert!(String::from_utf8_lossy(&answer.body).contains(r#""allowed":true"#));
//! ```

pub mod admission;
mod certs;
pub mod cli;
mod clock;
mod cluster;
mod controller;
mod daemon;
mod derive;
mod diagnostic;
mod doctor;
mod duration;
mod engine;
mod facts;
mod history;
mod identity;
mod inputs;
mod inventory;
mod kyverno;
mod manifest;
mod names;
mod off_hours;
// Public for the benchmarks alone, and free to change.
#[doc(hidden)]
pub mod pace;
mod pod;
mod policy;
mod quantity;
mod report;
mod scheduling;
pub mod server;
mod source;
mod store;
mod usage;
mod words;
mod yaml;

pub use crate::diagnostic::Diagnostic;
pub use crate::engine::Snapshot;
pub use crate::policy::PolicySet;
pub use crate::source::Source;
pub use crate::usage::{LoadedTable, UsageTable};
