//! What is measured, and which way is better.

use serde::{Deserialize, Serialize};

use crate::statistics::Interval;
pub use crate::wording::{Unit, count, counted, listed, resource_title};

/// What a difference between two means shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The whole interval is on the good side of zero.
    Better,
    /// It is on the bad side.
    Worse,
    /// It is above zero, and neither side is good in itself.
    Higher,
    /// It is below zero, likewise.
    Lower,
    /// It has zero in it, or there is too little to go on.
    NoClearDifference,
    /// It is too small to matter.
    Negligible,
    /// The figures do not mean what they seem to, as when a fallback decided.
    NoVerdict,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoClearDifference => f.write_str("no clear difference"),
            Self::NoVerdict => f.write_str("no verdict"),
            plain => plain.serialize(f),
        }
    }
}

/// One thing that is measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    /// Its key in JSON.
    pub name: String,
    /// What people call it.
    pub title: String,
    /// The subject that it measures, which several metrics may share.
    pub topic: String,
    /// What its numbers are.
    pub unit: Unit,
    /// The verdict on a clear rise: better, worse, or only higher.
    pub rise: Verdict,
}

/// A `*` stands for a resource.
const METRICS: &[(&str, &str, &str, Unit, Verdict)] = {
    use Unit::{Count, Factor, Millis, Percent, Ratio};
    use Verdict::{Better, Worse};
    &[
        ("app_time_ms.mean", "mean app time", "app time", Millis, Worse),
        ("app_time_ms.p95", "p95 app time", "app time", Millis, Worse),
        ("app_time_ms.p99", "p99 app time", "app time", Millis, Worse),
        ("bounded_slowdown.mean", "mean bounded slowdown", "slowdown", Factor, Worse),
        ("app_wait_ms.mean", "mean app wait", "waiting", Millis, Worse),
        ("app_wait_ms.p99", "p99 app wait", "waiting", Millis, Worse),
        ("app_wait_ms.max", "longest app wait", "waiting", Millis, Worse),
        ("task_wait_ms.mean", "mean task wait", "waiting", Millis, Worse),
        ("task_wait_ms.p95", "p95 task wait", "waiting", Millis, Worse),
        ("task_wait_ms.p99", "p99 task wait", "waiting", Millis, Worse),
        ("makespan_ms", "makespan", "makespan", Millis, Worse),
        ("pending.mean", "waiting containers", "waiting", Count, Worse),
        ("locality.node_pct", "node-local grants", "locality", Percent, Better),
        ("locality.task_node_pct", "node-local tasks", "locality", Percent, Better),
        ("locality.node", "count of node-local tasks", "locality", Count, Better),
        ("locality.any", "off-rack tasks", "locality", Count, Worse),
        ("useful_pct.*", "useful *", "* utilisation", Percent, Better),
        ("allocated_pct.*", "allocated *", "* allocation", Percent, Better),
        ("stranded_pct.*", "stranded *", "stranded *", Percent, Worse),
        ("nodes_used_pct", "nodes in use", "nodes in use", Percent, Worse),
        ("queue_fairness", "fairness between queues", "fairness", Ratio, Better),
        ("lifecycle.evicted_work_ms", "work lost to evictions", "lost work", Millis, Worse),
        ("lifecycle.lost_work_ms", "work lost to failures", "lost work", Millis, Worse),
        ("preemptions", "preemptions", "preemptions", Count, Worse),
        ("lost-work", "work lost to preemption", "lost work", Percent, Worse),
        ("under-guarantee", "time under guarantee", "guarantees", Millis, Worse),
        ("apps.unfinished", "unfinished apps", "unfinished apps", Count, Worse),
        ("tasks.unplaced", "unplaced tasks", "unplaced tasks", Count, Worse),
        ("policy_faults", "policy faults", "faults", Count, Worse),
        ("policy_fuel_per_grant", "policy fuel per grant", "policy cost", Count, Worse),
    ]
};

/// A replay has a cost for each signal of its trace.
const COST: &str = "cost.";

impl Metric {
    /// The name of the metric that is the cost by a signal.
    pub fn name_of_cost(signal: &str) -> String {
        [COST, signal].concat()
    }

    /// The metric of this name.
    pub fn named(name: &str) -> Option<Self> {
        if let Some(signal) = name.strip_prefix(COST) {
            let title = format!("cost by {signal}");
            let (topic, unit, rise) = (title.clone(), Unit::Cost, Verdict::Worse);
            return Some(Self { name: name.into(), title, topic, unit, rise });
        }
        METRICS.iter().find_map(|&(pattern, title, topic, unit, rise)| {
            let resource = match pattern.strip_suffix('*') {
                Some(stem) => name.strip_prefix(stem)?,
                None => (pattern == name).then_some("")?,
            };
            let [title, topic] =
                [title, topic].map(|text| text.replace('*', resource_title(resource)));
            Some(Self { name: name.into(), title, topic, unit, rise })
        })
    }

    /// The name of every metric, for these resources, in the order in which they are shown.
    pub fn names<'a>(resources: &'a [&str]) -> impl Iterator<Item = String> + 'a {
        METRICS.iter().flat_map(move |(pattern, ..)| {
            let each = if pattern.ends_with('*') { resources } else { &[""] };
            each.iter().map(|resource| pattern.replace('*', resource))
        })
    }

    fn is_tail(&self) -> bool {
        [".p95", ".p99", ".max"].iter().any(|tail| self.name.ends_with(tail))
    }

    /// What an interval for the difference shows.
    pub fn judge(&self, interval: Option<Interval>) -> Verdict {
        match (interval, self.rise) {
            (Some(Interval { low, .. }), rise) if low > 0.0 => rise,
            (Some(Interval { high, .. }), rise) if high < 0.0 => match rise {
                Verdict::Better => Verdict::Worse,
                Verdict::Worse => Verdict::Better,
                _ => Verdict::Lower,
            },
            _ => Verdict::NoClearDifference,
        }
    }
}

/// Lists what has the `wanted` verdict, if anything has. A topic stands for its metrics, unless they
/// disagree or only their tails have that verdict.
pub fn subjects(verdicts: &[(&str, Verdict)], wanted: Verdict) -> Option<String> {
    let clear = verdicts.iter().filter(|own| [Verdict::Better, Verdict::Worse].contains(&own.1));
    let clear =
        Vec::from_iter(clear.filter_map(|(name, verdict)| Some((Metric::named(name)?, *verdict))));
    let mut subjects = Vec::new();
    for (metric, _) in clear.iter().filter(|(_, verdict)| *verdict == wanted) {
        let kin = || clear.iter().filter(|(other, _)| other.topic == metric.topic);
        let is_whole = kin().all(|(_, verdict)| *verdict == wanted)
            && !kin().all(|(other, _)| other.is_tail());
        let subject = if is_whole { &metric.topic } else { &metric.title };
        subjects.extend((!subjects.contains(&subject)).then_some(subject));
    }
    (!subjects.is_empty()).then(|| listed(&subjects))
}

/// A sentence that sums up how one set of policies fared against another.
pub fn conclusion<'a>(
    candidate: &str,
    control: &str,
    verdicts: impl Iterator<Item = (&'a str, Verdict)>,
) -> String {
    let verdicts = Vec::from_iter(verdicts);
    let on = |wanted| subjects(&verdicts, wanted);
    match (on(Verdict::Better), on(Verdict::Worse)) {
        (None, None) => format!("{candidate} shows no clear difference from {control}."),
        (Some(good), None) => {
            format!("{candidate} is better than {control} on {good}, and clearly worse on nothing.")
        }
        (None, Some(bad)) => {
            format!("{candidate} is worse than {control} on {bad}, and clearly better on nothing.")
        }
        (Some(good), Some(bad)) => {
            format!("{candidate} is better than {control} on {good}. It is worse on {bad}.")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Better, NoClearDifference, Worse};
    use super::subjects;

    #[test]
    fn a_topic_is_named_only_if_more_than_its_tails_agree() {
        for (mean, expected) in [
            (Worse, "app time"),
            (NoClearDifference, "p95 app time and p99 app time"),
            (Better, "p95 app time and p99 app time"),
        ] {
            let verdicts = [
                ("app_time_ms.mean", mean),
                ("app_time_ms.p95", Worse),
                ("app_time_ms.p99", Worse),
            ];
            assert_eq!(subjects(&verdicts, Worse).as_deref(), Some(expected));
        }
    }
}
