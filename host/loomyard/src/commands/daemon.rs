//! How the commands that talk to a daemon find it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use loomyard_server::Client;

use super::Common;
use crate::config::read_text;
use crate::output::Files;

#[derive(clap::Args)]
#[command(next_help_heading = "The daemon")]
pub struct Daemon {
    /// Where it listens
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "LOOMYARD_SERVER",
        default_value = "http://127.0.0.1:7878"
    )]
    server: String,
    /// A file that holds a token
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "LOOMYARD_TOKEN_FILE",
        default_value = "loomyard-data/admin.token"
    )]
    token_file: PathBuf,
    /// A PEM certificate to trust, in place of the system's
    #[arg(long, global = true, value_name = "FILE", env = "LOOMYARD_CA_FILE")]
    ca_file: Option<PathBuf>,
}

impl Daemon {
    pub fn files(&self, common: &Common) -> Files {
        common.files().reading([&self.token_file]).reading(&self.ca_file)
    }

    pub fn connect(&self) -> Result<Client> {
        let token = read_text(&self.token_file)
            .context("give --token-file; `loomyard serve` writes admin.token in its data folder")?;
        let authority = self.ca_file.as_deref().map(read_text).transpose()?;
        Ok(Client::new(&self.server, &token, authority.as_deref().map(str::as_bytes))?)
    }
}
