//! Running other people's programs.

use std::io::{self, ErrorKind, IsTerminal};
use std::process::{Command, Output, Stdio};

use crate::{Error, Project};

/// A program, and the command that installs it.
#[derive(Clone, Copy)]
pub struct Tool {
    pub program: &'static str,
    pub install: &'static str,
}

impl Tool {
    pub fn command(self, project: &Project) -> Command {
        let mut command = Command::new(self.program);
        command.current_dir(&project.folder).stdin(Stdio::null());
        command
    }

    /// Runs the tool. All its output goes to standard error, because standard output is for
    /// Loomyard's own result.
    pub fn run(self, command: &mut Command) -> Result<(), Error> {
        self.judge(execute(command, false)).map(drop)
    }

    /// Returns its standard output.
    pub fn capture(self, command: &mut Command) -> Result<String, Error> {
        self.judge(execute(command, true))
    }

    fn judge(self, ended: io::Result<Output>) -> Result<String, Error> {
        match ended {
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

/// When standard error is not a terminal, the tool's messages pass through this process, because a
/// tool fails if it writes to a closed pipe.
fn execute(command: &mut Command, capture: bool) -> io::Result<Output> {
    let stdout = |messages: Stdio| if capture { Stdio::piped() } else { messages };
    if io::stderr().is_terminal() {
        return command.stdout(stdout(io::stderr().into())).spawn()?.wait_with_output();
    }
    let (mut messages, writer) = io::pipe()?;
    let child = command.stdout(stdout(writer.try_clone()?.into())).stderr(writer).spawn();
    // The command holds the pipe open until it is given other streams.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            io::copy(&mut messages, &mut io::stderr())
                .or_else(|_| io::copy(&mut messages, &mut io::sink()))
        });
        child?.wait_with_output()
    })
}
