//! `loomyard scenario`

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use loomyard_scenario::{Failure, Loader, parse};
use loomyard_sim::printable;
use rayon::prelude::*;
use serde::Serialize;

use super::Common;
use crate::config::read_text;

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The policies that each scenario starts with, joined by `+`
    #[arg(long, value_name = "SET")]
    policy: Option<String>,
}

#[derive(Serialize)]
struct Results {
    passed: usize,
    failed: usize,
    scenarios: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    file: String,
    name: String,
    failure: Option<Failure>,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let config = common.config()?;
        let sandbox = config.sandbox()?;
        let mut scenarios = Vec::new();
        for path in &self.files {
            let parsed = parse(&read_text(path)?);
            let parsed = parsed.map_err(|error| anyhow!("{}, {error}", path.display()))?;
            scenarios.extend(parsed.into_iter().map(|scenario| (path, scenario)));
        }
        let starting = sandbox.load_over_defaults(self.policy.as_deref())?;
        let scenarios = scenarios.par_iter().map(|(path, scenario)| {
            let folder = path.parent().unwrap_or(path);
            let load: Loader<'_> = &|set| match set {
                Some(set) => {
                    Ok(sandbox.load_set(set, folder).map_err(|e| e.to_string())?.instantiate())
                }
                None => Ok(starting.instantiate()),
            };
            let failure = scenario.run(&config.scheduler, load).err();
            Outcome { file: path.display().to_string(), name: scenario.name.clone(), failure }
        });
        let scenarios: Vec<_> = scenarios.collect();
        let failed = scenarios.iter().filter(|outcome| outcome.failure.is_some()).count();
        let results = Results { passed: scenarios.len() - failed, failed, scenarios };
        common.print(&results, || results.text())?;
        ensure!(failed == 0, "{failed} of {} scenarios failed", results.scenarios.len());
        Ok(())
    }
}

impl Results {
    fn text(&self) -> String {
        let mut lines = Vec::new();
        for Outcome { file, name, failure } in &self.scenarios {
            let Some(Failure { line, step, expected, actual }) = failure else {
                lines.push(format!("ok      {name}"));
                continue;
            };
            lines.push(format!("FAILED  {name}"));
            lines.push(format!("        {file}, line {line}: {step}"));
            lines.push(format!("        expected  {expected}"));
            lines.push(format!("        actual    {actual}"));
        }
        lines.push(format!("{} passed, {} failed", self.passed, self.failed));
        lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
    }
}
