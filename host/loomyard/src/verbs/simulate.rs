//! `loomyard simulate`

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use loomyard_core::policy::Hook;
use loomyard_experiments::{HookAgreement, Kind, Plan};
use loomyard_sim::summary::Summary;
use loomyard_sim::{Rehearsal, report};
use serde::Serialize;

use super::replay::{Run, Source, write_report};
use super::{Common, require_clean_audit, versioned};
use crate::progress::Progress;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Policies joined by `+`, such as best-fit+timed-delay:node-ms=500 or mine.wasm
    #[arg(long, value_name = "SET")]
    policy: Option<String>,
    /// Fixes the order of ties, heartbeats and random draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Policies that are put a sample of the questions, and decide nothing
    #[arg(long, value_name = "SET", conflicts_with = "fill")]
    shadow: Option<String>,
    #[command(flatten)]
    run: Run,
}

#[derive(Serialize)]
struct Simulated<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    fill: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shadow: Option<BTreeMap<Hook, Agreement>>,
}

/// With the keys that the daemon gives it.
#[derive(Serialize)]
struct Agreement {
    questions: u64,
    disagreements: u64,
    faults: u64,
    mean_fuel: f64,
    mean_micros: f64,
}

impl Agreement {
    fn of(own: &HookAgreement) -> Self {
        let HookAgreement { questions, disagreements, faults, .. } = *own;
        Self {
            questions,
            disagreements,
            faults,
            mean_fuel: own.mean_fuel(),
            mean_micros: own.mean_micros(),
        }
    }
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let Run { fill, report } = &self.run;
        let mut files =
            self.source.files(common).reading_sets(&self.policy).reading_sets(&self.shadow);
        let report = files.optional_output(report.as_deref())?;
        let config = common.config()?;
        let sandbox = config.sandbox()?;
        let policies = sandbox.load_over_defaults(self.policy.as_deref())?.instantiate();
        let shadow =
            self.shadow.as_ref().map(|set| sandbox.load_set(set, Path::new(""))).transpose()?;
        let workload = self.source.read(&config)?;
        let setup = self.source.set_up(&workload, config)?;
        let (summary, hooks) = if let Some(shadow) = shadow {
            let (plan, candidates) = (Plan::new(Kind::Shadow, setup.names()), shadow.instantiate());
            let rehearsal = Rehearsal { plan, share: 1.0, candidates };
            let (summary, record) = setup.rehearse(self.seed, policies, rehearsal, |_| {})?;
            (summary, Some(record.shadow.hooks))
        } else {
            let mut bar = Progress::new(1024);
            let summary =
                setup.run(*fill, self.seed, policies, |done, total| bar.show(done, total))?;
            (summary, None)
        };
        let shadow = hooks
            .as_ref()
            .map(|hooks| hooks.iter().map(|(hook, own)| (*hook, Agreement::of(own))).collect());
        let printed = common
            .print(&versioned(Simulated { summary: &summary, fill: *fill, shadow }), || {
                show::summary(&summary, fill.is_some(), hooks.iter().flatten())
            });
        let set = self.policy.as_deref().unwrap_or("The default set");
        let page = || report::of_run(&self.source.title(), set, &summary, fill.is_some());
        write_report(report, page).and(printed)?;
        require_clean_audit(summary.audit_violations)
    }
}
