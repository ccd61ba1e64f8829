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

mod certs;
pub mod cli;
mod controller;
mod cost;
mod engine;
mod input;
mod inspect;
mod k8s;
mod kyverno;
mod off_hours;
mod policy;
mod runtime;
mod usage;
mod webhook;
mod workload;
// Public for the benchmarks alone, and free to change.
#[doc(hidden)]
pub mod pacing;
#[doc(hidden)]
pub mod simulation;

pub use crate::engine::Snapshot;
pub use crate::input::diagnostic::Diagnostic;
pub use crate::input::source::Source;
pub use crate::policy::PolicySet;
pub use crate::usage::{LoadedTable, UsageTable};
pub use crate::webhook::{admission, server};
