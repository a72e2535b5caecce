//! Experiments, as operators look at them.

use std::collections::BTreeMap;

use loomyard_core::{Arm, rule_name};
use loomyard_experiments::metric::{Metric, conclusion};
use loomyard_experiments::{Difference, ExperimentKind, Findings, Outcome, Record};

use crate::base::failure::Failure;
use crate::engine::experiments::ExperimentEntry;
use crate::engine::state::State;
use crate::wire::{
    self, Agreement, ArmSize, Disagreement, Disagreements, Experiments, IntervalPoint, Intervals,
};

impl State {
    /// Returns the index of the experiment that has this name and id or, with no id, of the latest.
    pub(super) fn find_experiment(&self, name: &str, id: Option<u64>) -> Result<usize, Failure> {
        let is_it = |own: &ExperimentEntry| {
            own.heading.name == name && id.is_none_or(|id| id == own.heading.id)
        };
        let found = self.experiments.iter().rposition(is_it);
        found.ok_or_else(|| Failure::not_found(format!("there is no experiment `{name}`")))
    }

    pub fn show_experiment(
        &self,
        name: &str,
        id: Option<u64>,
    ) -> Result<wire::Experiment, Failure> {
        Ok(self.view_experiment(self.find_experiment(name, id)?))
    }

    pub fn intervals(&self, name: &str, id: Option<u64>) -> Result<Intervals, Failure> {
        let mut metrics = BTreeMap::<_, Vec<_>>::new();
        for (at, intervals) in &self.experiments[self.find_experiment(name, id)?].trail.points {
            let at_ms = self.scheduler.ledger().wall_time(*at);
            for (metric, &[mean, low, high]) in intervals {
                metrics.entry(metric.clone()).or_default().push(IntervalPoint {
                    at_ms,
                    mean,
                    low,
                    high,
                });
            }
        }
        Ok(Intervals { metrics })
    }

    pub fn list_experiments(&self) -> Experiments {
        Experiments {
            experiments: (0..self.experiments.len())
                .map(|index| self.view_experiment(index))
                .collect(),
        }
    }

    pub fn disagreements(&self, name: &str, id: Option<u64>) -> Result<Disagreements, Failure> {
        let record = self.experiments[self.find_experiment(name, id)?].experiment.record();
        if record.plan.kind != ExperimentKind::Shadow {
            return Err(Failure::invalid(
                "only a shadow is put the running policies' questions, so only it has disagreements",
            ));
        }
        let disagreements = record.shadow.disagreements.iter().cloned().map(|found| {
            let loomyard_experiments::Disagreement {
                at_ms,
                hook,
                app,
                question,
                running,
                candidate,
            } = found;
            let at_ms = self.scheduler.ledger().wall_time(at_ms);
            Disagreement { at_ms, hook, app, question, running, candidate }
        });
        Ok(Disagreements { disagreements: disagreements.collect() })
    }

    /// Warnings for the daemon's status. A halt is told of until the policies change, or another
    /// experiment takes its place: a shadow that of a shadow, and otherwise a split or a switchback.
    pub fn halt_warnings(&self) -> impl Iterator<Item = String> {
        let is_shadow =
            |own: &ExperimentEntry| own.experiment.record().plan.kind == ExperimentKind::Shadow;
        [false, true].into_iter().filter_map(move |shadow| {
            let ExperimentEntry { heading, experiment, .. } =
                self.experiments.iter().rfind(|own| is_shadow(own) == shadow)?;
            let ending =
                experiment.record().ending.as_ref().filter(|end| end.outcome == Outcome::Halted)?;
            let unchanged = heading.revisions.1.is_none_or(|then| then == self.revisions.current());
            unchanged
                .then(|| format!("experiment `{}` was halted: {}", heading.name, ending.reason))
        })
    }

    pub(super) fn view_experiment(&self, index: usize) -> wire::Experiment {
        let ExperimentEntry { heading, experiment, .. } = &self.experiments[index];
        let record @ Record { plan, ending, .. } = experiment.record();
        let Findings { arms, differences, faults, last_fault, mut warnings, notes } =
            record.findings();
        let (first, last) =
            (heading.revisions.0, heading.revisions.1.unwrap_or(self.revisions.current()));
        warnings.extend((first != last).then(|| {
            format!("The running policies changed from revision {first} to {last} meanwhile, so the control is a mix.")
        }));
        let sizes = [Arm::Control, Arm::Candidate]
            .into_iter()
            .zip(arms)
            .filter(|_| plan.kind != ExperimentKind::Shadow);
        let differences: Vec<_> = differences.into_iter().map(difference).collect();
        let hooks = agreements(record);
        let ledger = self.scheduler.ledger();
        let candidate =
            Vec::from_iter(heading.policies().into_iter().map(|policy| policy.name)).join("+");
        wire::Experiment {
            id: heading.id,
            name: heading.name.clone(),
            kind: plan.kind,
            state: ending.as_ref().map_or("running".into(), |ending| rule_name(&ending.outcome)),
            reason: ending.as_ref().map(|ending| ending.reason.clone()),
            verdict: verdict(&candidate, plan.kind, &differences, &hooks),
            who: heading.who.clone(),
            started_ms: ledger.wall_time(record.started_ms()),
            ended_ms: ending.as_ref().map(|ending| ledger.wall_time(ending.at_ms)),
            revision: first,
            policies: heading.policies(),
            share: record.share(),
            queue: plan.queue.clone(),
            metric: plan.primary.clone(),
            guardrails: plan.guardrails.iter().map(ToString::to_string).collect(),
            window_ms: plan.window_ms,
            washout_ms: plan.washout_ms,
            arms: sizes
                .map(|(arm, size)| ArmSize {
                    arm,
                    assigned: size.assigned,
                    measured: size.measured,
                })
                .collect(),
            differences,
            hooks,
            faults,
            last_fault,
            warnings,
            notes,
        }
    }
}

fn difference(found: Difference) -> wire::Difference {
    let Difference { metric, control, candidate, low, high, varied, verdict } = found;
    let Metric { title, unit, .. } = Metric::named(&metric).expect("it was judged");
    let interval = match low.zip(high) {
        None => "too few yet".into(),
        Some(_) if !varied => "did not vary".into(),
        Some((low, high)) => format!("{} to {}", unit.show_change(low), unit.show_change(high)),
    };
    let mean = candidate - control;
    let cells = [title, unit.show(control), unit.show(candidate), unit.show_change(mean), interval];
    wire::Difference { metric, control, candidate, mean, low, high, verdict, cells: cells.into() }
}

fn agreements(record: &Record) -> Vec<Agreement> {
    let agreements = record.shadow.hooks.iter().map(|(&hook, counts)| Agreement {
        hook,
        questions: counts.questions,
        disagreements: counts.disagreements,
        faults: counts.faults,
        mean_fuel: counts.mean_fuel(),
        mean_micros: counts.mean_micros(),
    });
    agreements.collect()
}

fn verdict(
    candidate: &str,
    kind: ExperimentKind,
    differences: &[wire::Difference],
    hooks: &[Agreement],
) -> String {
    let total = |count: fn(&Agreement) -> u64| hooks.iter().map(count).sum::<u64>();
    match kind {
        ExperimentKind::Shadow => format!(
            "{candidate} disagreed on {} of {} sampled questions, and faulted on {}.",
            total(|hook| hook.disagreements),
            total(|hook| hook.questions),
            total(|hook| hook.faults)
        ),
        _ if differences.iter().all(|found| found.low.is_none()) => {
            format!("Too few {} have been measured to judge {candidate}.", kind.units())
        }
        _ => conclusion(
            candidate,
            "the control",
            differences.iter().map(|found| (&*found.metric, found.verdict)),
        ),
    }
}

#[cfg(test)]
mod tests {
    use loomyard_experiments::metric::Verdict;

    use super::*;

    #[test]
    fn a_metric_that_did_not_vary_shows_no_interval() {
        for (reach, varied, cell) in [
            (None, false, "too few yet"),
            (Some(0.0), false, "did not vary"),
            (Some(2.0), true, "-2 ms to +2 ms"),
        ] {
            let found = Difference {
                metric: "task_wait_ms.mean".into(),
                control: 0.0,
                candidate: 0.0,
                low: reach.map(|reach: f64| -reach),
                high: reach,
                varied,
                verdict: Verdict::NoClearDifference,
            };
            assert_eq!(difference(found).cells[4], cell);
        }
    }
}
