//! The planner's state, as the watches feed it and every feature of the controller reads it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::pacing::State;

pub struct SharedState {
    state: Mutex<State>,
    changed: Notify,
    /// So that a quiet planner need not wake for the changes to other pods.
    gated: Notify,
}

impl SharedState {
    pub fn new(state: State) -> Self {
        Self { state: state.into(), changed: Notify::new(), gated: Notify::new() }
    }

    /// Never hold it across an `await`.
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn announce_change(&self, is_of_a_gated_pod: bool) {
        self.changed.notify_one();
        if is_of_a_gated_pod {
            self.gated.notify_one();
        }
    }

    /// For the planner alone. Without a gated pod, no other change calls for a plan.
    pub(super) async fn changed(&self, has_gated_pods: bool) {
        if has_gated_pods { &self.changed } else { &self.gated }.notified().await;
    }
}
