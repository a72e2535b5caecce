//! `loomyard queue`

mod apply;
mod list;

use anyhow::Result;
use loomyard_server::wire::QueueHistory;

use crate::commands::Common;
use crate::commands::daemon::Daemon;
use crate::show::{headed, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each queue's use, guarantee, maximum and users
    List,
    /// Make the queues those of a configuration file, and add its new resources
    Apply(apply::Args),
    /// List the changes of the queues
    History,
}

impl Command {
    pub fn run(self, common: &Common, daemon: &Daemon) -> Result<()> {
        match self {
            Self::List => {
                let client = daemon.connect()?;
                let (answer, status) =
                    (client.get(&["queues"], &[])?, client.get(&["status"], &[])?);
                common.print(&answer, || list::text(&answer, &status))
            }
            Self::Apply(args) => args.run(common, daemon),
            Self::History => {
                let answer = daemon.connect()?.get(&["queues", "history"], &[])?;
                common.print(&answer, || history(&answer))
            }
        }
    }
}

fn history(QueueHistory { revisions }: &QueueHistory) -> String {
    let rows = revisions.iter().map(|own| {
        let changes = apply::changes(&own.changes);
        let changes = Vec::from_iter(changes.map(|(what, text)| format!("{what} {text}")));
        let [who, message] = [&own.who, &own.message].map(String::clone);
        [own.revision.to_string(), time(own.at_ms), who, message, changes.join("; ")]
    });
    headed(["Revision", "Time", "Who", "Message", "Changes"], rows)
}
