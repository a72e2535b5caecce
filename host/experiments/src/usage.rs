//! Measures the waits and grants of one app in a split, or of all apps in a switchback's window.

use loomyard_core::{Exit, Locality, Millis, Observation};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub since: Millis,
    pub pending: i64,
    /// `waited_ms` is counted up to this time.
    counted_to: Millis,
    /// Summed over all containers, those that still wait included.
    pub waited_ms: f64,
    grants: u64,
    wanted_host: u64,
    got_host: u64,
    evicted_ms: Millis,
}

impl Usage {
    pub fn new(now: Millis, pending: i64) -> Self {
        Self { since: now, counted_to: now, pending, ..Self::default() }
    }

    pub fn pass_time(&mut self, now: Millis) {
        self.waited_ms += self.pending as f64 * now.saturating_sub(self.counted_to) as f64;
        self.counted_to = self.counted_to.max(now);
    }

    pub fn observe(&mut self, at: Millis, observation: &Observation) {
        self.pass_time(at);
        match *observation {
            Observation::Pending { change, .. } => self.pending += change,
            Observation::Granted { locality, .. } => {
                self.grants += 1;
                self.wanted_host += u64::from(locality.is_some());
                self.got_host += u64::from(locality == Some(Locality::Node));
            }
            Observation::Ended(run, Exit::Evicted) => {
                self.evicted_ms += run.started_at.map_or(0, |started| at - started);
            }
            _ => {}
        }
    }

    /// Returns each metric's value, or NaN for one that has no data.
    pub fn metrics(&self) -> [(String, f64); 3] {
        // Work that was never granted counts too, or a policy that starves it would seem to have no
        // waits.
        let served = self.grants as f64 + self.pending as f64;
        [
            ("task_wait_ms.mean".into(), self.waited_ms / served),
            ("locality.node_pct".into(), 100.0 * self.got_host as f64 / self.wanted_host as f64),
            ("lifecycle.evicted_work_ms".into(), self.evicted_ms as f64),
        ]
    }
}
