//! Running other people's programs.

use std::io::{self, ErrorKind};
use std::process::{Command, Stdio};

use crate::{Error, Project};

/// A program, and the command that installs it.
#[derive(Clone, Copy)]
pub struct Tool {
    pub program: &'static str,
    pub install: &'static str,
}

impl Tool {
    /// Its output is no result of ours, so it all goes to standard error.
    pub fn command(self, project: &Project) -> Command {
        let mut command = Command::new(self.program);
        command.current_dir(&project.folder).stdin(Stdio::null()).stdout(io::stderr());
        command
    }

    /// Returns its standard output, if that is piped.
    pub fn run(self, command: &mut Command) -> Result<String, Error> {
        match command.spawn().and_then(std::process::Child::wait_with_output) {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into())
            }
            Ok(_) => Err(Error::ToolFailed(self.program)),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(self.missing()),
            Err(error) => Err(Error::Io(self.program.into(), error)),
        }
    }

    pub fn missing(self) -> Error {
        Error::MissingTool { tool: self.program, install: self.install }
    }
}
