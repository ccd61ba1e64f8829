//! Cases in which jobpack could do harm, each beside the same pods on the same kind of nodes without it.

mod load;
mod memory_kills;
mod protection;
mod raises;
mod waits;
