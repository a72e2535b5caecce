//! `loomyard completions` and `loomyard manual`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap_complete::Shell;
use clap_mangen::Man;

use super::Common;
use crate::output::{Files, make_folder, stdout};

#[derive(clap::Subcommand)]
pub enum Command {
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

impl Command {
    pub fn run(self, common: &Common, mut command: clap::Command) -> Result<()> {
        match self {
            Self::Completions { shell } => {
                // The generator panics if a write fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut command, "loomyard", &mut script);
                Ok(stdout().write_all(&script)?)
            }
            Self::Manual { folder } => write_manual(common.files(), command, &folder),
        }
    }
}

fn write_manual(mut files: Files, command: clap::Command, folder: &Path) -> Result<()> {
    make_folder(folder)?;
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let (mut commands, mut pages) = (vec![command], Vec::new());
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().filter(|own| !own.is_hide_set()).cloned());
        let (page, mut text) = (Man::new(command), Vec::new());
        page.render(&mut text)?;
        pages.push((files.output(&folder.join(page.get_filename()))?, text));
    }
    pages.into_iter().try_for_each(|(output, text)| output.write(text))
}
