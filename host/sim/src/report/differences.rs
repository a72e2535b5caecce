//! The table of every set against the first, with a picture of each interval.

use crate::compare::{Comparison, Difference};

pub struct Table<'a> {
    /// How far, in percent of the first arm's mean, intervals are drawn each way.
    pub reach: f64,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub set: &'a str,
    /// Whether it is the first row of its metric.
    pub leads: bool,
    pub cells: [String; 5],
    pub class: String,
    pub verdict: String,
    /// The low end, the mean and the high end, from 0 to 200 with no change at 100.
    pub marks: [f64; 3],
    /// Whether the interval goes past the left end of the scale, and past the right.
    pub off_scale: [bool; 2],
}

impl<'a> Table<'a> {
    pub fn new(comparison: &'a Comparison) -> Self {
        // A change from zero has no relative size, so it is drawn off the scale.
        let relative = |found: &Difference| {
            let first = comparison.arms[0].mean(&found.metric);
            found.span().map(|change| if change == 0.0 { 0.0 } else { 100.0 * change / first })
        };
        let ends = comparison.shown().flat_map(relative).filter(|end| end.is_finite());
        let widest = ends.fold(0.0, |most, end| end.abs().max(most));
        let reach = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0].into_iter().find(|reach| *reach >= widest);
        let reach = reach.unwrap_or(100.0);
        let row = |found: &Difference| {
            let ends @ [low, _, high] = relative(found);
            Row {
                set: comparison.arms[found.arm].label(),
                leads: found.arm == 1,
                cells: comparison.cells(found),
                class: found.verdict.to_string().replace(' ', "-"),
                verdict: found.verdict_in_words(),
                marks: ends.map(|end| (100.0 + 100.0 * end / reach).clamp(0.0, 200.0).round()),
                off_scale: [low < -reach, high > reach],
            }
        };
        Self { reach, rows: comparison.shown().map(row).collect() }
    }
}

impl Row<'_> {
    /// A mean that is off the scale has only its arrowhead.
    pub fn shows_mean(&self) -> bool {
        let (mean, [left, right]) = (self.marks[1], self.off_scale);
        !((left && mean == 0.0) || (right && mean == 200.0))
    }
}
