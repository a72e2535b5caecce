//! Results as people read them.

mod comparison;
mod summary;

use std::time::{Duration, SystemTime};

use comfy_table::{ContentArrangement, Table, presets};
pub use comparison::comparison;
use loomyard_core::policy::FaultKind;
use loomyard_experiments::metric::{Unit, Verdict};
use loomyard_server::wire::{Amounts, Policy};
use loomyard_sim::printable;
pub use summary::{agreement, replayed, summary, unplaced};

/// Columns with no rules between them. Cells may hold text from a file or a policy.
pub fn table<R: IntoIterator<Item = S>, S: AsRef<str>>(
    rows: impl IntoIterator<Item = R>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| printable(cell.as_ref())));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A table under a row of headings.
pub fn headed<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    table([headings.map(String::from)].into_iter().chain(rows))
}

pub fn count(number: impl Into<u128>) -> String {
    loomyard_experiments::metric::count(number.into() as u64)
}

pub fn duration(ms: f64) -> String {
    Unit::Millis.show(ms)
}

pub fn time(ms: u64) -> String {
    humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + Duration::from_millis(ms))
        .to_string()
}

/// Each row has a metric, its two means, the change and its interval.
pub fn differences(
    [first, second]: [&str; 2],
    rows: impl Iterator<Item = (Vec<String>, Verdict)>,
) -> String {
    let header = ["", first, second, "Change", "95% interval", ""].map(String::from).into();
    table(
        [header]
            .into_iter()
            .chain(rows.map(|(cells, verdict)| [cells, vec![verdict.to_string()]].concat())),
    )
}

pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

pub fn join(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

/// A label is shown once for a run of rows.
pub fn labelled(rows: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let mut last = "";
    table(rows.into_iter().map(|(label, text)| {
        [if std::mem::replace(&mut last, label) == label { "" } else { label }.to_owned(), text]
    }))
}

/// Its name, any settings, and the start of its digest.
pub fn policy(Policy { name, digest, settings, .. }: &Policy) -> String {
    let settings: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let colon = if settings.is_empty() { "" } else { ":" };
    let digest = digest.as_ref().map(|digest| format!(" ({digest:.12})")).unwrap_or_default();
    format!("{name}{colon}{}{digest}", settings.join(","))
}

pub fn fault_tally(policy: &str, count: u64, kind: FaultKind, ejected: bool) -> String {
    let ejected = if ejected { ", and was ejected" } else { "" };
    format!("`{policy}` had {count} of kind {kind}{ejected}")
}

pub fn fault(heading: &str, backtrace: &[String]) -> String {
    let frames = backtrace.iter().map(|frame| format!("\n    at {}", printable(frame)));
    printable(heading) + &frames.collect::<String>()
}

pub fn size(amounts: &Amounts) -> String {
    let amount = |(name, &amount): (&String, &u64)| match name.as_str() {
        "memory" => format!("{:.1} GiB", amount as f64 / f64::from(1 << 30)),
        "cpu" | "gpu" => format!("{} {name}", amount as f64 / 1000.0),
        _ => format!("{amount} {name}"),
    };
    if amounts.0.is_empty() { "nothing".into() } else { join(amounts.0.iter().map(amount)) }
}
