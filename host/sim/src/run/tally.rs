//! Running totals for the summary.

use std::collections::BTreeMap;

use loomyard_core::{Event, Exit, Ledger, Millis, Name, Resources, limits};

use crate::summary::{Lifecycle, QueueSummary, Samples, Summary};

#[derive(Default)]
struct Times {
    apps: Samples,
    waits: Samples,
}

#[derive(Default)]
pub struct Tally {
    all: Times,
    queues: BTreeMap<Name, Times>,
    /// The charge, integrated over time.
    charged: [u128; limits::RESOURCES],
}

impl Tally {
    pub fn pass_time(&mut self, ledger: &Ledger, until: Millis) {
        let span = u128::from(until.saturating_sub(ledger.now()));
        for (total, amount) in self.charged.iter_mut().zip(ledger.charge().amounts()) {
            *total += span * u128::from(*amount);
        }
    }

    pub fn app_done(&mut self, queue: &Name, took: Millis) {
        self.all.apps.record(took);
        self.queues.entry(queue.clone()).or_default().apps.record(took);
    }

    pub fn task_started(&mut self, queue: &Name, waited: Millis) {
        self.all.waits.record(waited);
        self.queues.entry(queue.clone()).or_default().waits.record(waited);
    }

    pub fn close(self, ledger: &Ledger, capacity: &Resources, summary: &mut Summary) {
        (summary.app_time_ms, summary.task_wait_ms) =
            (self.all.apps.spread(), self.all.waits.spread());
        summary.queues.extend(self.queues.into_iter().map(|(name, Times { apps, waits })| {
            (name, QueueSummary { app_time_ms: apps.spread(), task_wait_ms: waits.spread() })
        }));
        let span = ledger.now().max(1) as f64;
        summary.set_allocated(ledger, capacity, |index| self.charged[index] as f64 / span);
    }
}

impl Lifecycle {
    pub(super) fn count(&mut self, event: Event) {
        *match event {
            Event::Increased(_) => &mut self.increases,
            Event::Decreased(_) => &mut self.decreases,
            Event::RolledBack(_) => &mut self.rollbacks,
            Event::Promoted(_) => &mut self.promotions,
            Event::Ended(_, Exit::Evicted) => &mut self.evictions,
            Event::Granted { reused: true, .. } => &mut self.reuses,
            Event::Declined(_) => &mut self.declines,
            Event::Reserved(_) => &mut self.reservations,
            Event::NodeLost(_) => &mut self.nodes_lost,
            _ => return,
        } += 1;
    }
}
