//! A mutating admission webhook that packs, protects, steers and right-sizes batch pods.

mod diagnostic;
mod names;
mod quantity;
mod source;
mod yaml;
