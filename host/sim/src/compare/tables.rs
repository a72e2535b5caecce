//! The rows of a comparison's tables, for the terminal and the report alike.

use loomyard_experiments::metric::{Metric, Verdict};

use super::difference::is_time;
use super::{Comparison, Difference};

fn compared(name: &str) -> Metric {
    Metric::named(name).expect("it was compared")
}

impl Comparison {
    /// A row of headings, and then each set's place, name, figure and distance from the best.
    pub fn ranking_table(&self) -> Vec<[String; 4]> {
        let (metric, best) = (compared(&self.metric), &self.arms[self.order[0]]);
        let rows = self.order.iter().zip(1..).map(|(arm, place): (_, usize)| {
            let (arm, mean) = (&self.arms[*arm], self.arms[*arm].mean(&metric.name));
            let behind = if !arm.judged {
                format!("{}, so not judged", arm.trouble().trim_start_matches("was "))
            } else if is_time(&metric) && arm.finishes_less_than(best) {
                "finishes less work".into()
            } else if place == 1 {
                String::new()
            } else {
                metric.unit.show_change(mean - best.mean(&metric.name))
            };
            [place.to_string(), arm.label().into(), metric.unit.show(mean), behind]
        });
        let headings = ["Rank", "Set", &metric.title, "From the best"].map(String::from);
        [headings].into_iter().chain(rows).collect()
    }

    /// The differences that are worth a row, metric by metric. What rounds to nothing in every arm
    /// is left out.
    pub fn shown(&self) -> impl Iterator<Item = &Difference> {
        let is_worth_a_row = |name: &str| {
            // The count of node-local tasks is left out, because the percentage says the same.
            name != "locality.node" && self.arms.iter().any(|arm| arm.mean(name) >= 0.005)
        };
        let metrics =
            self.differences.iter().filter(move |own| own.arm == 1 && is_worth_a_row(&own.metric));
        metrics.flat_map(|first| self.differences.iter().filter(|own| own.metric == first.metric))
    }

    /// A difference as people read it: the metric, both means, the change and its interval.
    pub fn cells(&self, found: &Difference) -> [String; 5] {
        let Metric { title, unit, .. } = compared(&found.metric);
        let [first, own] = [0, found.arm].map(|arm| unit.show(self.arms[arm].mean(&found.metric)));
        let [low, change, high] = found.span().map(|value| unit.show_change(value));
        let interval =
            if found.varied { format!("{low} to {high}") } else { "same for every seed".into() };
        [title, first, own, change, interval]
    }
}

impl Difference {
    /// Returns the verdict in words, with a note if no interval supports it.
    pub fn verdict_in_words(&self) -> String {
        match self.verdict {
            Verdict::Better | Verdict::Worse | Verdict::Higher | Verdict::Lower if !self.varied => {
                format!("{} in every run", self.verdict)
            }
            Verdict::NoClearDifference if !self.varied => "the same".into(),
            other => other.to_string(),
        }
    }
}
