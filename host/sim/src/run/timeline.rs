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

#[derive(Clone, Default)]
struct Series {
    step_ms: Millis,
    /// At the end of each step: the charge so far, and the packing then.
    points: Vec<(Area, Packing)>,
}

/// A run can go on long after its work, until dead nodes expire. That part is left out.
#[derive(Default)]
pub struct Timeline {
    from_ms: Millis,
    charged: Area,
    series: Series,
    charged_at_completion: Area,
    /// The series as it was before it was first thinned since the last completion.
    unthinned: Option<Series>,
}

impl Timeline {
    pub fn new(from_ms: Millis, earliest_end_ms: Millis) -> Self {
        let step_ms = (earliest_end_ms.saturating_sub(from_ms) / (POINTS / 2) as u64).max(1);
        Self { from_ms, series: Series { step_ms, points: Vec::new() }, ..Self::default() }
    }

    /// The books stay as they are until then.
    pub fn pass_time(&mut self, ledger: &Ledger, until: Millis) {
        let (mut now, mut packing) = (ledger.now().max(self.from_ms), None);
        let series = &mut self.series;
        while let next = self.from_ms + series.step_ms * (series.points.len() as u64 + 1)
            && next <= until
        {
            add_area(&mut self.charged, ledger.charge(), next - now);
            series
                .points
                .push((self.charged, packing.get_or_insert_with(|| ledger.packing()).clone()));
            if series.points.len() == POINTS {
                self.unthinned.get_or_insert_with(|| series.clone());
                series.points = series.points.drain(..).skip(1).step_by(2).collect();
                series.step_ms *= 2;
            }
            now = next;
        }
        add_area(&mut self.charged, ledger.charge(), until.saturating_sub(now));
    }

    /// A task has just completed, so the work lasts at least until now.
    pub fn mark_completion(&mut self) {
        (self.charged_at_completion, self.unthinned) = (self.charged, None);
    }

    /// `span_ms` reaches to the last completion.
    pub fn close(
        self,
        ledger: &Ledger,
        capacity: &Resources,
        span_ms: Millis,
        summary: &mut Summary,
    ) {
        let Series { step_ms, mut points } = self.unthinned.unwrap_or(self.series);
        points.truncate((span_ms / step_ms) as usize);
        let share =
            |area: u128, i, span: Millis| area as f64 / span as f64 / capacity.get(i) as f64;
        summary.allocated_pct =
            percents(ledger, capacity, |i| share(self.charged_at_completion[i], i, span_ms));
        let mean = |part: &dyn Fn(&Packing) -> f64| {
            let sum = points.iter().fold(0.0, |sum, (_, packing)| sum + part(packing));
            sum / points.len().max(1) as f64
        };
        summary.stranded_pct = percents(ledger, capacity, |i| mean(&|packing| packing.stranded[i]));
        summary.nodes_used_pct = 100.0 * mean(&|packing| packing.nodes_used);
        let (mut before, mut lines) = (Area::default(), BTreeMap::<_, Vec<_>>::new());
        for ((area, _), step) in points.iter().zip(0..) {
            let at = (f64::from(step) + 0.5) * step_ms as f64;
            for (name, pct) in
                percents(ledger, capacity, |i| share(area[i] - before[i], i, step_ms))
            {
                lines.entry(name).or_default().push((at, pct));
            }
            before = *area;
        }
        summary.timeline = lines;
    }
}
