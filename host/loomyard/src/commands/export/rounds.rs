//! Whether the daemon heard of endings one by one, or in rounds that cover many nodes.
//!
//! After a round, a pass has many free nodes to choose from, and so finds more local ones.

use std::collections::{BTreeMap, BTreeSet};

use loomyard_core::Millis;

/// How many apps had a container end at each moment.
#[derive(Default)]
pub struct Endings(BTreeMap<Millis, usize>);

impl Endings {
    /// An app counts once at a moment, since its like tasks end together in any case.
    pub fn add_app(&mut self, ended_ms: impl Iterator<Item = Millis>) {
        for at in BTreeSet::from_iter(ended_ms) {
            *self.0.entry(at).or_default() += 1;
        }
    }

    /// Estimates how far apart the nodes' rounds of reports are, as the median time from an ending
    /// to the nearest other moment with endings. An app that ended alone counts as 0, so the result
    /// is 0 unless most endings came in rounds.
    pub fn round_ms(&self) -> Millis {
        let mut gaps = Vec::new();
        for (&at, &apps) in &self.0 {
            let neighbours = [self.0.range(..at).next_back(), self.0.range(at + 1..).next()];
            let nearest =
                neighbours.into_iter().flatten().map(|(other, _)| other.abs_diff(at)).min();
            gaps.extend(std::iter::repeat_n(nearest.filter(|_| apps > 1).unwrap_or(0), apps));
        }
        gaps.sort_unstable();
        gaps.get(gaps.len() / 2).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round_ms(apps: &[&[Millis]]) -> Millis {
        let mut endings = Endings::default();
        apps.iter().for_each(|ended| endings.add_app(ended.iter().copied()));
        endings.round_ms()
    }

    #[test]
    fn only_endings_of_several_apps_at_once_make_a_round() {
        assert_eq!(round_ms(&[&[100, 150, 200, 900], &[100, 150, 200]]), 50);
        assert_eq!(round_ms(&[&[100, 100, 100, 5000], &[700, 700, 9000]]), 0);
        assert_eq!(round_ms(&[]), 0);
    }
}
