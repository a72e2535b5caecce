//! `loomyard simulate`

use std::path::PathBuf;

use anyhow::Result;

use loomyard_sim::{Setup, trace};

use super::{Common, number_within, require_clean_audit};
use crate::progress::Progress;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    /// A Rumen trace, an openb pod list or a Loomyard trace; plain, gzip or zstd
    trace: PathBuf,
    /// The cluster: a Rumen topology, an openb node list or a Loomyard trace
    #[arg(long, value_name = "FILE")]
    nodes: Option<PathBuf>,
    /// Policies joined by `+`, such as best-fit+timed-delay:node-ms=500 or mine.wasm
    #[arg(long, value_name = "SET")]
    policy: Option<String>,
    /// Fixes the order of ties, heartbeats and random draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Pack instead of replaying: offer this many times the cluster's capacity, and end nothing
    #[arg(long, value_name = "RATIO", value_parser = number_within(0.01, 100.0, "1.3"))]
    fill: Option<f64>,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let config = common.config()?;
        let policies = config.sandbox()?.load_over_defaults(self.policy.as_deref())?.instantiate();
        let workload = trace::load(&self.trace, self.nodes.as_deref())?;
        let setup = Setup::new(&workload, config.scheduler, config.simulator)?;

        let mut bar = Progress::new(1024);
        let progress = |done, total| bar.show(done, total);
        let summary = match self.fill {
            Some(ratio) => setup.fill(ratio, self.seed, policies, progress),
            None => setup.replay(self.seed, policies, progress),
        };
        drop(bar);
        let summary = summary?;
        common.print(&summary, || show::summary(&summary, self.fill.is_some()))?;
        require_clean_audit(summary.audit_violations)
    }
}
