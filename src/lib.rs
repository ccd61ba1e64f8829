//! A mutating admission webhook that packs, protects, steers and right-sizes batch pods.

mod names;
mod quantity;
