//! `loomyard completions` and `loomyard manual`

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap_complete::Shell;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Print a script that completes commands in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a manual page for each command
    Manual {
        /// Where to, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

impl Verb {
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        match self {
            Self::Completions { shell } => {
                // Straight to a closed pipe, the generator would panic.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command, "loomyard", &mut script);
                Ok(stdout().write_all(&script)?)
            }
            Self::Manual { folder } => fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command, &folder))
                .with_context(|| format!("cannot write to {}", folder.display())),
        }
    }
}
