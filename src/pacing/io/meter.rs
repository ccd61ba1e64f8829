//! Adds up the hours of the job nodes and the work that spot reclaims cost: in metrics, and on the Lease
//! for `doctor`.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use tokio::sync::watch;

use super::metrics::Metrics;
use super::shared::SharedState;
use crate::k8s::names;
use crate::pacing::node_hours::{JobNodes, NodeUse};
use crate::runtime::leadership::Leadership;
use crate::runtime::lease::Term;

pub struct Meter {
    pub state: Arc<SharedState>,
    pub metrics: Arc<Metrics>,
    /// Since this replica began to lead.
    pub hours: watch::Sender<NodeUse>,
}

impl Meter {
    /// Never ends. A replica that stands by reads too, so that it knows the job nodes once it leads.
    pub async fn run(self, leadership: Leadership, term: Term) {
        let mut nodes = JobNodes::default();
        loop {
            let last_reading = Instant::now();
            tokio::time::sleep(term.period()).await;
            let (mut state, passed) = (self.state.lock(), last_reading.elapsed());
            let (current, lost) = (nodes.measure(&state), state.take_lost_work(SystemTime::now()));
            state.forget_old_pods(SystemTime::now());
            if leadership.is_held() {
                self.metrics.note_node_use(&current, passed);
                self.metrics.note_lost_work(lost);
                let hours = passed.as_secs_f64() / 3600.0;
                self.hours.send_modify(|it| *it = it.followed_by(current, hours));
            } else {
                self.hours.send_replace(NodeUse::default());
            }
        }
    }
}

pub fn store(hours: NodeUse, lease: &mut Lease) {
    match serde_json::to_string(&hours).ok().filter(|_| hours != NodeUse::default()) {
        Some(json) => lease.annotations_mut().insert(names::NODE_HOURS.into(), json),
        None => lease.annotations_mut().remove(names::NODE_HOURS),
    };
}

pub fn stored(lease: &Lease) -> Option<NodeUse> {
    serde_json::from_str(lease.annotations().get(names::NODE_HOURS)?).ok()
}
