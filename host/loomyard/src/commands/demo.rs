//! `loomyard demo`

use std::path::PathBuf;

use anyhow::Result;
use loomyard_core::{Mode, Overtaking};
use loomyard_sandbox::Sandbox;
use loomyard_sim::compare::{CompareOptions, Comparison};
use loomyard_sim::synthetic::{Mix, Recipe, generate};
use loomyard_sim::{Setup, SimConfig};
use serde::Serialize;

use super::compare::Compared;
use super::{Common, require_clean_audit, versioned};
use crate::config::Config;
use crate::output::note;
use crate::show;

const LOCALITY_SETS: [&str; 2] = ["no-delay", "timed-delay"];
const LOCALITY_SEEDS: u64 = 10;
const ORDER_SETS: [&str; 3] = ["fifo", "shortest-job", "predicted-shortest"];
const ORDER_SEEDS: u64 = 5;
const ORDER_NODES: usize = 20;
const ORDER_APPS: usize = 400;
const ORDER_TASKS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// Picks the workloads
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Where the report of the first comparison goes
    #[arg(long, value_name = "FILE", default_value = "loomyard-demo.html")]
    report: PathBuf,
}

#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    locality: &'a Comparison,
    order: &'a Comparison,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let report = common.files().output(&self.report)?;
        let (config, seed) = (common.config()?, self.seed);
        let sandbox = config.sandbox()?;
        note("Comparing WebAssembly policies on two synthetic workloads.\n");
        let (locality, order) =
            (locality(&config, &sandbox, seed)?, order(&config, &sandbox, seed)?);
        let shown = Shown { locality: &locality.comparison, order: &order.comparison };
        let printed = common.print(&versioned(&shown), || shown.text(seed));
        locality.write_report(Some(report)).and(printed)?;
        require_clean_audit(shown.locality.audit_violations + shown.order.audit_violations)
    }
}

fn locality(config: &Config, sandbox: &Sandbox, seed: u64) -> Result<Compared> {
    let workload = generate(&Recipe { seed, load: 0.9, ..Recipe::default() })?;
    let setup = Setup::new(&workload, config.scheduler.clone(), jittered(config))?;
    compare(&setup, sandbox, &LOCALITY_SETS, LOCALITY_SEEDS)
}

fn order(config: &Config, sandbox: &Sandbox, seed: u64) -> Result<Compared> {
    let (nodes, apps, tasks) = (ORDER_NODES, ORDER_APPS, ORDER_TASKS);
    let workload = generate(&Recipe { seed, mix: Mix::Batch, nodes, apps, tasks, load: 0.9 })?;
    let mut scheduler = config.scheduler.clone();
    (scheduler.mode, scheduler.overtaking) = (Mode::Continuous, Overtaking::Backfill);
    compare(&Setup::new(&workload, scheduler, jittered(config))?, sandbox, &ORDER_SETS, ORDER_SEEDS)
}

fn jittered(config: &Config) -> SimConfig {
    SimConfig { jitter: 0.1, ..config.simulator.clone() }
}

fn compare(setup: &Setup<'_>, sandbox: &Sandbox, sets: &[&str], seeds: u64) -> Result<Compared> {
    let sets = Vec::from_iter(sets.iter().map(|set| set.to_string()));
    let options = CompareOptions { seeds, fill: None, metric: None };
    Compared::run(setup, sandbox, &sets, &options, "demo".into())
}

impl Shown<'_> {
    fn text(&self, seed: u64) -> String {
        let (locality_sets, order_sets) = (LOCALITY_SETS.join(" "), ORDER_SETS.join(" "));
        let (locality, order) = (show::comparison(self.locality), show::ranking(self.order));
        format!(
            "1. Should a task wait for a node that has its data? This is:\n  \
             loomyard generate --utilisation 0.9 --seed {seed} --output demo.jsonl\n  \
             loomyard compare demo.jsonl {locality_sets} --jitter 0.1 --report loomyard-demo.html\n\n\
             {locality}\n\n\
             2. Who should go next on a full cluster? This is the start of:\n  \
             loomyard generate --mix batch --cluster-size {ORDER_NODES} --apps {ORDER_APPS} \
             --tasks {ORDER_TASKS} --utilisation 0.9 --seed {seed} --output batch.jsonl\n  \
             echo 'scheduler.overtaking = \"backfill\"' > backfill.toml\n  \
             loomyard compare batch.jsonl {order_sets} --config backfill.toml --jitter 0.1 \
             --seeds {ORDER_SEEDS}\n\n\
             {order}"
        )
    }
}
