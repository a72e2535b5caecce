//! `loomyard demo`

use std::path::PathBuf;

use anyhow::Result;
use loomyard_sim::compare::CompareOptions;
use loomyard_sim::synthetic::{Recipe, generate};
use loomyard_sim::{Setup, SimConfig};

use super::Common;
use super::compare::Compared;
use crate::output::note;

const SETS: [&str; 2] = ["no-delay", "timed-delay"];
const SEEDS: u64 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Picks the workload
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Where the report goes
    #[arg(long, value_name = "FILE", default_value = "loomyard-demo.html")]
    report: PathBuf,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let report = common.files().output(&self.report)?;
        let (config, seed) = (common.config()?, self.seed);
        let sandbox = config.sandbox()?;
        let workload = generate(&Recipe { seed, load: 0.9, ..Recipe::default() })?;
        let setup =
            Setup::new(&workload, config.scheduler, SimConfig { jitter: 0.1, ..config.simulator })?;
        note(format!(
            "Should a task wait for a node that has its data? Two WebAssembly policies differ. This is:\n  \
             loomyard generate --utilisation 0.9 --seed {seed} --output demo.jsonl\n  \
             loomyard compare demo.jsonl {} --jitter 0.1 --report loomyard-demo.html\n",
            SETS.join(" ")
        ));
        let (sets, options) =
            (SETS.map(String::from), CompareOptions { seeds: SEEDS, fill: None, metric: None });
        Compared::run(&setup, &sandbox, &sets, &options, "demo".into())?
            .present(common, Some(report))
    }
}
