//! One self-contained HTML page about a run or a comparison. The template escapes all text.

mod chart;

use askama::Template;
use loomyard_experiments::metric::{Metric, Unit};

use crate::compare::{Comparison, Difference};
use crate::summary::{Spread, Summary, Trace};
use chart::Chart;

/// How many colours the page has for arms.
const COLOURS: usize = 8;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: &'a str,
    workload: String,
    verdicts: Vec<String>,
    troubles: Vec<String>,
    sets: Vec<&'a str>,
    tables: Vec<Table<'a>>,
    /// For a single run: each metric's title and value.
    figures: Vec<[String; 2]>,
    distributions: Vec<Chart>,
    utilisation: Vec<Chart>,
    /// For each arm, the percent of tasks at each level.
    locality: Vec<(&'a str, [f64; 3])>,
    method: Vec<String>,
    assumptions: &'a [String],
}

/// One arm against the first.
struct Table<'a> {
    set: &'a str,
    /// How far, in percent of the first arm's mean, its intervals are drawn each way.
    reach: f64,
    rows: Vec<Row>,
}

struct Row {
    cells: [String; 5],
    verdict: String,
    /// The low end, the mean and the high end, from 0 to 200 with no change at 100.
    marks: Option<[f64; 3]>,
}

/// The page for one run. `title` names its trace.
pub fn of_run(title: &str, set: &str, summary: &Summary, filled: bool) -> String {
    let json = serde_json::to_value(summary).unwrap_or_default();
    let resources = Vec::from_iter(summary.allocated_pct.keys().map(String::as_str));
    let figure = |name: String| {
        let (metric, value) = (Metric::named(&name)?, Summary::metric(&json, &name)?);
        (value != 0.0).then(|| [metric.title, metric.unit.show(value)])
    };
    let (done, unplaced) = (summary.tasks.completed, summary.tasks.unplaced);
    let verdict = if filled {
        format!("{set} placed {done} tasks, and {unplaced} found no room.")
    } else {
        let [mean, p95] = [summary.app_time_ms.mean, summary.app_time_ms.p95 as f64]
            .map(|ms| Unit::Millis.show(ms));
        format!(
            "{set} completed {done} of {} tasks. Apps took {mean} on average, and {p95} at the 95th percentile.",
            done + unplaced
        )
    };
    let method = format!(
        "This is one run, with seed {}, so it has no intervals. `loomyard compare` gives them.",
        summary.seed
    );
    Page {
        verdicts: vec![verdict],
        figures: Metric::names(&resources).filter_map(figure).collect(),
        method: vec![method],
        ..Page::new(title, &[(set, std::slice::from_ref(summary))], filled)
    }
    .to_string()
}

/// The page for a comparison.
pub fn of_comparison(title: &str, comparison: &Comparison) -> String {
    let arms = Vec::from_iter(comparison.arms.iter().map(|arm| (&*arm.set, &*arm.runs)));
    Page {
        verdicts: comparison.verdicts.clone(),
        tables: (1..arms.len()).map(|arm| Table::new(comparison, arm)).collect(),
        method: comparison.method.clone(),
        ..Page::new(title, &arms, comparison.fill.is_some())
    }
    .to_string()
}

impl<'a> Table<'a> {
    fn new(comparison: &'a Comparison, arm: usize) -> Self {
        let relative = |found: &Difference| {
            let first = comparison.arms[0].metrics[&found.metric].mean;
            (first > 0.0).then(|| found.span().map(|value| 100.0 * value / first))
        };
        let widest = comparison
            .shown(arm)
            .filter_map(relative)
            .flatten()
            .fold(0.0, |most, end| end.abs().max(most));
        let reach = [1.0, 2.0, 5.0, 10.0, 20.0, 50.0]
            .into_iter()
            .find(|reach| *reach >= widest)
            .unwrap_or(100.0);
        let row = |found: &Difference| Row {
            cells: comparison.cells(found),
            verdict: found.verdict.to_string(),
            marks: relative(found).map(|ends| {
                ends.map(|end| (100.0 + 100.0 * end / reach).clamp(0.0, 200.0).round())
            }),
        };
        Self {
            set: &comparison.arms[arm].set,
            reach,
            rows: comparison.shown(arm).map(row).collect(),
        }
    }
}

type Arms<'a> = [(&'a str, &'a [Summary])];

impl<'a> Page<'a> {
    fn new(title: &'a str, arms: &Arms<'a>, filled: bool) -> Self {
        let first = &arms[0].1[0];
        let Trace { totals, nodes, racks, synthetic } = first.trace;
        let kind = if synthetic { "A synthetic workload" } else { "A trace" };
        type Part = fn(&Summary) -> &Spread;
        let spreads: [(_, Part); 2] =
            [("App time", |run| &run.app_time_ms), ("Task wait", |run| &run.task_wait_ms)];
        let along = if filled {
            ("Demand offered, of capacity (first seed)", Unit::Percent)
        } else {
            ("Time (first seed)", Unit::Millis)
        };
        let timeline = |resource: &String| {
            let lines = arms
                .iter()
                .map(|(_, runs)| runs[0].timeline.get(resource).cloned().unwrap_or_default());
            Chart::new(
                (format!("Allocated {resource}"), Unit::Percent),
                along,
                &Vec::from_iter(lines),
            )
        };
        Self {
            title,
            workload: format!(
                "{kind} of {} tasks in {} apps, on {nodes} nodes in {racks} racks.",
                totals.tasks, totals.apps
            ),
            verdicts: Vec::new(),
            troubles: arms.iter().flat_map(|(set, runs)| troubles(set, runs, filled)).collect(),
            sets: arms.iter().map(|(set, _)| *set).collect(),
            tables: Vec::new(),
            figures: Vec::new(),
            distributions: spreads
                .into_iter()
                .filter_map(|(title, spread)| distribution(title, arms, spread))
                .collect(),
            utilisation: first.timeline.keys().filter_map(timeline).collect(),
            locality: arms.iter().filter_map(|(set, runs)| Some((*set, locality(runs)?))).collect(),
            method: Vec::new(),
            assumptions: &first.assumptions,
        }
    }
}

/// What went wrong in any run of a set, which makes its figures mean something else.
pub fn troubles(set: &str, runs: &[Summary], filled: bool) -> impl Iterator<Item = String> {
    let fault = runs.iter().flat_map(|run| &run.faults).next().map(|fault| {
        format!(
            "Under {set}, `{}` faulted, and the host's default decided in its place: {}",
            fault.policy, fault.message
        )
    });
    let unplaced =
        runs.iter().flat_map(|run| &run.unplaced).next().filter(|_| !filled).map(|left| {
            format!(
                "Under {set}, some tasks never ran, which flatters its times. In app `{}`, {}.",
                left.app, left.reason
            )
        });
    let violation = runs.iter().flat_map(|run| &run.violations).next();
    let violation = violation
        .map(|found| format!("Under {set}, the audit failed, which is a bug in Loomyard: {found}"));
    [fault, unplaced, violation].into_iter().flatten()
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

fn locality(runs: &[Summary]) -> Option<[f64; 3]> {
    let counts = runs.iter().map(|run| [run.locality.node, run.locality.rack, run.locality.any]);
    let totals = counts
        .fold([0; 3], |totals, counts| std::array::from_fn(|level| totals[level] + counts[level]));
    let all = totals.iter().sum::<u64>() as f64;
    (all > 0.0).then(|| totals.map(|count| (1000.0 * count as f64 / all).round() / 10.0))
}
