//! `loomyard queue apply`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use loomyard_core::{QueueConfig, Quota};
use loomyard_server::ClientError;
use loomyard_server::wire::{ApplyQueues, QueueChange, QueueChanges, QueuesApplied, Settings};
use serde::Serialize;
use serde_json::{Value, json};

use crate::commands::Common;
use crate::commands::daemon::Daemon;
use crate::config::{Config, read_text};
use crate::show::{join, labelled, size};

/// The keys of the file that are applied.
const APPLIED: [&str; 3] = ["scheduler.queues", "server.resources", "server.devices"];

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file, as `serve --config` takes. A queue that it leaves out is removed
    file: PathBuf,
    /// Check, and show what would change
    #[arg(long)]
    dry_run: bool,
    /// Go ahead only if the queues are at this revision
    #[arg(long, value_name = "REVISION")]
    expect: Option<u64>,
    /// Why, for the history
    #[arg(long, short, value_name = "TEXT", default_value = "")]
    message: String,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    applied: QueuesApplied,
    ignored: Vec<Ignored>,
}

/// A setting that the file states, and that only a restart would apply.
#[derive(Serialize)]
struct Ignored {
    key: String,
    value: Value,
    /// It is null where the daemon has no such value, or does not tell it.
    running: Value,
    /// It is null for the tables that the daemon does not tell.
    differs: Option<bool>,
}

impl Args {
    pub fn run(self, common: &Common, daemon: &Daemon) -> Result<()> {
        let Self { file, dry_run, expect, message } = self;
        let (text, name) = (read_text(&file)?, || file.display().to_string());
        let Config { scheduler, server, .. } = toml::from_str(&text).with_context(name)?;
        let stated: Value = toml::from_str(&text).with_context(name)?;
        ensure!(
            stated.pointer("/scheduler/queues").is_some(),
            "{} has no `[[scheduler.queues]]`. To remove every queue, write `scheduler.queues = []`",
            name()
        );
        scheduler.check().with_context(name)?;
        scheduler.queues.iter().try_for_each(check_finite).with_context(name)?;
        let (queues, resources, devices) = (scheduler.queues, server.resources, server.devices);
        let request = ApplyQueues { queues, resources, devices, dry_run, expect, message };

        let client = daemon.connect()?;
        let running: Settings = client.get(&["settings"], &[])?;
        let applied = match client.put(&["queues"], &request) {
            Err(ClientError::Refused(_, problem)) if problem.code == "bad-queues" => {
                return Err(anyhow::anyhow!(problem).context(name()));
            }
            answer => answer?,
        };
        let mut ignored = Vec::new();
        let running = json!(running);
        for (table, keys) in stated.as_object().into_iter().flatten() {
            find_ignored(table.clone(), keys, running.get(table), &mut ignored);
        }
        let outcome = Outcome { applied, ignored };
        common.print(&outcome, || describe(&outcome))
    }
}

/// TOML has `inf` and `nan`. JSON would send them as null, which means that nothing is set.
fn check_finite(queue: &QueueConfig) -> Result<()> {
    let share = |quota: &Option<Quota>| match quota {
        Some(Quota::Share(share)) => Some(*share),
        _ => None,
    };
    for (key, number) in [
        ("guaranteed", share(&queue.guaranteed)),
        ("max", share(&queue.max)),
        ("user_max", share(&queue.user_max)),
        ("user_min_share", queue.user_min_share),
        ("user_limit_factor", queue.user_limit_factor),
    ] {
        let name = &queue.name;
        let is_finite = number.is_none_or(f64::is_finite);
        ensure!(is_finite, "queue `{name}`: give `{key}` as a finite number, or leave it out");
    }
    Ok(())
}

/// Adds the settings at or below a key. `running` is what the daemon has there, if it tells.
fn find_ignored(key: String, value: &Value, running: Option<&Value>, found: &mut Vec<Ignored>) {
    match value {
        _ if APPLIED.contains(&&*key) => {}
        Value::Object(table) => table.iter().for_each(|(part, value)| {
            find_ignored(format!("{key}.{part}"), value, running.map(|own| &own[part]), found)
        }),
        _ => {
            let is_same = |own: &Value| own == value || own.as_f64().is_some_and(|n| *value == n);
            let differs = running.map(|own| !is_same(own));
            let running = running.cloned().unwrap_or_default();
            found.push(Ignored { key, value: value.clone(), running, differs });
        }
    }
}

/// A value as the file would have it.
fn written(value: &Value) -> String {
    match value {
        Value::Null => "not set".into(),
        Value::Object(table) => {
            let parts = table.iter().map(|(key, value)| format!("{key} = {}", written(value)));
            format!("{{ {} }}", join(parts))
        }
        plain => plain.to_string(),
    }
}

/// Returns a label and a phrase for each change.
pub fn changes(all: &QueueChanges) -> impl Iterator<Item = (&'static str, String)> {
    let added = all.added.iter().map(|QueueChange { name, settings }| {
        let terms = settings.iter().map(|own| format!("{} = {}", own.key, written(&own.to)));
        let colon = if settings.is_empty() { "" } else { ": " };
        ("Added", format!("{name}{colon}{}", join(terms)))
    });
    let changed = all.changed.iter().map(|QueueChange { name, settings }| {
        let terms = settings
            .iter()
            .map(|own| format!("{} from {} to {}", own.key, written(&own.from), written(&own.to)));
        ("Changed", format!("{name}: {}", join(terms)))
    });
    let removed = all.removed.iter().map(|own| ("Removed", own.name.clone()));
    let resources = all.resources.iter().map(|name| ("New resource", name.clone()));
    added.chain(changed).chain(removed).chain(resources)
}

fn describe(Outcome { applied, ignored }: &Outcome) -> String {
    let mut rows = Vec::from_iter(changes(&applied.changes));
    rows.extend(applied.draining.iter().map(|name| {
        ("Draining", format!("{name} takes no new apps until those that it has are gone"))
    }));
    rows.extend(applied.past_maximum.iter().map(|own| {
        let (name, used, max) = (&own.name, size(&own.used), size(&own.max));
        (
            "Past maximum",
            format!("{name} uses {used}, and is granted no more until it is within {max}"),
        )
    }));
    let (differing, others): (Vec<_>, Vec<_>) =
        ignored.iter().partition(|own| own.differs == Some(true));
    rows.extend(differing.iter().map(|Ignored { key, value, running, .. }| {
        let (value, running) = (written(value), written(running));
        ("Needs a restart", format!("{key} is {value} in the file, and {running} in the daemon"))
    }));
    rows.extend(
        (!others.is_empty()).then(|| ("Ignored", join(others.iter().map(|own| own.key.clone())))),
    );
    let revision = applied.revision;
    let verdict = match (applied.changes.is_empty(), applied.dry_run) {
        (true, _) => format!("No queue changes, so the queues stay at revision {revision}"),
        (_, true) => format!("This was a dry run, so the queues stay at revision {revision}"),
        _ => format!("The queues are now at revision {revision}"),
    };
    if rows.is_empty() { verdict } else { format!("{}\n{verdict}", labelled(rows)) }
}
