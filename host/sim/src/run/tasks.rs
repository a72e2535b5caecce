//! One attempt at a task, from its container's launch to its end.

use loomyard_core::{AppId, AskKey, Change, ContainerId, Exit, Locality, Millis, Permit, Request};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::agenda::Happening;
use super::{Host, World};
use crate::workload::{Promotion, ResizeKind, Stage};

/// How often a task that could be promoted reports its progress.
const PROGRESS_REPORTS: u16 = 10;

pub struct Attempt {
    app: AppId,
    stage: usize,
    task: u32,
    node: usize,
    locality: Locality,
    /// While its process runs.
    started_at: Option<Millis>,
    /// Whether it will let its next increase expire.
    ignores_token: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    /// By its place among the stage's resizes.
    Resize(usize),
    /// In thousandths.
    Progress(u16),
    End,
}

impl<'a> World<'a> {
    fn plan_of(&self, attempt: &Attempt) -> &'a Stage {
        &self.apps[&attempt.app].plan.stages[attempt.stage]
    }

    /// Uses or declines a container, if a task has this level there.
    pub(super) fn try_launch(
        &mut self,
        host: &mut impl Host,
        app: AppId,
        stage: usize,
        permit: &Permit,
        locality: Locality,
    ) -> bool {
        let Some(node) = self.node_indexes.get(&permit.node).copied() else {
            return false;
        };
        let (at, plan) = (&self.setup.nodes[node].0, &self.app(app).plan.stages[stage]);
        let Some(run) = self.app(app).stages.open(stage) else { return false };
        let place = (locality, if locality == Locality::Node { &at.name } else { &at.rack });
        if locality == Locality::Node {
            // The host counted these down, whichever task gets the container.
            run.backlog.correct(place);
            run.backlog.correct((Locality::Rack, &at.rack));
        }
        let allowed = plan.relax_locality || locality == Locality::Node;
        let Some(task) = run.backlog.find(place).filter(|_| allowed) else { return false };
        let id = permit.container;
        let too_far =
            locality > plan.decline_beyond && !plan.tasks.get(task as usize).replicas.is_empty();
        if too_far && self.request(host, app, Request::Decline(id)).is_ok() {
            return true;
        }

        let attempt =
            Attempt { app, stage, task, node, locality, started_at: None, ignores_token: false };
        self.attempts.insert(id, attempt);
        if !self.redeem(host, node, permit) {
            self.attempts.remove(&id);
            let _ = self.request(host, app, Request::Release(id));
            return true;
        }
        if let Some(run) = self.app(app).stages.open(stage) {
            run.backlog.take(task);
            run.running += 1;
        }
        if plan.promotion == Promotion::Requested {
            let _ = self.request(host, app, Request::Change(id, None, Change::Promote));
        }
        self.name_heir(host, id);
        true
    }

    /// Names a successor for a container, if a stage wants one on its node.
    fn name_heir(&mut self, host: &mut impl Host, id: ContainerId) {
        let Attempt { app, stage, node, .. } = self.attempts[&id];
        let (plans, later) = (&self.app(app).plan.stages, self.app(app).stages.followers(stage));
        let plans = later.into_iter().map(|index| (index, &plans[index]));
        for (index, plan) in plans.filter(|(_, plan)| plan.successor_of == Some(stage)) {
            let heirs = self.app(app).stages.open(index).and_then(|run| run.heirs.as_mut());
            if heirs.is_some_and(|nodes| nodes.len() < plan.tasks.len() && nodes.insert(node)) {
                let _ = self.request(host, app, Request::Successor(id, AskKey(index as u64)));
                return;
            }
        }
    }

    /// Its node has started it.
    pub(super) fn begin(&mut self, now: Millis, id: ContainerId) {
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        attempt.started_at = Some(now);
        let Attempt { app, stage, task, locality, .. } = *attempt;
        let (settings, plan) = (&self.setup.settings, self.plan_of(&self.attempts[&id]));
        let work = plan.tasks.get(task as usize);
        let slowdown = match locality {
            _ if work.replicas.is_empty() => 1.0,
            Locality::Node => 1.0,
            Locality::Rack => settings.rack_slowdown,
            Locality::Any => settings.remote_slowdown,
        };
        let slowdown = slowdown * self.jitter(app, stage, task);
        let works_from = now + plan.launch_latency_ms.unwrap_or(settings.launch_latency_ms);
        let resizes = plan.resizes.iter().enumerate().map(|(i, r)| (r.at, Milestone::Resize(i)));
        let reports = (1..PROGRESS_REPORTS).filter(|_| plan.promotion != Promotion::Never);
        let reports = reports.map(|step| step * 1000 / PROGRESS_REPORTS);
        let reports = reports.map(|done| (f64::from(done) / 1000.0, Milestone::Progress(done)));
        for (fraction, milestone) in resizes.chain(reports).chain([(1.0, Milestone::End)]) {
            let after = (work.duration_ms as f64 * slowdown * fraction).round() as Millis;
            self.agenda.plan(works_from.saturating_add(after), Happening::Milestone(id, milestone));
        }

        let queue = &self.app(app).plan.queue;
        if let Some(run) = self.app(app).stages.open(stage)
            && !std::mem::replace(&mut run.started[task as usize], true)
        {
            let waited = now - run.opened_at;
            self.tally.task_started(queue, waited);
        }
    }

    /// A log-normal factor with a mean of 1. It is the task's own, so every policy meets the same.
    fn jitter(&self, app: AppId, stage: usize, task: u32) -> f64 {
        let sigma = self.setup.settings.jitter;
        if sigma == 0.0 {
            return 1.0;
        }
        let key = [self.apps[&app].number, stage as u64, task.into()].map(u64::to_le_bytes);
        let seed = xxh3_64_with_seed(key.as_flattened(), self.summary.seed);
        let normal: f64 = Xoshiro256PlusPlus::seed_from_u64(seed).sample(StandardNormal);
        (sigma * normal - sigma * sigma / 2.0).exp()
    }

    /// Its process is cut short. Returns the work that is lost.
    pub(super) fn interrupt(&mut self, now: Millis, id: ContainerId) -> Millis {
        let started_at = self.attempts.get_mut(&id).and_then(|attempt| attempt.started_at.take());
        started_at.map_or(0, |at| now - at)
    }

    pub(super) fn reach(&mut self, host: &mut impl Host, id: ContainerId, milestone: Milestone) {
        let Some(attempt) = self.attempts.get(&id).filter(|attempt| attempt.started_at.is_some())
        else {
            return;
        };
        let (app, node, plan) = (attempt.app, attempt.node, self.plan_of(attempt));
        let request = match milestone {
            Milestone::End => {
                self.interrupt(host.now(), id);
                self.call(host, node, |agent| {
                    agent.exited(id, Exit::Succeeded);
                    Ok(())
                });
                return;
            }
            Milestone::Progress(done) => Request::Progress(id, done),
            Milestone::Resize(index) => {
                let (kind, size) = (plan.resizes[index].kind, plan.resizes[index].size.clone());
                let change = match kind {
                    ResizeKind::Grow | ResizeKind::GrowUnused => {
                        let ignores = kind == ResizeKind::GrowUnused;
                        self.attempts.entry(id).and_modify(|own| own.ignores_token = ignores);
                        Change::Increase(size)
                    }
                    ResizeKind::Shrink => Change::Decrease(size),
                    ResizeKind::ShrinkAtNode => {
                        self.call(host, node, |agent| {
                            let version = agent.status(id).map(|status| status.version);
                            agent.decrease(id, version.unwrap_or_default(), size)
                        });
                        return;
                    }
                };
                Request::Change(id, None, change)
            }
        };
        // A task does not wait for a resize, so one that is refused is simply not made.
        let _ = self.request(host, app, request);
    }

    pub(super) fn use_increase(&mut self, host: &mut impl Host, permit: Permit) {
        if let Some(attempt) = self.attempts.get(&permit.container).filter(|a| !a.ignores_token) {
            self.redeem(host, attempt.node, &permit);
        }
    }

    /// Its app hears that it has ended. Returns its stage, and whether the task must run again.
    pub(super) fn conclude(&mut self, id: ContainerId, exit: Exit) -> Option<(usize, bool)> {
        let attempt = self.attempts.remove(&id)?;
        let plan = self.plan_of(&attempt);
        let work = plan.tasks.get(attempt.task as usize);
        let run = self.app(attempt.app).stages.open(attempt.stage)?;
        run.running -= 1;
        if exit != Exit::Succeeded {
            run.backlog.put(attempt.task);
            self.summary.tasks.restarted += 1;
            return Some((attempt.stage, true));
        }
        self.summary.tasks.completed += 1;
        self.tally.task_done(&plan.size, work.duration_ms);
        let counts = &mut self.summary.locality;
        *match attempt.locality {
            Locality::Node => &mut counts.node,
            Locality::Rack => &mut counts.rack,
            Locality::Any => &mut counts.any,
        } += u64::from(!work.replicas.is_empty());
        Some((attempt.stage, false))
    }
}
