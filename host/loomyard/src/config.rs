//! The `--config` file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use loomyard_sandbox::{Sandbox, SandboxConfig};
use loomyard_sim::SimConfig;
use serde::Deserialize;

use crate::progress::Wait;

/// Bytes in a configuration, a scenario or an input of `policy eval`.
const TEXT_BYTES: u64 = 16 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub scheduler: loomyard_core::Config,
    pub simulator: SimConfig,
    pub server: loomyard_server::ServerConfig,
    sandbox: SandboxConfig,
}

impl Config {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::default()) };
        toml::from_str(&read_text(path)?).with_context(|| path.display().to_string())
    }

    pub fn sandbox(&self) -> Result<Sandbox> {
        let from_env = std::env::var_os("LOOMYARD_CACHE_DIR").map(PathBuf::from);
        let cache_dir = from_env.or_else(|| self.sandbox.cache_dir.clone());
        Sandbox::new(SandboxConfig { cache_dir, ..self.sandbox.clone() })
            .map(|sandbox| {
                sandbox.watched_by(|label| {
                    Box::new(Wait::new(format!(
                        "Compiling {label}, which is slow only the first time"
                    )))
                })
            })
            .map_err(|error| anyhow!("cannot start WebAssembly on this machine: {error:#}"))
    }
}

/// Reads a file that a person wrote.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let mut file = DecodeReaderBytes::new(file).take(TEXT_BYTES + 1);
    let read = file.read_to_string(&mut text);
    // This comes first, since the cut may have split a character.
    ensure!(file.limit() > 0, "{} is over the limit of 16 MiB", path.display());
    read.with_context(unreadable)?;
    Ok(text)
}
