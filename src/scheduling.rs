//! What the scheduler goes by: a node's room, labels and taints, and a pod's demands on them.

mod node;
mod placement;
mod resources;

pub use self::node::{Node, Taint};
pub use self::placement::{Placement, Tier};
pub use self::resources::Resources;
