//! A mutating admission webhook that packs, protects, steers and right-sizes batch pods.

mod admission;
mod derive;
mod diagnostic;
mod engine;
mod identity;
mod manifest;
mod names;
mod pod;
mod policy;
mod quantity;
mod source;
mod usage;
mod yaml;
