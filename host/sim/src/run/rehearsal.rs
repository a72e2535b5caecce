//! Replays with something beside the scheduler: a live experiment, or a sampler.

use loomyard_core::policy::{FaultRecord, Policy};
use loomyard_core::{DecisionSampler, Scheduler};
use loomyard_experiments::{Experiment, ExperimentKind, Plan, Record};

use crate::results::Observer;
use crate::summary::Summary;
use crate::{Setup, SetupError};

/// An experiment that starts with the run.
pub struct Rehearsal {
    /// Its terms.
    pub plan: Plan,
    /// The candidate's share.
    pub share: f64,
    /// The candidate.
    pub candidates: Vec<Box<dyn Policy>>,
}

impl Setup<'_> {
    /// Replays the workload with a sampler on its decisions, and returns each kind of fault's
    /// latest.
    pub fn replay_tapped(
        &self,
        policies: Vec<Box<dyn Policy>>,
        sampler: Box<dyn DecisionSampler>,
    ) -> Result<Vec<FaultRecord>, SetupError> {
        let mut waiting = Some(sampler);
        let beside = |scheduler: &mut Scheduler| {
            waiting.take().into_iter().for_each(|sampler| scheduler.set_sampler(Some(sampler)));
            Ok(None)
        };
        let (_, scheduler) = self.replay_beside(0, policies, false, &mut (), beside)?;
        Ok(scheduler.policies().faults().map(|tally| tally.latest.clone()).collect())
    }

    /// Replays the workload with an experiment running, whose draws the seed fixes too. `look` is
    /// shown the record each time that it changes.
    pub fn rehearse(
        &self,
        seed: u64,
        policies: Vec<Box<dyn Policy>>,
        rehearsal: Rehearsal,
        observer: &mut dyn Observer,
        mut look: impl FnMut(&Record),
    ) -> Result<(Summary, Record), SetupError> {
        let decides = rehearsal.plan.kind != ExperimentKind::Shadow;
        let orders = decides && super::orders(&rehearsal.candidates);
        let (mut waiting, mut running) = (Some(rehearsal), None);
        let beside = |scheduler: &mut Scheduler| {
            if let Some(Rehearsal { plan, share, candidates }) = waiting.take() {
                scheduler.ledger_mut().keep_observations();
                running = Some(Experiment::start(plan, share, seed, candidates, scheduler)?);
            }
            let Some(experiment) = &mut running else { return Ok(None) };
            let observed = scheduler.ledger_mut().take_observations();
            experiment.advance(scheduler, &observed);
            if experiment.take_change() {
                look(experiment.record());
            }
            Ok(experiment.next_deadline(scheduler.ledger().now()))
        };
        let (summary, mut scheduler) =
            self.replay_beside(seed, policies, orders, observer, beside)?;
        Ok((summary, running.expect("it starts before the first pass").finish(&mut scheduler)))
    }
}
