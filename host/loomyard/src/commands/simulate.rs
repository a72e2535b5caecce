//! `loomyard simulate`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use loomyard_core::ResourceNames;
use loomyard_core::policy::Hook;
use loomyard_experiments::{ExperimentKind, HookAgreement, Plan};
use loomyard_sandbox::PolicySet;
use loomyard_sim::report::{self, Provenance};
use loomyard_sim::results::{AppResult, CsvTable, Observer, TaskResult};
use loomyard_sim::summary::Summary;
use loomyard_sim::{Rehearsal, Setup};
use serde::Serialize;

use super::replay::{Run, Source, write_report};
use super::{Common, provenance, require_clean_audit, versioned};
use crate::output::{Output, Writer};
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
    /// Write a row for each app here
    #[arg(long, value_name = "FILE", conflicts_with = "fill")]
    apps_csv: Option<PathBuf>,
    /// Write a row for each task here
    #[arg(long, value_name = "FILE", conflicts_with = "fill")]
    tasks_csv: Option<PathBuf>,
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

/// A shadow's results at one hook, under the same JSON keys as the daemon uses.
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

/// Shows progress, and writes each row as soon as it is known.
struct Follower<'a> {
    bar: Progress,
    names: &'a ResourceNames,
    apps: Option<CsvTable<&'a mut Writer>>,
    tasks: Option<CsvTable<&'a mut Writer>>,
}

impl Follower<'_> {
    /// Returns the outcomes of writing the table of apps and the table of tasks.
    fn finish(self) -> [std::io::Result<()>; 2] {
        [self.apps, self.tasks].map(|table| table.map_or(Ok(()), CsvTable::finish))
    }
}

impl Observer for Follower<'_> {
    fn progress(&mut self, done: u64, total: u64) {
        self.bar.progress(done, total);
    }

    fn app(&mut self, result: &AppResult<'_>) {
        self.apps.iter_mut().for_each(|table| table.add_app(result));
    }

    fn task(&mut self, result: &TaskResult<'_>) {
        self.tasks.iter_mut().for_each(|table| table.add_task(result, self.names));
    }
}

type Agreements = BTreeMap<Hook, HookAgreement>;

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let mut files =
            self.source.files(common).reading_sets(&self.policy).reading_sets(&self.shadow);
        let report = files.optional_output(self.run.report.as_deref())?;
        let apps_csv = files.optional_output(self.apps_csv.as_deref())?;
        let tasks_csv = files.optional_output(self.tasks_csv.as_deref())?;
        let (config, fill) = (self.run.config(common)?, self.run.fill);
        let sandbox = config.sandbox()?;
        let policies = sandbox.load_over_defaults(self.policy.as_deref())?;
        let shadow =
            self.shadow.as_ref().map(|set| sandbox.load_set(set, Path::new(""))).transpose()?;
        let workload = self.source.read(&config)?;
        let setup = self.source.set_up(&workload, config)?;

        let mut apps_csv = apps_csv.map(Output::open).transpose()?;
        let mut tasks_csv = tasks_csv.map(Output::open).transpose()?;
        let mut follower = Follower {
            bar: Progress::new(1024),
            names: setup.names(),
            apps: apps_csv.as_mut().map(CsvTable::of_apps),
            tasks: tasks_csv.as_mut().map(CsvTable::of_tasks),
        };
        let (summary, hooks) = self.simulate(&setup, &policies, shadow.as_ref(), &mut follower)?;
        let written = follower.finish();
        let saved = [apps_csv, tasks_csv].into_iter().zip(written);
        let saved = Vec::from_iter(saved.filter_map(|(file, written)| Some(file?.finish(written))));

        let agreements = hooks.iter().map(|(hook, own)| (*hook, Agreement::of(own)));
        let result = Simulated {
            summary: &summary,
            fill,
            shadow: shadow.is_some().then(|| agreements.collect()),
        };
        let printed = common
            .print(&versioned(result), || show::summary(&summary, fill.is_some(), hooks.iter()));
        write_report(report, || {
            self.page(&setup, &summary, &policies, shadow.as_ref().zip(Some(&hooks)))
        })?;
        saved.into_iter().chain([printed]).collect::<Result<()>>()?;
        require_clean_audit(summary.audit_violations)
    }

    fn simulate(
        &self,
        setup: &Setup<'_>,
        policies: &PolicySet,
        shadow: Option<&PolicySet>,
        observer: &mut dyn Observer,
    ) -> Result<(Summary, Agreements)> {
        let (seed, policies) = (self.seed, policies.instantiate());
        let Some(shadow) = shadow else {
            return Ok((setup.run(self.run.fill, seed, policies, observer)?, Agreements::new()));
        };
        let (plan, candidates) =
            (Plan::new(ExperimentKind::Shadow, setup.names()), shadow.instantiate());
        let rehearsal = Rehearsal { plan, share: 1.0, candidates };
        let (summary, record) = setup.rehearse(seed, policies, rehearsal, observer, |_| {})?;
        Ok((summary, record.shadow.hooks))
    }

    fn page(
        &self,
        setup: &Setup<'_>,
        summary: &Summary,
        policies: &PolicySet,
        shadow: Option<(&PolicySet, &Agreements)>,
    ) -> String {
        let in_force = || Vec::from_iter(summary.policies.values().cloned()).join("+");
        let set = self.policy.as_deref().map_or_else(in_force, provenance::label);
        let mut entries = vec![("Policies".into(), provenance::policies(policies))];
        entries.extend(shadow.map(|(shadow, hooks)| {
            let mut lines = provenance::policies(shadow);
            lines.extend(hooks.iter().map(|(hook, own)| show::agreement(*hook, own)));
            ("Shadow, which decided nothing".into(), lines)
        }));
        entries.push(provenance::settings(setup));
        let provenance = Provenance { title: self.source.title(), entries };
        report::of_run(&provenance, &set, summary, self.run.fill.is_some())
    }
}
