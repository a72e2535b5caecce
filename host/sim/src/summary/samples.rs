//! Durations, in constant memory.

use hdrhistogram::Histogram;
use loomyard_core::Millis;

use super::Spread;

/// The mean and maximum are exact, and quantiles within 1%.
#[derive(Clone, Debug)]
pub(crate) struct Samples {
    histogram: Histogram<u64>,
    sum: u128,
    max: Millis,
}

impl Default for Samples {
    fn default() -> Self {
        Self { histogram: Histogram::new(2).expect("two digits are allowed"), sum: 0, max: 0 }
    }
}

impl Samples {
    pub fn record(&mut self, duration: Millis) {
        self.histogram.record(duration.min(1 << 62)).expect("the histogram grows to fit");
        self.sum += u128::from(duration);
        self.max = self.max.max(duration);
    }

    pub fn spread(&self) -> Spread {
        let quantile = |q| self.histogram.value_at_quantile(q).min(self.max);
        let mean = self.sum as f64 / self.histogram.len().max(1) as f64;
        Spread {
            mean,
            p50: quantile(0.5),
            p95: quantile(0.95),
            p99: quantile(0.99),
            max: self.max,
            percentiles: (0..=100).map(|pct| quantile(f64::from(pct) / 100.0)).collect(),
        }
    }
}
