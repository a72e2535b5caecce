//! `loomyard demo`

use anyhow::Result;
use loomyard_sim::Setup;
use loomyard_sim::summary::Summary;
use loomyard_sim::synthetic::{Recipe, generate};
use rayon::prelude::*;
use serde::Serialize;

use super::{Common, require_clean_audit};
use crate::show::{count, duration, percent, table};

const SETS: [&str; 2] = ["no-delay", "timed-delay"];

#[derive(clap::Args)]
pub struct Args {
    /// Picks the workload, and the order of ties
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

#[derive(Serialize)]
struct Demo {
    arms: Vec<Arm>,
}

#[derive(Serialize)]
struct Arm {
    set: &'static str,
    summary: Summary,
}

impl Args {
    pub fn run(self, common: &Common) -> Result<()> {
        let config = common.config()?;
        let sandbox = config.sandbox()?;
        let workload = generate(&Recipe { seed: self.seed, load: 0.9, ..Recipe::default() })?;
        let setup = Setup::new(&workload, config.scheduler, config.simulator)?;
        let arms = SETS.into_par_iter().map(|set| {
            let policies = sandbox.load_over_defaults(Some(set))?.instantiate();
            Ok(Arm { set, summary: setup.replay(self.seed, policies, |_, _| {})? })
        });
        let demo = Demo { arms: arms.collect::<Result<_>>()? };
        common.print(&demo, || demo.text(self.seed))?;
        require_clean_audit(demo.arms.iter().map(|arm| arm.summary.audit_violations).sum())
    }
}

impl Demo {
    fn text(&self, seed: u64) -> String {
        let row = |label: &str, cell: fn(&Arm) -> String| {
            [label.to_owned()].into_iter().chain(self.arms.iter().map(cell)).collect::<Vec<_>>()
        };
        let rows = [
            row("", |arm| arm.set.into()),
            row("Maps beside their data", |Arm { summary: Summary { locality, .. }, .. }| {
                percent(locality.node, locality.node + locality.rack + locality.any)
            }),
            row("Mean wait of a task", |arm| duration(arm.summary.task_wait_ms.mean)),
            row("Mean time of an app", |arm| duration(arm.summary.app_time_ms.mean)),
            row("95th percentile", |arm| duration(arm.summary.app_time_ms.p95 as f64)),
            row("Tasks completed", |arm| count(arm.summary.tasks.completed)),
            row("Policy faults", |arm| count(arm.summary.policy_faults)),
            row("Audit violations", |arm| count(arm.summary.audit_violations)),
        ];
        let Summary { trace, assumptions, .. } = &self.arms[0].summary;
        format!(
            "A synthetic MapReduce workload: {} tasks in {} apps, on {} busy nodes.\n\
             Should a task wait for a node that has its data? Two WebAssembly policies differ:\n\n\
             {}\n\n{}\n\nTry another on the same workload:\n  \
             loomyard generate --load 0.9 --seed {seed} --output demo.jsonl\n  \
             loomyard simulate demo.jsonl --seed {seed} --policy best-fit+timed-delay:node-ms=10000",
            count(trace.totals.tasks),
            count(trace.totals.apps),
            trace.nodes,
            table(rows),
            assumptions.join("\n")
        )
    }
}
