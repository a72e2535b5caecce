//! `loomyard node`

use anyhow::Result;
use loomyard_server::wire::{NodeDetail, NodeView, Page};
use serde_json::json;

use super::listing::{Range, containers, paged};
use crate::commands::Common;
use crate::commands::daemon::Daemon;
use crate::show::{count, join, labelled, size};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the nodes, fullest first
    List {
        /// Only those with these words in their name or rack
        search: Option<String>,
        /// Only those that are open, reserved, overdrawn, cordoned or lost
        #[arg(long)]
        state: Option<String>,
        /// name, rack, state, share or containers. A `-` before it puts the greatest first
        #[arg(long, value_name = "FIELD", default_value = "-share", allow_hyphen_values = true)]
        sort: String,
        #[command(flatten)]
        range: Range,
    },
    /// Show a node, and what runs there
    Show {
        node: String,
        #[command(flatten)]
        range: Range,
    },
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
            Self::List { search, state, sort, range } => {
                let query = [
                    ("search", search.as_deref()),
                    ("state", state.as_deref()),
                    ("sort", Some(&**sort)),
                ];
                let page = range.get(&client, &["nodes"], &query)?;
                return common.print(&page, || list(&page));
            }
            Self::Show { node, range } => {
                let detail = range.get(&client, &["nodes", node], &[])?;
                return common.print(&detail, || show(&detail));
            }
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

fn list(page: &Page<NodeView>) -> String {
    paged(page, "nodes", ["Node", "Rack", "State", "Charged", "Fullest in", "Containers"], |node| {
        let share = format!("{:.1}%", 100.0 * node.share);
        [
            node.name.to_string(),
            node.rack.to_string(),
            node.state.clone(),
            share,
            node.fullest.as_deref().unwrap_or_default().into(),
            count(node.containers),
        ]
    })
}

fn show(detail: &NodeDetail) -> String {
    let NodeDetail { node, capacity, charge, labels, taints, signals, reserved_for, placed } =
        detail;
    let rows = [
        ("Node", format!("{}, {}, in rack {}", node.name, node.state, node.rack)),
        ("Capacity", size(capacity)),
        ("Charged", size(charge)),
        ("Labels", join(labels.iter().map(|(key, value)| format!("{key}={value}")))),
        ("Taints", join(taints.iter().cloned())),
        ("Signals", join(signals.iter().map(|(name, value)| format!("{name}={value}")))),
        ("Reserved for", join(reserved_for.iter().map(ToString::to_string))),
    ];
    let facts = labelled(rows.into_iter().filter(|(_, text)| !text.is_empty()));
    if placed.total == 0 { facts } else { format!("{facts}\n\n{}", containers(placed)) }
}
