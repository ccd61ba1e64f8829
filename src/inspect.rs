//! `doctor` and `report`, and what they read.

pub mod bill;
pub mod doctor;
pub mod events;
pub mod explain;
pub mod inventory;
pub mod io;
pub mod report;
