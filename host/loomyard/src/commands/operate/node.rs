//! `loomyard node`

use anyhow::Result;
use serde_json::json;

use crate::commands::Common;
use crate::commands::daemon::Daemon;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Close a node to new grants
    Cordon { node: String },
    /// Open it again
    Uncordon { node: String },
    /// Give it up for lost now, with its containers
    Remove { node: String },
}

impl Command {
    pub fn run(self, common: &Common, daemon: &Daemon) -> Result<()> {
        let client = daemon.connect()?;
        let (done, node, state) = match &self {
            Self::Cordon { node } => {
                (client.put(&["nodes", node, "cordon"], &()), node, "cordoned")
            }
            Self::Uncordon { node } => {
                (client.delete(&["nodes", node, "cordon"], &[]), node, "uncordoned")
            }
            Self::Remove { node } => (client.delete(&["nodes", node], &[]), node, "removed"),
        };
        done?;
        common.print(&json!({"node": node, "state": state}), || format!("{node} is {state}"))
    }
}
