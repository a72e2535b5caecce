//! What the page draws from the runs of each arm.

use loomyard_experiments::metric::{Unit, resource_title};

use super::Arms;
use super::chart::Chart;
use crate::summary::{Spread, Summary};

pub fn distributions(arms: &Arms<'_>) -> Vec<Chart> {
    let charts = [
        distribution("App time", arms, |run| &run.app_time_ms),
        distribution("Task wait", arms, |run| &run.task_wait_ms),
    ];
    charts.into_iter().flatten().collect()
}

pub fn utilisation(arms: &Arms<'_>, filled: bool) -> Vec<Chart> {
    let along = match filled {
        true => ("Demand offered, of capacity (first seed)", Unit::Percent),
        false => ("Time (first seed)", Unit::Millis),
    };
    let chart = |resource: &String| {
        let lines = arms
            .iter()
            .map(|(_, runs)| runs[0].timeline.get(resource).cloned().unwrap_or_default());
        let title = format!("Allocated {}", resource_title(resource));
        Chart::new((title, Unit::Percent), along, &Vec::from_iter(lines))
    };
    arms[0].1[0].timeline.keys().filter_map(chart).collect()
}

/// Each percentile up to the 99th, as its mean over the seeds.
fn distribution(title: &str, arms: &Arms<'_>, spread: fn(&Summary) -> &Spread) -> Option<Chart> {
    let line = |(_, runs): &(&str, &[Summary])| {
        let at = |pct: usize| {
            runs.iter()
                .map(|run| spread(run).percentiles.get(pct).map(|ms| *ms as f64))
                .sum::<Option<f64>>()
        };
        (0..100).filter_map(|pct| Some((at(pct)? / runs.len() as f64, pct as f64))).collect()
    };
    let lines = Vec::from_iter(arms.iter().map(line));
    Chart::new(
        (format!("{title}: the share that took at most so long"), Unit::Percent),
        ("Up to the 99th percentile", Unit::Millis),
        &lines,
    )
}

/// The percent of tasks at each level.
pub fn locality(runs: &[Summary]) -> Option<[f64; 3]> {
    let counts = runs.iter().map(|run| [run.locality.node, run.locality.rack, run.locality.any]);
    let totals = counts
        .fold([0; 3], |totals, counts| std::array::from_fn(|level| totals[level] + counts[level]));
    let all = totals.iter().sum::<u64>() as f64;
    (all > 0.0).then(|| totals.map(|count| (1000.0 * count as f64 / all).round() / 10.0))
}
