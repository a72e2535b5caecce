//! The `--config` file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use loomyard_sandbox::{Sandbox, SandboxConfig};
use loomyard_sim::SimConfig;
use serde::Deserialize;

use crate::progress::Wait;

/// The most bytes in a configuration, a scenario or an input of `policy eval`.
const TEXT_BYTES: u64 = 16 << 20;

/// With this as its first argument, the program is a daemon's compiler. It is not for users.
const COMPILER_FLAG: &str = "--internal-compiler";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub scheduler: loomyard_core::Config,
    pub simulator: SimConfig,
    #[cfg(feature = "server")]
    pub server: loomyard_server::ServerConfig,
    /// A build without the server skips this table, so that one file suits every build.
    #[cfg(not(feature = "server"))]
    #[serde(rename = "server")]
    _server: serde::de::IgnoredAny,
    sandbox: SandboxConfig,
}

impl Config {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        toml::from_str(&read_text(path)?).with_context(|| path.display().to_string())
    }

    /// Makes the sandbox for commands that need no daemon.
    pub fn sandbox(&self) -> Result<Sandbox> {
        started(Sandbox::new(self.sandbox_settings()))
    }

    /// Makes the sandbox for a daemon, which compiles policies in a child process that runs this
    /// same program.
    #[cfg(feature = "server")]
    pub fn live_sandbox(&self) -> Result<Sandbox> {
        // On Linux this still names the running program after an upgrade has replaced its file.
        let path = if cfg!(target_os = "linux") {
            "/proc/self/exe".into()
        } else {
            std::env::current_exe()?
        };
        let compiler = loomyard_sandbox::CompilerProgram { path, args: vec![COMPILER_FLAG.into()] };
        started(Sandbox::live(self.sandbox_settings(), compiler))
    }

    fn sandbox_settings(&self) -> SandboxConfig {
        let from_env = std::env::var_os("LOOMYARD_CACHE_DIR").map(PathBuf::from);
        let cache_dir = from_env.or_else(|| self.sandbox.cache_dir.clone());
        SandboxConfig { cache_dir, ..self.sandbox.clone() }
    }
}

/// Compiles, if that is what a daemon started this process for.
pub fn run_as_compiler() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|first| first == COMPILER_FLAG)?;
    let memory_mib = args.next()?.to_str()?.parse().ok()?;
    Some(loomyard_sandbox::run_compiler(memory_mib).unwrap_or(ExitCode::FAILURE))
}

fn started(sandbox: Result<Sandbox, impl std::fmt::Display>) -> Result<Sandbox> {
    let sandbox =
        sandbox.map_err(|error| anyhow!("cannot start WebAssembly on this machine: {error:#}"))?;
    Ok(sandbox.watched_by(|label| {
        Box::new(Wait::new(format!("Compiling {label}, which is slow only the first time")))
    }))
}

/// Reads a file that a person wrote.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let mut file = DecodeReaderBytes::new(file).take(TEXT_BYTES + 1);
    let read = file.read_to_string(&mut text);
    // The size is checked first, because the limit may have cut a character in two.
    ensure!(file.limit() > 0, "{} is over the limit of 16 MiB", path.display());
    read.with_context(unreadable)?;
    Ok(text)
}
