//! Asks a policy questions, and notes what each call cost.

use std::collections::BTreeMap;
use std::time::Instant;

use loomyard_core::policy::{Hook, Policy, Replay};
use loomyard_sandbox::Loaded;

use crate::{Cost, Failure, probe, shrink};

#[derive(Clone, Copy, Default)]
struct Call {
    micros: f64,
    fuel: u64,
    fuel_limit: u64,
    too_slow: bool,
}

#[derive(Default)]
pub struct Metered(BTreeMap<Hook, Vec<Call>>);

impl Metered {
    /// Asks one instance all the questions, so that any state that it keeps between calls has a
    /// chance to show.
    pub fn examine(&mut self, loaded: &Loaded, questions: &[Replay]) -> Option<Failure> {
        let mut used = loaded.instantiate();
        questions.iter().enumerate().find_map(|(index, input)| {
            let ask = |policy: &mut dyn Policy| {
                let (start, before) = (Instant::now(), policy.fuel());
                let answer = input.ask(policy);
                let limits = loaded.budget.for_rows(input.question.rows());
                let call = Call {
                    micros: start.elapsed().as_secs_f64() * 1e6,
                    fuel: policy.fuel() - before,
                    fuel_limit: limits.fuel,
                    too_slow: start.elapsed() > limits.time,
                };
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

    /// The hooks with a call that a daemon would have stopped for its time.
    pub fn too_slow(&self) -> impl Iterator<Item = Hook> {
        self.0.iter().filter(|(_, calls)| calls.iter().any(|call| call.too_slow)).map(|(h, _)| *h)
    }

    pub fn costs(self) -> BTreeMap<Hook, Cost> {
        let cost = |mut calls: Vec<Call>| {
            calls.sort_by(|a, b| a.micros.total_cmp(&b.micros));
            let share = |call: &&Call| (call.fuel as f64 / call.fuel_limit as f64).to_bits();
            let Call { fuel, fuel_limit, .. } =
                calls.iter().max_by_key(share).copied().unwrap_or_default();
            let (median_micros, most_micros) =
                (calls[calls.len() / 2].micros, calls[calls.len() - 1].micros);
            Cost { questions: calls.len() as u64, median_micros, most_micros, fuel, fuel_limit }
        };
        self.0.into_iter().map(|(hook, calls)| (hook, cost(calls))).collect()
    }
}
