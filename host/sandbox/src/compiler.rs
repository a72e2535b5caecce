//! Compiling in a process of its own, whose memory and time are bounded.
//!
//! The compiler takes memory as the component dictates, and aborts when there is none. Only another
//! process can be held to a limit, or stopped half way, with no harm to the daemon.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::{Interrupt, Problem, SandboxConfig, contract, limits};

/// The compiler's exit status when its output is the reason that the component is invalid.
const INVALID: u8 = 3;
const POLL: Duration = Duration::from_millis(5);
/// Scheduling goes first when cores are scarce.
const NICENESS: i32 = 5;

/// Running out of memory never causes these.
const OUTSIDE_SIGNALS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::HUP];

/// A command that calls [`run_compiler`] with the number that is appended to it.
#[derive(Clone, Debug)]
pub struct CompilerProgram {
    /// The executable.
    pub path: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
}

impl CompilerProgram {
    pub(crate) fn compile(
        &self,
        component: &[u8],
        config: &SandboxConfig,
        interrupt: &Interrupt,
    ) -> Result<Vec<u8>, Problem> {
        let (mib, ms) = (config.compile_mib(), config.compile_ms());
        let trouble = |error| Problem::Host(format!("the compiler could not be run: {error}"));
        let mut command = Command::new(&self.path);
        command.args(&self.args).arg(mib.to_string()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().map_err(trouble)?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut input, output) = pipes.expect("both are piped");
        let (status, output) = thread::scope(|scope| {
            let exchange = scope.spawn(move || {
                // If it has stopped reading, its exit status says why.
                let length = (component.len() as u64).to_le_bytes();
                let _ = input.write_all(&length).and_then(|()| input.write_all(component));
                let mut code = Vec::new();
                output.take(limits::CODE_BYTES + 1).read_to_end(&mut code).map(|_| code)
            });
            let status = supervise(&mut child, ms, interrupt);
            (status, exchange.join().expect("reading a pipe does not panic"))
        });
        let (status, output) = (status?, output.map_err(trouble)?);
        match status.code() {
            _ if output.len() as u64 > limits::CODE_BYTES => Err(Problem::TooMuchCode),
            Some(0) => Ok(output),
            Some(code) if code == i32::from(INVALID) => {
                Err(Problem::Invalid(String::from_utf8_lossy(&output).into()))
            }
            None if OUTSIDE_SIGNALS
                .iter()
                .any(|signal| status.signal() == Some(signal.as_raw())) =>
            {
                Err(Problem::Host(format!("the compiler was stopped ({status})")))
            }
            _ => Err(Problem::CompileMemory { mib, status }),
        }
    }
}

/// Whatever it returns, the child has ended.
fn supervise(child: &mut Child, ms: u64, interrupt: &Interrupt) -> Result<ExitStatus, Problem> {
    // Counted in polls, so that time in which the daemon was suspended is left out.
    let mut polls = 0..ms / POLL.as_millis() as u64;
    let problem = loop {
        match child.try_wait() {
            Ok(Some(status)) => return Ok(status),
            Err(error) => break Problem::Host(error.to_string()),
            _ if interrupt.is_raised() => break Problem::Interrupted,
            _ if polls.next().is_none() => break Problem::CompileTime { ms },
            _ => thread::sleep(POLL),
        }
    };
    // These fail only if it has ended by itself meanwhile.
    let _ = child.kill().and_then(|()| child.wait());
    Err(problem)
}

/// The compiler's side. It limits its own memory, reads a component from standard input, and writes
/// the code for a live sandbox to standard output.
pub fn run_compiler(memory_mib: u32) -> io::Result<ExitCode> {
    // The usual hook may print a backtrace. That takes memory, and it hangs if there is none.
    std::panic::set_hook(Box::new(|_| std::process::abort()));
    let cap = u64::from(memory_mib) << 20;
    let cap = getrlimit(Resource::Data).current.map_or(cap, |inherited| inherited.min(cap));
    for (resource, most) in [(Resource::Data, cap), (Resource::Core, 0)] {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    rustix::process::nice(NICENESS)?;
    // Where Linux has to kill something to free memory, it should be this and not the daemon.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");

    let mut length = [0; 8];
    io::stdin().read_exact(&mut length)?;
    let mut component = Vec::new();
    io::stdin().take(u64::from_le_bytes(length)).read_to_end(&mut component)?;
    // The daemon holds the pipe open, so its end means that the daemon has died.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });
    let engine = contract::engine(true).map_err(io::Error::other)?;
    let (output, status) = match engine.precompile_component(&component) {
        Ok(code) => (code, ExitCode::SUCCESS),
        Err(error) if error.is::<wasmtime::OutOfMemory>() => return Err(io::Error::other(error)),
        Err(error) => (error.root_cause().to_string().into_bytes(), INVALID.into()),
    };
    io::stdout().write_all(&output).and_then(|()| io::stdout().flush()).map(|()| status)
}
