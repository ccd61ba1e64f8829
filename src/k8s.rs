//! Kubernetes' own notions: pods, nodes, quantities, names, namespace limits, and what fits where.

mod amounts;
pub mod capacity;
pub mod duration;
pub mod karpenter;
pub mod memory_kill;
pub mod names;
pub mod namespace_cache;
pub mod node;
pub mod node_shapes;
pub mod object;
pub mod placement;
pub mod pod;
pub mod quantity;
pub mod resizable;
pub mod resources;
pub mod summary;
