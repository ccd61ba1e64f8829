//! jobpack behind a real API server, with real controllers and a real scheduler. Kubelets are
//! simulated.

mod admission;
mod scheduling;
mod validity;
