//! `loomyard compare`

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use loomyard_sandbox::Sandbox;
use loomyard_sim::Setup;
use loomyard_sim::compare::{CompareOptions, Comparison};
use loomyard_sim::report::{self, Provenance};
use rayon::prelude::*;

use super::replay::{Run, Source, write_report};
use super::{Common, provenance, require_clean_audit, versioned};
use crate::output::Output;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Policy sets. They are ranked, and each is compared with the first
    #[arg(value_name = "SET", num_args = 2..=64, required = true)]
    sets: Vec<String>,
    /// How many seeds each set runs with
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(2..=1000))]
    seeds: u64,
    /// What the sets are ranked on [default: app_time_ms.mean; with an order policy,
    /// bounded_slowdown.mean; in a fill, allocated_pct of the GPUs, else of the CPU]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    #[command(flatten)]
    run: Run,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let mut files = self.source.files(common).reading_sets(&self.sets);
        let report = files.optional_output(self.run.report.as_deref())?;
        let config = self.run.config(common)?;
        let (sandbox, workload) = (config.sandbox()?, self.source.read(&config)?);
        let setup = self.source.set_up(&workload, config)?;
        let options =
            CompareOptions { seeds: self.seeds, fill: self.run.fill, metric: self.metric };
        let compared = Compared::run(&setup, &sandbox, &self.sets, &options, self.source.title())?;
        compared.present(common, report)
    }
}

pub struct Compared {
    pub comparison: Comparison,
    provenance: Provenance,
}

impl Compared {
    pub fn run(
        setup: &Setup<'_>,
        sandbox: &Sandbox,
        sets: &[String],
        options: &CompareOptions,
        title: String,
    ) -> Result<Self> {
        let loaded = sets.par_iter().map(|set| sandbox.load_over_defaults(Some(set)));
        let (loaded, sets) = (loaded.collect::<Result<Vec<_>, _>>()?, provenance::named(sets));
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {eta}")?;
        let bar = ProgressBar::new(options.seeds * sets.len() as u64).with_style(style);
        let comparison =
            setup.compare(&sets, options, |arm| loaded[arm].instantiate(), || bar.inc(1));
        bar.finish_and_clear();
        let entries =
            sets.into_iter().zip(&loaded).map(|(set, own)| (set.label, provenance::policies(own)));
        let entries = entries.chain([provenance::settings(setup)]).collect();
        Ok(Self { comparison: comparison?, provenance: Provenance { title, entries } })
    }

    pub fn write_report(&self, report: Option<Output>) -> Result<()> {
        write_report(report, || report::of_comparison(&self.provenance, &self.comparison))
    }

    fn present(&self, common: &Common, report: Option<Output>) -> Result<()> {
        let comparison = &self.comparison;
        let printed = common.print(&versioned(comparison), || show::comparison(comparison));
        self.write_report(report).and(printed)?;
        require_clean_audit(comparison.audit_violations)
    }
}
