//! The gate that a policy passes before it serves. **Internal**: use `loomyard policy check`.
//!
//! The policy is put edge cases, runs a small synthetic workload, and is then put a sample of that
//! workload's questions again, in ways that only a pure function survives. The same policy always
//! meets the same inputs.

mod edges;
mod probe;
mod shrink;
mod workload;

use std::collections::BTreeMap;
use std::time::Instant;

use loomyard_core::policy::{FaultKind, Hook, Policy, Replay};
use loomyard_sandbox::Loaded;
use serde::Serialize;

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
    /// What does not fail it, and is worth knowing.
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
    /// The longest.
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
    /// False if it took the whole workload's calls to bring the flaw about.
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
        // A policy may rightly hold out for something that this workload lacks, such as a label.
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

/// The time, the fuel and the limit of each call.
#[derive(Default)]
struct Metered(BTreeMap<Hook, Vec<(f64, u64, u64)>>);

impl Metered {
    /// One instance is put all the questions, so that whatever it keeps has a chance to show.
    fn examine(&mut self, loaded: &Loaded, questions: &[Replay]) -> Option<Failure> {
        let mut used = loaded.instantiate();
        questions.iter().enumerate().find_map(|(index, input)| {
            let ask = |policy: &mut dyn Policy| {
                let (start, before) = (Instant::now(), policy.fuel());
                let answer = input.ask(policy);
                let call = (
                    start.elapsed().as_secs_f64() * 1e6,
                    policy.fuel() - before,
                    loaded.budget.for_rows(input.question.rows()),
                );
                self.0.entry(input.question.hook()).or_default().push(call);
                answer
            };
            let flaw = probe::examine(loaded, &mut *used, input, ask).err()?;
            Some(shrink::smallest(
                loaded,
                flaw,
                Replay { earlier: questions[..index].to_vec(), ..input.clone() },
            ))
        })
    }

    fn costs(self) -> BTreeMap<Hook, Cost> {
        let cost = |mut calls: Vec<(f64, u64, u64)>| {
            calls.sort_by(|a, b| a.0.total_cmp(&b.0));
            let share = |call: &&(f64, u64, u64)| (call.1 as f64 / call.2 as f64).to_bits();
            let (_, fuel, fuel_limit) = calls.iter().max_by_key(share).copied().unwrap_or_default();
            let (median_micros, most_micros) = (calls[calls.len() / 2].0, calls[calls.len() - 1].0);
            Cost { questions: calls.len() as u64, median_micros, most_micros, fuel, fuel_limit }
        };
        self.0.into_iter().map(|(hook, calls)| (hook, cost(calls))).collect()
    }
}
