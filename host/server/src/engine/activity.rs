//! What the scheduler has been doing lately: waits, the time of decisions, and the last hour.

use std::collections::VecDeque;
use std::time::Duration;

use loomyard_core::{Ledger, Millis};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use crate::wire::TimelinePoint;

const STEP_MS: Millis = 10_000;
const POINTS: usize = 360;
/// In seconds, from what is quick for a service to what is slow for a batch job.
const WAIT_BUCKETS: [f64; 14] = [
    0.01, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 14_400.0, 43_200.0,
    86_400.0,
];

pub struct Activity {
    pub waits: Histogram,
    pub decisions: Histogram,
    pub timeline: VecDeque<TimelinePoint>,
    /// Of the grants since the last point: how many, and the sum and the longest of their waits.
    latest: (u64, f64, Millis),
    next_point_at: Millis,
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            waits: Histogram::new(WAIT_BUCKETS),
            decisions: Histogram::new(exponential_buckets(1e-6, 4.0, 11)),
            timeline: VecDeque::new(),
            latest: Default::default(),
            next_point_at: 0,
        }
    }
}

impl Activity {
    pub fn note_grant(&mut self, waited_ms: Millis) {
        self.waits.observe(waited_ms as f64 / 1000.0);
        let (grants, sum, longest) = self.latest;
        self.latest = (grants + 1, sum + waited_ms as f64, longest.max(waited_ms));
    }

    pub fn note_decision(&self, took: Duration) {
        self.decisions.observe(took.as_secs_f64());
    }

    /// Adds a point to the timeline, if one is due.
    pub fn advance(&mut self, ledger: &Ledger) {
        if ledger.now() >= self.next_point_at {
            self.next_point_at = ledger.now() + STEP_MS;
            self.timeline.push_back(self.point(ledger));
            self.timeline.drain(..self.timeline.len().saturating_sub(POINTS));
            self.latest = Default::default();
        }
    }

    /// The point that the timeline would get now.
    pub fn point(&self, ledger: &Ledger) -> TimelinePoint {
        let (grants, sum, longest_wait_ms) = self.latest;
        let present =
            ledger.names().names().enumerate().filter(|(i, _)| ledger.capacity().get(*i) > 0);
        let share = |index| ledger.charge().get(index) as f64 / ledger.capacity().get(index) as f64;
        TimelinePoint {
            at_ms: ledger.wall_time(ledger.now()),
            shares: present.map(|(index, name)| (name.into(), share(index))).collect(),
            pending: ledger.pending(),
            grants,
            mean_wait_ms: sum / grants.max(1) as f64,
            longest_wait_ms,
        }
    }
}
