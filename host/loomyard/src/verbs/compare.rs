//! `loomyard compare`

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use loomyard_sandbox::Sandbox;
use loomyard_sim::compare::Comparison;
use loomyard_sim::{Setup, printable, report};
use rayon::prelude::*;

use super::replay::{Run, Source, write_report};
use super::{Common, require_clean_audit, versioned};
use crate::output::Output;
use crate::show::{differences, labelled};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Policy sets. Each is compared with the first
    #[arg(value_name = "SET", num_args = 2..=64, required = true)]
    sets: Vec<String>,
    /// How many seeds each set runs with
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(2..=1000))]
    seeds: u64,
    #[command(flatten)]
    run: Run,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let mut files = self.source.files(common).reading_sets(&self.sets);
        let report = files.optional_output(self.run.report.as_deref())?;
        let config = common.config()?;
        let (sandbox, workload) = (config.sandbox()?, self.source.read(&config)?);
        let setup = self.source.set_up(&workload, config)?;
        let comparison = compare(&setup, &sandbox, &self.sets, (self.seeds, self.run.fill))?;
        present(common, &comparison, &self.source.title(), report)
    }
}

pub fn compare(
    setup: &Setup<'_>,
    sandbox: &Sandbox,
    sets: &[String],
    terms: (u64, Option<f64>),
) -> Result<Comparison> {
    let loaded = sets.par_iter().map(|set| sandbox.load_over_defaults(Some(set)));
    let loaded = loaded.collect::<Result<Vec<_>, _>>()?;
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {eta}")?;
    let bar = ProgressBar::new(terms.0 * sets.len() as u64).with_style(style);
    let comparison = setup.compare(sets, terms, |arm| loaded[arm].instantiate(), || bar.inc(1));
    bar.finish_and_clear();
    Ok(comparison?)
}

pub fn present(
    common: &Common,
    comparison: &Comparison,
    title: &str,
    report: Option<Output>,
) -> Result<()> {
    let printed = common.print(&versioned(comparison), || text(comparison));
    write_report(report, || report::of_comparison(title, comparison)).and(printed)?;
    require_clean_audit(comparison.audit_violations)
}

fn text(comparison: &Comparison) -> String {
    let Comparison { arms, verdicts, trace, .. } = comparison;
    let tables = verdicts.iter().zip(1..).map(|(verdict, arm): (_, usize)| {
        let rows =
            comparison.shown(arm).map(|found| (comparison.cells(found).into(), found.verdict));
        format!(
            "{}\n\n{}\n\n",
            printable(verdict),
            differences([&arms[0].set, &arms[arm].set], rows)
        )
    });
    let (kind, totals) = (if trace.synthetic { "Synthetic trace" } else { "Trace" }, trace.totals);
    let size =
        (kind, format!("{} tasks in {} apps, on {} nodes", totals.tasks, totals.apps, trace.nodes));
    let troubles = arms
        .iter()
        .flat_map(|arm| report::troubles(&arm.set, &arm.runs, comparison.fill.is_some()));
    let rows = (troubles.map(|trouble| ("Warning", trouble)).chain([size]))
        .chain(comparison.method.iter().map(|sentence| ("Method", sentence.clone())))
        .chain(comparison.assumptions.iter().map(|sentence| ("Assumed", sentence.clone())));
    tables.collect::<String>() + &labelled(rows)
}
