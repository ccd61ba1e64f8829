//! Tests from the outside, in one binary so that it is linked once.

#![allow(clippy::unwrap_used, reason = "a panic is how a test and its helpers fail")]

mod argo;
mod check;
mod control_plane;
mod preview;
mod properties;
mod recipes;
mod serve;
mod support;
