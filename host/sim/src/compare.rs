//! Policy sets on one workload, with paired seeds. Its JSON is what `loomyard compare` prints.

#![expect(missing_docs, reason = "docs/comparing.md describes each key")]

use std::collections::BTreeMap;

use loomyard_core::Mode;
use loomyard_core::policy::Policy;
use loomyard_experiments::metric::{Metric, Verdict, conclusion};
use loomyard_experiments::statistics::{ERROR_RATE, Interval, Moments};
use rayon::prelude::*;
use serde::Serialize;

use crate::summary::{Summary, Trace};
use crate::{Setup, SetupError};

/// A fill has no times, and its tasks no wishes.
const OF_FILL: [&str; 5] = ["allocated_pct", "stranded_pct", "nodes_used", "tasks.", "policy_"];

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub trace: Trace,
    pub seeds: u64,
    pub fill: Option<f64>,
    /// A sentence for each arm after the first.
    pub verdicts: Vec<String>,
    pub arms: Vec<Arm>,
    pub differences: Vec<Difference>,
    /// What the intervals do and do not cover.
    pub method: Vec<String>,
    pub assumptions: Vec<String>,
    pub audit_violations: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Arm {
    pub set: String,
    pub metrics: BTreeMap<String, Values>,
    #[serde(skip)]
    pub runs: Vec<Summary>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Values {
    pub mean: f64,
    pub by_seed: Vec<f64>,
}

/// An arm's mean less the first arm's.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub set: String,
    pub metric: String,
    pub mean: f64,
    /// None where there is no interval.
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub verdict: Verdict,
    /// Whether the seeds gave more than one value. If not, there is no interval.
    pub varied: bool,
    /// Its place in `arms`, since two can have one name.
    #[serde(skip)]
    pub arm: usize,
}

impl Setup<'_> {
    /// A replay or, with a ratio, a fill.
    pub fn run(
        &self,
        fill: Option<f64>,
        seed: u64,
        policies: Vec<Box<dyn Policy>>,
        progress: impl FnMut(u64, u64),
    ) -> Result<Summary, SetupError> {
        match fill {
            Some(ratio) => self.fill(ratio, seed, policies, progress),
            None => self.replay(seed, policies, progress),
        }
    }

    /// Runs each set under the seeds from 0, on all cores. `policies` makes a set's by its index,
    /// and `done` is called after each run.
    pub fn compare(
        &self,
        sets: &[String],
        (seeds, fill): (u64, Option<f64>),
        policies: impl Fn(usize) -> Vec<Box<dyn Policy>> + Sync,
        done: impl Fn() + Sync,
    ) -> Result<Comparison, SetupError> {
        let arm = |(index, set): (usize, &String)| {
            let run = |seed| self.run(fill, seed, policies(index), |_, _| {}).inspect(|_| done());
            let runs = (0..seeds).into_par_iter().map(run).collect::<Result<_, _>>()?;
            Ok(self.arm(set, runs, fill.is_some()))
        };
        let arms = sets.par_iter().enumerate().map(arm).collect::<Result<Vec<_>, SetupError>>()?;
        let differences = differences(&arms, &self.metrics(fill.is_some()));
        let verdict = |index: usize| {
            let own = differences.iter().filter(|found| found.arm == index);
            conclusion(&sets[index], &sets[0], own.map(|found| (&*found.metric, found.verdict)))
        };
        let first = &arms[0].runs[0];
        Ok(Comparison {
            trace: first.trace.clone(),
            seeds,
            fill,
            verdicts: (1..arms.len()).map(verdict).collect(),
            method: self.method(seeds, fill.is_some(), &differences),
            assumptions: first.assumptions.clone(),
            audit_violations: arms
                .iter()
                .flat_map(|arm| &arm.runs)
                .map(|run| run.audit_violations)
                .sum(),
            differences,
            arms,
        })
    }

    fn metrics(&self, filled: bool) -> Vec<Metric> {
        let resources = Vec::from_iter(self.names.names());
        let names = Metric::names(&resources)
            .filter(|name| !filled || OF_FILL.iter().any(|stem| name.starts_with(stem)));
        let wishful = self.totals.tasks_with_replicas > 0;
        let metrics = names
            .filter(|name| wishful || !name.starts_with("locality"))
            .filter_map(|name| Metric::named(&name));
        // A replay does the same work under any policy, so holding more room for it is no merit, and
        // whether spreading it over more nodes is one depends on who pays for them.
        let neutral = |name: &str| {
            !filled && (name.starts_with("allocated") || name.starts_with("nodes_used"))
        };
        metrics
            .map(|own| Metric {
                rise: if neutral(&own.name) { Verdict::Higher } else { own.rise },
                ..own
            })
            .collect()
    }

    fn arm(&self, set: &str, runs: Vec<Summary>, filled: bool) -> Arm {
        let json =
            Vec::from_iter(runs.iter().map(|run| serde_json::to_value(run).unwrap_or_default()));
        let values = |Metric { name, .. }| {
            let by_seed: Vec<_> =
                json.iter().map(|run| Summary::metric(run, &name)).collect::<Option<_>>()?;
            let mean = Moments::from_iter(by_seed.iter().copied()).mean;
            Some((name, Values { mean, by_seed }))
        };
        Arm {
            set: set.into(),
            metrics: self.metrics(filled).into_iter().filter_map(values).collect(),
            runs,
        }
    }

    fn method(&self, seeds: u64, filled: bool, differences: &[Difference]) -> Vec<String> {
        let varied = [
            (filled, "which tasks are offered and in what order"),
            (true, "the order of tied nodes"),
            (!filled && self.scheduler.mode == Mode::Heartbeat, "when nodes report"),
            (self.settings.jitter > 0.0, "how long each task takes"),
        ];
        let varied =
            Vec::from_iter(varied.iter().filter(|part| part.0).map(|part| part.1)).join(", ");
        let judged = differences.iter().filter(|found| found.varied).count();
        let mut method = vec![
            format!("Each set ran with the same {seeds} seeds. A seed varies {varied}, and what random policies draw."),
            "The intervals cover that variation, on this workload and under the simulator's assumptions. They \
             say nothing of another day's work, or of what the model leaves out."
                .into(),
        ];
        method.extend((judged > 0).then(|| {
            format!("They are widened so that all {judged} hold together with 95% confidence (paired t, Bonferroni).")
        }));
        method.extend(differences.iter().any(|found| !found.varied && found.mean != 0.0).then(|| {
            "Where every seed gave the same difference, that is one run repeated, so it gets no interval and no \
             verdict. Add --jitter 0.1 to vary how long tasks take."
                .into()
        }));
        method
    }
}

fn differences(arms: &[Arm], metrics: &[Metric]) -> Vec<Difference> {
    let paired = |arm: usize, metric: &Metric| {
        let (own, first) =
            (arms[arm].metrics.get(&metric.name)?, arms[0].metrics.get(&metric.name)?);
        Some(Moments::from_iter(
            own.by_seed.iter().zip(&first.by_seed).map(|(own, first)| own - first),
        ))
    };
    let pairs = (1..arms.len()).flat_map(|arm| metrics.iter().map(move |metric| (arm, metric)));
    let pairs =
        Vec::from_iter(pairs.filter_map(|(arm, metric)| Some((arm, metric, paired(arm, metric)?))));
    let judged = pairs.iter().filter(|(.., moments)| moments.varies()).count();
    let difference = |(arm, metric, moments): (usize, &Metric, Moments)| {
        let (mean, varied) = (moments.mean, moments.varies());
        let interval = varied.then(|| moments.interval(ERROR_RATE / judged as f64)).flatten();
        let (low, high) = interval.map(|Interval { low, high }| (low, high)).unzip();
        let (set, verdict) = (arms[arm].set.clone(), metric.judge(interval));
        Difference { set, metric: metric.name.clone(), mean, low, high, verdict, varied, arm }
    };
    pairs.into_iter().map(difference).collect()
}

impl Difference {
    /// The low end, the mean and the high end. With no interval, all are the mean.
    pub fn span(&self) -> [f64; 3] {
        [self.low, None, self.high].map(|end| end.unwrap_or(self.mean))
    }
}

impl Comparison {
    /// A difference as people read it: the metric, both means, the change and its interval.
    pub fn cells(&self, found: &Difference) -> [String; 5] {
        let Metric { title, unit, .. } = Metric::named(&found.metric).expect("it was compared");
        let [first, own] =
            [0, found.arm].map(|arm| unit.show(self.arms[arm].metrics[&found.metric].mean));
        let [low, change, high] = found.span().map(|value| unit.show_change(value));
        let interval =
            if found.varied { format!("{low} to {high}") } else { "same for every seed".into() };
        [title, first, own, change, interval]
    }

    /// The differences that are worth a row: what rounds to nothing in both arms is left out.
    pub fn shown(&self, arm: usize) -> impl Iterator<Item = &Difference> {
        let seen = |found: &&Difference| {
            let values = [0, found.arm].map(|arm| self.arms[arm].metrics[&found.metric].mean);
            // The percentage says as much.
            values.iter().any(|value| *value >= 0.005) && found.metric != "locality.node"
        };
        self.differences.iter().filter(move |found| found.arm == arm).filter(seen)
    }
}
