//! Work that was lost or never ran.

use std::collections::BTreeMap;

use loomyard_experiments::metric::{Unit, count, counted};

use super::Arms;
use super::chart::groups;
use crate::summary::{Summary, Unplaced};

/// How many stages are named for one reason. All are counted.
const NAMED_STAGES: usize = 100;

/// What went wrong in any run of a set, which makes its figures mean something else.
pub fn warnings(set: &str, runs: &[Summary]) -> impl Iterator<Item = String> {
    let unplaced = worst(runs).filter(|run| !run.unplaced.is_empty()).map(|run| {
        let (tasks, apps) =
            (counted(run.tasks.unplaced, "task"), counted(run.apps.unfinished, "app"));
        format!(
            "Under {set}, {tasks} never ran, which left {apps} unfinished and out of the app times."
        )
    });
    let violation = runs.iter().flat_map(|run| &run.violations).next();
    let violation = violation
        .map(|found| format!("Under {set}, the audit failed, which is a bug in Loomyard: {found}"));
    [unplaced, violation].into_iter().flatten()
}

fn worst(runs: &[Summary]) -> Option<&Summary> {
    runs.iter().max_by_key(|run| run.tasks.unplaced)
}

/// The stages that one reason kept from running.
pub struct Cause<'a> {
    pub reason: &'a str,
    pub tasks: String,
    pub stages: String,
}

/// Groups unplaced stages by reason, largest first, for the run that left the most tasks unplaced.
fn causes(runs: &[Summary]) -> Vec<Cause<'_>> {
    let mut by_reason = BTreeMap::<&str, Vec<&Unplaced>>::new();
    for left in worst(runs).into_iter().flat_map(|run| &run.unplaced) {
        by_reason.entry(&left.reason).or_default().push(left);
    }
    let total = |stages: &[&Unplaced]| stages.iter().map(|left| left.tasks).sum::<u64>();
    let mut by_reason = Vec::from_iter(by_reason);
    by_reason.sort_by_key(|(_, stages)| std::cmp::Reverse(total(stages)));
    let causes = by_reason.into_iter().map(|(reason, stages)| {
        let named =
            stages.iter().take(NAMED_STAGES).map(|Unplaced { app, stage, tasks, .. }| {
                format!("stage `{stage}` in app `{app}` ({})", count(*tasks))
            });
        let more = stages.len().saturating_sub(NAMED_STAGES) as u64;
        let more = (more > 0).then(|| format!("and {} more", count(more)));
        let names = Vec::from_iter(named.chain(more)).join(", ");
        Cause { reason, tasks: counted(total(&stages), "task"), stages: names }
    });
    causes.collect()
}

/// Sets that left the same stages unplaced share an entry.
pub fn unplaced<'a>(arms: &Arms<'a>) -> Vec<(Vec<&'a str>, Vec<Cause<'a>>)> {
    let left = |arm: usize| worst(arms[arm].1).map(|run| &run.unplaced);
    let entry = |group: Vec<usize>| {
        (group.iter().map(|arm| arms[*arm].0).collect(), causes(arms[group[0]].1))
    };
    let entries = groups(arms.len(), |one, other| left(one) == left(other)).into_iter().map(entry);
    entries.filter(|(_, causes): &(_, Vec<_>)| !causes.is_empty()).collect()
}

/// A sentence for each set that met a failure or restarted a task, of its mean over the seeds.
pub fn failures(arms: &Arms<'_>) -> Vec<String> {
    let sentence = |(set, runs): &(&str, &[Summary])| {
        let mean = |part: fn(&Summary) -> u64| {
            runs.iter().map(part).sum::<u64>() as f64 / runs.len() as f64
        };
        let counts = [
            mean(|run| run.lifecycle.node_failures),
            mean(|run| run.lifecycle.evictions),
            mean(|run| run.tasks.restarted),
        ];
        let [failures, evictions, restarts] = counts.map(|count| Unit::Count.show(count));
        let [to_failures, to_evictions] =
            [mean(|run| run.lifecycle.lost_work_ms), mean(|run| run.lifecycle.evicted_work_ms)]
                .map(|ms| Unit::Millis.show(ms));
        (counts != [0.0; 3]).then(|| {
            format!(
                "Under {set}: node failures {failures}, which lost {to_failures} of work; evictions \
                 {evictions}, which lost {to_evictions}; task restarts {restarts}."
            )
        })
    };
    arms.iter().filter_map(sentence).collect()
}
