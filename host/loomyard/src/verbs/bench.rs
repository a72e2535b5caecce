//! `loomyard bench`

use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use loomyard_sandbox::Sandbox;
use loomyard_sim::bench::{Bench, Rates};
use serde::Serialize;
use serde_json::json;

use super::{Common, require_clean_audit};
use crate::show::{count, table};

#[derive(clap::Args)]
pub struct Args {
    /// Policies joined by `+`
    #[arg(long, value_name = "SET")]
    policy: Option<String>,
    /// Also measure with these policies running as a shadow
    #[arg(long, value_name = "SET")]
    shadow: Option<String>,
    /// Measure only the first set and these, side by side. Repeatable
    #[arg(long, value_name = "SET", conflicts_with = "shadow")]
    beside: Vec<String>,
    /// How many nodes there are
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = value_parser!(u32).range(10..=100_000))]
    cluster_size: u32,
    /// How many distinct sizes are asked for, in turn
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u32).range(1..=10_000))]
    shapes: u32,
    /// How long to measure for
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = value_parser!(u64).range(1..=3600))]
    seconds: u64,
}

#[derive(Serialize)]
struct Measured {
    cluster_size: u32,
    shapes: u32,
    #[serde(flatten)]
    rates: Rates,
    ratio_to_native: f64,
    ratio_to_rescoring: f64,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let Self { policy, shadow, beside, cluster_size, shapes, seconds } = self;
        let sandbox = common.config()?.sandbox()?;
        let set = sandbox.load_over_defaults(policy.as_deref())?;
        let shadow = shadow.map(|shadow| sandbox.load_set(&shadow, "".as_ref())).transpose()?;
        let duration = Duration::from_secs(seconds);
        let bench = Bench { nodes: cluster_size as usize, shapes: shapes as usize, duration };
        if !beside.is_empty() {
            let names = Vec::from_iter([policy].into_iter().chain(beside.into_iter().map(Some)));
            return race(common, &bench, &sandbox, &names);
        }
        let rates = bench.run(|| set.instantiate(), shadow.map(|set| move || set.instantiate()))?;
        let measured = Measured {
            cluster_size,
            shapes,
            ratio_to_native: rates.allocations_per_s / rates.native_per_s,
            ratio_to_rescoring: rates.allocations_per_s / rates.rescoring_per_s,
            rates,
        };
        common
            .print(&measured, || measured.text(policy.as_deref().unwrap_or("The default set")))?;
        require_clean_audit(measured.rates.audit_violations as u64)
    }
}

fn race(common: &Common, bench: &Bench, sandbox: &Sandbox, names: &[Option<String>]) -> Result<()> {
    let sets =
        names.iter().map(|name| Ok(sandbox.load_over_defaults(name.as_deref())?.instantiate()));
    let rates = bench.race(sets.collect::<Result<_>>()?)?;
    let arms = || {
        names.iter().zip(&rates).map(|(name, rate)| {
            (name.as_deref().unwrap_or("The default set"), *rate, rate / rates[0])
        })
    };
    let listed = Vec::from_iter(arms().map(|(set, rate, ratio)| json!({"set": set, "allocations_per_s": rate, "ratio_to_first": ratio})));
    common.print(&json!({"allocations_per_s": rates[0], "arms": listed}), || {
        let rows = arms()
            .map(|(set, rate, ratio)| [set.into(), count(rate as u64), format!("{ratio:.3}")]);
        table(
            [["", "Allocations a second", "Of the first"].map(String::from)]
                .into_iter()
                .chain(rows),
        )
    })
}

impl Measured {
    fn text(&self, set: &str) -> String {
        let rates = &self.rates;
        let arms = [
            (set, rates.allocations_per_s),
            ("  with 100,000 more timers", rates.idle_timers_per_s),
            ("  rescoring every node", rates.rescoring_per_s),
            ("native", rates.native_per_s),
        ];
        let shadowed = rates.shadowed_per_s.map(|rate| ("The first, with a shadow", rate));
        let rows = arms.into_iter().chain(shadowed).map(|(name, rate)| {
            [name.into(), count(rate as u64), format!("{:.2}", rates.allocations_per_s / rate)]
        });
        let header = ["", "Allocations a second", "First row over this"].map(String::from);
        format!(
            "Ask, place, acquire, launch and complete, on one thread.\n\
             {} synthetic nodes at 70% full, {} shapes, {} policy faults.\n\n{}",
            count(self.cluster_size),
            self.shapes,
            rates.policy_faults,
            table([header].into_iter().chain(rows))
        )
    }
}
