//! jobpack behind a real API server, with real controllers and a real scheduler. Kubelets are
//! simulated.

mod admission;
mod admission_policies;
mod availability;
mod certificates;
mod controller;
mod doctor;
mod facts;
mod format_1;
mod format_2;
mod install;
mod kubeconfig;
mod learning;
mod never_worse;
mod off_hours;
mod operator;
mod pacing;
mod scheduling;
mod spot;
mod usage;
mod validity;
