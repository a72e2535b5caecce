//! All that is kept of an experiment. The daemon stores these types as JSON.

use std::collections::BTreeMap;

use loomyard_core::policy::Hook;
use loomyard_core::{Arm, Millis};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::statistics::Moments;
use crate::{Plan, ShadowTally};

/// An experiment's terms, and what it has measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Its terms.
    pub plan: Plan,
    /// The hooks that the candidates fill.
    pub hooks: Vec<Hook>,
    /// The candidates' faults.
    pub faults: u64,
    /// The latest of those.
    pub last_fault: Option<String>,
    /// What a shadow has seen.
    pub shadow: ShadowTally,
    /// How it ended, if it has.
    pub ending: Option<Ending>,
    pub(crate) salt: u64,
    /// There is one period for each share that has been set, and always at least one.
    pub(crate) periods: Vec<Period>,
}

/// The apps or windows that were assigned to arms while one share was in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Period {
    pub from_ms: Millis,
    pub share: f64,
    /// This field and those after it are indexed by arm.
    pub assigned: [u64; 2],
    pub measured: [u64; 2],
    pub metrics: BTreeMap<String, [Moments; 2]>,
}

/// How an experiment ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// When.
    pub at_ms: Millis,
    /// In what way.
    pub outcome: Outcome,
    /// Why.
    pub reason: String,
}

/// The ways in which an experiment ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// An operator stopped it.
    Stopped,
    /// A guardrail stopped it, or the candidate could not go on.
    Halted,
    /// Its candidates became the running policies.
    Promoted,
}

impl Record {
    /// When it began.
    pub fn started_ms(&self) -> Millis {
        self.periods[0].from_ms
    }

    /// The candidate's share now.
    pub fn share(&self) -> f64 {
        self.periods[self.periods.len() - 1].share
    }

    /// The arm of an app or a window, each of which is drawn independently.
    pub(crate) fn draw(&self, unit: u64, period: usize) -> Arm {
        if is_drawn(self.salt, unit, self.periods[period].share) {
            Arm::Candidate
        } else {
            Arm::Control
        }
    }

    /// Adds what was measured of one unit. A metric that has no value for it is left out.
    pub(crate) fn measure(
        &mut self,
        (period, arm): (usize, Arm),
        values: impl IntoIterator<Item = (String, f64)>,
    ) {
        let period = &mut self.periods[period];
        period.measured[arm as usize] += 1;
        for (metric, value) in values.into_iter().filter(|(_, value)| value.is_finite()) {
            period.metrics.entry(metric).or_default()[arm as usize].add(value);
        }
    }
}

pub(crate) fn is_drawn(salt: u64, unit: u64, share: f64) -> bool {
    let bits = xxh3_64_with_seed(&unit.to_le_bytes(), salt) >> 11;
    (bits as f64) < share * (1_u64 << 53) as f64
}
