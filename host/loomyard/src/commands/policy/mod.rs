//! `loomyard policy`

#[cfg(feature = "authoring")]
mod author;
mod check;
#[cfg(feature = "server")]
mod deploy;
mod describe;

use std::path::PathBuf;

use anyhow::Result;
#[cfg(feature = "server")]
pub use deploy::{pushed, swapped, waiting};

use super::Common;

#[derive(clap::Subcommand)]
pub enum Command {
    #[cfg(feature = "authoring")]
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
    #[cfg(feature = "server")]
    #[command(flatten)]
    Deploy(deploy::Command),
}

impl Command {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            #[cfg(feature = "authoring")]
            Self::Author(command) => command.run(common),
            Self::Check { policy, save } => check::check(common, &policy, save.as_deref()),
            Self::List => describe::list(common),
            Self::Inspect { policy } => describe::inspect(common, &policy),
            Self::Eval { policy, input } => check::eval(common, &policy, &input),
            #[cfg(feature = "server")]
            Self::Deploy(command) => command.run(common),
        }
    }
}
