//! What one simulation found.

use loomyard_core::policy::Hook;
use loomyard_experiments::HookAgreement;
use loomyard_sim::summary::{Lifecycle, Spread, Summary, Tasks, Unplaced};

use super::{count, duration, fault_tally, join, labelled, percent};

/// The summary of a replay or, if `filled`, of a fill.
pub fn summary<'a>(
    summary: &Summary,
    filled: bool,
    shadow: impl Iterator<Item = (&'a Hook, &'a HookAgreement)>,
) -> String {
    let Summary { trace, tasks, .. } = summary;
    let totals = trace.totals;
    let skipped = match (totals.skipped_tasks, totals.skipped_apps) {
        (0, 0) => String::new(),
        (tasks, apps) => format!(" (and {} and {} skipped)", count(tasks), count(apps)),
    };
    let mut rows = vec![
        (
            if trace.synthetic { "Synthetic trace" } else { "Trace" },
            format!(
                "tasks {}, apps {}{skipped}, nodes {}, racks {}",
                count(totals.tasks),
                count(totals.apps),
                count(trace.nodes as u64),
                count(trace.racks as u64)
            ),
        ),
        ("Policies", join(summary.policies.values().cloned())),
    ];
    if filled {
        let [done, left] = [tasks.completed, tasks.unplaced].map(count);
        rows.push(("Tasks", format!("{done} placed, {left} found no room")));
    } else {
        rows.push(replayed(tasks));
        rows.extend(timings(summary));
    }
    for (label, shares) in
        [("Allocated", &summary.allocated_pct), ("Stranded", &summary.stranded_pct)]
    {
        rows.push((label, join(shares.iter().map(|(name, pct)| format!("{name} {pct:.2}%")))));
    }
    rows.extend(lifecycle(&summary.lifecycle));
    rows.extend(troubles(summary));
    rows.extend(shadow.map(|(hook, HookAgreement { questions, disagreements, faults, .. })| {
        (
            "Shadow",
            format!(
                "{hook}: {questions} questions, {disagreements} disagreements, {faults} faults"
            ),
        )
    }));
    rows.push(("Digest", format!("{} (seed {})", summary.decision_digest, summary.seed)));
    rows.extend(summary.assumptions.iter().map(|assumption| ("Assumed", assumption.clone())));

    labelled(rows)
}

pub fn replayed(tasks: &Tasks) -> (&'static str, String) {
    let [done, left, again] = [tasks.completed, tasks.unplaced, tasks.restarted].map(count);
    ("Tasks", format!("{done} completed, {left} unplaced, {again} restarts"))
}

fn spread(&Spread { mean, p50, p95, max, .. }: &Spread) -> String {
    let [mean, p50, p95, max] = [mean, p50 as f64, p95 as f64, max as f64].map(duration);
    format!("mean {mean}, median {p50}, p95 {p95}, max {max}")
}

fn timings(summary: &Summary) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    let counts = &summary.locality;
    let wishful = counts.node + counts.rack + counts.any;
    if wishful > 0 {
        let [node, rack, any] = [counts.node, counts.rack, counts.any].map(|n| percent(n, wishful));
        let of = count(wishful);
        rows.push(("Locality", format!("{node} node, {rack} rack, {any} remote, of {of} tasks")));
    }
    rows.push(("Task wait", spread(&summary.task_wait_ms)));
    rows.push(("App time", spread(&summary.app_time_ms)));
    rows.push(("Makespan", duration(summary.makespan_ms as f64)));
    rows
}

/// Only what took place.
fn lifecycle(counts: &Lifecycle) -> Option<(&'static str, String)> {
    let losing = |ms| format!(", losing {} of work", duration(ms as f64));
    let parts = [
        (counts.increases, "increases".into()),
        (counts.decreases, "decreases".into()),
        (counts.rollbacks, "rollbacks".into()),
        (counts.promotions, "promotions".into()),
        (counts.reuses, "reuses".into()),
        (counts.declines, "declines".into()),
        (counts.reservations, "reservations".into()),
        (counts.evictions, format!("evictions{}", losing(counts.evicted_work_ms))),
        (counts.nodes_lost, format!("node failures{}", losing(counts.lost_work_ms))),
    ];
    let parts = parts.into_iter().filter(|(number, _)| *number > 0);
    let text = join(parts.map(|(number, what)| format!("{} {what}", count(number))));
    (!text.is_empty()).then_some(("Lifecycle", text))
}

fn troubles(summary: &Summary) -> Vec<(&'static str, String)> {
    let unplaced = summary.unplaced.iter().map(unplaced);
    let faults = summary.faults.iter().map(|fault| {
        let tally = fault_tally(&fault.policy, fault.count, fault.kind, fault.ejected);
        ("Faults", format!("{tally}: {}", fault.message))
    });
    let violations = summary.violations.iter().map(|violation| ("Audit", violation.clone()));
    let no_faults = summary.faults.is_empty().then(|| ("Faults", "none".into()));
    let clean = summary.violations.is_empty().then(|| ("Audit", "clean".into()));
    unplaced.chain(faults).chain(no_faults).chain(violations).chain(clean).collect()
}

pub fn unplaced(Unplaced { app, stage, tasks, reason }: &Unplaced) -> (&'static str, String) {
    ("Unplaced", format!("{} of stage `{stage}` in app `{app}`: {reason}", count(*tasks)))
}
