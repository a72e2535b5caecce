//! `loomyard policy`

mod author;
mod check;
mod deploy;
mod describe;

use std::path::PathBuf;

use anyhow::Result;
pub use deploy::{pushed, swapped, waiting};

use super::Common;

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(flatten)]
    Author(author::Command),
    /// Try a policy on edge cases and a workload, and see that it is pure. `push` does this too
    Check {
        /// A shipped name or a .wasm file, with any settings
        policy: String,
        /// Where the smallest failing input goes [default: failing-input.json]
        #[arg(long, value_name = "FILE")]
        save: Option<PathBuf>,
    },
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
        /// A file that `policy check` or `policy faults --save` wrote
        input: PathBuf,
    },
    #[command(flatten)]
    Deploy(deploy::Command),
}

impl Command {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::Author(command) => command.run(common),
            Self::Check { policy, save } => check::check(common, &policy, save.as_deref()),
            Self::List => describe::list(common),
            Self::Inspect { policy } => describe::inspect(common, &policy),
            Self::Eval { policy, input } => check::eval(common, &policy, &input),
            Self::Deploy(command) => command.run(common),
        }
    }
}
