//! Confidence intervals, for a fixed number of paired runs and for a stream that is read at any time.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The chance that any interval of one comparison or experiment misses the true value.
pub const ERROR_RATE: f64 = 0.05;
/// With fewer units than this in an arm, its spread is too uncertain for an interval.
pub const FEWEST_UNITS: u64 = 5;
/// Sequential intervals are tightest near ten times this many units, and lose little elsewhere.
const PRIOR_UNITS: f64 = 10.0;

/// Where a difference lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The least that it could be.
    pub low: f64,
    /// The most.
    pub high: f64,
}

/// The count, mean and spread of a stream, by Welford's method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moments {
    /// How many values there were.
    pub count: u64,
    /// Their mean.
    pub mean: f64,
    squares: f64,
}

impl Moments {
    /// Takes one more value.
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let step = value - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (value - self.mean);
    }

    fn variance(&self) -> f64 {
        self.squares / (self.count.max(2) - 1) as f64
    }

    /// Whether the values differ by more than rounding.
    pub fn varies(&self) -> bool {
        self.variance().sqrt() > 1e-9 * self.mean.abs().max(1e-3)
    }

    /// Student's interval for the mean, which misses with chance `error_rate`.
    pub fn interval(&self, error_rate: f64) -> Option<Interval> {
        let error = (self.variance() / self.count as f64).sqrt();
        around(self.mean, error, error_rate / 2.0, self.count as f64 - 1.0)
    }
}

impl FromIterator<f64> for Moments {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut moments = Self::default();
        values.into_iter().for_each(|value| moments.add(value));
        moments
    }
}

fn around(mean: f64, error: f64, tail: f64, freedom: f64) -> Option<Interval> {
    // Past this the distribution is as good as normal, and its inverse gets slow.
    let student = StudentsT::new(0.0, 1.0, freedom.min(1000.0)).ok()?;
    let reach = -student.inverse_cdf(tail) * error;
    Some(Interval { low: mean - reach, high: mean + reach })
}

/// How many standard errors a mean of `units` values must stray, for the chance that it ever does
/// to be `error_rate`. This is Robbins's normal-mixture boundary.
pub fn boundary(units: f64, error_rate: f64) -> f64 {
    let weight = units / PRIOR_UNITS;
    ((1.0 + 1.0 / weight) * ((1.0 + weight) / error_rate.powi(2)).ln()).sqrt()
}

/// The two arms of a live experiment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contrast {
    /// The mean of the control arm, and that of the candidate.
    pub means: [f64; 2],
    /// The interval for the candidate's mean less the control's. It is valid however often it is
    /// looked at.
    pub interval: Option<Interval>,
}

/// Compares arms within each period of constant share, and then combines the periods. Pooling them
/// would mistake a change in the workload for an effect whenever the share is raised.
pub fn contrast(periods: impl Iterator<Item = [Moments; 2]>, error_rate: f64) -> Option<Contrast> {
    let (mut means, mut counts) = ([0.0; 2], [0; 2]);
    let (mut weights, mut spread, mut freedom) = (0.0, 0.0, 0.0);
    for arms @ [control, candidate] in periods.filter(|arms| arms.iter().all(|arm| arm.count > 1)) {
        let [n, m] = arms.map(|arm| arm.count as f64);
        let weight = n * m / (n + m);
        // A small arm that has not met the rare large values yet looks steadier than it is. So the
        // error is never taken as less than it would be if both arms had the same variance.
        let apart = control.variance() / n + candidate.variance() / m;
        let together = (control.squares + candidate.squares) / (n + m - 2.0) / weight;
        spread += weight * weight * apart.max(together);
        weights += weight;
        freedom += 2.0 * weight - 1.0;
        for (index, arm) in arms.iter().enumerate() {
            means[index] += weight * arm.mean;
            counts[index] += arm.count;
        }
    }
    let means = (weights > 0.0).then(|| means.map(|sum| sum / weights))?;
    let interval = counts.iter().all(|count| *count >= FEWEST_UNITS).then(|| {
        // These arms hold as much information as two equal arms of `2 * weights` units each.
        let tail = Normal::standard().cdf(-boundary(4.0 * weights, error_rate));
        let rounding = 1e-9 * means[0].abs();
        around(means[1] - means[0], spread.sqrt() / weights + rounding, tail, freedom)
    });
    Some(Contrast { means, interval: interval.flatten() })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_xoshiro::Xoshiro256PlusPlus;

    use super::*;

    #[test]
    fn a_paired_interval_is_students() {
        // The mean is 3, its error is the root of a half, and t is 2.7764 at four degrees.
        let interval = Moments::from_iter([1.0, 2.0, 3.0, 4.0, 5.0]).interval(0.05).unwrap();
        assert!((interval.low - 1.0368).abs() < 1e-3 && (interval.high - 4.9632).abs() < 1e-3);
        assert_eq!(Moments::from_iter([1.0]).interval(0.05), None);
    }

    /// How many of 400 streams ever have an interval that misses the true effect.
    fn misses(shares: &[f64], effect: f64, draw: fn(&mut Xoshiro256PlusPlus) -> f64) -> usize {
        let missed = |seed: &u64| {
            let (mut random, mut periods) = (Xoshiro256PlusPlus::seed_from_u64(*seed), Vec::new());
            shares.iter().zip(0..).any(|(share, period)| {
                periods.push([Moments::default(); 2]);
                (0..25).any(|_| {
                    for _ in 0..20 {
                        let arm = usize::from(random.random_bool(*share));
                        let drift = 5.0 * f64::from(period);
                        let value = draw(&mut random) + drift + effect * arm as f64;
                        periods.last_mut().unwrap()[arm].add(value);
                    }
                    let found = contrast(periods.iter().copied(), ERROR_RATE);
                    found
                        .and_then(|c| c.interval)
                        .is_some_and(|i| !(i.low..=i.high).contains(&effect))
                })
            })
        };
        (0..400).filter(missed).count()
    }

    #[test]
    fn intervals_hold_under_peeking_skew_rare_values_and_a_rising_share() {
        let normal = |random: &mut Xoshiro256PlusPlus| random.sample(StandardNormal);
        assert!(misses(&[0.5], 1.0, normal) <= 20);
        assert!(misses(&[0.05, 0.5], 0.0, normal) <= 20);
        assert!(misses(&[0.1], 0.0, |r| (1.5 * r.sample::<f64, _>(StandardNormal)).exp()) <= 20);
        assert!(misses(&[0.1], 0.0, |random| f64::from(random.random_bool(0.03))) <= 20);
    }
}
