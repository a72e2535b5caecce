//! `loomyard simulate`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use loomyard_sim::{Setup, trace};

use super::{Common, require_clean_audit};
use crate::show;

/// A run that is over sooner than this shows no progress bar.
const QUIET_START: Duration = Duration::from_secs(1);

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
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    fill: Option<f64>,
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    let ratio = text.parse().ok().filter(|ratio| (0.01..=100.0).contains(ratio));
    ratio.ok_or("give a number from 0.01 to 100, such as 1.3")
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let config = common.config()?;
        let policies = config.sandbox()?.load_over_defaults(self.policy.as_deref())?.instantiate();
        let workload = trace::load(&self.trace, self.nodes.as_deref())?;
        let setup = Setup::new(&workload, config.scheduler, config.simulator)?;

        let style =
            ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} tasks, {eta}")?;
        let (bar, mut calls) = (ProgressBar::hidden().with_style(style), 0_u64);
        let progress = |done, total| {
            calls += 1;
            if calls.is_multiple_of(1024) && bar.elapsed() > QUIET_START {
                if bar.length().is_none() {
                    bar.set_length(total);
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                bar.set_position(done);
            }
        };
        let summary = match self.fill {
            Some(ratio) => setup.fill(ratio, self.seed, policies, progress),
            None => setup.replay(self.seed, policies, progress),
        };
        bar.finish_and_clear();
        let summary = summary?;
        common.print(&summary, || show::summary(&summary, self.fill.is_some()))?;
        require_clean_audit(summary.audit_violations)
    }
}
