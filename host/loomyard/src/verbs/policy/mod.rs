//! `loomyard policy`

mod deploy;
mod describe;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use loomyard_core::policy::{Replay, ReplayError};
use loomyard_sandbox::PolicyRef;
use loomyard_sim::printable;
use serde_json::json;

pub use deploy::{pushed, swapped};

use super::Common;
use crate::config::read_text;
use crate::show;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the shipped policies
    List,
    /// Load a policy, and show its hooks, settings and digest
    Inspect {
        /// A shipped name or a .wasm file, with any settings
        policy: String,
    },
    /// Put one recorded question to a policy
    Eval {
        /// A shipped name or a .wasm file, with any settings
        policy: String,
        /// A file that `policy faults --save` wrote
        input: PathBuf,
    },
    #[command(flatten)]
    Deploy(deploy::Verb),
}

impl Verb {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::List => describe::list(common),
            Self::Inspect { policy } => describe::inspect(common, &policy),
            Self::Eval { policy, input } => eval(common, &policy, &input),
            Self::Deploy(verb) => verb.run(common),
        }
    }
}

fn eval(common: &Common, policy: &str, input: &Path) -> Result<()> {
    let loaded = common.config()?.sandbox()?.load(&PolicyRef::parse(policy, Path::new(""))?)?;
    let replay: Replay = serde_json::from_str(&read_text(input)?).with_context(|| {
        format!("{} is not an input that `policy faults --save` wrote", input.display())
    })?;
    let outcome = replay.ask(&mut *loaded.instantiate());
    let log = loaded.meter.lines();
    let printed =
        log.iter().map(|line| format!("printed: {}\n", printable(line))).collect::<String>();
    match outcome {
        Ok(answer) => common
            .print(&json!({"answer": answer, "log": log}), || printed + &json!(answer).to_string()),
        Err(ReplayError::Input(cause)) => bail!("{}: {cause}", input.display()),
        Err(ReplayError::Fault(fault)) => {
            let text = || printed + &show::fault(&fault.to_string(), &fault.backtrace);
            common.print(&json!({"fault": fault, "log": log}), text)?;
            bail!("`{}` faulted", loaded.info.name)
        }
    }
}
