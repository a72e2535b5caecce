//! `loomyard status`, `explain`, `node` and `token`

use anyhow::Result;
use loomyard_server::wire::{
    Amounts, AskExplanation, Credential, Credentials, Explanation, Grant, Role, Status, Verdict,
};
use serde_json::json;

use super::Common;
use super::daemon::Daemon;
use crate::show::{self, count, duration, join, labelled, table};

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show a daemon's nodes, containers and policies
    Status(Daemon),
    /// Say why an app waits
    Explain {
        /// Its name
        app: String,
        /// Also say how this node stands with each ask
        #[arg(long)]
        node: Option<String>,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Cordon, uncordon or remove a node
    Node {
        #[command(subcommand)]
        verb: NodeVerb,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Issue, list and revoke bearer tokens
    Token {
        #[command(subcommand)]
        verb: TokenVerb,
        #[command(flatten)]
        daemon: Daemon,
    },
}

#[derive(clap::Subcommand)]
pub enum NodeVerb {
    /// Close a node to new grants
    Cordon { node: String },
    /// Open it again
    Uncordon { node: String },
    /// Give it up for lost now, with its containers
    Remove { node: String },
}

#[derive(clap::Subcommand)]
pub enum TokenVerb {
    /// Print a new token. It cannot be shown again
    Issue {
        #[arg(value_parser = super::one_of::<Role>(&["admin", "read-only", "node", "app", "yarn"]))]
        role: Role,
        /// A node's or an app's name, or a prefix followed by `*`. Otherwise, who holds the token
        name: String,
        /// The one queue that an app may use
        #[arg(long)]
        queue: Option<String>,
    },
    /// List the tokens
    List,
    /// Revoke a token, by the id that `list` shows
    Revoke { id: u32 },
}

impl Verb {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::Status(daemon) => {
                let answer = daemon.connect()?.get(&["status"], &[])?;
                common.print(&answer, || status(&answer))
            }
            Self::Explain { app, node, daemon } => {
                let query = Vec::from_iter(node.as_deref().map(|node| ("node", node)));
                let answer = daemon.connect()?.get(&["apps", &app, "explanation"], &query)?;
                common.print(&answer, || explanation(&answer))
            }
            Self::Node { verb, daemon } => verb.run(common, &daemon),
            Self::Token { verb, daemon } => verb.run(common, &daemon),
        }
    }
}

impl NodeVerb {
    fn run(self, common: &Common, daemon: &Daemon) -> Result<()> {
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

impl TokenVerb {
    fn run(self, common: &Common, daemon: &Daemon) -> Result<()> {
        let client = daemon.connect()?;
        match self {
            Self::Issue { role, name, queue } => {
                let issued: Credential = client.post(&["tokens"], &Grant { role, name, queue })?;
                common.print(&issued, || issued.token.clone().unwrap_or_default())
            }
            Self::List => {
                let all: Credentials = client.get(&["tokens"], &[])?;
                let rows = all.tokens.iter().map(|Credential { id, grant, .. }| {
                    let (role, queue) =
                        (loomyard_core::rule_name(&grant.role), grant.queue.clone());
                    [id.to_string(), role, grant.name.clone(), queue.unwrap_or_default()]
                });
                let header = ["Id", "Role", "Name", "Queue"].map(String::from);
                common.print(&all, || table([header].into_iter().chain(rows)))
            }
            Self::Revoke { id } => {
                client.delete(&["tokens", &id.to_string()], &[])?;
                common.print(&json!({"revoked": id}), || format!("Token {id} is revoked"))
            }
        }
    }
}

fn size(amounts: &Amounts) -> String {
    let amount = |(name, &amount): (&String, &u64)| match name.as_str() {
        "memory" => format!("{:.1} GiB", amount as f64 / f64::from(1 << 30)),
        "cpu" | "gpu" => format!("{} {name}", amount as f64 / 1000.0),
        _ => format!("{amount} {name}"),
    };
    if amounts.0.is_empty() { "nothing".into() } else { join(amounts.0.iter().map(amount)) }
}

fn status(status: &Status) -> String {
    let containers = &status.containers;
    let [live, pending, granted] =
        [containers.live as u64, containers.pending, containers.granted_total].map(count);
    let audit = if status.audit_violations == 0 { "clean" } else { "VIOLATED" };
    let rows = [
        ("Daemon", format!("version {}, epoch {}", status.version, status.epoch)),
        ("Nodes", format!("{}, with {}", count(status.nodes as u64), size(&status.capacity))),
        ("Apps", format!("{}, charged {}", count(status.apps as u64), size(&status.charge))),
        ("Containers", format!("{live} live, {pending} pending, {granted} granted in all")),
        ("Policies", format!("revision {}, with {} faults", status.revision, status.policy_faults)),
    ];
    let hooks = status
        .policies
        .iter()
        .map(|(hook, own)| ("Policies", format!("{hook}: {}", show::policy(own))));
    let link = status.link.iter().map(|link| {
        let state = if link.connected { "connected" } else { "NOT CONNECTED" };
        (
            "Cluster",
            format!(
                "{state}; {} differences in {} checks",
                count(link.differences),
                count(link.checks)
            ),
        )
    });
    let warnings = status.warnings.iter().chain(status.link.iter().flat_map(|link| &link.warnings));
    let warnings = link.chain(warnings.map(|warning| ("Warning", warning.clone())));
    labelled(rows.into_iter().chain(hooks).chain([("Audit", audit.into())]).chain(warnings))
}

fn verdict(Verdict { node, locality, rule, score }: &Verdict) -> String {
    match (rule, score) {
        (Some(rule), _) => format!("{node} is ruled out: {rule}"),
        (None, Some(score)) => format!("{node} scores {score:.2}, at locality {locality}"),
        (None, None) => format!("{node} is refused by the placement policy"),
    }
}

fn explanation(Explanation { revision, arm, asks, containers }: &Explanation) -> String {
    let mut rows = vec![("Policies", format!("revision {revision}"))];
    rows.extend(
        (*arm == loomyard_core::Arm::Candidate)
            .then(|| ("Policies", "an experiment's candidate decides for it".into())),
    );
    rows.extend(asks.is_empty().then(|| ("Ask", "none waits".into())));
    for AskExplanation { waiting, cause, ruled_out, top, node } in asks {
        let (pending, each, waited) =
            (waiting.pending, size(&waiting.size), duration(waiting.waited_ms as f64));
        rows.push(("Ask", format!("{}: {pending} of {each}, waiting for {waited}", waiting.ask)));
        rows.push(("  Cause", cause.clone()));
        let counts = join(ruled_out.iter().map(|(rule, nodes)| format!("{rule} {nodes}")));
        rows.extend((!counts.is_empty()).then_some(("  Nodes ruled out", counts)));
        rows.extend(top.iter().map(|best| ("  Best nodes", verdict(best))));
        rows.extend(node.iter().map(|asked| ("  That node", verdict(asked))));
    }
    rows.extend(containers.iter().map(|own| {
        let change = own.change.as_ref().map(|change| format!("; {change}")).unwrap_or_default();
        let (id, stage, node, revision) = (own.container.0, &own.stage, &own.node, own.revision);
        ("Containers", format!("{id} is {stage} on {node}, placed by revision {revision}{change}"))
    }));
    labelled(rows)
}
