//! What the controller answers on its admin port.

use std::sync::Arc;

use tokio::sync::watch;

use crate::pacing::io::health::Health;
use crate::pacing::io::metrics::Metrics;
use crate::runtime::admin::Probed;
use crate::runtime::leadership::Leadership;

pub struct Probes {
    pub is_synced: watch::Receiver<bool>,
    pub leadership: Leadership,
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
}

impl Probed for Probes {
    /// A replica that stands by is ready, or a rolling update would never end.
    fn why_unready(&self) -> Option<&'static str> {
        (!*self.is_synced.borrow()).then_some("the cluster has not been read yet")
    }

    fn scrape(&self) -> prometheus::Result<String> {
        let leads = self.leadership.is_held();
        self.metrics.leader.set(leads.into());
        self.metrics.paused.set((leads && self.health.trouble().is_some()).into());
        self.metrics.registry.encode()
    }
}
