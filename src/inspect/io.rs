//! Reads what `doctor` and `report` go by.

pub mod deployed;
mod dry_run;
pub mod events;
pub mod inventory;
pub mod observe;
