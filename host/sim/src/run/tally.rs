//! Running totals for the summary.

use std::collections::BTreeMap;

use loomyard_core::{Event, Exit, Ledger, Millis, Name, Resources};

use super::timeline::{Area, Timeline, add_area};
use crate::Setup;
use crate::summary::{Lifecycle, QueueSummary, Samples, Summary, percents};
use crate::workload::App;

#[derive(Default)]
struct Times {
    apps: Samples,
    waits: Samples,
    /// How long its apps took in all, and how long they had to.
    took_ms: f64,
    needed_ms: f64,
}

pub struct Tally {
    all: Times,
    queues: BTreeMap<Name, Times>,
    timeline: Timeline,
    /// Completed tasks, as long as the trace has them.
    useful: Area,
}

impl Tally {
    pub fn new(setup: &Setup<'_>) -> Self {
        let apps = setup.workload.apps().iter();
        let least_span =
            apps.map(|app| setup.settings.scaled(app.submit_ms) + app.shortest_ms()).max();
        let (all, queues, useful) = Default::default();
        Self { all, queues, timeline: Timeline::new(least_span.unwrap_or(0)), useful }
    }

    pub fn pass_time(&mut self, ledger: &Ledger, until: Millis) {
        self.timeline.pass_time(ledger, until);
    }

    pub fn app_done(&mut self, app: &App, took: Millis) {
        self.all.apps.record(took);
        let queue = self.queues.entry(app.queue.clone()).or_default();
        queue.apps.record(took);
        queue.took_ms += took as f64;
        queue.needed_ms += app.shortest_ms() as f64;
    }

    pub fn task_started(&mut self, queue: &Name, waited: Millis) {
        self.all.waits.record(waited);
        self.queues.entry(queue.clone()).or_default().waits.record(waited);
    }

    pub fn task_done(&mut self, size: &Resources, duration: Millis) {
        add_area(&mut self.useful, size, duration);
    }

    pub fn close(self, ledger: &Ledger, capacity: &Resources, summary: &mut Summary) {
        (summary.app_time_ms, summary.task_wait_ms) =
            (self.all.apps.spread(), self.all.waits.spread());
        summary.queues.extend(self.queues.into_iter().map(|(name, times)| {
            let (app_time_ms, task_wait_ms) = (times.apps.spread(), times.waits.spread());
            let slowdown = times.took_ms.max(1.0) / times.needed_ms.max(1.0);
            (name, QueueSummary { app_time_ms, task_wait_ms, slowdown })
        }));
        // Jain's index.
        let sum =
            |power| summary.queues.values().map(|queue| queue.slowdown.powi(power)).sum::<f64>();
        summary.queue_fairness =
            (summary.queues.len() > 1).then(|| sum(1).powi(2) / sum(0) / sum(2));
        let span = ledger.now().max(1) as f64;
        summary.useful_pct =
            percents(ledger, capacity, |i| self.useful[i] as f64 / span / capacity.get(i) as f64);
        self.timeline.close(ledger, capacity, summary);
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
