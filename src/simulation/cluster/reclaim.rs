//! A spot node is taken away with no notice, and its jobs begin anew.

use std::time::SystemTime;

use super::{Cluster, MOST_RETRIES};
use crate::simulation::model::hours;
use crate::simulation::pod::End;

impl Cluster<'_> {
    pub(super) fn reclaim(&mut self, index: usize) {
        if !self.nodes.ready.contains(&index) {
            return;
        }
        for number in Vec::from_iter(self.nodes.all[index].tenants.keys().copied()) {
            self.end(number, &End::Failed("Terminated"));
        }
        self.remove_node(index);
    }

    /// Of a stay that ends now, for whatever reason. The reclaims that were drawn would give the same
    /// figures on average, but are so few that their luck would decide which way looks best.
    pub(super) fn note_risk(&mut self, run: usize, node: usize, bound: SystemTime) {
        let Some(market) = self.model.spot.filter(|_| self.nodes.all[node].is_spot) else {
            return;
        };
        let stay = self.now.duration_since(bound).unwrap_or_default();
        let (log, rate) = (&mut self.log.spot, market.reclaims_per_hour);
        let ran = hours(stay.saturating_sub(self.model.start_time));
        // A reclaim is as likely at any moment, so it costs half of the run.
        log.lost_cpu_hours += rate * ran * self.trace.runs[run].cpu.units() * ran / 2.0;
        match self.failures[run] {
            0 => log.reclaimed_runs += rate * hours(stay),
            1 => log.runs_reclaimed_twice += rate * hours(stay),
            MOST_RETRIES => log.failed_runs += rate * hours(stay),
            _ => {}
        }
    }
}
