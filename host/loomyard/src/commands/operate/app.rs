//! `loomyard app`

use anyhow::Result;
use loomyard_server::wire::{AppDetail, AppView, Page};

use super::listing::{Range, containers, paged};
use crate::commands::Common;
use crate::commands::daemon::Daemon;
use crate::show::{count, duration, join, labelled, size, time};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the running apps, each with why it waits
    List {
        /// Only those with these words in their name, queue or user
        search: Option<String>,
        /// Only those that are waiting, running or idle, or that wait for this cause
        #[arg(long)]
        state: Option<String>,
        /// Only those in this queue, or below it
        #[arg(long)]
        queue: Option<String>,
        /// name, queue, user, importance, containers, share, pending, waited or arrived. A `-`
        /// before it puts the greatest first
        #[arg(long, value_name = "FIELD", default_value = "-waited", allow_hyphen_values = true)]
        sort: String,
        #[command(flatten)]
        range: Range,
    },
    /// Show an app, and its containers
    Show {
        app: String,
        #[command(flatten)]
        range: Range,
    },
}

impl Command {
    pub fn run(self, common: &Common, daemon: &Daemon) -> Result<()> {
        let client = daemon.connect()?;
        match self {
            Self::List { search, state, queue, sort, range } => {
                let query = [
                    ("search", search.as_deref()),
                    ("state", state.as_deref()),
                    ("queue", queue.as_deref()),
                    ("sort", Some(&*sort)),
                ];
                let page = range.get(&client, &["apps"], &query)?;
                common.print(&page, || list(&page))
            }
            Self::Show { app, range } => {
                let detail = range.get(&client, &["apps", &app], &[])?;
                common.print(&detail, || show(&detail))
            }
        }
    }
}

fn list(page: &Page<AppView>) -> String {
    let headings = ["App", "Queue", "User", "Containers", "Charge", "Pending", "Waited", "Cause"];
    paged(page, "apps", headings, |app| {
        [
            app.name.to_string(),
            app.queue.to_string(),
            app.user.as_deref().unwrap_or_default().into(),
            count(app.containers),
            size(&app.charge),
            count(app.pending),
            app.waited_ms.map(|ms| duration(ms as f64)).unwrap_or_default(),
            join(app.cause.iter().chain(&app.misfit).cloned()),
        ]
    })
}

fn show(AppDetail { app, placed }: &AppDetail) -> String {
    let wait = app.waited_ms.zip(app.cause.as_ref()).map(|(ms, cause)| {
        let (pending, waited) = (count(app.pending), duration(ms as f64));
        format!("{pending} more, for {waited}, because of {cause}. `loomyard explain` says more")
    });
    let rows = [
        ("App", Some(format!("{}, {}", app.name, app.state))),
        ("Queue", Some(app.queue.to_string())),
        ("User", app.user.as_deref().map(Into::into)),
        ("Importance", (app.importance != 0).then(|| app.importance.to_string())),
        ("Arrived", Some(time(app.arrived_ms))),
        ("Containers", Some(format!("{}, charged {}", count(app.containers), size(&app.charge)))),
        ("Wants", wait),
    ];
    let facts = labelled(rows.into_iter().filter_map(|(label, text)| Some((label, text?))));
    if placed.total == 0 { facts } else { format!("{facts}\n\n{}", containers(placed)) }
}
