//! `loomyard generate`

use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context, Result};
use loomyard_sim::synthetic::{Mix, Recipe, generate};
use loomyard_sim::trace;
use loomyard_sim::workload::Workload;

use super::Common;
use crate::output::{Output, stdout};
use crate::show::count;

#[derive(clap::Args)]
pub struct Args {
    /// What the apps do
    #[arg(long, default_value = "mapreduce", value_parser = super::one_of::<Mix>(&["mapreduce", "lifecycle", "batch"]))]
    mix: Mix,
    /// How many nodes there are, each of 8 CPU and 32 GiB
    #[arg(long, value_name = "N", default_value_t = Recipe::default().nodes)]
    cluster_size: usize,
    /// How many apps arrive
    #[arg(long, value_name = "N", default_value_t = Recipe::default().apps)]
    apps: usize,
    /// The mean number of tasks in an app's main stage
    #[arg(long, value_name = "N", default_value_t = Recipe::default().tasks)]
    tasks: usize,
    /// The CPU time that arrives, as a share of what the cluster has
    #[arg(long, value_name = "SHARE", default_value_t = Recipe::default().load)]
    utilisation: f64,
    /// The same options and seed always give the same trace
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Write here, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let Self { mix, cluster_size: nodes, apps, tasks, utilisation: load, seed, output } = self;
        let output = common.files().optional_output(output.as_deref())?;
        let workload = generate(&Recipe { seed, mix, nodes, apps, tasks, load })?;
        match output {
            Some(output) => {
                let saved = save(&workload, output)?;
                common.print(&workload.totals(), || saved)
            }
            None => trace::write(&workload, BufWriter::new(stdout()))
                .context("cannot write to standard output"),
        }
    }
}

/// Writes a trace, and returns a line that says what is in it.
pub fn save(workload: &Workload, output: Output) -> Result<String> {
    let path = output.path().to_owned();
    let mut writer = output.open()?;
    let written = trace::write(workload, &mut writer);
    writer.finish(written)?;
    let totals = workload.totals();
    let (tasks, apps) = (count(totals.tasks), count(totals.apps));
    Ok(format!("Wrote {tasks} tasks in {apps} apps to {}", path.display()))
}
