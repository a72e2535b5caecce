//! The cluster over a run of unknown length, in bounded memory.

use std::collections::BTreeMap;

use loomyard_core::ledger::Packing;
use loomyard_core::{Ledger, Millis, Resources, limits};

use crate::summary::{Summary, percents};

/// On reaching this many points, every other one is dropped and the step doubles.
const POINTS: usize = 256;

/// Amounts of each resource, times milliseconds.
pub type Area = [u128; limits::RESOURCES];

pub fn add_area(area: &mut Area, size: &Resources, span: Millis) {
    for (total, amount) in area.iter_mut().zip(size.amounts()) {
        *total += u128::from(span) * u128::from(*amount);
    }
}

pub struct Timeline {
    step_ms: Millis,
    charged: Area,
    /// At the end of each step: the charge so far, and the packing then.
    points: Vec<(Area, Packing)>,
}

impl Timeline {
    pub fn new(least_span: Millis) -> Self {
        let step_ms = (least_span / (POINTS / 2) as u64).max(1);
        Self { step_ms, charged: Area::default(), points: Vec::new() }
    }

    /// The books stay as they are until then.
    pub fn pass_time(&mut self, ledger: &Ledger, until: Millis) {
        let (mut now, mut packing) = (ledger.now(), None);
        while let next = self.step_ms * (self.points.len() as u64 + 1)
            && next <= until
        {
            add_area(&mut self.charged, ledger.charge(), next - now);
            self.points
                .push((self.charged, packing.get_or_insert_with(|| ledger.packing()).clone()));
            if self.points.len() == POINTS {
                self.points = self.points.drain(..).skip(1).step_by(2).collect();
                self.step_ms *= 2;
            }
            now = next;
        }
        add_area(&mut self.charged, ledger.charge(), until.saturating_sub(now));
    }

    pub fn close(self, ledger: &Ledger, capacity: &Resources, summary: &mut Summary) {
        let share =
            |area: u128, i, span: Millis| area as f64 / span.max(1) as f64 / capacity.get(i) as f64;
        summary.allocated_pct =
            percents(ledger, capacity, |i| share(self.charged[i], i, ledger.now()));
        let mean = |part: &dyn Fn(&Packing) -> f64| {
            let sum = self.points.iter().fold(0.0, |sum, (_, packing)| sum + part(packing));
            sum / self.points.len().max(1) as f64
        };
        summary.stranded_pct = percents(ledger, capacity, |i| mean(&|packing| packing.stranded[i]));
        summary.nodes_used_pct = 100.0 * mean(&|packing| packing.nodes_used);
        let (mut before, mut lines) = (Area::default(), BTreeMap::<_, Vec<_>>::new());
        for ((area, _), step) in self.points.iter().zip(0..) {
            let at = (f64::from(step) + 0.5) * self.step_ms as f64;
            for (name, pct) in
                percents(ledger, capacity, |i| share(area[i] - before[i], i, self.step_ms))
            {
                lines.entry(name).or_default().push((at, pct));
            }
            before = *area;
        }
        summary.timeline = lines;
    }
}
