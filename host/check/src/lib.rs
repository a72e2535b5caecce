//! The check that a policy passes before it serves. **Internal**: use `loomyard policy check`.
//!
//! The check gives the policy edge cases, and runs it on a small synthetic workload. It then repeats
//! a sample of that workload's questions in different ways, to see that the answers do not change.
//! The same policy always gets the same inputs.

mod edges;
mod metered;
mod probe;
mod shrink;
mod workload;

use std::collections::BTreeMap;

use loomyard_core::policy::{FaultKind, Hook, Replay};
use loomyard_sandbox::Loaded;
use serde::Serialize;

use metered::Metered;
pub use probe::{Flaw, probe};

/// A policy that uses more than this share of a limit is warned of.
const NEAR_LIMIT: f64 = 0.5;

/// What a check found.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// By hook, as far as the check got.
    pub hooks: BTreeMap<Hook, Cost>,
    /// The most memory that an instance had.
    pub memory_bytes: u64,
    /// The most that it may have.
    pub memory_limit_bytes: u64,
    /// Things that are worth knowing, but do not fail the check.
    pub warnings: Vec<String>,
    /// Why it fails, if it does.
    pub failure: Option<Failure>,
}

/// What one hook cost, on the questions of the check.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cost {
    /// How many there were.
    pub questions: u64,
    /// The median time of a call.
    pub median_micros: f64,
    /// The time of the longest call.
    pub most_micros: f64,
    /// The fuel of the call that came nearest to its limit.
    pub fuel: u64,
    /// That limit.
    pub fuel_limit: u64,
}

/// A flaw, and the smallest input that was found to show it.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// What is wrong.
    #[serde(flatten)]
    pub flaw: Flaw,
    /// What `policy eval` replays.
    pub input: Replay,
    /// Whether `input` alone shows the flaw. It does not if the flaw took the whole workload's
    /// calls to appear.
    pub replays: bool,
}

/// Checks a policy that has loaded, and so has the right imports, exports and settings.
pub fn check(loaded: &Loaded) -> Report {
    let (mut meter, mut warnings) = (Metered::default(), Vec::new());
    let edges = edges::for_policy(&loaded.info);
    let mut failure = meter.examine(loaded, &edges);
    if failure.is_none() {
        let (questions, faults) = workload::run(loaded);
        let (starved, faults): (Vec<_>, Vec<_>) =
            faults.into_iter().partition(|record| record.fault.kind == FaultKind::Starvation);
        // These are only warnings, because a policy may rightly wait for something that this
        // workload lacks, such as a label.
        warnings.extend(
            starved
                .first()
                .map(|record| format!("on a synthetic workload, {}", record.fault.message)),
        );
        failure = match faults.into_iter().next() {
            Some(record) => Some(shrink::smallest(loaded, Flaw::from(record.fault), record.input)),
            None => meter.examine(loaded, &questions),
        };
    }
    warnings.extend(meter.too_slow().filter(|_| failure.is_none()).map(|hook| {
        format!("a call to {hook} took longer than a daemon allows; `time_ms` sets that limit")
    }));
    let hooks = meter.costs();
    let (memory_bytes, memory_limit_bytes) =
        (loaded.meter.peak_memory(), loaded.budget.memory_bytes as u64);
    let shares =
        hooks.iter().map(|(hook, cost)| (format!("fuel in {hook}"), cost.fuel, cost.fuel_limit));
    for (what, used, limit) in shares.chain([("memory".into(), memory_bytes, memory_limit_bytes)]) {
        let share = used as f64 / limit as f64;
        warnings.extend(
            (share > NEAR_LIMIT && failure.is_none())
                .then(|| format!("it used {:.0}% of its {what}", 100.0 * share)),
        );
    }
    Report { hooks, memory_bytes, memory_limit_bytes, warnings, failure }
}
